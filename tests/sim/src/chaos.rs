//! Seeded runs: a random cluster, random faults, and then the demand that it converges and goes quiet.

use std::{
    collections::BTreeSet,
    ops::Range,
    panic::catch_unwind,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use drover_api::{Job, JobType, Node, ServiceRegistration, labels};
use drover_core::object::Key;
use drover_invariants::FOREIGN;
use drover_testkit::{job, secs, yaml};
use k8s_openapi::api::core::v1::Pod;

use super::{
    Sim,
    host::{BROKEN_IMAGE, CRASHING_IMAGE},
    store::FORBIDDEN_IMAGE,
};

pub const JOBS: [(&str, &str); 10] = [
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
    ("proxy", super::files::PROXY),
    ("ring", super::files::RING),
    (
        "queue",
        "{update: {order: StopFirst, minHealthyTime: 1s, healthyDeadline: 15s}, migrate: {minHealthyTime: 1s}}",
    ),
    (
        "db",
        "{update: {minHealthyTime: 1s}, template: {spec: {volumes: [{name: data, hostPath: {path: /srv/db}}], \
         containers: [{name: main, image: v1, volumeMounts: [{name: data, mountPath: /data}]}]}}}",
    ),
    ("solo", "{disconnect: {replace: false}, update: {minHealthyTime: 1s}}"),
];
/// How many of the last [`JOBS`] are at-most-one.
pub const AT_MOST_ONE: usize = 2;
/// The first hosts are never lost for good, so that there is always room for everything.
pub const SURVIVORS: usize = 2;
/// A long run goes on past a failure, since finding the next would take as long again.
const MOST_FAILURES: usize = 10;

/// `make sim` runs thousands.
#[test]
fn any_seed_converges_and_then_goes_quiet() {
    assert_eq!(failures(0..6), BTreeSet::new());
}

#[test]
fn a_seed_plays_the_same_every_time() {
    assert_eq!(play(7, false), play(7, false));
}

/// Plays the seeds on every core, and returns those that fail.
pub fn failures(seeds: Range<u64>) -> BTreeSet<u64> {
    let next = AtomicU64::new(seeds.start);
    let failed = Mutex::new(BTreeSet::new());
    let work = || loop {
        let seed = next.fetch_add(1, Ordering::Relaxed);
        if seed >= seeds.end || failed.lock().unwrap().len() >= MOST_FAILURES {
            return;
        }
        if catch_unwind(|| play(seed, false)).is_err() {
            println!("seed {seed} failed; replay it with `make sim SEED={seed}`");
            failed.lock().unwrap().insert(seed);
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    failed.into_inner().unwrap()
}

/// Plays one seed, and prints what happens in it.
#[cfg_attr(test, expect(dead_code, reason = "only `make sim` replays"))]
pub fn replay(seed: u64) {
    play(seed, true);
}

/// Returns the run's length, writes and changes.
fn play(seed: u64, trace: bool) -> (Duration, usize, usize) {
    let mut choices = fastrand::Rng::with_seed(!seed);
    let mut sim = Sim::new(seed, choices.usize(3..=5), secs(if choices.u8(..3) == 0 { 8 } else { 40 }));
    sim.trace = trace;
    sim.fence = choices.bool() || seed % 6 == 1;
    if seed % 6 == 1 {
        sim.launch_work_once();
        sim.converge();
        sim.expect_quiet();
        return (sim.now, sim.writes, sim.store.log.len());
    }
    sim.populate();
    sim.come_to_rest();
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
    sim.come_to_rest();
    sim.expect_quiet();
    (sim.now, sim.writes, sim.store.log.len())
}

pub fn chaos_job(name: &str, count: u16, group: &str) -> Job {
    let mut job = job(name, count, group);
    job.spec.type_ = if name == "agent" { JobType::System } else { JobType::Service };
    job
}

impl Sim {
    fn populate(&mut self) {
        // At-most-one relies on the fence to stop a deposed leader's create.
        for (name, group) in JOBS.into_iter().take(JOBS.len() - if self.fence { 0 } else { AT_MOST_ONE }) {
            if name == "web" || self.rng.u8(..4) == 0 {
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

    pub(super) fn most_of(job: &str) -> u16 {
        if ["web", "queue"].contains(&job) { 4 } else { SURVIVORS as u16 }
    }

    /// What people would do once the storm is over: mend broken Jobs, and vouch for dead nodes.
    fn calm_down(&mut self) {
        self.say("CALM");
        (0..self.hosts.len()).for_each(|host| self.set_runtime(host, true));
        for job in self.store.all::<Job>() {
            let image = job.spec.groups[0].template.spec.containers[0].image.as_deref();
            // A sound version can miss a short deadline too, in a storm, and stays failed until it is edited.
            let deployment = job.status.as_ref().and_then(|status| status.deployment.as_ref());
            let may_have_failed = deployment.is_some_and(|deployment| deployment.failure.is_some())
                || (job.spec.groups[0].update.healthy_deadline.is_some() && self.baseline.is_none());
            self.give_up_lost_nodes(&job);
            if may_have_failed || matches!(image, Some(BROKEN_IMAGE | CRASHING_IMAGE | FORBIDDEN_IMAGE)) {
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

    /// Releases the instances whose data was on a node that is lost for good, and drains such a node if an
    /// instance that was taken down there holds up the others.
    fn give_up_lost_nodes(&mut self, job: &Job) {
        let Some(group) = job.status.as_ref().and_then(|status| status.groups.first()) else { return };
        let is_lost = |node: &str| self.hosts.iter().any(|host| host.name == node && host.written_off);
        let mut releases = Vec::new();
        for index in
            group.homes.iter().filter(|home| is_lost(&home.node)).flat_map(|home| home.instances.iter())
        {
            let attempts = group.attempts.iter().find(|attempts| attempts.instances.contains(index)).unwrap();
            releases.push(format!("{}/{index}={}", group.name, attempts.next));
        }
        let holds_up = job.spec.type_.is_per_node() && !group.waiting.is_empty();
        let drained: Vec<_> = self
            .hosts
            .iter()
            .filter(|host| holds_up && host.written_off)
            .map(|host| Key::global(&host.name))
            .collect();
        for node in drained {
            self.store.edit_spec(&node, |node: &mut Node| node.spec.drain = Some(yaml("{}")));
        }
        if !releases.is_empty() {
            let annotations = Some(
                [(
                    labels::RELEASE.to_owned(),
                    format!("{}:{}", job.metadata.uid.as_ref().unwrap(), releases.join(",")),
                )]
                .into(),
            );
            self.store.edit(&Key::of(&job.metadata), |job: &mut Job| job.metadata.annotations = annotations);
        }
    }

    /// After a little while nothing more is written: not by timers, not by planning everything again,
    /// and not by a new leader that remembers nothing.
    pub(super) fn expect_quiet(&mut self) {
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
