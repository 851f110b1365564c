//! The state of a simulated cluster, and the loop that runs its events in order of time.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use drover_api::{Job, Node};
use drover_core::object::{Key, Kind, owner};
use drover_invariants::{Clock, Disturbance, History, Violation, node_of};
use drover_testkit::{millis, secs};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};

use crate::{
    host::Host,
    replica::Replica,
    store::{Store, Stored},
};

/// A slow link holds a write for up to 30 s, and a leader with a frozen watch leads for 15 s more.
const LATEST_WRITE: Duration = Duration::from_secs(45);

pub type Event = Box<dyn FnOnce(&mut Sim)>;

pub struct Sim {
    /// True time.
    pub now: Duration,
    pub rng: fastrand::Rng,
    /// By time, and then in the order in which they were scheduled.
    events: BTreeMap<(Duration, u64), Event>,
    sequence: u64,
    pub store: Store,
    pub api_up: bool,
    outage_began: Option<Duration>,
    /// When the last outage of the API server ended that was too long to miss.
    pub outage_ended: Option<Duration>,
    /// While the controller may be acting on old news: when its trouble began, and when it was last seen.
    trouble: Option<std::ops::Range<Duration>>,
    /// Whether the API server refuses writes from a replica that does not hold the Lease.
    pub fence: bool,
    /// The flag that replicas start with.
    pub preemption: bool,
    /// Whether Drover may use Secrets.
    pub grants_secrets: bool,
    pub leader_leases: [Option<Box<Lease>>; 2],
    pub hosts: Vec<Host>,
    pub replicas: Vec<Replica>,
    /// The chance that a replica crashes just after one of its writes has been served.
    pub crash_after_write: f64,
    /// The API server holds the creation of a Node for about this long.
    pub node_hold: Option<Duration>,
    /// Writes that reached the API server, the leader Lease aside.
    pub writes: usize,
    pub probes: usize,
    /// When the last cut ends that has been scheduled.
    pub cuts_end: Duration,
    pub kubelet_refusals: usize,
    pub history: History,
    /// How much of the store's log the watches and the kubelets have been told of.
    announced: usize,
    /// How much of it the invariants have been checked on.
    checked: usize,
    pub trace: bool,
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
            outage_began: None,
            outage_ended: None,
            trouble: None,
            fence: false,
            preemption: false,
            grants_secrets: true,
            leader_leases: [None, None],
            hosts: Vec::new(),
            replicas: Vec::new(),
            crash_after_write: 0.0,
            node_hold: None,
            writes: 0,
            probes: 0,
            cuts_end: Duration::ZERO,
            kubelet_refusals: 0,
            history: History::new(LATEST_WRITE),
            announced: 0,
            checked: 0,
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

    /// From now on, this is the most that may happen to the work.
    pub fn allow(&mut self, disturbance: Disturbance) {
        self.propagate();
        self.history.allowed = disturbance;
    }

    pub fn node(&self, host: usize) -> Option<&Arc<Node>> {
        self.store.get(&self.hosts[host].key)
    }

    pub fn edit_node(&mut self, host: usize, change: impl FnOnce(&mut Node)) {
        self.store.edit_spec(&self.hosts[host].key, change);
    }

    pub fn host_of(&self, pod: &Pod) -> Option<usize> {
        Host::number(node_of(pod))
    }

    pub fn edit_job(&mut self, name: &str, change: impl FnOnce(&mut Job)) {
        self.store.edit_spec(&Key::new("default", name), change);
    }

    pub fn set_image(&mut self, name: &str, image: &str) {
        self.edit_job(name, |job| {
            job.spec.groups[0].template.spec.containers[0].image = Some(image.to_owned())
        });
    }

    pub fn up_to(&mut self, limit: Duration) -> Duration {
        Duration::from_nanos(self.rng.u64(..=limit.as_nanos() as u64))
    }

    pub fn say(&self, what: &str) {
        if self.trace {
            println!("{:9.3} {what}", self.now.as_secs_f64());
        }
    }

    /// Tells watches and kubelets of new changes, and checks the invariants on them.
    pub fn propagate(&mut self) {
        self.note_trouble();
        self.review_links();
        if self.announced < self.store.log.len() {
            self.announce_changes();
            if let Err(violation) = self.check() {
                panic!("at {:?}: {violation}", self.now);
            }
        }
    }

    /// Checks the invariants on the changes since the last check.
    pub fn check(&mut self) -> Result<(), Violation> {
        for change in &self.store.log[std::mem::replace(&mut self.checked, self.store.log.len())..] {
            match change.object.for_checker() {
                Some(object) if change.deleted => self.history.remove(&object),
                Some(object) => self.history.put(object, self.now),
                None => {}
            }
        }
        let informed = self.trouble.as_ref().map_or(self.now, |trouble| trouble.start);
        self.history.check(Clock { earliest: self.now, now: self.now, informed })
    }

    fn note_trouble(&mut self) {
        let now = self.now;
        if !self.api_up {
            self.outage_began.get_or_insert(now);
        } else if self.outage_began.take().is_some_and(|began| now - began >= secs(8)) {
            self.outage_ended = Some(now);
        }
        if !self.api_up || self.replicas.iter().any(|replica| replica.is_in_trouble(now)) {
            self.trouble.get_or_insert(now..now).end = now;
        } else {
            self.trouble.take_if(|trouble| now > trouble.end + LATEST_WRITE);
        }
    }

    fn announce_changes(&mut self) {
        let mut kinds = BTreeSet::new();
        let mut hosts = BTreeSet::new();
        for change in &self.store.log[std::mem::replace(&mut self.announced, self.store.log.len())..] {
            kinds.insert(change.object.kind());
            // A kubelet waits for a pod's files.
            let pod = match &change.object {
                Stored::Pod(pod) => Some(pod),
                file if matches!(file.kind(), Kind::ConfigMap | Kind::Secret) => {
                    owner::controller::<Pod>(file.metadata()).and_then(|(pod, _)| self.store.get(&pod))
                }
                _ => None,
            };
            hosts.extend(pod.and_then(|pod| self.host_of(pod)));
        }
        for host in hosts {
            let delay = self.up_to(millis(100));
            self.after(delay, move |sim| sim.sync(host));
        }
        for kind in kinds {
            self.pids().into_iter().for_each(|pid| self.announce(pid, kind, false));
        }
    }
}
