//! The flags of `drover controller` that turn on the Nomad API and the Consul mirror.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use drover_api::GoDuration;
use hyper::Uri;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::{consul, pem::KeyPairFiles, server};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Nomad API")]
#[group(requires = "nomad_api_listen")]
pub struct NomadApi {
    /// Serve Nomad's API on this address
    #[arg(long, value_name = "ADDR")]
    nomad_api_listen: Option<SocketAddr>,

    /// Namespaces that anyone may read without a token, or * for all
    #[arg(long, value_name = "NS,...", value_delimiter = ',', value_parser = label_or_all)]
    nomad_api_anonymous: Vec<String>,

    /// Serve HTTPS with this certificate chain, which is read again when it changes
    #[arg(long, value_name = "FILE", requires = "nomad_api_key_file")]
    nomad_api_cert_file: Option<PathBuf>,

    /// The certificate's private key
    #[arg(long, value_name = "FILE", requires = "nomad_api_cert_file")]
    nomad_api_key_file: Option<PathBuf>,

    /// Take tokens over plain HTTP on an address other than loopback, as behind a proxy that adds TLS
    #[arg(long, conflicts_with = "nomad_api_cert_file")]
    nomad_api_plain_http: bool,

    /// How long a decision about a token is used before Kubernetes is asked again
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = period)]
    nomad_api_token_ttl: Duration,

    /// How much longer it is used while Kubernetes cannot be asked
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    nomad_api_token_grace: GoDuration,

    /// How many connections may be open at once
    #[arg(long, value_name = "N", default_value_t = 4096, value_parser = clap::value_parser!(u16).range(1..))]
    nomad_api_max_connections: u16,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Consul")]
#[group(requires_all = ["consul_url", "consul_namespaces"])]
pub struct Consul {
    /// Mirror registrations into the Consul at this URL
    #[arg(long, value_name = "URL", value_parser = url)]
    consul_url: Option<Uri>,

    /// The namespaces to mirror
    #[arg(long, value_name = "NS,...", value_delimiter = ',', value_parser = label)]
    consul_namespaces: Vec<String>,

    /// This cluster's identity in Consul, which no other may share [default: the UID of kube-system]
    #[arg(long, value_name = "NAME", value_parser = label)]
    consul_cluster: Option<String>,

    /// How often Consul is checked for changes that others have made
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = period)]
    consul_interval: Duration,

    /// A file that holds the ACL token
    #[arg(long, value_name = "FILE")]
    consul_token_file: Option<PathBuf>,

    /// The authorities to trust; an https URL needs it
    #[arg(long, value_name = "FILE")]
    consul_ca_file: Option<PathBuf>,

    /// The name in Consul's certificate [default: the URL's host]
    #[arg(long, value_name = "NAME", requires = "consul_ca_file", value_parser = server_name)]
    consul_server_name: Option<ServerName<'static>>,

    /// A client certificate chain, for a Consul that verifies its clients
    #[arg(long, value_name = "FILE", requires_all = ["consul_key_file", "consul_ca_file"])]
    consul_cert_file: Option<PathBuf>,

    /// The client certificate's private key
    #[arg(long, value_name = "FILE", requires = "consul_cert_file")]
    consul_key_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum FlagError {
    #[error("--consul-ca-file goes with an https --consul-url, and only with one")]
    ConsulScheme,
    #[error(
        "--nomad-api-listen={0} would take cluster tokens in clear text: add --nomad-api-cert-file and \
         --nomad-api-key-file, listen on loopback, or, if something else encrypts the traffic, add \
         --nomad-api-plain-http"
    )]
    ClearText(SocketAddr),
}

impl NomadApi {
    pub fn into_options(self) -> Result<Option<server::Options>, FlagError> {
        let Some(listen) = self.nomad_api_listen else { return Ok(None) };
        let takes_tokens = !self.nomad_api_anonymous.iter().any(|namespace| namespace == "*");
        let is_exposed = self.nomad_api_cert_file.is_none() && !listen.ip().to_canonical().is_loopback();
        if takes_tokens && is_exposed && !self.nomad_api_plain_http {
            return Err(FlagError::ClearText(listen));
        }
        Ok(Some(server::Options {
            listen,
            tls: key_pair(self.nomad_api_cert_file, self.nomad_api_key_file),
            anonymous: self.nomad_api_anonymous,
            is_private: !is_exposed || self.nomad_api_plain_http,
            lifetimes: server::Lifetimes {
                ttl: self.nomad_api_token_ttl,
                grace: self.nomad_api_token_grace.0,
            },
            max_connections: self.nomad_api_max_connections.into(),
        }))
    }
}

impl Consul {
    pub fn into_options(self) -> Result<Option<consul::Options>, FlagError> {
        let Some(url) = self.consul_url else { return Ok(None) };
        if (url.scheme_str() == Some("https")) != self.consul_ca_file.is_some() {
            return Err(FlagError::ConsulScheme);
        }
        Ok(Some(consul::Options {
            client: consul::ClientOptions {
                url,
                token_file: self.consul_token_file,
                ca_file: self.consul_ca_file,
                key_pair: key_pair(self.consul_cert_file, self.consul_key_file),
                server_name: self.consul_server_name,
            },
            namespaces: self.consul_namespaces.into_iter().collect(),
            cluster: self.consul_cluster,
            interval: self.consul_interval,
        }))
    }
}

fn key_pair(certificate: Option<PathBuf>, key: Option<PathBuf>) -> Option<KeyPairFiles> {
    Some(KeyPairFiles { certificate: certificate?, key: key? })
}

fn period(text: &str) -> Result<Duration, String> {
    let GoDuration(period) = text.parse::<GoDuration>().map_err(|error| error.to_string())?;
    if (1..=3600).contains(&period.as_secs()) { Ok(period) } else { Err("must be from 1s to 1h".to_owned()) }
}

fn label(text: &str) -> Result<String, &'static str> {
    let is_label = (1..=63).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && text.trim_matches('-') == text;
    is_label.then(|| text.to_owned()).ok_or("must be up to 63 lower-case letters, digits and inner dashes")
}

fn label_or_all(text: &str) -> Result<String, &'static str> {
    if text == "*" { Ok(text.to_owned()) } else { label(text) }
}

fn url(text: &str) -> Result<Uri, &'static str> {
    let is_plain =
        |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && !text.contains(['@', '?', '#']);
    text.parse()
        .ok()
        .filter(is_plain)
        .ok_or("must be like https://consul.example:8501, with no user or query")
}

fn server_name(text: &str) -> Result<ServerName<'static>, &'static str> {
    text.to_owned().try_into().map_err(|_| "must be a DNS name or an IP address")
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        nomad_api: NomadApi,
        #[command(flatten)]
        consul: Consul,
    }

    /// Whether each of the two is on, or `None` if the flags are refused.
    fn parse(line: &str) -> Option<(bool, bool)> {
        let flags = Flags::try_parse_from(["drover"].into_iter().chain(line.split_whitespace())).ok()?;
        Some((flags.nomad_api.into_options().ok()?.is_some(), flags.consul.into_options().ok()?.is_some()))
    }

    #[test]
    fn both_are_off_unless_asked_for() {
        assert_eq!(parse(""), Some((false, false)));
        assert_eq!(parse("--nomad-api-listen=127.0.0.1:1 --nomad-api-anonymous=a,*"), Some((true, false)));
        assert_eq!(parse("--consul-url=http://localhost --consul-namespaces=a,b"), Some((false, true)));
    }

    #[test]
    fn tokens_cross_the_network_in_clear_text_only_on_request() {
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"] {
            assert_eq!(parse(&format!("--nomad-api-listen={address} --nomad-api-anonymous=a")), None);
            for remedy in ["cert-file=a --nomad-api-key-file=b", "plain-http", "anonymous=*"] {
                let line = format!("--nomad-api-listen={address} --nomad-api-{remedy}");
                assert_eq!(parse(&line), Some((true, false)), "{line}");
            }
        }
        assert_eq!(parse("--nomad-api-listen=[::1]:1"), Some((true, false)));
    }

    #[test]
    fn a_flag_that_would_have_no_effect_is_refused() {
        for line in [
            "--nomad-api-anonymous=a",
            "--nomad-api-token-ttl=5s",
            "--nomad-api-listen=127.0.0.1:1 --nomad-api-cert-file=a",
            "--consul-interval=5s",
            "--consul-url=http://localhost",
            "--consul-url=http://localhost --consul-namespaces=*",
            "--consul-url=http://localhost --consul-namespaces=a --consul-ca-file=a",
            "--consul-url=https://localhost --consul-namespaces=a",
            "--consul-url=localhost:8500 --consul-namespaces=a",
        ] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
