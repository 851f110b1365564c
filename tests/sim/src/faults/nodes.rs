//! Faults of nodes, and what operators do to them.

use std::time::Duration;

use drover_api::{Drain, GoDuration, build};
use drover_core::object::Kind;
use drover_testkit::secs;
use k8s_openapi::api::core::v1::{self as core, Taint};

use crate::Sim;

impl Sim {
    /// Silences nodes that are alive, in the ways that must cost them nothing. Returns for how long.
    pub fn trouble_the_heartbeats(&mut self) -> Duration {
        let host = self.rng.usize(..self.hosts.len());
        match self.rng.u8(..4) {
            0 => self.for_a_while(&format!("n{host} loses the API"), 60, move |sim, on| {
                sim.hosts[host].reaches_api = !on
            }),
            1 => self.for_a_while("all kubelets lose the API", 300, |sim, on| {
                sim.hosts.iter_mut().for_each(|host| host.reaches_api = !on)
            }),
            2 => self.for_a_while("no probe is answered", 60, |sim, on| {
                sim.replicas.iter_mut().for_each(|replica| replica.link.cut_from_nodes = on)
            }),
            _ => self.for_a_while("all nodes are cut off", 60, |sim, on| {
                (0..sim.hosts.len()).for_each(|host| sim.cut(host, on))
            }),
        }
    }

    /// In a large cluster the same fault may strike a rack of up to a fifth of the nodes.
    pub(super) fn trouble_a_node(&mut self) {
        let first = self.rng.usize(..self.hosts.len());
        let rack = if self.rng.bool() { 1 } else { self.rng.usize(1..=(self.hosts.len() / 5).max(1)) };
        let fault = self.rng.u8(..14);
        for host in first..self.hosts.len().min(first + rack) {
            self.inflict_on_node(host, fault);
        }
    }

    fn inflict_on_node(&mut self, host: usize, fault: u8) {
        match fault {
            0 | 1 if self.hosts[host].alive => {
                self.for_a_while(&format!("n{host} is dead"), 60, move |sim, on| {
                    if on {
                        sim.kill(host)
                    } else if !sim.hosts[host].written_off {
                        sim.boot(host)
                    }
                });
            }
            2 if host >= self.survivors() => self.lose_for_good(host),
            3 | 4 => {
                self.for_a_while(&format!("n{host} is NotReady"), 200, move |sim, on| {
                    sim.set_runtime(host, !on)
                });
            }
            5 => {
                self.for_a_while(&format!("n{host} is ineligible"), 60, move |sim, on| {
                    sim.edit_node(host, |node| node.spec.eligible = !on)
                });
            }
            6 => {
                self.for_a_while(&format!("n{host} is cordoned"), 60, move |sim, on| sim.cordon(host, on));
            }
            7 => {
                self.for_a_while(&format!("n{host} is tainted"), 60, move |sim, on| sim.taint(host, on));
            }
            8 => {
                self.for_a_while(&format!("n{host} breaks a constraint"), 60, move |sim, on| {
                    sim.mark_as_bad(host, on)
                });
            }
            9..12 => {
                let drain = build!(Drain { deadline: self.rng.bool().then_some(GoDuration(secs(20))) });
                self.for_a_while(&format!("n{host} has {drain:?}"), 60, move |sim, on| {
                    sim.edit_node(host, |node| node.spec.drain = on.then(|| drain.clone()))
                });
            }
            _ => {
                self.for_a_while(&format!("n{host} is cut off"), 60, move |sim, on| sim.cut(host, on));
            }
        }
    }

    pub(super) fn cordon(&mut self, host: usize, on: bool) {
        self.store.edit(&self.hosts[host].key, |machine: &mut core::Node| {
            machine.spec.get_or_insert_default().unschedulable = on.then_some(true)
        });
    }

    pub(super) fn taint(&mut self, host: usize, on: bool) {
        let taint =
            Taint { key: "dedicated".to_owned(), effect: "NoSchedule".to_owned(), ..Taint::default() };
        self.store.edit(&self.hosts[host].key, |machine: &mut core::Node| {
            machine.spec.get_or_insert_default().taints = on.then(|| vec![taint])
        });
    }

    /// The Job `api` keeps off such nodes.
    pub(super) fn mark_as_bad(&mut self, host: usize, on: bool) {
        let state = if on { "bad" } else { "good" };
        self.edit_node(host, |node| node.spec.meta = [("state".to_owned(), state.to_owned())].into());
    }

    fn lose_for_good(&mut self, host: usize) {
        let is_deleted = self.rng.bool();
        self.say(&format!("FAULT n{host} is lost for good; it is deleted: {is_deleted}"));
        self.kill(host);
        self.hosts[host].written_off = true;
        if is_deleted {
            self.store.remove(Kind::Machine, &self.hosts[host].key);
            self.store.remove(Kind::Lease, &self.hosts[host].key);
        }
    }
}
