//! Runs the controller's engine as the leader, under virtual time, and plays the kubelets.
//!
//! A round is one step of the engine. Time then passes, and the step's writes and probes are answered.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use drover_core::{
    Settings,
    election::{Call, Election, Reply},
    engine::Engine,
    liveness::ProbeResult,
    object::{Kind, Uid},
    observe::cache::Update,
    time::{self, Moment},
    world::Object,
    writes::Write,
};
use drover_testkit::secs;
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use serde_json::json;

use super::{
    api_server::{self, Answer, ApiServer},
    fleet::{self, Workload},
    placements::Placements,
};

const TIME_PER_WRITE: Duration = Duration::from_millis(1);
/// The kubelets' leases are renewed at least this punctually.
const LONGEST_ROUND: Duration = Duration::from_millis(100);
/// A stock kubelet's lease, which it renews four times as often.
const LEASE_SECONDS: u64 = 40;
const LEADER_LEASE: Duration = Duration::from_secs(10);
/// A deployment ends 10 s after its last pod is ready, with a write. A longer silence is rest.
const REST: Duration = Duration::from_secs(12);
/// This much virtual time is several times what the largest trial needs.
const LIMIT: Duration = Duration::from_secs(3000);
/// How many nodes, evenly spaced, can be lost.
const MORTAL_NODES: usize = 25;

/// The real time that the engine has taken.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    /// In `Engine::step`.
    pub stepping: Duration,
    /// In taking in what watches, replies and probes say, once that is decoded.
    pub observing: Duration,
}

pub struct Cluster {
    pub api_server: ApiServer,
    pub placements: Placements,
    pub spent: Spent,
    /// How many writes there have been, by resource and verb.
    pub writes: BTreeMap<(Kind, &'static str), usize>,
    /// Whether the kubelets start their pods.
    starts_pods: bool,
    engine: Engine,
    election: Election,
    now: Moment,
    last_write: Moment,
    is_alive: Vec<bool>,
    /// How many turns to renew a lease there have been. The nodes take them in order.
    renewals: usize,
    /// The pods that were created in the last round.
    starting: Vec<(Pod, Uid)>,
}

impl Cluster {
    /// Returns once every node is Ready and has been probed. The Jobs have then just been created.
    pub fn new(nodes: usize, workloads: &[Workload], starts_pods: bool) -> Self {
        let mut cluster = Self {
            api_server: ApiServer::new((0..nodes).step_by(nodes.div_ceil(MORTAL_NODES)).collect()),
            placements: Placements::new(nodes, workloads.to_vec()),
            spent: Spent::default(),
            writes: BTreeMap::new(),
            starts_pods,
            // With no link there is no spare, so all that follows from a node's loss is planned at one moment.
            engine: Engine::new(Settings { node_links: false, ..drover_sim::settings() }),
            election: Election::new("leader".to_owned(), None, LEADER_LEASE),
            now: Moment::default(),
            last_write: Moment::default(),
            is_alive: vec![true; nodes],
            renewals: 0,
            starting: Vec::new(),
        };
        for kind in Kind::ALL {
            cluster.observe(Update::Listed(kind, cluster.api_server.version(), Vec::new()));
        }
        for number in 0..nodes {
            cluster.put(Kind::Machine, fleet::machine(number));
            cluster.put(Kind::Node, fleet::node(number));
            cluster.renew(number);
        }
        cluster.run_until("each Node says that it has no link", |cluster| {
            cluster.engine.cache().world().nodes.iter().all(|node| node.status.link_down)
        });
        cluster.run_until_rest();

        cluster.spent = Spent::default();
        cluster.writes.clear();
        for workload in workloads {
            cluster.put(Kind::Job, json!(workload.job()));
        }
        cluster
    }

    pub fn run_until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) {
        let deadline = self.now + LIMIT;
        while !is_done(self) {
            assert!(self.now < deadline, "waited in vain until {what}; the writes were {:?}", self.writes);
            self.round();
        }
    }

    pub fn run_until_rest(&mut self) {
        self.last_write = self.now;
        self.run_until("nothing is written", |cluster| cluster.now.since(cluster.last_write) > REST);
    }

    /// The node stops renewing its lease and answering probes.
    pub fn kill(&mut self, node: usize) {
        self.is_alive[node] = false;
        self.placements.lose(node);
    }

    fn round(&mut self) {
        self.keep_leading();
        let (leadership, now) = (self.election.leadership(), time::at(self.now.0));
        let start = Instant::now();
        let step = self.engine.step(&leadership, &now);
        self.spent.stepping += start.elapsed();
        assert!(step.term.is_some(), "the engine does not lead");

        if step.writes.is_empty() && step.probes.is_empty() && self.starting.is_empty() {
            let until_wake = step.wake.map_or(LONGEST_ROUND, |wake| wake.since(self.now));
            self.now = self.now + until_wake.clamp(TIME_PER_WRITE, LONGEST_ROUND);
        } else {
            self.now = self.now + TIME_PER_WRITE * step.writes.len().max(1) as u32;
        }

        self.renew_due_leases();
        for (pod, uid) in std::mem::take(&mut self.starting) {
            let started = self.api_server.start(pod, &uid, self.now);
            self.observe(Update::Changed(started));
        }
        for probe in step.probes {
            let is_alive = self.is_alive[fleet::number_in(&probe.node)];
            let result = if is_alive { ProbeResult::Answered } else { ProbeResult::Silent };
            self.tell(|engine, now| engine.probed(&probe, result, now));
        }
        for action in step.writes {
            self.perform(action.write);
        }
        // The replies have shown all that the watches would.
        for kind in Kind::ALL {
            self.observe(Update::Progress(kind, Some(self.api_server.version())));
        }
    }

    fn perform(&mut self, write: Write) {
        let target = write.target();
        self.last_write = self.now;
        *self.writes.entry((target.kind, write.verb())).or_default() += 1;
        let mut to_start = None;
        if let Write::CreatePod(pod) = &write {
            self.placements.add(pod);
            if self.starts_pods {
                to_start = Some((**pod).clone());
            }
        }
        let outcome = match self.api_server.answer(write, self.now) {
            Answer::Reply(outcome) => outcome,
            Answer::Gone(update) => {
                self.observe(*update);
                api_server::succeeded(Vec::new())
            }
        };
        if let Some(pod) = to_start
            && let [Object::Pod(stored)] = &outcome.seen[..]
        {
            self.starting.push((pod, stored.meta.uid.clone()));
        }
        self.tell(|engine, now| engine.finished(&target, outcome, now));
    }

    fn keep_leading(&mut self) {
        while self.election.next_call() <= self.now {
            let reply = match self.election.call(true, &time::at(self.now.0)) {
                Call::Read | Call::Probe(_) => Reply::Missing,
                Call::Create(lease) | Call::Replace(lease) => Reply::Found(lease),
            };
            self.election.reply(reply, self.now);
        }
    }

    fn renew_due_leases(&mut self) {
        let nodes = self.is_alive.len();
        let periods = self.now.0.div_duration_f64(secs(LEASE_SECONDS) / 4);
        while (self.renewals as f64) < periods * nodes as f64 {
            let node = self.renewals % nodes;
            self.renewals += 1;
            if self.is_alive[node] {
                self.renew(node);
            }
        }
    }

    fn renew(&mut self, node: usize) {
        let name = fleet::node_name(node);
        let time = format!("{:.6}", Timestamp::UNIX_EPOCH + self.now.0);
        let spec = json!({"leaseDurationSeconds": LEASE_SECONDS, "renewTime": time});
        self.put(Kind::Lease, json!({"metadata": {"name": name, "uid": name}, "spec": spec}));
    }

    /// Stores an object as someone other than Drover would.
    fn put(&mut self, kind: Kind, object: serde_json::Value) {
        let stored = self.api_server.put(kind, object, self.now);
        self.observe(Update::Changed(stored));
    }

    fn observe(&mut self, update: Update) {
        self.tell(|engine, now| engine.observe(update, now));
    }

    fn tell(&mut self, news: impl FnOnce(&mut Engine, Moment)) {
        let start = Instant::now();
        news(&mut self.engine, self.now);
        self.spent.observing += start.elapsed();
    }
}
