//! Drover as its chart installs it, with its account, its fence and its flags, but with processes
//! beside the API server in place of its pods. That is where the peers' controllers run.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use drover_lab::{Lab, Mark, Process, Release, Write, checkout, eventually, secs};
use serde_json::{Value, json};

use crate::api::{Api, DROVER_NODES};

const NAMESPACE: &str = Release::NAMESPACE;

/// A kubelet ends a link after 90 s without a request, so within this time every link is made anew.
pub const LINK_LIFETIME: Duration = secs(95);

pub struct Drover {
    binary: PathBuf,
    args: Vec<String>,
}

pub struct Replica {
    pub name: String,
    pub process: Process,
    address: SocketAddr,
}

impl Drover {
    pub async fn install(lab: &Lab, binary: &Path) -> Result<Self> {
        let (api, chart) = (Api::of(lab), checkout::root().join("charts/drover"));
        let nowhere = "--set=nodeSelector.no=node";
        lab.helm(&[
            "install",
            "drover",
            &chart.to_string_lossy(),
            "-n",
            NAMESPACE,
            "--create-namespace",
            nowhere,
        ])
        .await?;
        let path = format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/drover");
        let args = api.get(&path).await?["spec"]["template"]["spec"]["containers"][0]["args"].take();
        api.delete(&path).await?;
        eventually("Drover's kinds are served", secs(60), async || api.get(DROVER_NODES).await).await;
        Ok(Self { binary: binary.to_owned(), args: serde_json::from_value(args)? })
    }

    /// Starts a replica, and waits until its caches are filled.
    pub async fn start(&self, lab: &Lab, name: &str) -> Result<Replica> {
        self.start_with(lab, name, |_| {}).await
    }

    /// As [`Self::start`], with a change to the replica's command.
    pub async fn start_with(
        &self,
        lab: &Lab,
        name: &str,
        adjust: impl FnOnce(&mut Command),
    ) -> Result<Replica> {
        // The fence wants a token that is bound to a pod of the replica's name. This pod never runs.
        let spec = json!({
            "serviceAccountName": "drover",
            "schedulerName": "none",
            "containers": [{"name": "none", "image": "none"}],
        });
        let pod = json!({"metadata": {"name": name}, "spec": spec});
        Api::of(lab).post(&format!("/api/v1/namespaces/{NAMESPACE}/pods"), &pod).await?;
        let bound = format!("--bound-object-name={name}");
        let request =
            ["create", "token", "drover", "-n", NAMESPACE, "--duration=24h", "--bound-object-kind=Pod"];
        let token = lab.kubectl(&[&request[..], &[&bound]].concat()).await?;

        let address = lab.free_address();
        let args = self.args.iter().filter(|arg| !drover_lab::is_pod_address(arg));
        let mut command = lab.command(&self.binary);
        command.args(args.map(|arg| arg.replace("$(POD_NAME)", name))).arg(format!("--listen={address}"));
        command.env("KUBECONFIG", lab.direct_kubeconfig(token.trim())?);
        adjust(&mut command);
        let process = lab.spawn(name, command);
        eventually("a replica is ready", secs(120), async || {
            !process.is_running() || lab.get(address, "/readyz").await.is_ok_and(|page| page.status == 200)
        })
        .await;
        ensure!(process.is_running(), "Drover ended: {}", process.log());
        Ok(Replica { name: name.to_owned(), process, address })
    }

    /// Starts the only replica, and waits until it leads and can place on every node.
    pub async fn start_leader(&self, lab: &Lab, name: &str) -> Result<Replica> {
        let replica = self.start(lab, name).await?;
        replica.until_leading(lab).await;
        let api = Api::of(lab);
        eventually("every node takes work", secs(300), async || takes_work(&api, lab.nodes().len()).await)
            .await;
        Ok(replica)
    }
}

impl Replica {
    pub async fn until_leading(&self, lab: &Lab) {
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases/drover");
        eventually("the replica leads", secs(60), async || {
            Api::of(lab).get(&path).await.is_ok_and(|lease| lease["spec"]["holderIdentity"] == *self.name)
        })
        .await;
    }

    /// How many of its terms as the leader have ended.
    pub async fn terms_lost(&self, lab: &Lab) -> Result<f64> {
        Ok(self.metric(lab, "drover_leader_terms_total").await? - self.metric(lab, "drover_leader").await?)
    }

    pub async fn metric(&self, lab: &Lab, name: &str) -> Result<f64> {
        let page =
            eventually("the metrics are served", secs(120), async || lab.get(self.address, "/metrics").await)
                .await;
        let value = page.body.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        Ok(value.with_context(|| format!("there is no metric {name}"))?.parse()?)
    }

    /// Its writes since a mark, but for those to the leader Lease.
    pub fn writes(&self, lab: &Lab, since: Mark) -> Vec<Write> {
        let mut writes = lab.writes(since);
        writes.retain(|write| write.user_pod == self.name && write.resource != "leases");
        writes
    }
}

/// Prints how many of the writes there are of each resource, verb and status code.
pub fn print_writes(writes: &[Write]) {
    let mut counts = BTreeMap::<String, usize>::new();
    for write in writes {
        let Write { verb, resource, subresource, code, .. } = write;
        let slash = if subresource.is_empty() { "" } else { "/" };
        let dry_run = if is_dry_run(write) { " (dry run)" } else { "" };
        *counts.entry(format!("{resource}{slash}{subresource} {verb}{dry_run} -> {code}")).or_default() += 1;
    }
    for (kind, count) in counts {
        println!("  {count:6} {kind}");
    }
}

pub fn is_dry_run(write: &Write) -> bool {
    write.uri.contains("dryRun=")
}

/// Fails unless this many nodes are Ready and have settled.
pub async fn takes_work(api: &Api, count: usize) -> Result<()> {
    let list = api.get(DROVER_NODES).await?;
    let is_open = |node: &&Value| node["status"]["phase"] == "Ready" && node["status"]["settling"] != true;
    let open = list["items"].as_array().into_iter().flatten().filter(is_open).count();
    ensure!(open == count, "{open} of {count} nodes take work");
    Ok(())
}
