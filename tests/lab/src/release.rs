//! Drover's chart in a lab, known only by what `docs/install.md` tells its users.

use std::path::Path;

use anyhow::{Context, Result};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::{Api, ResourceExt, api::ListParams};

use crate::{Gateway, Identity, Image, Lab, Process, checkout};

const NAME: &str = "drover";
const IMAGE: &str = "drover:lab";

/// The release `drover`, whether or not it is installed yet.
#[derive(Clone, Copy)]
pub struct Release<'a>(&'a Lab);

/// One of the release's pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replica {
    pub pod: String,
    pub node: String,
    /// The container's arguments, as a kubelet would expand them.
    pub args: Vec<String>,
}

impl Lab {
    /// Its pods need the controller manager and the scheduler. On simulated nodes they run nothing, and
    /// a process with a replica's arguments and [`Release::gateway`] can stand in for each.
    pub fn release(&self) -> Release<'_> {
        Release(self)
    }
}

impl Release<'_> {
    pub const NAMESPACE: &'static str = "drover-system";
    /// The name that the audit log has for every replica.
    pub const USER: &'static str = "system:serviceaccount:drover-system:drover";

    /// Puts the image of a static binary on the nodes, under the name that [`Self::install`] uses.
    pub async fn import(self, binary: &Path) {
        self.0.import(Image::drover(IMAGE, binary)).await;
    }

    /// Installs the chart into a namespace that enforces Pod Security `restricted`, and waits for its pods.
    pub async fn install(self) -> Result<()> {
        self.install_with("").await
    }

    /// The same, with these values for `--set`.
    pub async fn install_with(self, values: &str) -> Result<()> {
        let namespace = serde_json::json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": Self::NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}},
        });
        self.0.apply(&namespace.to_string()).await?;
        let chart = checkout::root().join("charts/drover");
        self.helm(&[
            "install",
            NAME,
            &chart.to_string_lossy(),
            "--set=image.tag=lab",
            "--set",
            values,
            "--wait",
        ])
        .await
    }

    /// Upgrades as `docs/upgrade.md` says, with these values for `--set`, and waits for the new pods.
    pub async fn upgrade(self, values: &str) -> Result<()> {
        let chart = checkout::root().join("charts/drover");
        let chart = chart.to_string_lossy();
        self.helm(&["upgrade", NAME, &chart, "--reset-then-reuse-values", "--set", values, "--wait"]).await
    }

    pub async fn uninstall(self) -> Result<()> {
        self.helm(&["uninstall", NAME, "--wait"]).await
    }

    async fn helm(self, args: &[&str]) -> Result<()> {
        self.0.helm(&[args, &["--namespace", Self::NAMESPACE, "--timeout=3m"]].concat()).await.map(drop)
    }

    /// The pods that are ready and not being deleted.
    pub async fn replicas(self) -> Result<Vec<Replica>> {
        let pods = Api::<Pod>::namespaced(self.0.client(), Self::NAMESPACE);
        let pods = pods.list(&ListParams::default().labels("app.kubernetes.io/name=drover")).await?;
        Ok(pods.into_iter().filter_map(Replica::of).collect())
    }

    /// The replica that holds the Lease.
    pub async fn leader(self) -> Result<Replica> {
        let lease = Api::<Lease>::namespaced(self.0.client(), Self::NAMESPACE).get(NAME).await?;
        let holder = lease.spec.and_then(|spec| spec.holder_identity).unwrap_or_default();
        let leader = self.replicas().await?.into_iter().find(|replica| replica.pod == holder);
        leader.with_context(|| format!("the Lease's holder, {holder:?}, is not a ready replica"))
    }

    /// A way to the API server with the token that a replica's pod would have.
    pub async fn gateway(self, replica: &Replica) -> Gateway {
        let pod = Some(replica.pod.as_str());
        self.0.gateway(Identity::ServiceAccount { namespace: Self::NAMESPACE, name: NAME, pod }).await
    }

    /// Runs `binary` in place of a replica on a simulated node.
    pub fn stand_in(self, replica: &Replica, binary: &Path, gateway: &Gateway) -> Process {
        let mut command = self.0.command(binary);
        // The pod's own port would be opened to the whole machine's network.
        command.args(replica.args.iter().filter(|arg| !is_pod_address(arg)));
        command.env("KUBECONFIG", gateway.kubeconfig()).current_dir(self.0.dir());
        self.0.spawn(&replica.pod, command)
    }
}

impl Replica {
    fn of(pod: Pod) -> Option<Self> {
        let name = pod.name_any();
        let is_ready = pod
            .status?
            .conditions?
            .iter()
            .any(|condition| condition.type_ == "Ready" && condition.status == "True");
        let spec = pod.spec.filter(|_| is_ready && pod.metadata.deletion_timestamp.is_none())?;
        let args = spec.containers.first()?.args.iter().flatten();
        let args = args.map(|arg| arg.replace("$(POD_NAME)", &name)).collect();
        Some(Self { pod: name, node: spec.node_name?, args })
    }
}

/// Whether one of the chart's flags names an address that the controller has only in its pod.
pub fn is_pod_address(flag: &str) -> bool {
    ["--listen", "--task-listen", "--task-url"].iter().any(|name| flag.starts_with(name))
}
