//! The server's certificate, which follows its files.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        server::{ClientHello, ResolvesServerCert},
        sign::CertifiedKey,
    },
};

use crate::pem::{self, KeyPairFiles};

/// The kubelet swaps a Secret's files through a link, which polling sees and a file watch easily misses.
const RELOAD_PERIOD: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Certificate {
    files: KeyPairFiles,
    current: Mutex<Arc<CertifiedKey>>,
}

impl Certificate {
    pub fn load(files: KeyPairFiles) -> Result<Arc<Self>, pem::Error> {
        Ok(Arc::new(Self { current: Mutex::new(Arc::new(files.load()?)), files }))
    }

    pub fn acceptor(self: Arc<Self>) -> Result<TlsAcceptor, pem::Error> {
        let config =
            ServerConfig::builder_with_provider(pem::provider()).with_safe_default_protocol_versions()?;
        Ok(Arc::new(config.with_no_client_auth().with_cert_resolver(self)).into())
    }

    /// Files that cannot be used leave the last good certificate in service.
    pub async fn follow_files(self: Arc<Self>) {
        let mut failing = false;
        loop {
            tokio::time::sleep(RELOAD_PERIOD).await;
            let loaded = self.files.load();
            if let Err(error) = &loaded
                && !failing
            {
                tracing::warn!(%error, "the Nomad API keeps its last certificate");
            }
            failing = loaded.is_err();
            let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(fresh) = loaded.ok().filter(|fresh| fresh.cert != current.cert) {
                tracing::info!("the Nomad API has a new certificate");
                *current = Arc::new(fresh);
            }
        }
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        Some(self.current.lock().unwrap_or_else(PoisonError::into_inner).clone())
    }
}
