//! Finds the cluster as kubectl does.

mod proxy;

use std::{
    env,
    io::{self, IsTerminal},
    path::Path,
    time::Duration,
};

use drover_api::GoDuration;
use kube::config::{
    AuthInfo, Cluster, Config, Context, ExecAuthCluster, ExecConfig, ExecInteractiveMode, InClusterError,
    Kubeconfig, KubeconfigError,
};
use tokio_rustls::rustls::pki_types::{
    CertificateDer,
    pem::{self, PemObject},
};

/// A credential plugin may make a few requests of its own, so it gets the time of this many.
const PLUGIN_REQUESTS: u32 = 3;
const USUAL_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// At a terminal, a plugin may be waiting for someone to log in with a browser and a second factor.
const LOGIN_DEADLINE: Duration = Duration::from_secs(15 * 60);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the kubeconfig: {0}")]
    Kubeconfig(#[from] KubeconfigError),
    #[error("cannot use the pod's service account: {0}")]
    InCluster(#[from] InClusterError),
    #[error("no cluster is configured: pass --kubeconfig, set KUBECONFIG, or run in a pod")]
    Missing,
    #[error("the kubeconfig has no {0} \"{1}\"")]
    Unknown(&'static str, String),
    #[error("{0}")]
    Flags(&'static str),
    #[error("cannot read the certificate authority: {0}")]
    Authority(#[from] pem::Error),
    #[error(transparent)]
    Proxy(#[from] proxy::Error),
    #[error("cannot find Drover's own program, which runs the credential plugin: {0}")]
    Program(io::Error),
}

/// What kubectl's flags may put in the place of the kubeconfig's choices.
#[derive(Default)]
pub struct Overrides {
    pub context: Option<String>,
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub server: Option<String>,
    pub token: Option<String>,
    pub as_user: Option<String>,
    pub as_groups: Vec<String>,
    pub certificate_authority: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
    pub insecure: Option<bool>,
    pub tls_server_name: Option<String>,
    pub request_timeout: Option<Duration>,
}

/// The entries of a kubeconfig that are used.
struct Chosen {
    cluster: Cluster,
    user: AuthInfo,
    namespace: Option<String>,
}

pub async fn load(path: Option<&Path>, context: Option<String>) -> Result<Config, Error> {
    load_with(path, Overrides { context, ..Overrides::default() }).await
}

/// A kubeconfig that is named or present but unusable is an error, never a reason to try another cluster.
pub async fn load_with(path: Option<&Path>, overrides: Overrides) -> Result<Config, Error> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let at_home = env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
    let names_entry = overrides.context.is_some() || overrides.cluster.is_some() || overrides.user.is_some();
    let request_timeout = overrides.request_timeout.unwrap_or(USUAL_REQUEST_TIMEOUT);
    let kubeconfig = match path {
        Some(path) => Kubeconfig::read_from(path)?,
        None if is_set("KUBECONFIG") || at_home || names_entry => Kubeconfig::read()?,
        // The pod's token is for the pod's cluster, and is sent to no other server.
        None if overrides.server.is_some() => Kubeconfig::default(),
        None if is_set("KUBERNETES_SERVICE_HOST") => {
            let own = Config::incluster()?;
            if overrides.certificate_authority.is_none() && overrides.insecure != Some(true) {
                return overrides.on_service_account(own);
            }
            let cluster = Cluster { server: Some(own.cluster_url.to_string()), ..Cluster::default() };
            let (cluster, user) = (overrides.on_cluster(cluster)?, overrides.on_user(own.auth_info)?);
            let chosen = Chosen { cluster, user, namespace: Some(own.default_namespace) };
            // A pod reaches its own cluster directly, whatever proxy it has for the world outside.
            return chosen.into_config(request_timeout, |_| None);
        }
        None => return Err(Error::Missing),
    };
    overrides.apply(kubeconfig)?.into_config(request_timeout, |name| env::var(name).ok())
}

impl Overrides {
    /// The chosen context, as the flags leave it.
    fn apply(self, file: Kubeconfig) -> Result<Chosen, Error> {
        let context = match self.context.clone().or(file.current_context).filter(|name| !name.is_empty()) {
            Some(name) => {
                let found = file
                    .contexts
                    .into_iter()
                    .find(|entry| entry.name == name)
                    .and_then(|entry| entry.context);
                found.ok_or(Error::Unknown("context", name))?
            }
            None if self.server.is_some() || self.cluster.is_some() => Context::default(),
            None => return Err(KubeconfigError::CurrentContextNotSet.into()),
        };
        let name = self.cluster.clone().unwrap_or(context.cluster);
        let cluster = match file
            .clusters
            .into_iter()
            .find(|entry| entry.name == name)
            .and_then(|entry| entry.cluster)
        {
            Some(cluster) => cluster,
            None if self.cluster.is_none() && self.server.is_some() => Cluster::default(),
            None => return Err(Error::Unknown("cluster", name)),
        };
        let name = self.user.clone().or(context.user).unwrap_or_default();
        let user = match file.auth_infos.into_iter().find(|entry| entry.name == name) {
            None if self.user.is_some() => return Err(Error::Unknown("user", name)),
            found => found.and_then(|entry| entry.auth_info).unwrap_or_default(),
        };
        Ok(Chosen {
            cluster: self.on_cluster(cluster)?,
            user: self.on_user(user)?,
            namespace: context.namespace,
        })
    }

    fn on_service_account(self, mut config: Config) -> Result<Config, Error> {
        config.auth_info = self.on_user(config.auth_info)?;
        config.tls_server_name = self.tls_server_name.or(config.tls_server_name);
        Ok(config)
    }

    fn on_cluster(&self, mut cluster: Cluster) -> Result<Cluster, Error> {
        if let Some(server) = &self.server {
            let scheme = if server.contains("://") { "" } else { "https://" };
            // The kubeconfig's name is that of the kubeconfig's server.
            cluster.server = Some(format!("{scheme}{server}"));
            cluster.tls_server_name = None;
        }
        if self.certificate_authority.is_some() && self.insecure == Some(true) {
            return Err(Error::Flags("--certificate-authority and --insecure-skip-tls-verify conflict"));
        }
        if self.certificate_authority.is_some() || self.insecure == Some(true) {
            cluster.certificate_authority.clone_from(&self.certificate_authority);
            cluster.certificate_authority_data = None;
            cluster.insecure_skip_tls_verify = None;
        }
        cluster.insecure_skip_tls_verify = self.insecure.or(cluster.insecure_skip_tls_verify);
        cluster.tls_server_name = self.tls_server_name.clone().or(cluster.tls_server_name);
        Ok(cluster)
    }

    fn on_user(&self, mut user: AuthInfo) -> Result<AuthInfo, Error> {
        if let Some(token) = &self.token {
            // Any other credential would outrank the token, and the command would run as someone else.
            user = AuthInfo {
                token: Some(token.clone().into()),
                impersonate: user.impersonate,
                impersonate_uid: user.impersonate_uid,
                impersonate_groups: user.impersonate_groups,
                impersonate_user_extra: user.impersonate_user_extra,
                ..AuthInfo::default()
            };
        }
        if let Some(path) = &self.client_certificate {
            user.client_certificate = Some(path.clone());
            user.client_certificate_data = None;
        }
        if let Some(path) = &self.client_key {
            user.client_key = Some(path.clone());
            user.client_key_data = None;
        }
        user.impersonate = self.as_user.clone().or(user.impersonate);
        if !self.as_groups.is_empty() {
            if user.impersonate.is_none() {
                return Err(Error::Flags("--as-group needs --as"));
            }
            user.impersonate_groups = Some(self.as_groups.clone());
        }
        Ok(user)
    }
}

impl Chosen {
    /// In place of kube's own loader, which cannot be kept from choosing the proxy.
    fn into_config(
        self,
        request_timeout: Duration,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Config, Error> {
        let Self { cluster, mut user, namespace } = self;
        let server = cluster.server.as_ref().ok_or(KubeconfigError::MissingClusterUrl)?;
        let mut config = Config::new(server.parse().map_err(KubeconfigError::ParseClusterUrl)?);
        // This form has the authority's certificate in it, whether the kubeconfig holds it or names its file.
        let resolved = ExecAuthCluster::try_from(&cluster)?;
        if let Some(bundle) = &resolved.certificate_authority_data {
            let certificates = CertificateDer::pem_slice_iter(bundle).collect::<Result<Vec<_>, _>>()?;
            config.root_cert = Some(certificates.iter().map(|certificate| certificate.to_vec()).collect());
        }
        if let Some(plugin) = &mut user.exec {
            plugin.cluster = Some(resolved);
            set_deadline(plugin, request_timeout)?;
        }
        config.proxy_url = proxy::choose(&config.cluster_url, cluster.proxy_url.as_deref(), variable)?;
        config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
        config.tls_server_name = cluster.tls_server_name;
        config.auth_info = user;
        if let Some(namespace) = namespace.filter(|namespace| !namespace.is_empty()) {
            config.default_namespace = namespace;
        }
        Ok(config)
    }
}

/// Has the plugin run through `drover credential-plugin`.
fn set_deadline(plugin: &mut ExecConfig, request_timeout: Duration) -> Result<(), Error> {
    let Some(program) = plugin.command.take() else { return Ok(()) };
    let mut args = vec!["credential-plugin".to_owned()];
    let mut deadline = request_timeout.saturating_mul(PLUGIN_REQUESTS);
    if io::stdin().is_terminal() || io::stderr().is_terminal() {
        deadline = deadline.max(LOGIN_DEADLINE);
        args.push("--attended".to_owned());
    }
    if plugin.interactive_mode != Some(ExecInteractiveMode::Never) {
        args.push("--interactive".to_owned());
    }
    args.extend([format!("--deadline={}", GoDuration(deadline)), "--".to_owned(), program]);
    args.extend(plugin.args.take().unwrap_or_default());
    plugin.args = Some(args);
    plugin.command = Some(env::current_exe().map_err(Error::Program)?.to_string_lossy().into_owned());
    // With `Never`, kube would swallow standard error, where a plugin says which page to log in at.
    plugin.interactive_mode = None;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "
current-context: home
contexts:
  - {name: home, context: {cluster: a, user: ann, namespace: shop}}
  - {name: away, context: {cluster: b}}
clusters:
  - {name: a, cluster: {server: 'https://a.test', certificate-authority-data: eA==, tls-server-name: a}}
  - {name: b, cluster: {server: 'https://b.test'}}
users:
  - {name: ann, user: {client-certificate-data: eA==, tokenFile: /token}}";

    fn chosen(change: impl FnOnce(&mut Overrides)) -> Result<(Cluster, AuthInfo), Error> {
        let mut overrides = Overrides::default();
        change(&mut overrides);
        let chosen = overrides.apply(Kubeconfig::from_yaml(FILE).unwrap())?;
        Ok((chosen.cluster, chosen.user))
    }

    #[test]
    fn a_flag_replaces_what_would_outrank_it() {
        let (cluster, user) = chosen(|flags| {
            (flags.server, flags.token) = (Some("c.test:6443".into()), Some("t".into()));
            flags.certificate_authority = Some("ca.pem".into());
        })
        .unwrap();
        assert_eq!(cluster.server.as_deref(), Some("https://c.test:6443"));
        assert_eq!((cluster.certificate_authority_data, cluster.tls_server_name), (None, None));
        assert!(user.token.is_some() && user.token_file.is_none() && user.client_certificate_data.is_none());
    }

    #[test]
    fn a_cluster_and_a_user_can_be_taken_from_different_contexts() {
        let (cluster, user) =
            chosen(|flags| (flags.context, flags.user) = (Some("away".into()), Some("ann".into()))).unwrap();
        assert_eq!(cluster.server.as_deref(), Some("https://b.test"));
        assert_eq!(user.token_file.as_deref(), Some("/token"));
    }

    #[test]
    fn a_misspelt_entry_is_an_error_and_never_a_default() {
        assert!(matches!(
            chosen(|flags| flags.context = Some("x".into())),
            Err(Error::Unknown("context", _))
        ));
        assert!(matches!(
            chosen(|flags| flags.cluster = Some("x".into())),
            Err(Error::Unknown("cluster", _))
        ));
        assert!(matches!(chosen(|flags| flags.user = Some("x".into())), Err(Error::Unknown("user", _))));
        assert!(matches!(chosen(|flags| flags.as_groups = vec!["x".into()]), Err(Error::Flags(_))));
    }
}
