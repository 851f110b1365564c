//! The flags of `drover controller` that say what `drover-task` needs in the pods that have it.

use std::{
    fs,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
};

use axum::http::Uri;
use drover_api::sidecar::{Services, VaultServer};
use drover_core::TaskSettings;
use tokio_rustls::rustls::pki_types::{CertificateDer, pem::PemObject};

const HEADING: &str = "Tasks";
/// It goes into a variable of each sidecar, and Linux allows one 128 KiB.
const LARGEST_AUTHORITIES: usize = 32 << 10;

#[derive(Debug, clap::Args)]
#[group(id = "tasks")]
pub struct Flags {
    /// The image that holds /drover-task, which is Drover's own. Pods that need that program wait without it
    #[arg(long, value_name = "IMAGE", help_heading = HEADING)]
    task_image: Option<String>,
    /// Take the reports of pods that render their own files, on this address
    #[arg(long, value_name = "ADDR", requires = "task_url", help_heading = HEADING)]
    pub task_listen: Option<SocketAddr>,
    /// The URL at which pods reach --task-listen
    #[arg(long, value_name = "URL", value_parser = url, requires = "task_listen", help_heading = HEADING)]
    task_url: Option<String>,
    /// Certificates that pods trust for Vault, artifacts and registries, besides the public authorities
    #[arg(long, value_name = "FILE", value_parser = authorities, help_heading = HEADING)]
    task_ca_file: Option<String>,
    /// The URL at which pods reach Vault
    #[arg(long, value_name = "URL", value_parser = url, help_heading = HEADING)]
    vault_address: Option<String>,
    /// Where Vault has the JWT auth method that trusts this cluster
    #[arg(long, value_name = "PATH", default_value = "jwt-drover", help_heading = HEADING)]
    vault_auth_mount: String,
    /// The audience that Vault's roles are bound to
    #[arg(long, value_name = "NAME", default_value = "vault.io", help_heading = HEADING)]
    vault_audience: String,
}

fn url(text: &str) -> Result<String, &'static str> {
    let is_web = |url: Uri| matches!(url.scheme_str(), Some("http" | "https"));
    if text.parse().is_ok_and(is_web) {
        Ok(text.to_owned())
    } else {
        Err("must start with https:// or http://")
    }
}

/// The file's text goes into pods, so one that holds anything but certificates is refused.
fn authorities(path: &str) -> Result<String, String> {
    let text = fs::read_to_string(PathBuf::from(path)).map_err(|error| error.to_string())?;
    let certificates = CertificateDer::pem_slice_iter(text.as_bytes()).flatten().count();
    if certificates == 0
        || certificates != text.matches("-----BEGIN ").count()
        || text.len() > LARGEST_AUTHORITIES
    {
        return Err("must hold only certificates, as PEM, and at most 32 KiB of them".to_owned());
    }
    Ok(text)
}

impl Flags {
    pub fn into_settings(self, own_ip: Option<IpAddr>) -> TaskSettings {
        // With https, something else stands in front of the replicas.
        let is_direct = self.task_url.as_ref().is_some_and(|url| url.starts_with("http://"));
        let creator = own_ip
            .zip(self.task_listen)
            .filter(|_| is_direct)
            .map(|(ip, own)| SocketAddr::new(ip, own.port()));
        let (auth_mount, audience) =
            (self.vault_auth_mount.trim_matches('/').to_owned(), self.vault_audience);
        let vault = self.vault_address.map(|address| VaultServer { address, auth_mount, audience });
        let services = Services { controller: self.task_url, creator, vault, authorities: self.task_ca_file };
        TaskSettings { image: self.task_image, services }
    }
}
