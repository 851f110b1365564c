//! Boots one real node, kills it, and looks inside it.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tokio::sync::RwLock;

use super::{cgroups, wiring};
use crate::{
    NodeSpec, Process, RunningPod,
    network::Network,
    node::Cut,
    site::{Site, output},
    wait::{retry, secs},
};

pub(crate) struct Machine {
    pub spec: NodeSpec,
    site: Arc<Site>,
    number: u8,
    dir: PathBuf,
    boot: RwLock<Option<Boot>>,
}

struct Boot {
    /// The parent of the node's process 1, which dies with it.
    unshare: Process,
    init: u32,
    cgroups: Vec<PathBuf>,
}

/// An entry of `runc list`.
#[derive(Deserialize)]
struct Container {
    status: String,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

impl Machine {
    pub(super) fn new(site: Arc<Site>, spec: NodeSpec, number: u8, dir: PathBuf) -> Self {
        Self { spec, site, number, dir, boot: RwLock::default() }
    }

    pub fn kubelet_address(&self) -> SocketAddr {
        (wiring::node_address(self.number), wiring::KUBELET_PORT).into()
    }

    /// Returns once the node has its images and has launched its kubelet.
    pub async fn power_on(&self) -> Result<()> {
        let mut boot = self.boot.write().await;
        let Self { site, spec, .. } = self;
        let (plugged_in, booted) = (self.dir.join("plugged-in"), self.dir.join("booted"));
        let _ = (fs::remove_file(&plugged_in), fs::remove_file(&booted));

        let cgroups = cgroups::create(site, self.number)?;
        let labels: Vec<_> = spec.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let mut command = site.host_command(site.tools.path("unshare"));
        command
            .args(["--mount", "--uts", "--ipc", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"])
            .args(["sh", "init.sh", "join"])
            .args(&cgroups)
            .current_dir(&self.dir)
            .env("NODE_NAME", &spec.name)
            .env("NODE_ADDRESS", self.kubelet_address().ip().to_string())
            .env("NODE_LABELS", labels.join(","))
            .env("KUBELET", site.tools.path("kubelet"))
            .env("KUBE_PROXY", site.tools.path("kube-proxy"));
        let unshare = site.spawn(&self.log_name(), command)?;

        let children = format!("/proc/{0}/task/{0}/children", unshare.pid());
        let find_init = async || anyhow::Ok(fs::read_to_string(&children)?.trim().parse()?);
        let init = retry("the node's first process", secs(30), find_init).await?;
        wiring::plug_in(site, self.number, init).await?;
        File::create(plugged_in)?;

        retry("the node boots", secs(120), async || booted.exists() || !unshare.is_running()).await?;
        ensure!(unshare.is_running(), "node {} failed to boot", spec.name);
        *boot = Some(Boot { unshare, init, cgroups });
        Ok(())
    }

    /// Returns once every process of the node is gone.
    pub async fn power_off(&self) -> Result<()> {
        let mut boot = self.boot.write().await;
        let Some(Boot { unshare, cgroups, .. }) = boot.take() else { return Ok(()) };
        wiring::unplug(&self.site, self.number).await?;
        unshare.kill();
        let remove = async || cgroups.iter().try_for_each(|dir| cgroups::remove(dir));
        retry("the node's processes end", secs(60), remove).await
    }

    pub async fn set_cut(&self, cut: Cut) -> Result<()> {
        wiring::set_cut(&self.site, self.number, cut).await
    }

    /// Stops containerd, or lets the node's first process start it again.
    pub async fn set_runtime(&self, is_up: bool) -> Result<()> {
        let stop = "touch /run/containerd.stopped && kill $(cat /run/containerd.pid)";
        self.exec("sh", &["-c", if is_up { "rm -f /run/containerd.stopped" } else { stop }]).await.map(drop)
    }

    /// Ends the kubelet. The node's first process starts another a second later.
    pub async fn restart_kubelet(&self) -> Result<()> {
        self.exec("sh", &["-c", "kill $(cat /run/kubelet.pid)"]).await.map(drop)
    }

    /// The node's own network, until it is next killed.
    pub async fn network(&self) -> Result<Network> {
        let boot = self.boot.read().await;
        Network::held_by(boot.as_ref().with_context(|| format!("node {} is dead", self.spec.name))?.init)
    }

    pub fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.site.log_path(&self.log_name()))?).into_owned())
    }

    fn log_name(&self) -> String {
        format!("cluster-node-{:.64}", self.spec.name)
    }

    pub async fn exec(&self, program: &str, args: &[&str]) -> Result<String> {
        self.exec_if_alive(program, args).await?.with_context(|| format!("node {} is dead", self.spec.name))
    }

    /// A dead node gets the image when it next boots.
    pub(super) async fn import(&self, archive: &Path) -> Result<()> {
        let args = ["--namespace=k8s.io", "images", "import", &archive.to_string_lossy()];
        self.exec_if_alive("ctr", &args).await.map(drop)
    }

    /// Asks runc, which looks at the processes themselves.
    pub async fn running(&self) -> Result<Vec<RunningPod>> {
        let args = ["--root=/run/containerd/runc/k8s.io", "list", "--format=json"];
        // runc trips over a container that is being removed, and has no directory before the first.
        let list = retry("runc's list of containers", secs(10), async || {
            match self.exec_if_alive("runc", &args).await {
                Err(_) if self.exec("test", &["!", "-d", "/run/containerd/runc/k8s.io"]).await.is_ok() => {
                    Ok(None)
                }
                other => other,
            }
        });
        let containers: Option<Vec<Container>> =
            serde_json::from_str(list.await?.as_deref().unwrap_or("null"))?;

        let mut pods = BTreeMap::new();
        for Container { status, annotations } in containers.into_iter().flatten() {
            let note =
                |key| annotations.get(&format!("io.kubernetes.cri.{key}")).cloned().unwrap_or_default();
            if status == "running" && note("container-type") == "container" {
                let pod = pods.entry(note("sandbox-id")).or_insert_with(|| RunningPod {
                    node: self.spec.name.clone(),
                    namespace: note("sandbox-namespace"),
                    name: note("sandbox-name"),
                    uid: note("sandbox-uid"),
                    containers: Vec::new(),
                });
                pod.containers.push(note("container-name"));
            }
        }
        Ok(pods.into_values().collect())
    }

    async fn exec_if_alive(&self, program: &str, args: &[&str]) -> Result<Option<String>> {
        let boot = self.boot.read().await;
        let Some(Boot { init, .. }) = &*boot else { return Ok(None) };
        let mut command = self.site.host_command(self.site.tools.path("nsenter"));
        command.args(["--mount", "--uts", "--ipc", "--net", "--pid", "--target", &init.to_string(), "--"]);
        command.arg(self.site.tools.path(program)).args(args);
        output(command, "").await.map(Some)
    }
}
