//! Certificates and keys, from files that may be replaced while Drover runs.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio_rustls::rustls::{
    self,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

/// None of these quotes a file's content.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {0}: {1}")]
    Read(PathBuf, io::Error),
    #[error("{0} holds no {1} in PEM form")]
    Malformed(PathBuf, &'static str),
    #[error("cannot use {0}: {1}")]
    Unusable(PathBuf, rustls::Error),
    #[error("cannot set up TLS: {0}")]
    Setup(#[from] rustls::Error),
}

#[derive(Clone, Debug)]
pub struct KeyPairFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl KeyPairFiles {
    /// Fails if the key is not the certificate's, as between the two writes of a rotation.
    pub fn load(&self) -> Result<CertifiedKey, Error> {
        let chain = certificates(&self.certificate)?;
        let key = PrivateKeyDer::from_pem_slice(&read(&self.key)?)
            .map_err(|_| Error::Malformed(self.key.clone(), "private key"))?;
        CertifiedKey::from_der(chain, key, &provider())
            .map_err(|error| Error::Unusable(self.key.clone(), error))
    }
}

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let all: Option<Vec<_>> = CertificateDer::pem_slice_iter(&read(path)?).map(Result::ok).collect();
    all.filter(|all| !all.is_empty()).ok_or_else(|| Error::Malformed(path.to_owned(), "certificate"))
}

pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
    fs::read(path).map_err(|error| Error::Read(path.to_owned(), error))
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but it is the one provider that kube links"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}
