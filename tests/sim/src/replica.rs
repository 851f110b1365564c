//! One controller process: the real engine and the real election, with the network between them and
//! the store played by the simulation.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use drover_core::{
    Settings,
    election::{Election, Term},
    engine::Engine,
    object::{Key, Kind},
    observe::cache::Update,
    time::{Moment, Now},
};
use drover_testkit::{millis, secs};
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::{Sim, links::NodeLink};

/// One life of one replica. Events for an earlier life are dropped, as its sockets would be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pid {
    pub replica: usize,
    life: u32,
}

/// The faults on a replica's way to the API server and the nodes.
#[derive(Debug, Default)]
pub struct Link {
    pub black_holed: bool,
    pub cut_from_nodes: bool,
    /// The hosts that this replica alone cannot reach.
    pub cut_from: BTreeSet<usize>,
    pub cut_from_peer: bool,
    /// The chance that a request or its reply is lost.
    pub loss: f64,
    /// The most that a request or its reply is delayed.
    pub delay: Duration,
    /// How far each watch runs behind.
    pub lag: BTreeMap<Kind, Duration>,
    pub frozen: Vec<Kind>,
}

pub struct Replica {
    life: u32,
    pub process: Option<Process>,
    pub link: Link,
    pub paused_until: Duration,
    /// Replicas that campaign for different Leases both lead.
    pub lease: usize,
    pub wall_offset: SignedDuration,
    /// Its monotonic clock runs this much faster than true time.
    rate: f64,
}

impl Replica {
    pub fn pid(&self, replica: usize) -> Pid {
        Pid { replica, life: self.life }
    }

    /// Whether it may act on old news, or have its writes arrive late.
    pub fn is_in_trouble(&self, now: Duration) -> bool {
        let Link { black_holed, loss, delay, lag, frozen, .. } = &self.link;
        let is_link_sound =
            !black_holed && *loss == 0.0 && delay.is_zero() && lag.is_empty() && frozen.is_empty();
        !is_link_sound || self.paused_until > now || self.lease != 0
    }
}

/// Far more than the largest cluster takes to plan.
const MOST_RESTLESS_STEPS: u32 = 1000;
/// An audit plans every Job from nothing. What is kept wrongly stays so for many steps.
const STEPS_PER_AUDIT: u64 = 16;

pub struct Process {
    pub engine: Engine,
    pub election: Election,
    pub term: Option<Term>,
    born: Duration,
    steps: u64,
    /// How many steps in a row have written nothing and asked for another at once.
    restless_steps: u32,
    wake: Option<Duration>,
    /// How much of the store's log each watch has delivered. A missing kind must be listed.
    pub cursors: BTreeMap<Kind, usize>,
    /// By the number of the host.
    pub links: BTreeMap<usize, NodeLink>,
}

impl Sim {
    pub fn add_replica(&mut self) {
        let rate = 0.995 + self.rng.f64() / 100.0;
        let (link, wall_offset) = (Link::default(), SignedDuration::ZERO);
        self.replicas.push(Replica {
            life: 0,
            process: None,
            link,
            paused_until: Duration::ZERO,
            lease: 0,
            wall_offset,
            rate,
        });
        self.start_replica(self.replicas.len() - 1);
    }

    /// Starts the replica with no memory, ending any process that it had.
    pub fn start_replica(&mut self, replica: usize) {
        let own =
            drover_core::Replica { identity: format!("r{replica}"), lease: Key::new("drover", "drover") };
        // Its port is its number.
        let address = SocketAddr::new(Ipv4Addr::LOCALHOST.into(), replica as u16);
        let state = &mut self.replicas[replica];
        (state.life, state.paused_until) = (state.life + 1, Duration::ZERO);
        state.process = Some(Process {
            steps: 0,
            restless_steps: 0,
            engine: Engine::new(Settings {
                replica: Some(own),
                preemption: self.preemption,
                ..crate::settings()
            }),
            election: Election::new(format!("r{replica}"), Some(address), secs(10)),
            term: None,
            born: self.now,
            wake: None,
            cursors: BTreeMap::new(),
            links: BTreeMap::new(),
        });
        let pid = Pid { replica, life: state.life };
        self.on(pid, millis(10), move |sim| sim.rewatch(pid));
        self.on(pid, millis(20), move |sim| sim.campaign(pid));
    }

    pub fn crash(&mut self, replica: usize) {
        self.replicas[replica].process = None;
    }

    /// The replicas that would send a write now.
    pub fn leaders(&self) -> Vec<usize> {
        let leads = |pid: &Pid| self.term_of(*pid).is_some();
        self.pids().into_iter().filter(leads).map(|pid| pid.replica).collect()
    }

    /// Those that would also send a write which must not meet another leader's.
    pub fn sole_leaders(&self) -> Vec<usize> {
        let leads_alone = |pid: &Pid| {
            let process = self.replicas[pid.replica].process.as_ref().unwrap();
            process.election.leadership().leads_alone_at(self.clock(*pid).moment)
        };
        self.pids().into_iter().filter(leads_alone).map(|pid| pid.replica).collect()
    }

    pub fn pids(&self) -> Vec<Pid> {
        let alive = self.replicas.iter().enumerate().filter(|(_, state)| state.process.is_some());
        alive.map(|(replica, state)| state.pid(replica)).collect()
    }

    pub fn term_of(&self, pid: Pid) -> Option<Term> {
        self.replicas[pid.replica].process.as_ref()?.election.leadership().term_at(self.clock(pid).moment)
    }

    pub fn process(&mut self, pid: Pid) -> &mut Process {
        self.replicas[pid.replica].process.as_mut().unwrap()
    }

    pub fn clock(&self, pid: Pid) -> Now {
        let state = &self.replicas[pid.replica];
        let elapsed = (self.now - state.process.as_ref().unwrap().born).mul_f64(state.rate);
        Now::new(Moment(elapsed), Timestamp::UNIX_EPOCH + self.now + state.wall_offset)
    }

    /// How long it is, in true time, until the process's clock shows `moment`.
    pub fn until(&self, pid: Pid, moment: Moment) -> Duration {
        moment.since(self.clock(pid).moment).div_f64(self.replicas[pid.replica].rate)
            + Duration::from_micros(10)
    }

    /// Runs `event` in the process after `delay`, or when it wakes from a pause, and then steps it.
    pub fn on(&mut self, pid: Pid, delay: Duration, event: impl FnOnce(&mut Self) + 'static) {
        self.after(delay, move |sim| sim.enter(pid, event));
    }

    fn enter(&mut self, pid: Pid, event: impl FnOnce(&mut Self) + 'static) {
        let state = &self.replicas[pid.replica];
        if state.life != pid.life || state.process.is_none() {
            return;
        }
        if state.paused_until > self.now {
            // What piled up during the pause is seen in no particular order.
            let delay = state.paused_until - self.now + self.up_to(millis(5));
            return self.after(delay, move |sim| sim.enter(pid, event));
        }
        event(self);
        self.step(pid);
    }

    pub fn step(&mut self, pid: Pid) {
        let now = self.clock(pid);
        let process = self.process(pid);
        let step = process.engine.step(&process.election.leadership(), &now);
        process.steps += 1;
        let is_restless = step.writes.is_empty() && step.wake.is_some_and(|wake| wake <= now.moment);
        process.restless_steps = if is_restless { process.restless_steps + 1 } else { 0 };
        assert!(process.restless_steps < MOST_RESTLESS_STEPS, "the engine plans in a circle");
        if process.steps.is_multiple_of(STEPS_PER_AUDIT) {
            process.engine.audit(&now).unwrap_or_else(|difference| panic!("{difference}"));
        }
        process.term = step.term;
        process.cursors.retain(|kind, _| !step.relist.contains(kind));
        if step.secrets.is_some() {
            process.cursors.remove(&Kind::Secret);
            self.announce(pid, Kind::Secret, false);
        }
        step.links.into_iter().for_each(|order| self.order_link(pid, order));
        step.probes.into_iter().for_each(|probe| self.probe(pid, probe));
        step.writes.into_iter().for_each(|action| self.perform(pid, action));
        for task in step.renders {
            let delay = self.up_to(millis(50));
            self.on(pid, delay, move |sim| {
                let process = sim.process(pid);
                if process.term == step.term {
                    process.engine.rendered(task.run());
                }
            });
        }

        let Some(delay) = step.wake.map(|wake| self.until(pid, wake)) else { return };
        let (at, now) = (self.now + delay, self.now);
        let process = self.process(pid);
        if process.wake.is_none_or(|planned| planned <= now || at + millis(1) < planned) {
            process.wake = Some(at);
            self.on(pid, delay, |_| {});
        }
    }

    pub fn is_connected(&self, replica: usize) -> bool {
        self.api_up && !self.replicas[replica].link.black_holed
    }

    /// The end of each watch's span: it catches up, or is listed, and shows that it is alive.
    fn rewatch(&mut self, pid: Pid) {
        for kind in Kind::ALL.into_iter().chain([Kind::Secret]).chain(self.preemption.then_some(Kind::Budget))
        {
            if self.replicas[pid.replica].link.lag.contains_key(&kind)
                && self.process(pid).cursors.contains_key(&kind)
            {
                self.announce(pid, kind, true);
            } else {
                self.deliver(pid, kind, self.store.log.len(), true);
            }
        }
        let pause = if self.process(pid).engine.cache().is_synced() { secs(3) } else { millis(500) };
        self.on(pid, pause, move |sim| sim.rewatch(pid));
    }

    /// Sends the watch what the store has logged so far.
    pub fn announce(&mut self, pid: Pid, kind: Kind, bookmark: bool) {
        let lag = self.replicas[pid.replica].link.lag.get(&kind).copied().unwrap_or_default()
            + self.up_to(millis(10));
        let end = self.store.log.len();
        self.on(pid, lag, move |sim| sim.deliver(pid, kind, end, bookmark));
    }

    fn deliver(&mut self, pid: Pid, kind: Kind, end: usize, bookmark: bool) {
        if !self.is_connected(pid.replica) || self.replicas[pid.replica].link.frozen.contains(&kind) {
            return;
        }
        let now = self.clock(pid).moment;
        let (store, process) = (&self.store, self.replicas[pid.replica].process.as_mut().unwrap());
        // All that is simulated is in one namespace.
        let of_secrets = |update| Update::Secrets("default".into(), update);
        if kind == Kind::Secret && !self.grants_secrets {
            process.cursors.remove(&kind);
            return process.engine.observe(of_secrets(None), now);
        }
        let mut observe = |update| {
            process
                .engine
                .observe(if kind == Kind::Secret { of_secrets(Some(Box::new(update))) } else { update }, now)
        };
        let Some(cursor) = process.cursors.get_mut(&kind) else {
            process.cursors.insert(kind, store.log.len());
            let objects = store.of_kind(kind).map(|stored| stored.view(now)).collect();
            return observe(Update::Listed(kind, store.version(), objects));
        };
        for change in store
            .log
            .get(*cursor..end)
            .unwrap_or_default()
            .iter()
            .filter(|change| change.object.kind() == kind)
        {
            let object = change.object.view(now);
            observe(if change.deleted { Update::Deleted(object) } else { Update::Changed(object) });
        }
        *cursor = end.max(*cursor);
        if bookmark {
            observe(Update::Progress(kind, None));
        }
    }
}
