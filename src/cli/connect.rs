//! kubectl's connection flags.

use std::{env, path::PathBuf, time::Duration};

use drover_api::{GoDuration, Job};
use drover_ops::{Session, job::display_name};
use kube::Config;

use super::{Error, output};
use crate::kubeconfig::{self, Overrides};

const DEFAULT_DEADLINE: Duration = Duration::from_secs(10);
/// Nomad's word for every namespace.
const WILDCARD: &str = "*";
const NAMESPACE_VARIABLE: &str = "NOMAD_NAMESPACE";

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connect {
    /// The namespace, or * for all [default: $NOMAD_NAMESPACE, then the context's]
    #[arg(short, long, value_name = "NS", value_parser = namespace)]
    pub namespace: Option<String>,

    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,

    /// The kubeconfig cluster [default: the context's]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,

    /// The kubeconfig user [default: the context's]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,

    /// The address of the API server
    #[arg(short, long, value_name = "URL")]
    server: Option<String>,

    /// A bearer token for the API server
    #[arg(long, value_name = "TOKEN")]
    token: Option<String>,

    /// The user to impersonate
    #[arg(long = "as", value_name = "USER")]
    as_user: Option<String>,

    /// A group to impersonate; may be repeated
    #[arg(long, value_name = "GROUP")]
    as_group: Vec<String>,

    /// The certificate of the authority that signed the API server's
    #[arg(long, value_name = "FILE")]
    certificate_authority: Option<String>,

    /// A client certificate
    #[arg(long, value_name = "FILE")]
    client_certificate: Option<String>,

    /// The key of the client certificate
    #[arg(long, value_name = "FILE")]
    client_key: Option<String>,

    /// Do not check the API server's certificate
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    insecure_skip_tls_verify: Option<bool>,

    /// The name to expect in the API server's certificate [default: its host name]
    #[arg(long, value_name = "NAME")]
    tls_server_name: Option<String>,

    /// How long to wait for each answer [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = deadline)]
    request_timeout: Option<Duration>,

    /// Show whole IDs
    #[arg(long, help_heading = "Nomad's flags")]
    pub verbose: bool,

    /// Ask no questions, which Drover never does
    #[arg(long, help_heading = "Nomad's flags")]
    yes: bool,
}

impl Connect {
    /// The one namespace that the flag or the environment names, if either does.
    pub fn named_namespace(&self) -> Result<Option<String>, Error> {
        Ok(self.choice()?.filter(|choice| choice != WILDCARD))
    }

    /// The namespace for a Job in a file, or `None` for the context's. The file's own outranks the
    /// environment, as in Nomad, and must agree with the flag, as with kubectl.
    pub fn namespace_for(&self, job: &Job) -> Result<Option<String>, Error> {
        let Some(own) = &job.metadata.namespace else { return self.named_namespace() };
        match &self.namespace {
            Some(flag) if flag != own && flag != WILDCARD => Err(Error::new(format!(
                "job {} names namespace {own}, and --namespace says {flag}",
                display_name(job)
            ))),
            _ => Ok(Some(own.clone())),
        }
    }

    fn choice(&self) -> Result<Option<String>, Error> {
        let variable = env::var_os(NAMESPACE_VARIABLE).unwrap_or_default();
        if self.namespace.is_some() || variable.is_empty() {
            return Ok(self.namespace.clone());
        }
        let text = variable.to_string_lossy();
        namespace(&text)
            .map(Some)
            .map_err(|rule| Error::new(format!("{NAMESPACE_VARIABLE} is \"{text}\": {rule}")))
    }

    /// For a command that works in one namespace.
    pub async fn open(&self) -> Result<Session, Error> {
        if self.choice()?.as_deref() == Some(WILDCARD) {
            let source = if self.namespace.is_some() { "--namespace" } else { NAMESPACE_VARIABLE };
            return Err(Error::new(format!(
                "{source} is *, and this command works in one namespace: name it with --namespace"
            )));
        }
        self.open_anywhere().await
    }

    /// For a list. Returns the namespace to list in too, or `None` for all.
    pub async fn open_list(&self, everywhere: Everywhere) -> Result<(Session, Option<String>), Error> {
        let session = self.open_anywhere().await?;
        let is_everywhere = everywhere.all_namespaces || self.choice()?.as_deref() == Some(WILDCARD);
        let namespace = if is_everywhere { None } else { Some(session.namespace().to_owned()) };
        Ok((session, namespace))
    }

    /// For a command that can do without one namespace. This reads the configuration, and sends nothing yet.
    pub async fn open_anywhere(&self) -> Result<Session, Error> {
        self.session(self.config().await?)
    }

    pub fn session(&self, config: Config) -> Result<Session, Error> {
        Ok(Session::new(config, self.request_timeout.unwrap_or(DEFAULT_DEADLINE), output::warn)?)
    }

    pub async fn config(&self) -> Result<Config, Error> {
        let overrides = Overrides {
            context: self.context.clone(),
            cluster: self.cluster.clone(),
            user: self.user.clone(),
            server: self.server.clone(),
            token: self.token.clone(),
            as_user: self.as_user.clone(),
            as_groups: self.as_group.clone(),
            certificate_authority: self.certificate_authority.clone(),
            client_certificate: self.client_certificate.clone(),
            client_key: self.client_key.clone(),
            insecure: self.insecure_skip_tls_verify,
            tls_server_name: self.tls_server_name.clone(),
            request_timeout: self.request_timeout,
        };
        let mut config = kubeconfig::load_with(self.kubeconfig.as_deref(), overrides).await?;
        if let Some(namespace) = self.named_namespace()? {
            config.default_namespace = namespace;
        }
        Ok(config)
    }
}

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Everywhere {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let fits = text == WILDCARD || (1..=63).contains(&text.len()) && text.chars().all(allowed);
    if !fits {
        return Err("a namespace has 1 to 63 lower-case letters, digits and hyphens");
    }
    Ok(text.to_owned())
}

/// kubectl reads a bare number as seconds, and zero as its default.
fn deadline(text: &str) -> Result<Duration, String> {
    let parsed = match text.parse::<u32>() {
        Ok(seconds) => Duration::from_secs(seconds.into()),
        Err(_) => text.parse::<GoDuration>().map_err(|error| error.to_string())?.0,
    };
    Ok(if parsed.is_zero() { DEFAULT_DEADLINE } else { parsed })
}
