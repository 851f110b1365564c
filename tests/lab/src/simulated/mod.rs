//! Simulated nodes: a Lease, a port that answers, and a kubelet that only pretends to run containers.
//!
//! All nodes share one watch on pods, so hundreds are cheap. A node that is dead or cut off does not
//! look at what the watch has brought, which comes to the same as not having heard it.

mod admission;
mod controls;
mod heartbeat;
mod kubelet;
mod machine;
mod port;
mod status;
mod workload;

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, WatchEvent, WatchParams},
};
use tokio_rustls::TlsAcceptor;

pub use self::controls::SimulatedPod;
pub(crate) use self::machine::Machine;
use crate::{
    Builder, NodeSpec,
    control_plane::ControlPlane,
    pki::{self, MASTERS},
    site::Site,
};

/// The name that the audit log has for every simulated node.
pub(crate) const USER: &str = "lab:kubelet";

/// The pause after a failed request.
const RETRY: Duration = Duration::from_millis(500);

pub(crate) struct Fleet {
    site: Arc<Site>,
    client: Client,
    lease_seconds: u32,
    /// All kubelets show one certificate.
    tls: TlsAcceptor,
    roster: Arc<Mutex<Roster>>,
}

#[derive(Default)]
struct Roster {
    machines: BTreeMap<String, Arc<Machine>>,
    /// Pods bound to nodes that have not joined, by UID.
    unclaimed: BTreeMap<String, Pod>,
}

impl Fleet {
    pub async fn start(site: &Arc<Site>, control_plane: &ControlPlane, options: &Builder) -> Result<Self> {
        let authority = &control_plane.server.authority;
        let user = authority.issue(site, USER, Some(MASTERS), &[])?.as_user();
        let client =
            pki::client(site, &authority.kubeconfig(site, control_plane.server.host_address, user)?).await?;
        let tls = port::acceptor(&authority.issue(site, "kubelet", None, &["kubelet".to_owned()])?)?;
        let roster = Arc::<Mutex<Roster>>::default();
        let (pods, shared) = (Api::all(client.clone()), roster.clone());
        site.runtime.spawn(async move {
            loop {
                let _ = follow(&pods, &shared).await;
                tokio::time::sleep(RETRY).await;
            }
        });
        Ok(Self { site: site.clone(), client, lease_seconds: options.lease_seconds, tls, roster })
    }

    pub async fn add(&self, spec: NodeSpec) -> Result<Arc<Machine>> {
        let lease_seconds = spec.lease_seconds.unwrap_or(self.lease_seconds);
        ensure!(lease_seconds > 0, "a Lease lasts at least a second");
        let machine = {
            let _runtime = self.site.runtime.enter();
            let mut roster = self.roster.lock().unwrap();
            ensure!(!roster.machines.contains_key(&spec.name), "there are two nodes named {}", spec.name);
            let address = self.site.network.loopback((roster.machines.len() + 1).try_into()?);
            let listener = self.site.network.listen((address, 0).into())?;
            let machine = Arc::new(Machine::new(spec, lease_seconds, listener, self.client.clone()));
            let name = &machine.spec.name;
            let waiting = roster.unclaimed.extract_if(.., |_, pod| node_name(pod) == name).collect();
            machine.update(|state| state.bound = waiting);
            roster.machines.insert(name.clone(), machine.clone());
            machine
        };
        let heart = heartbeat::Heart::start(machine.clone()).await?;
        self.site.runtime.spawn(heart.beat());
        self.site.runtime.spawn(kubelet::run(machine.clone()));
        self.site.runtime.spawn(port::serve(machine.clone(), self.tls.clone()));
        Ok(machine)
    }

    pub fn pod(&self, namespace: &str, name: &str) -> Option<SimulatedPod> {
        let roster = self.roster.lock().unwrap();
        SimulatedPod::newest(roster.machines.values(), namespace, name)
    }
}

impl Roster {
    fn replace(&mut self, pods: Vec<Pod>) {
        let mut all: BTreeMap<_, _> =
            pods.into_iter().map(|pod| (pod.uid().unwrap_or_default(), pod)).collect();
        for (name, machine) in &self.machines {
            let bound = all.extract_if(.., |_, pod| node_name(pod) == name).collect();
            machine.update(|state| state.bound = bound);
        }
        self.unclaimed = all;
    }

    fn note(&mut self, pod: Pod, exists: bool) {
        let (machine, uid) = (self.machines.get(node_name(&pod)), pod.uid().unwrap_or_default());
        let change =
            |pods: &mut BTreeMap<_, _>| if exists { pods.insert(uid, pod) } else { pods.remove(&uid) };
        match machine {
            Some(machine) => machine.update(|state| change(&mut state.bound)),
            None => change(&mut self.unclaimed),
        };
    }
}

fn node_name(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default()
}

/// Lists the bound pods, and watches them until something goes wrong.
async fn follow(pods: &Api<Pod>, roster: &Mutex<Roster>) -> Result<()> {
    const BOUND: &str = "spec.nodeName!=";
    let list = pods.list(&ListParams::default().fields(BOUND)).await?;
    let mut version = list.metadata.resource_version.unwrap_or_default();
    roster.lock().unwrap().replace(list.items);
    loop {
        let mut events = pin!(pods.watch(&WatchParams::default().fields(BOUND), &version).await?);
        while let Some(event) = events.try_next().await? {
            let (pod, exists) = match event {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => (pod, true),
                WatchEvent::Deleted(pod) => (pod, false),
                WatchEvent::Bookmark(_) => continue,
                WatchEvent::Error(status) => bail!("{}", status.message),
            };
            version = pod.resource_version().unwrap_or_default();
            roster.lock().unwrap().note(pod, exists);
        }
    }
}
