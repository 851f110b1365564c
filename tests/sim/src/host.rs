//! A model of a node: a lease that is renewed, a kubelet that runs what is bound to it, and what is
//! really running whatever the API server says.

use std::{collections::BTreeMap, net::Ipv4Addr, time::Duration};

use drover_core::object::{Key, Needs, Usage};
pub use drover_invariants::has_ended;
use drover_invariants::is_halted;
use drover_testkit as testkit;
use drover_testkit::millis;
use k8s_openapi::{
    api::{
        coordination::v1::{Lease, LeaseSpec},
        core::v1::{
            ConfigMap, ContainerState, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus,
            Node, Pod, PodCondition, PodStatus, Secret,
        },
    },
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::{SignedDuration, Timestamp},
};

use crate::Sim;

/// Pods of this image, or with a file that says just this, start and never become ready.
pub const BROKEN_IMAGE: &str = "broken";
/// Pods of this image, or with a file that says just this, crash for ever.
pub const CRASHING_IMAGE: &str = "crashing";
/// Pods of this image succeed where others would become ready.
pub const FINITE_IMAGE: &str = "finite";

#[derive(Debug)]
pub struct Host {
    pub name: String,
    /// The key of its Kubernetes node, its lease and its Drover Node.
    pub key: Key,
    pub lease: Duration,
    pub alive: bool,
    pub reaches_api: bool,
    pub answers_probes: bool,
    /// Its kubelet is listening, and speaks HTTP/2.
    pub accepts_links: bool,
    /// Without its container runtime, a kubelet renews its lease and does nothing about its pods.
    pub runtime_up: bool,
    pub clock_offset: SignedDuration,
    /// Added to the next renewal's delay.
    pub hiccup: Duration,
    pub last_renewal: Duration,
    /// How long a container takes to become ready, if it is not left to chance.
    pub start_time: Option<Duration>,
    /// By pod UID.
    pub running: BTreeMap<String, Container>,
    /// A kubelet that has just booted renews its lease before it looks at its pods.
    pub busy_until: Duration,
    /// It will never boot again.
    pub written_off: bool,
    /// An operator has closed it until further notice.
    pub is_obstructed: bool,
}

impl Host {
    /// The position among the hosts of the node with this name.
    pub fn number(name: &str) -> Option<usize> {
        name.strip_prefix('n')?.parse().ok()
    }
}

#[derive(Debug)]
pub struct Container {
    pub key: Key,
    /// The content of the files that it started with.
    pub files: Vec<String>,
    needs: Needs,
    ready_at: Option<Duration>,
    stop_at: Option<Duration>,
    reported: Option<Report>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Report {
    Unready,
    Ready,
    Succeeded,
    Failed,
    /// The kubelet refused or evicted it.
    Refused,
    /// Its container is down after this many restarts.
    Crashed(i32),
}

impl Sim {
    pub fn add_host(&mut self, lease: Duration) {
        let (host, name) = (self.hosts.len(), format!("n{}", self.hosts.len()));
        thread_local!(static MACHINE: Node = testkit::machine("n", "{}"));
        let mut machine = MACHINE.with(Node::clone);
        machine.metadata.name = Some(name.clone());
        machine.metadata.labels = Some([("kubernetes.io/hostname".to_owned(), name.clone())].into());
        let key = Key::global(&name);
        self.store.create(machine).unwrap();
        self.store.create(Lease { metadata: key.to_metadata(), spec: None }).unwrap();
        self.hosts.push(Host {
            name,
            key,
            lease,
            alive: true,
            reaches_api: true,
            answers_probes: true,
            accepts_links: true,
            runtime_up: true,
            clock_offset: SignedDuration::ZERO,
            hiccup: Duration::ZERO,
            last_renewal: self.now,
            start_time: None,
            running: BTreeMap::new(),
            busy_until: Duration::ZERO,
            written_off: false,
            is_obstructed: false,
        });
        self.renew(host);
        let phase = self.up_to(lease / 4);
        self.after(phase, move |sim| sim.heartbeat(host));
    }

    pub fn kill(&mut self, host: usize) {
        self.hosts[host].alive = false;
        for uid in Vec::from_iter(self.hosts[host].running.keys().cloned()) {
            self.stop_container(host, &uid);
        }
    }

    pub fn boot(&mut self, host: usize) {
        (self.hosts[host].alive, self.hosts[host].busy_until) = (true, self.now + millis(500));
        self.renew(host);
        self.after(millis(500), move |sim| sim.sync(host));
    }

    /// Cuts the host off, or with `false` heals it. Its containers run on.
    pub fn cut(&mut self, host: usize, cut: bool) {
        (self.hosts[host].reaches_api, self.hosts[host].answers_probes) = (!cut, !cut);
    }

    /// Stops or starts the host's container runtime, and with it the node's `Ready` condition. Its
    /// containers run on.
    pub fn set_runtime(&mut self, host: usize, is_up: bool) {
        self.hosts[host].runtime_up = is_up;
        self.report_readiness(host);
        self.sync(host);
    }

    fn report_readiness(&mut self, host: usize) {
        let key = self.hosts[host].key.clone();
        let ready = if self.hosts[host].runtime_up { "True" } else { "False" };
        let is_outdated =
            |node: &Node| node.status.as_ref().unwrap().conditions.as_ref().unwrap()[0].status != ready;
        if self.is_in_touch(host) && self.store.get::<Node>(&key).is_some_and(|node| is_outdated(node)) {
            self.store.edit(&key, |node: &mut Node| {
                node.status.as_mut().unwrap().conditions.as_mut().unwrap()[0].status = ready.to_owned();
            });
        }
    }

    /// A pod ends for good, by its own failure or by eviction.
    pub fn fail_pod(&mut self, host: usize, uid: &str) {
        if self.is_in_touch(host)
            && let Some(container) = self.stop_container(host, uid)
        {
            let report = if self.rng.bool() { Report::Failed } else { Report::Refused };
            self.report(&container.key, uid, report);
            // A kubelet finishes the deletion of a pod however that ends.
            if self.store.get::<Pod>(&container.key).is_some_and(|pod| {
                pod.metadata.uid.as_deref() == Some(uid) && pod.metadata.deletion_timestamp.is_some()
            }) {
                self.store.delete_pod(&container.key, true);
            }
        }
    }

    fn is_in_touch(&self, host: usize) -> bool {
        self.api_up && self.hosts[host].alive && self.hosts[host].reaches_api
    }

    fn heartbeat(&mut self, host: usize) {
        self.renew(host);
        self.report_readiness(host);
        self.sync(host);
        let period = self.hosts[host].lease / 4;
        let delay = period + self.up_to(period / 25) + std::mem::take(&mut self.hosts[host].hiccup);
        self.after(delay, move |sim| sim.heartbeat(host));
    }

    pub fn renew(&mut self, host: usize) {
        if self.is_in_touch(host) {
            let host = &mut self.hosts[host];
            host.last_renewal = self.now;
            let spec = LeaseSpec {
                lease_duration_seconds: host.lease.as_secs().try_into().ok(),
                renew_time: Some(MicroTime(Timestamp::UNIX_EPOCH + self.now + host.clock_offset)),
                ..LeaseSpec::default()
            };
            self.store.edit(&host.key, |lease: &mut Lease| lease.spec = Some(spec));
        }
    }

    /// One pass of the kubelet over its pods.
    pub fn sync(&mut self, host: usize) {
        if !self.is_in_touch(host) || !self.hosts[host].runtime_up || self.now < self.hosts[host].busy_until {
            return;
        }
        let pods = self.store.pods_on(&self.hosts[host].name);
        let is_gone = |uid: &&String| pods.iter().all(|pod| pod.metadata.uid.as_ref() != Some(uid));
        for uid in Vec::from_iter(self.hosts[host].running.keys().filter(is_gone).cloned()) {
            self.stop_container(host, &uid);
        }
        for pod in pods {
            self.sync_pod(host, &pod);
        }
    }

    fn sync_pod(&mut self, host: usize, pod: &Pod) {
        let uid = pod.metadata.uid.as_ref().unwrap();
        let key = || Key::of(&pod.metadata);
        if pod.metadata.deletion_timestamp.is_some() {
            if self.stop_gracefully(host, uid) {
                self.report(&key(), uid, Report::Succeeded);
                self.store.delete_pod(&key(), true);
            }
            return;
        }
        if is_halted(pod) {
            if self.stop_gracefully(host, uid) {
                self.report(&key(), uid, Report::Failed);
            }
            return;
        }
        if !self.hosts[host].running.contains_key(uid) {
            let Some(files) = self.files_of(pod) else { return };
            if !self.start(host, pod, files) {
                return self.report(&key(), uid, Report::Refused);
            }
        }
        let container = self.hosts[host].running.get_mut(uid).unwrap();
        let image = pod.spec.as_ref().unwrap().containers[0].image.as_deref();
        let report = match container.ready_at.and_then(|at| self.now.checked_sub(at)) {
            None => Report::Unready,
            Some(_) if image == Some(FINITE_IMAGE) => Report::Succeeded,
            Some(time) if image == Some(CRASHING_IMAGE) || container.files == [CRASHING_IMAGE] => {
                Report::Crashed((time.as_secs() / 5) as i32)
            }
            Some(_) => Report::Ready,
        };
        if container.reported.replace(report) != Some(report) {
            self.report(&key(), uid, report);
        }
        if report == Report::Succeeded {
            self.stop_container(host, uid);
        }
    }

    /// The content of the pod's mounted files, unless one is not stored.
    pub fn files_of(&self, pod: &Pod) -> Option<Vec<String>> {
        let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        let mut files = Vec::new();
        for source in volumes.filter_map(|volume| volume.projected.as_ref()?.sources.as_ref()).flatten() {
            if let Some(map) = &source.config_map {
                let map = self.store.get::<ConfigMap>(&Key::new("default", &map.name))?;
                files.push(map.data.as_ref()?.get("content")?.clone());
            } else {
                let secret = self.store.get::<Secret>(&Key::new("default", &source.secret.as_ref()?.name))?;
                files.push(String::from_utf8(secret.data.as_ref()?.get("content")?.0.clone()).ok()?);
            }
        }
        Some(files)
    }

    fn stop_container(&mut self, host: usize, uid: &str) -> Option<Container> {
        let container = self.hosts[host].running.remove(uid)?;
        self.history.container_stopped(&self.hosts[host].name, &container.key.name);
        Some(container)
    }

    /// Gives the container a moment to stop, and returns whether it has.
    fn stop_gracefully(&mut self, host: usize, uid: &str) -> bool {
        let (now, delay) = (self.now, self.up_to(millis(2000)));
        let Some(container) = self.hosts[host].running.get_mut(uid) else { return true };
        if container.stop_at.is_none() {
            container.stop_at = Some(now + delay);
            self.after(delay, move |sim| sim.sync(host));
            return false;
        }
        container.stop_at.is_some_and(|at| at <= now) && self.stop_container(host, uid).is_some()
    }

    /// Starts the pod's container, unless the kubelet refuses it. Returns whether it did.
    fn start(&mut self, host: usize, pod: &Pod, files: Vec<String>) -> bool {
        let spec = pod.spec.as_ref().unwrap();
        let (needs, mut usage) = (Needs::of(spec), Usage::default());
        self.hosts[host].running.values().for_each(|container| usage.add(&container.needs));
        let cpu = usage.resources.get("cpu").plus(needs.resources.get("cpu"));
        if cpu > "4".parse().unwrap() || needs.ports.iter().any(|&port| usage.holds(port)) {
            self.kubelet_refusals += 1;
            return false;
        }
        let delay = millis(100) + self.up_to(millis(3000));
        let delay = self.hosts[host].start_time.unwrap_or(delay);
        let is_broken = spec.containers[0].image.iter().chain(&files).any(|text| text == BROKEN_IMAGE);
        let ready_at = (!is_broken).then_some(self.now + delay);
        let container =
            Container { key: Key::of(&pod.metadata), files, needs, ready_at, stop_at: None, reported: None };
        self.history.container_started(&self.hosts[host].name, &container.key.name);
        self.hosts[host].running.insert(pod.metadata.uid.clone().unwrap(), container);
        self.after(delay, move |sim| sim.sync(host));
        true
    }

    fn report(&mut self, key: &Key, uid: &str, report: Report) {
        let number: u32 = uid.trim_start_matches("uid-").parse().unwrap();
        let pod_ip = Some(Ipv4Addr::from_bits(Ipv4Addr::new(10, 0, 0, 0).to_bits() + number).to_string());
        let status = Some(PodStatus { pod_ip, ..status(report) });
        if self
            .store
            .get::<Pod>(key)
            .is_some_and(|pod| pod.metadata.uid.as_deref() == Some(uid) && pod.status != status)
        {
            self.store.edit(key, |pod: &mut Pod| pod.status = status);
        }
    }
}

pub fn status(report: Report) -> PodStatus {
    let running = matches!(report, Report::Unready | Report::Ready);
    let restarts = if let Report::Crashed(restarts) = report { Some(restarts) } else { None };
    let waiting = restarts
        .map(|_| ContainerStateWaiting { reason: Some("CrashLoopBackOff".to_owned()), message: None });
    let state = ContainerState { running: running.then(Default::default), waiting, terminated: None };
    let exit = ContainerStateTerminated { exit_code: 3, ..Default::default() };
    let last_state = restarts.map(|_| ContainerState { terminated: Some(exit), ..Default::default() });
    let phase = match report {
        Report::Succeeded => "Succeeded",
        Report::Failed | Report::Refused => "Failed",
        Report::Unready | Report::Ready | Report::Crashed(_) => "Running",
    };
    PodStatus {
        phase: Some(phase.to_owned()),
        reason: (report == Report::Refused).then(|| "Evicted".to_owned()),
        pod_ip: Some("192.0.2.1".to_owned()),
        host_ip: Some("198.19.0.1".to_owned()),
        conditions: Some(vec![PodCondition {
            type_: "ContainersReady".to_owned(),
            status: if report == Report::Ready { "True" } else { "False" }.to_owned(),
            ..PodCondition::default()
        }]),
        container_statuses: Some(vec![ContainerStatus {
            name: "main".to_owned(),
            state: Some(state),
            last_state,
            restart_count: restarts.unwrap_or(0),
            ..Default::default()
        }]),
        ..PodStatus::default()
    }
}
