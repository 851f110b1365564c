//! The faults that a seed picks from.

use std::time::Duration;

use drover_api::{Drain, Node, ServiceRegistration};
use drover_core::object::{Key, Kind};
use drover_invariants::rollouts::DELETED_BY_HAND;
use drover_testkit::{secs, yaml};
use k8s_openapi::{api::core::v1::Pod, jiff::SignedDuration};
use kube_core::ResourceExt;

use super::{
    Sim,
    chaos::{JOBS, SURVIVORS, chaos_job},
    host::{BROKEN_IMAGE, CRASHING_IMAGE},
    replica::Link,
    store::FORBIDDEN_IMAGE,
};

impl Sim {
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
        let kind = [
            Kind::Pod,
            Kind::Pod,
            Kind::Job,
            Kind::Lease,
            Kind::Node,
            Kind::Registration,
            Kind::Service,
            Kind::Slice,
            Kind::ConfigMap,
        ][self.rng.usize(..9)];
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
    pub(super) fn trouble_the_heartbeats(&mut self) -> Duration {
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

    pub(super) fn trouble_the_work(&mut self) {
        let host = self.rng.usize(..self.hosts.len());
        let node = Key::global(&self.hosts[host].name);
        let (name, group) = JOBS[self.rng.usize(..JOBS.len())];
        let mut pods = self.store.all::<Pod>();
        pods.retain(|pod| pod.metadata.owner_references.is_some());
        let pod = self.rng.choice(pods);
        let choice = self.rng.u8(..21);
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
                let force = self.rng.bool();
                self.delete_by_hand(&pod, force);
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
            (12, _) if name != "solo" && (self.fence || name != "db") => {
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
            (19, _) => {
                let kind = [Kind::Service, Kind::Slice, Kind::ConfigMap][self.rng.usize(..3)];
                let keys: Vec<_> = self.store.of_kind(kind).map(|it| Key::of(it.metadata())).collect();
                self.store.remove(kind, &self.rng.choice(keys).unwrap_or_default());
            }
            (20, _) => {
                self.for_a_while("a node's runtime is dead", 200, move |sim, on| sim.set_runtime(host, !on));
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

    pub(super) fn delete_by_hand(&mut self, pod: &Pod, force: bool) {
        let key = Key::of(&pod.metadata);
        self.store.edit(&key, |pod: &mut Pod| {
            _ = pod.labels_mut().insert(DELETED_BY_HAND.to_owned(), String::new())
        });
        self.propagate();
        self.store.delete_pod(&key, force);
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
}
