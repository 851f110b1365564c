//! A lab's API server, its administrator and, where wanted, the controller manager and the scheduler.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Client};

use crate::{
    Builder,
    api_server::ApiServer,
    pki::{self, MASTERS},
    process::Process,
    site::Site,
    spare::Loan,
    wait::{retry, secs},
};

pub(crate) struct ControlPlane {
    site: Arc<Site>,
    pub server: Arc<ApiServer>,
    pub kubeconfig: PathBuf,
    pub client: Client,
    daemons: Vec<Process>,
    /// Present if the API server may outlive the lab.
    _loan: Option<Loan>,
}

impl ControlPlane {
    /// Returns when a pod can be created in the default namespace.
    pub async fn start(site: Arc<Site>, options: &Builder) -> Result<Self> {
        let (server, loan) = if Loan::suits(options) {
            let (server, loan) = Loan::take(&site, options).await?;
            (server, Some(loan))
        } else {
            (Arc::new(ApiServer::start(site.clone(), options).await?), None)
        };
        server.audit.begin_anew();
        let admin = server.authority.issue(&site, "lab:admin", Some(MASTERS), &[])?;
        let kubeconfig = server.authority.kubeconfig(&site, server.host_address, admin.as_user())?;
        let mut plane = Self {
            client: pki::client(&site, &kubeconfig).await?,
            daemons: Vec::new(),
            site,
            server,
            kubeconfig,
            _loan: loan,
        };
        if options.scheduler {
            plane.supervise("kube-scheduler", &options.scheduler_flags)?;
        }
        if options.controller_manager {
            let ca = format!("--root-ca-file={}", plane.server.authority.certificate.display());
            let plugins = format!("--flex-volume-plugin-dir={}", plane.site.dir.join("flex").display());
            // Without it, no Secret is given a service account's token.
            let key = format!("--service-account-private-key-file={}", plane.server.token_key().display());
            let flags = [&[ca, plugins, key][..], &options.controller_manager_flags[..]].concat();
            plane.supervise("kube-controller-manager", &flags)?;
            let accounts = Api::<ServiceAccount>::default_namespaced(plane.client.clone());
            retry("the controller manager", secs(120), async || accounts.get("default").await).await?;
        }
        Ok(plane)
    }

    /// Writes a kubeconfig for a program on the lab's network.
    pub fn kubeconfig_for(&self, user: &str, group: Option<&str>) -> Result<PathBuf> {
        let ApiServer { authority, address, .. } = &*self.server;
        authority.kubeconfig(&self.site, address, authority.issue(&self.site, user, group, &[])?.as_user())
    }

    /// Runs a component in a loop, since it exits when it loses its leader lease.
    fn supervise(&mut self, program: &str, flags: &[String]) -> Result<()> {
        let kubeconfig = self.kubeconfig_for(&format!("system:{program}"), Some(MASTERS))?;
        let mut command = self.site.command("sh");
        command
            .args(["-c", r#"while :; do "$@"; sleep 1; done"#, program])
            .arg(self.site.tools.path(program));
        command
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .args(["--secure-port=0", "--kube-api-qps=200"])
            .args(flags);
        self.daemons.push(self.site.spawn(&format!("cluster-{program}"), command)?);
        Ok(())
    }
}
