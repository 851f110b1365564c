//! Faults of the controller's processes, and of their way to the API server.

use std::time::Duration;

use drover_core::object::Kind;
use drover_testkit::secs;
use k8s_openapi::jiff::SignedDuration;

use crate::{Sim, replica::Link};

impl Sim {
    fn on_link(&mut self, what: &str, replica: usize, set: impl Fn(&mut Link, bool) + 'static) {
        self.for_a_while(&format!("r{replica} {what}"), 60, move |sim, on| {
            set(&mut sim.replicas[replica].link, on)
        });
    }

    pub fn trouble_the_controller(&mut self) {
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
        match self.rng.u8(..13) {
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
            11 => self.on_link("is cut from the other", replica, |link, on| link.cut_from_peer = on),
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
}
