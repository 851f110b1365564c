//! Real nodes: a kubelet, containerd and runc, each node in namespaces of its own.

mod cgroups;
mod config;
mod hosts;
mod image;
mod machine;
pub(crate) mod wiring;

use std::{
    env, fs,
    path::PathBuf,
    process::{Command, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicU8, Ordering},
    },
};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Node};
use kube::Api;

pub use self::{hosts::Hosts, image::Image};
pub(crate) use self::{image::shared_libraries, machine::Machine};
use crate::{
    Builder, NodeSpec,
    control_plane::ControlPlane,
    pki::random_hex,
    site::Site,
    tools,
    wait::{retry, secs},
};

/// Directories that each node has its own of, so it cannot see what the host keeps there.
const HIDDEN_DIRS: &[&str] = &["/run", "/var/lib", "/var/log"];

/// Tells whether real nodes can run here. The error says in one line why not.
pub fn real_nodes_possible() -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "real nodes need root");
    tools::missing_system_packages()?;
    let mut trial = Command::new("unshare");
    trial.args(["--mount", "--uts", "--ipc", "--net", "--cgroup", "--pid", "--fork", "--mount-proc", "true"]);
    ensure!(
        trial.stderr(Stdio::null()).status().is_ok_and(|status| status.success()),
        "real nodes need to create namespaces, which is not allowed here (a container must be privileged)"
    );
    cgroups::parents()?;
    for (dir, variable) in
        [(env::temp_dir().canonicalize()?, "TMPDIR"), (tools::cache_dir()?, "XDG_CACHE_HOME")]
    {
        let is_hidden = HIDDEN_DIRS.iter().any(|hidden| dir.starts_with(hidden));
        ensure!(!is_hidden, "real nodes cannot see {}: point {variable} elsewhere", dir.display());
    }
    Ok(())
}

pub(crate) struct Fleet {
    site: Arc<Site>,
    options: Builder,
    count: AtomicU8,
    machines: Mutex<Vec<Arc<Machine>>>,
}

impl Fleet {
    pub async fn new(site: &Arc<Site>, options: &Builder) -> Result<Self> {
        let fleet = Self {
            site: site.clone(),
            options: options.clone(),
            count: 0.into(),
            machines: Mutex::default(),
        };
        let busybox = site.tools.path("busybox");
        fleet.import(Image::busybox(Image::BUSYBOX)).await?;
        let sandbox = Image::new(config::SANDBOX_IMAGE).copy(&busybox, "/sleep").libraries_of(&busybox);
        fleet.import(sandbox.entrypoint(&["/sleep", "2147483647"])).await?;
        Ok(fleet)
    }

    pub async fn add(&self, control_plane: &ControlPlane, spec: NodeSpec) -> Result<Arc<Machine>> {
        let number = self.count.fetch_add(1, Ordering::Relaxed) + 1;
        ensure!(number <= wiring::MAX_NODES, "a lab has at most {} real nodes", wiring::MAX_NODES);
        let dir = config::write(&self.site, control_plane, &self.options, &spec, number)?;
        let machine = Arc::new(Machine::new(self.site.clone(), spec, number, dir));
        self.machines.lock().unwrap().push(machine.clone());
        machine.power_on().await?;

        let (nodes, name) = (Api::<Node>::all(control_plane.client.clone()), &machine.spec.name);
        retry(&format!("node {name} is ready"), secs(180), async || {
            let node = nodes.get(name).await?;
            let conditions = node.status.and_then(|status| status.conditions).unwrap_or_default();
            let ready = conditions.iter().find(|condition| condition.type_ == "Ready");
            ensure!(ready.is_some_and(|ready| ready.status == "True"), "{ready:?}");
            let taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
            ensure!(taints.iter().all(|taint| taint.key != "node.kubernetes.io/not-ready"), "{taints:?}");
            Ok(())
        })
        .await?;
        // A kubelet that tried to create its Lease before its Node existed waits a whole renewal period.
        let leases = Api::<Lease>::namespaced(control_plane.client.clone(), "kube-node-lease");
        retry(&format!("node {name} has a lease"), secs(60), async || leases.get(name).await).await?;
        Ok(machine)
    }

    /// Stores an image where every boot finds it, and loads it on the nodes that are up.
    pub async fn import(&self, image: Image) -> Result<()> {
        let site = self.site.clone();
        let archive = tokio::task::spawn_blocking(move || store(&site, &image)).await??;
        let machines = self.machines.lock().unwrap().clone();
        try_join_all(machines.iter().map(|machine| machine.import(&archive))).await?;
        Ok(())
    }
}

fn store(site: &Site, image: &Image) -> Result<PathBuf> {
    // Renamed into place, so that a node that boots meanwhile does not read half of it.
    let draft = site.write(&format!("images/{}.draft", random_hex(4)), "")?;
    image.save(&draft)?;
    let archive = draft.with_file_name(format!("{}.tar", image.name().replace('/', "_")));
    fs::rename(draft, &archive)?;
    Ok(archive)
}
