//! Runs the API server on its etcd, with the certificate authority and the definitions that it starts with.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use hyper::Request;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};
use serde::Deserialize;

use crate::{
    Builder, audit,
    etcd::Etcd,
    outside::forward_from_host,
    pki::{self, Authority, MASTERS},
    process::Process,
    real::wiring::{API_SERVER, API_SERVICE},
    site::Site,
    wait::{retry, secs},
};

const TOKEN_KEY: &str = "pki/tokens.key";
const AUDIT_LOG: &str = "audit.jsonl";

pub(crate) struct ApiServer {
    site: Arc<Site>,
    pub authority: Authority,
    /// As the lab's network reaches it.
    pub address: SocketAddr,
    /// As the host reaches it.
    pub host_address: SocketAddr,
    pub audit: audit::Log,
    client: Client,
    flags: Vec<String>,
    go_limits: Option<(&'static str, &'static str)>,
    process: Mutex<Option<Process>>,
    pub etcd: Etcd,
}

impl ApiServer {
    /// Returns when the system namespaces exist, and the definitions are served.
    pub async fn start(site: Arc<Site>, options: &Builder) -> Result<Self> {
        let etcd = Etcd::start(site.clone(), options)?;
        let address = if options.real { API_SERVER } else { site.network.free_address()? };
        let host_address =
            if site.network.is_isolated() { forward_from_host(&site, address)? } else { address };
        let authority = Authority::new(&site)?;
        let founder = authority.issue(&site, "lab:founder", Some(MASTERS), &[])?.as_user();
        let server = Self {
            client: pki::client(&site, &authority.kubeconfig(&site, host_address, founder)?).await?,
            flags: flags(&site, &authority, address, &etcd, options)?,
            audit: audit::Log::new(site.dir.join(AUDIT_LOG)),
            go_limits: options.go_limits(),
            process: Mutex::new(None),
            site,
            authority,
            address,
            host_address,
            etcd,
        };
        server.run().await?;
        let namespaces = Api::<Namespace>::all(server.client.clone());
        for name in ["default", "kube-node-lease"] {
            retry("the system namespaces", secs(30), async || namespaces.get(name).await).await?;
        }
        if let Some(dir) = &options.definitions {
            server.define(dir).await.with_context(|| format!("cannot install {}", dir.display()))?;
        }
        Ok(server)
    }

    /// Starts the process, and waits until it is ready.
    pub async fn run(&self) -> Result<()> {
        ensure!(self.process.lock().unwrap().is_none(), "the API server is running already");
        let mut command = self.site.command(self.site.tools.path("kube-apiserver"));
        command.args(&self.flags).envs(self.go_limits);
        let process = self.site.spawn("cluster-kube-apiserver", command)?;
        retry("the API server is ready", secs(180), async || {
            if process.is_running() {
                self.client.request_text(Request::get("/readyz").body(Vec::new())?).await?;
            }
            anyhow::Ok(())
        })
        .await?;
        ensure!(process.is_running(), "the API server exited");
        *self.process.lock().unwrap() = Some(process);
        Ok(())
    }

    pub fn stop(&self) {
        self.process.lock().unwrap().take();
    }

    /// The id of the process, if it runs.
    pub fn pid(&self) -> Option<u32> {
        self.process.lock().unwrap().as_ref().filter(|process| process.is_running()).map(Process::pid)
    }

    /// The key that signs service accounts' tokens.
    pub fn token_key(&self) -> PathBuf {
        self.site.dir.join(TOKEN_KEY)
    }

    /// Creates the CustomResourceDefinition in each file, and waits until clients can discover them all.
    async fn define(&self, dir: &Path) -> Result<()> {
        #[derive(Deserialize)]
        struct Definition {
            metadata: kube::core::ObjectMeta,
        }

        let mut names = Vec::new();
        for file in fs::read_dir(dir)? {
            let create = Request::post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
                .header("content-type", "application/yaml")
                .body(fs::read(file?.path())?)?;
            names.extend(self.client.request::<Definition>(create).await?.metadata.name);
        }
        self.until_served(&names).await
    }

    /// Waits until clients can discover each of these, given as `PLURAL.GROUP`.
    pub async fn until_served(&self, names: &[impl AsRef<str>]) -> Result<()> {
        retry("the definitions are served", secs(60), async || {
            let mut missing: Vec<_> = names.iter().map(AsRef::as_ref).collect();
            for group in self.client.list_api_groups_aggregated().await?.items {
                let group_name = group.metadata.and_then(|metadata| metadata.name).unwrap_or_default();
                for plural in group
                    .versions
                    .into_iter()
                    .flat_map(|version| version.resources)
                    .flat_map(|resources| resources.resource)
                {
                    missing.retain(|name| *name != format!("{plural}.{group_name}"));
                }
            }
            ensure!(missing.is_empty(), "not yet {missing:?}");
            Ok(())
        })
        .await
    }
}

fn flags(
    site: &Site,
    authority: &Authority,
    address: SocketAddr,
    etcd: &Etcd,
    options: &Builder,
) -> Result<Vec<String>> {
    let hosts = [&address.ip().to_string(), &API_SERVICE.to_string(), "127.0.0.1", "kubernetes.default.svc"];
    let own = authority.issue(site, "lab:apiserver", Some(MASTERS), &hosts.map(String::from))?;
    let token_key = pki::new_key()?;
    let files = [
        ("tls-cert-file", &own.certificate),
        ("tls-private-key-file", &own.key),
        ("client-ca-file", &authority.certificate),
        ("kubelet-client-certificate", &own.certificate),
        ("kubelet-client-key", &own.key),
        ("kubelet-certificate-authority", &authority.certificate),
        ("service-account-key-file", &site.write("pki/tokens.pub", token_key.public_key_pem())?),
        ("service-account-signing-key-file", &site.write(TOKEN_KEY, token_key.serialize_pem())?),
        ("audit-policy-file", &site.write("audit-policy.json", audit::policy().to_string())?),
        ("audit-log-path", &site.dir.join(AUDIT_LOG)),
    ];
    let mut flags: Vec<_> = files.iter().map(|(flag, path)| format!("--{flag}={}", path.display())).collect();
    let mut add = |flag: &str| flags.push(flag.to_owned());
    add(&format!("--etcd-servers=http://{}", etcd.address));
    add(&format!("--advertise-address={}", address.ip()));
    add(&format!("--secure-port={}", address.port()));
    add("--authorization-mode=Node,RBAC");
    add("--enable-admission-plugins=NodeRestriction");
    add("--service-account-issuer=https://kubernetes.default.svc");
    add("--service-cluster-ip-range=10.96.0.0/16");
    add("--kubelet-preferred-address-types=InternalIP");
    add("--allow-privileged");
    add("--profiling=false");
    // In megabytes. A rotation would invalidate every mark.
    add("--audit-log-maxsize=1000000");
    if !options.real {
        add(&format!("--bind-address={}", address.ip()));
        // A loopback address cannot be an endpoint.
        add("--endpoint-reconciler-type=none");
        // Only the controller manager would lift a new node's taint, or create default service accounts.
        add("--disable-admission-plugins=TaintNodesByCondition");
        if !options.controller_manager {
            add("--disable-admission-plugins=ServiceAccount");
        }
    }
    flags.extend(options.api_server_flags.iter().cloned());
    Ok(flags)
}
