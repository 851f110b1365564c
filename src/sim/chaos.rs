//! Seeded runs: a random cluster, random faults, and then the demand that it converges and goes quiet.
//!
//! `DROVER_SEEDS` sets how many seeds are run, from `DROVER_FIRST_SEED` on.
//! `DROVER_SEED` replays one, and prints what happens in it.

use std::{
    panic::catch_unwind,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use k8s_openapi::{api::core::v1::Pod, jiff::SignedDuration};

use super::{
    Sim,
    host::{BROKEN_IMAGE, CRASHING_IMAGE},
    invariants::FOREIGN,
    replica::Link,
    store::FORBIDDEN_IMAGE,
};
use crate::{
    api::{Drain, Job, JobType, Node, ServiceRegistration},
    plan::world::{Key, Kind},
    testkit::{job, secs, yaml},
};

const JOBS: [(&str, &str); 6] = [
    (
        "web",
        "{update: {maxParallel: 2, minHealthyTime: 2s}, shutdownDelay: 3s, migrate: {minHealthyTime: 2s}}",
    ),
    ("edge", "{ports: [{name: http, static: 80}], update: {minHealthyTime: 1s}}"),
    (
        "api",
        "{ports: [{name: http, to: 80, dynamic: true}], disconnect: {lostAfter: 20s}, reschedule: {delay: 5s, maxDelay: 20s}, \
         constraints: [{operator: distinct_hosts}, {attribute: meta.state, operator: '!=', value: bad}]}",
    ),
    (
        "shop",
        "{update: {canary: 1, autoPromote: true, autoRevert: true, minHealthyTime: 1s, healthyDeadline: 15s}}",
    ),
    ("agent", "{update: {minHealthyTime: 1s}}"),
    ("solo", "{disconnect: {replace: false}, update: {minHealthyTime: 1s}}"),
];
/// The first hosts are never lost for good, so that there is always room for everything.
const SURVIVORS: usize = 2;

#[test]
fn any_seed_converges_and_then_goes_quiet() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    let first = number("DROVER_FIRST_SEED").unwrap_or(0);
    let seeds = first..first + number("DROVER_SEEDS").unwrap_or(20);
    let seeds = number("DROVER_SEED").map_or(seeds, |seed| seed..seed + 1);
    let next = AtomicU64::new(seeds.start);
    let work = || loop {
        let seed = next.fetch_add(1, Ordering::Relaxed);
        if seed >= seeds.end {
            return;
        }
        if catch_unwind(|| play(seed)).is_err() {
            next.store(seeds.end, Ordering::Relaxed);
            panic!("seed {seed} failed; replay it with `make sim SEED={seed}`");
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
}

#[test]
fn a_seed_plays_the_same_every_time() {
    assert_eq!(play(7), play(7));
}

/// Returns the run's length, writes and changes.
fn play(seed: u64) -> (Duration, usize, usize) {
    let mut choices = fastrand::Rng::with_seed(!seed);
    let mut sim = Sim::new(seed, choices.usize(3..=5), secs(if choices.u8(..3) == 0 { 8 } else { 40 }));
    sim.fence = choices.bool() || seed % 6 == 1;
    if seed % 6 == 1 {
        sim.launch_work_once();
        sim.converge();
        sim.expect_quiet();
        return (sim.now, sim.writes, sim.store.log.len());
    }
    sim.populate();
    sim.converge();
    assert_eq!(sim.kubelet_refusals, 0, "a kubelet had to refuse a pod although nothing had gone wrong");

    // In a third of the runs only the control plane suffers, and the work must not notice.
    let gentle = seed.is_multiple_of(3);
    sim.baseline = gentle.then(|| sim.snapshot());
    let mut nodes_free_at = Duration::ZERO;
    for _ in 0..choices.usize(3..16) {
        match choices.u8(..10) {
            0..4 => sim.trouble_the_controller(),
            _ if !gentle => sim.trouble_the_work(),
            _ if sim.now >= nodes_free_at => {
                nodes_free_at = sim.now + sim.trouble_the_heartbeats() + secs(25)
            }
            _ => sim.trouble_the_controller(),
        }
        let pause = sim.up_to(secs(if choices.bool() { 2 } else { 25 }));
        sim.run(pause);
    }
    sim.run(nodes_free_at.saturating_sub(sim.now).max(secs(60)));
    sim.calm_down();
    sim.converge();
    sim.expect_quiet();
    (sim.now, sim.writes, sim.store.log.len())
}

fn chaos_job(name: &str, count: u16, group: &str) -> Job {
    let mut job = job(name, count, group);
    job.spec.type_ = if name == "agent" { JobType::System } else { JobType::Service };
    job
}

impl Sim {
    fn populate(&mut self) {
        // At-most-one relies on the fence to stop a deposed leader's create.
        for (name, group) in JOBS.into_iter().take(JOBS.len() - usize::from(!self.fence)) {
            if name == "web" || self.rng.u8(..3) == 0 {
                let count = self.rng.u16(1..=Self::most_of(name));
                self.store.create(chaos_job(name, count, group)).unwrap();
            }
        }
        let labels = format!(
            "{{{FOREIGN}: 'yes', drover.dev/job: web, drover.dev/group: app, drover.dev/index: '0'}}"
        );
        let metadata = format!("{{name: web-app-0, namespace: default, labels: {labels}}}");
        let pod: Pod =
            yaml(&format!("{{metadata: {metadata}, spec: {{nodeName: n0, containers: [{{name: main}}]}}}}"));
        let spec = "{service: web, address: 192.0.2.7, port: 80}";
        self.store.create(pod).unwrap();
        let kind = "apiVersion: drover.dev/v1alpha1, kind: ServiceRegistration";
        self.store
            .create(yaml::<ServiceRegistration>(&format!("{{{kind}, metadata: {metadata}, spec: {spec}}}")))
            .unwrap();
    }

    fn most_of(job: &str) -> u16 {
        if job == "web" { 4 } else { SURVIVORS as u16 }
    }

    /// Applies a fault now, and lifts it after a random time of up to `most`.
    fn for_a_while(&mut self, what: &str, most: u64, set: impl Fn(&mut Self, bool) + 'static) -> Duration {
        let length = self.up_to(secs(most));
        self.say(&format!("FAULT {what} for {length:.1?}"));
        set(self, true);
        self.after(length, move |sim| set(sim, false));
        length
    }

    fn on_link(&mut self, what: &str, replica: usize, set: impl Fn(&mut Link, bool) + 'static) {
        self.for_a_while(&format!("r{replica} {what}"), 60, move |sim, on| {
            set(&mut sim.replicas[replica].link, on)
        });
    }

    pub(super) fn trouble_the_controller(&mut self) {
        let replica = self
            .leaders()
            .first()
            .copied()
            .filter(|_| self.rng.bool())
            .unwrap_or_else(|| self.rng.usize(..2));
        let kind = [Kind::Pod, Kind::Pod, Kind::Job, Kind::Lease, Kind::Node, Kind::Registration]
            [self.rng.usize(..6)];
        // A create that outlives its own deadline is beyond what the fence, and so at-most-one, can stop.
        let slow = self.up_to(secs(if self.fence { 5 } else { 30 }));
        match self.rng.u8(..12) {
            0 => {
                self.for_a_while(&format!("r{replica} is dead"), 30, move |sim, on| {
                    if on { sim.crash(replica) } else { sim.start_replica(replica) }
                });
            }
            1 => {
                let length = self.up_to(secs(30));
                self.say(&format!("FAULT r{replica} pauses for {length:.1?}"));
                self.replicas[replica].paused_until = self.now + length;
            }
            2 => {
                self.for_a_while("crashes after writes", 60, |sim, on| {
                    sim.crash_after_write = if on { 0.3 } else { 0.0 }
                });
            }
            3 => self.on_link("is black-holed", replica, |link, on| link.black_holed = on),
            4 => self.on_link("loses packets", replica, |link, on| link.loss = if on { 0.2 } else { 0.0 }),
            5 => self.on_link("is slow", replica, move |link, on| {
                link.delay = if on { slow } else { Duration::ZERO }
            }),
            6 => self.on_link(&format!("lags on {kind:?}"), replica, move |link, on| {
                link.lag = on.then_some((kind, slow * 3)).into_iter().collect()
            }),
            7 => self.on_link(&format!("is frozen on {kind:?}"), replica, move |link, on| {
                link.frozen = on.then_some(kind).into_iter().collect()
            }),
            8 => {
                self.say(&format!("FAULT r{replica} must relist"));
                self.replicas[replica].process.iter_mut().for_each(|process| process.cursors.clear());
            }
            9 => {
                let (host, offset) = (self.rng.usize(..self.hosts.len()), self.rng.i64(-3600..3600));
                self.hosts[host].clock_offset = SignedDuration::from_secs(offset);
                self.replicas[replica].wall_offset = SignedDuration::from_secs(-offset);
            }
            10 if !self.fence => {
                self.say("FAULT two leaders from now on");
                self.replicas[1].lease = 1;
                self.start_replica(1);
            }
            _ => {
                self.for_a_while("the API server is down", 60, |sim, on| sim.api_up = !on);
            }
        }
    }

    /// Silences nodes that are alive, in the ways that must cost them nothing. Returns for how long.
    fn trouble_the_heartbeats(&mut self) -> Duration {
        let host = self.rng.usize(..self.hosts.len());
        match self.rng.u8(..4) {
            0 => self.for_a_while(&format!("n{host} loses the API"), 60, move |sim, on| {
                sim.hosts[host].reaches_api = !on
            }),
            1 => self.for_a_while("all kubelets lose the API", 300, |sim, on| {
                sim.hosts.iter_mut().for_each(|it| it.reaches_api = !on)
            }),
            2 => self.for_a_while("no probe is answered", 60, |sim, on| {
                sim.replicas.iter_mut().for_each(|it| it.link.cut_from_nodes = on)
            }),
            _ => self.for_a_while("all nodes are cut off", 60, |sim, on| {
                (0..sim.hosts.len()).for_each(|host| sim.cut(host, on))
            }),
        }
    }

    fn trouble_the_work(&mut self) {
        let host = self.rng.usize(..self.hosts.len());
        let node = Key::global(&self.hosts[host].name);
        let (name, group) = JOBS[self.rng.usize(..JOBS.len())];
        let mut pods = self.store.all::<Pod>();
        pods.retain(|pod| pod.metadata.owner_references.is_some());
        let pod = self.rng.choice(pods);
        let choice = self.rng.u8(..19);
        self.say(&format!(
            "FAULT {choice} on n{host}, job {name}, pod {:?}",
            pod.as_ref().map(|it| &it.metadata.name)
        ));
        match (choice, pod) {
            (0 | 1, _) if self.hosts[host].alive => {
                self.for_a_while("a node is dead", 60, move |sim, on| {
                    if on {
                        sim.kill(host)
                    } else if !sim.hosts[host].written_off {
                        sim.boot(host)
                    }
                });
            }
            (2 | 3, _) => {
                self.for_a_while("a node is cut off", 60, move |sim, on| sim.cut(host, on));
            }
            (4, _) if host >= SURVIVORS => self.lose_for_good(host),
            (5, _) => {
                self.for_a_while("a node is ineligible", 60, move |sim, on| {
                    sim.store.edit_spec(&node, |node: &mut Node| node.spec.eligible = !on);
                });
            }
            (6, Some(pod)) => {
                self.store.delete_pod(&Key::of(&pod.metadata), self.rng.bool());
            }
            (7, Some(pod)) => self.fail_pod(self.host_of(&pod).unwrap(), pod.metadata.uid.as_ref().unwrap()),
            (8, _) => {
                let count = self.rng.u16(0..=Self::most_of(name));
                self.edit_job(name, |job| job.spec.count = Some(count));
            }
            (9 | 10, _) => {
                let image =
                    ["v1", "v2", "v3", BROKEN_IMAGE, CRASHING_IMAGE, FORBIDDEN_IMAGE][self.rng.usize(..6)];
                self.set_image(name, image);
            }
            (11, _) => self.edit_job(name, |job| job.spec.groups[0].services[0].tags.push("more".to_owned())),
            // A Job that is made again is another Job, and at-most-one does not reach across that.
            (12, _) if name != "solo" => {
                self.store.remove(Kind::Job, &Key::new("default", name));
                self.store.create(chaos_job(name, 1, group)).unwrap();
            }
            (14 | 15, _) => {
                let drain: Drain = yaml(if self.rng.bool() { "{deadline: 20s}" } else { "{}" });
                self.for_a_while("a node drains", 60, move |sim, on| {
                    sim.store.edit_spec(&node, |node: &mut Node| node.spec.drain = on.then(|| drain.clone()));
                });
            }
            (16, _) => {
                self.for_a_while("a node breaks a constraint", 60, move |sim, on| {
                    let meta = yaml(if on { "{state: bad}" } else { "{}" });
                    sim.store.edit_spec(&node, |node: &mut Node| node.spec.meta = meta);
                });
            }
            (17, _) => {
                self.for_a_while("a job is suspended", 30, move |sim, on| {
                    sim.edit_job(name, |job| job.spec.suspend = on)
                });
            }
            (13, _) => {
                let limit = self.store.all::<Pod>().len();
                self.for_a_while("a quota", 60, move |sim, on| sim.store.pod_quota = on.then_some(limit));
            }
            _ => {
                let mut ours = self.store.all::<ServiceRegistration>();
                ours.retain(|it| it.metadata.owner_references.is_some());
                let key = self.rng.choice(ours).map(|it| Key::of(&it.metadata)).unwrap_or_default();
                self.store.edit_spec(&key, |it: &mut ServiceRegistration| it.spec.port = 1);
            }
        }
    }

    fn lose_for_good(&mut self, host: usize) {
        self.kill(host);
        self.hosts[host].written_off = true;
        if self.rng.bool() {
            let key = Key::global(&self.hosts[host].name);
            self.store.remove(Kind::Machine, &key);
            self.store.remove(Kind::Lease, &key);
        }
    }

    /// What people would do once the storm is over: mend broken Jobs, and vouch for dead nodes.
    fn calm_down(&mut self) {
        self.say("CALM");
        for job in self.store.all::<Job>() {
            let image = job.spec.groups[0].template.spec.containers[0].image.as_deref();
            // A sound version can miss a deadline too, in a storm, and stays reverted until it is edited.
            let may_be_reverted = job.spec.groups[0].update.auto_revert && self.baseline.is_none();
            if may_be_reverted || matches!(image, Some(BROKEN_IMAGE | CRASHING_IMAGE | FORBIDDEN_IMAGE)) {
                self.set_image(job.metadata.name.as_ref().unwrap(), "mended");
            }
        }
        for host in (0..self.hosts.len())
            .filter(|&host| self.fence && self.hosts[host].written_off)
            .collect::<Vec<_>>()
        {
            self.store.edit_spec(&Key::global(&self.hosts[host].name), |node: &mut Node| {
                node.spec.force_down = true
            });
        }
    }

    /// After a little while nothing more is written: not by timers, not by planning everything again,
    /// and not by a new leader that remembers nothing.
    fn expect_quiet(&mut self) {
        self.run(secs(30));
        self.say("QUIET");
        let writes = self.writes;
        self.run(secs(15));
        for pid in self.pids() {
            self.process(pid).engine.resync();
            self.step(pid);
        }
        self.run(secs(1));
        (0..2).for_each(|replica| self.start_replica(replica));
        self.run(secs(35));
        assert!(!self.leaders().is_empty(), "nobody leads");
        assert_eq!(self.writes, writes, "a settled cluster was written to");
        self.is_converged().unwrap();
    }
}
