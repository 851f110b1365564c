//! A lab's certificate authority, and the kubeconfig files that rest on it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use kube::config::{KubeConfigOptions, Kubeconfig};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    IsCa, KeyPair, PKCS_ECDSA_P256_SHA256,
};
use ring::rand::{SecureRandom, SystemRandom};
use serde_json::{Value, json};
use tokio_rustls::rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::site::Site;

/// The group that RBAC lets do anything.
pub(crate) const MASTERS: &str = "system:masters";

pub(crate) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    pub certificate: PathBuf,
}

/// The files of a certificate that is good for both a client and a server.
pub(crate) struct Credential {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// The API server checks a client's certificate at every request. With rcgen's default curve, P-384, that
/// is a third of its work.
pub(crate) fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256)?)
}

impl Authority {
    pub fn new(site: &Site) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, site.name.as_str());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, new_key()?)?;
        Ok(Self { certificate: site.write("pki/ca.crt", issuer.pem())?, issuer })
    }

    pub fn issue(
        &self,
        site: &Site,
        user: &str,
        group: Option<&str>,
        hosts: &[String],
    ) -> Result<Credential> {
        let mut params = CertificateParams::new(hosts)?;
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, user);
        if let Some(group) = group {
            params.distinguished_name.push(DnType::OrganizationName, group);
        }
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ClientAuth, ExtendedKeyUsagePurpose::ServerAuth];
        let key = new_key()?;
        let certificate = params.signed_by(&key, &self.issuer)?;
        let stem = format!("pki/{}", random_hex(6));
        Ok(Credential {
            certificate: site.write(&format!("{stem}.crt"), certificate.pem())?,
            key: site.write(&format!("{stem}.key"), key.serialize_pem())?,
        })
    }

    /// Writes a kubeconfig for a server (`host:port`) with the given `user` section.
    pub fn kubeconfig(&self, site: &Site, server: impl std::fmt::Display, user: Value) -> Result<PathBuf> {
        let cluster =
            json!({"server": format!("https://{server}"), "certificate-authority": self.certificate});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": user}],
        });
        site.write(&format!("kubeconfig-{}", random_hex(4)), config.to_string())
    }
}

impl Credential {
    /// TLS for a server that shows this certificate, and asks its clients for none.
    pub fn server_config(&self) -> Result<ServerConfig> {
        let chain = vec![CertificateDer::from_pem_file(&self.certificate)?];
        let key = PrivateKeyDer::from_pem_file(&self.key)?;
        #[allow(deprecated, reason = "takes the provider that kube does; naming ring's is deprecated too")]
        let config = ServerConfig::builder().with_no_client_auth();
        Ok(config.with_single_cert(chain, key)?)
    }

    /// The `user` section of a kubeconfig.
    pub fn as_user(&self) -> Value {
        json!({"client-certificate": self.certificate, "client-key": self.key})
    }
}

/// A client that lives as long as the lab, and reports each failure in place of retrying it.
pub(crate) async fn client(site: &Site, kubeconfig: &Path) -> Result<kube::Client> {
    let file = Kubeconfig::read_from(kubeconfig)?;
    let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    config.default_retry = false;
    config.proxy_url = None;
    let _runtime = site.runtime.enter();
    Ok(config.try_into()?)
}

pub(crate) fn random_hex(bytes: usize) -> String {
    let mut buffer = vec![0; bytes];
    SystemRandom::new().fill(&mut buffer).expect("the system has no randomness");
    hex(&buffer)
}

/// ring's assembly is fast in a debug build too, which matters for images.
pub(crate) fn sha256(data: &[u8]) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, data).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
