//! Deterministic simulation: the real engine and the real election, under virtual time.
//!
//! The API server, the nodes and the network are models, and all chance comes from one seed. The shared
//! invariants are checked after every change to the store.

pub mod chaos;
#[cfg(test)]
mod data;
mod faults;
mod files;
pub mod host;
#[cfg(test)]
mod incidents;
mod launches;
#[cfg(test)]
mod load;
mod network;
#[cfg(test)]
mod not_ready;
#[cfg(test)]
mod planning;
mod replica;
#[cfg(test)]
mod restarts;
#[cfg(test)]
mod rollouts;
mod scene;
#[cfg(test)]
mod services;
pub mod store;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use drover_api::{Job, Node, NodePhase};
use drover_core::{
    Binding, Settings,
    object::{Key, Kind, owner},
};
use drover_invariants as invariants;
use drover_invariants::{Snapshot, rollouts::Rollouts};
use drover_testkit::{millis, secs};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};

pub use self::scene::Scene;
use self::{
    host::Host,
    replica::Replica,
    store::{Store, Stored},
};

pub fn settings() -> Settings {
    Settings {
        shared_paths: Vec::new(),
        binding: Binding::Direct,
        max_silence: secs(90),
        terminating_retention: secs(3600),
        dynamic_ports: "20000-29999".parse().unwrap(),
    }
}

/// A slow link holds a write for up to 30 s, and a leader with a frozen watch leads for 15 s more.
const LATEST_WRITE: Duration = Duration::from_secs(45);

type Event = Box<dyn FnOnce(&mut Sim)>;

pub struct Sim {
    /// True time.
    pub now: Duration,
    rng: fastrand::Rng,
    events: BTreeMap<(Duration, u64), Event>,
    sequence: u64,
    pub store: Store,
    pub api_up: bool,
    /// When the API server's present outage began, and when the last one too long to miss ended.
    outage: (Option<Duration>, Option<Duration>),
    /// Whether the API server refuses writes from a replica that does not hold the Lease.
    pub fence: bool,
    /// Whether Drover may use Secrets.
    pub grants_secrets: bool,
    leader_leases: [Option<Box<Lease>>; 2],
    pub hosts: Vec<Host>,
    pub replicas: Vec<Replica>,
    /// The chance that a replica crashes just after one of its writes has been served.
    pub crash_after_write: f64,
    /// The API server holds the creation of a Node for about this long.
    pub node_hold: Option<Duration>,
    /// Writes that reached the API server, the leader Lease aside.
    pub writes: usize,
    pub kubelet_refusals: usize,
    /// While set, no node may go Down and no pod or registration may come or go.
    pub baseline: Option<Snapshot>,
    checked: Snapshot,
    rollouts: Rollouts,
    announced: usize,
    trace: bool,
}

impl Sim {
    /// A cluster with two replicas and `hosts` nodes, whose kubelets have this lease duration.
    pub fn new(seed: u64, hosts: usize, lease: Duration) -> Self {
        let mut sim = Self {
            now: Duration::ZERO,
            rng: fastrand::Rng::with_seed(seed),
            events: BTreeMap::new(),
            sequence: 0,
            store: Store::default(),
            api_up: true,
            outage: (None, None),
            fence: false,
            grants_secrets: true,
            leader_leases: [None, None],
            hosts: Vec::new(),
            replicas: Vec::new(),
            crash_after_write: 0.0,
            node_hold: None,
            writes: 0,
            kubelet_refusals: 0,
            baseline: None,
            checked: Snapshot::default(),
            rollouts: Rollouts::new(LATEST_WRITE),
            announced: 0,
            trace: false,
        };
        (0..hosts).for_each(|_| sim.add_host(lease));
        (0..2).for_each(|_| sim.add_replica());
        sim
    }

    pub fn after(&mut self, delay: Duration, event: impl FnOnce(&mut Self) + 'static) {
        self.sequence += 1;
        self.events.insert((self.now + delay, self.sequence), Box::new(event));
    }

    pub fn run(&mut self, duration: Duration) {
        let end = self.now + duration;
        self.propagate();
        while let Some(entry) = self.events.first_entry().filter(|entry| entry.key().0 <= end) {
            self.now = entry.key().0;
            entry.remove()(self);
            self.propagate();
        }
        self.now = end;
    }

    /// Runs until the condition holds, and returns how long that took.
    #[track_caller]
    pub fn until_true(&mut self, what: &str, limit: Duration, holds: impl Fn(&Self) -> bool) -> Duration {
        let start = self.now;
        while !holds(self) {
            assert!(self.now - start < limit, "waited {limit:?} in vain for: {what}");
            self.run(millis(50));
        }
        self.now - start
    }

    /// Runs until every Job is Ready, every node's phase is true and the cluster has settled.
    #[track_caller]
    pub fn converge(&mut self) {
        let deadline = self.now + secs(900);
        while let Err(error) = self.is_converged() {
            assert!(self.now < deadline, "the cluster does not converge: {error}");
            self.run(secs(2));
        }
    }

    pub fn is_converged(&self) -> invariants::Verdict {
        for (index, host) in self.hosts.iter().enumerate() {
            let expected = if host.alive && host.reaches_api && host.runtime_up {
                NodePhase::Ready
            } else {
                NodePhase::Down
            };
            let status = self.node(index).and_then(|node| node.status.clone());
            let removed =
                self.store.get::<k8s_openapi::api::core::v1::Node>(&Key::global(&host.name)).is_none();
            if !status.as_ref().map_or(removed, |it| it.phase == Some(expected) && !it.settling) {
                return Err(format!("{} should be {expected}: {status:?}", host.name));
            }
        }
        for job in self.store.all::<Job>() {
            let ready = job.status.as_ref().and_then(|status| status.conditions.first());
            let is_unfinished = job.spec.type_.is_batch() && ready.is_some_and(|it| it.reason == "Running");
            if is_unfinished || ready.is_none_or(|ready| ready.status != "True") {
                return Err(format!("{:?} is not ready: {ready:?}", job.metadata.name));
            }
        }
        invariants::settled(&self.snapshot()).and_then(|()| self.files_are_current())
    }

    pub fn snapshot(&self) -> Snapshot {
        let running = |host: &Host| {
            host.running.values().map(|it| (host.name.clone(), it.key.name.to_string())).collect::<Vec<_>>()
        };
        Snapshot {
            jobs: self.store.all(),
            nodes: self.store.all(),
            machines: self.store.all(),
            pods: self.store.all(),
            registrations: self.store.all(),
            services: self.store.all(),
            slices: self.store.all(),
            running: self.hosts.iter().flat_map(running).collect(),
        }
    }

    pub fn node(&self, host: usize) -> Option<&Arc<Node>> {
        self.store.get(&Key::global(&self.hosts[host].name))
    }

    pub fn phase(&self, host: usize) -> Option<NodePhase> {
        invariants::phase(self.node(host)?)
    }

    pub fn host_of(&self, pod: &Pod) -> Option<usize> {
        self.hosts.iter().position(|host| host.name == invariants::node_of(pod))
    }

    pub fn edit_job(&mut self, name: &str, change: impl FnOnce(&mut Job)) {
        self.store.edit_spec(&Key::new("default", name), change);
    }

    pub fn set_image(&mut self, name: &str, image: &str) {
        self.edit_job(name, |job| {
            job.spec.groups[0].template.spec.containers[0].image = Some(image.to_owned())
        });
    }

    fn up_to(&mut self, limit: Duration) -> Duration {
        limit.mul_f64(self.rng.f64())
    }

    fn say(&self, what: &str) {
        if self.trace {
            println!("{:9.3} {what}", self.now.as_secs_f64());
        }
    }

    /// Tells watches and kubelets of new changes, and checks the invariants on them.
    fn propagate(&mut self) {
        if !self.api_up {
            self.outage.0.get_or_insert(self.now);
        } else if self.outage.0.take().is_some_and(|began| self.now - began >= secs(8)) {
            self.outage.1 = Some(self.now);
        }
        let fresh = &self.store.log[std::mem::replace(&mut self.announced, self.store.log.len())..];
        let kinds: BTreeSet<_> = fresh.iter().map(|change| change.object.kind()).collect();
        // A kubelet waits for a pod's files.
        let pods = fresh.iter().filter_map(|it| match &it.object {
            Stored::Pod(pod) => Some(pod),
            other => self.store.get(&owner::controller::<Pod>(other.metadata())?.0),
        });
        for host in pods.filter_map(|pod| self.host_of(pod)).collect::<BTreeSet<_>>() {
            let delay = self.up_to(millis(100));
            self.after(delay, move |sim| sim.sync(host));
        }
        for &kind in &kinds {
            self.pids().into_iter().for_each(|pid| self.announce(pid, kind, false));
        }
        if kinds.iter().any(|kind| ![Kind::Lease, Kind::Slice, Kind::ConfigMap, Kind::Secret].contains(kind))
        {
            let now = self.snapshot();
            let undisturbed =
                self.baseline.as_ref().map_or(Ok(()), |baseline| invariants::undisturbed(baseline, &now));
            let paced = self.rollouts.check(&self.checked, &now, self.now);
            if let Err(error) = invariants::always(&self.checked, &now).and(undisturbed).and(paced) {
                panic!("at {:?}: {error}", self.now);
            }
            self.checked = now;
        }
    }
}
