//! What we have heard from one node, and when.

use k8s_openapi::jiff::Timestamp;

use super::{Readiness, Round, Timing, Verdict, host::Host};
use crate::{
    api::NodePhase,
    plan::{
        time::Moment,
        world::{NodeName, NodeView, World},
    },
};

#[derive(Debug)]
pub struct Vitals {
    /// On its lease.
    pub verdict: Verdict,
    pub readiness: Readiness,
    pub timing: Timing,
    /// The lease has been renewed since `forceDown` was set.
    pub force_lapsed: bool,
    /// When we first saw the lease as it is now. No verdict reads this, since we may have been deaf since.
    pub heard: Moment,
    heartbeat: Option<Timestamp>,
    /// The last renewal, or the end of our own last outage.
    pub(super) silent_from: Moment,
    /// The same, less the time spent under the brake.
    pub(super) charged_from: Moment,
    was_forced: bool,
    /// It is stored as Down, or its turn has come to go Down under the brake.
    pub(super) condemned: bool,
    pub(super) host: Host,
}

impl Vitals {
    pub(super) fn new(now: Moment) -> Self {
        Self {
            verdict: Verdict::Unheard,
            readiness: Readiness::default(),
            timing: Timing::new(None),
            force_lapsed: false,
            heard: now,
            heartbeat: None,
            silent_from: now,
            charged_from: now,
            was_forced: false,
            condemned: false,
            host: Host::default(),
        }
    }

    pub(super) fn listen(&mut self, name: &NodeName, world: &World, hearing: bool, now: Moment) {
        let forced = world.node(name).is_some_and(|node| node.is_forced_down());
        // A deleted lease is no renewal.
        if let Some(lease) = world.leases.get(&name.key()).filter(|lease| lease.renewed.is_some()) {
            self.timing = Timing::new(lease.duration);
            if lease.renewed != self.heartbeat {
                // The first sight of a lease is no renewal.
                self.force_lapsed |= self.was_forced && self.heartbeat.is_some();
                (self.heartbeat, self.heard) = (lease.renewed, now);
                self.host.renewed(now);
                self.count_afresh(now);
            }
        }
        self.force_lapsed &= forced;
        // While we are deaf, a renewal that reaches us may be older than the word that it would undo.
        self.was_forced = forced && hearing;
    }

    /// Whether all was well with the node before its lease changed, and its timers stay the same.
    pub(super) fn is_untroubled(&self, name: &NodeName, world: &World, now: Moment) -> bool {
        let is_ready = |node: &NodeView| node.is_settled() && !node.is_forced_down();
        self.verdict == Verdict::Alive
            && now < self.silent_from + self.timing.overdue()
            && self.host.is_untroubled()
            && world.node(name).is_some_and(is_ready)
            && world.leases.get(&name.key()).is_some_and(|lease| Timing::new(lease.duration) == self.timing)
    }

    /// Whether the present silence has been written down with this phase.
    pub(super) fn is_stored_as(&self, phase: NodePhase, node: Option<&NodeView>) -> bool {
        node.is_some_and(|node| node.status.phase == Some(phase) && node.last_heartbeat() == self.heartbeat)
    }

    pub(super) fn count_afresh(&mut self, now: Moment) {
        (self.silent_from, self.charged_from, self.condemned) = (now, now, false);
        self.host.forget_failures(now);
    }

    pub(super) fn conclude(&mut self, name: &NodeName, verdict: Verdict, round: &mut Round) {
        if std::mem::replace(&mut self.verdict, verdict) != verdict {
            round.changed.push(name.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::coordination::v1::Lease;

    use super::*;
    use crate::{
        plan::{liveness::Monitor, world::Key},
        testkit::{Scene, at, secs, settings, yaml},
    };

    #[test]
    fn only_a_punctual_renewal_of_an_untroubled_node_spares_a_round() {
        let cases = [
            (10, 40, NodePhase::Ready, true, true),
            (12, 40, NodePhase::Ready, true, false),
            (10, 8, NodePhase::Ready, true, false),
            (10, 40, NodePhase::Suspect, true, false),
            (10, 40, NodePhase::Ready, false, false),
        ];
        for case @ (second, duration, phase, hearing, is_routine) in cases {
            let (mut scene, mut monitor, name) = (Scene::new(1), Monitor::default(), NodeName::from("n1"));
            let spec = |second, duration| {
                Some(yaml(&format!(
                    "{{renewTime: '1970-01-01T00:00:{second:02}.000000Z', leaseDurationSeconds: {duration}}}"
                )))
            };
            scene
                .store
                .create(Lease { metadata: Key::global("n1").to_metadata(), spec: spec(0, 40) })
                .unwrap();
            scene.set_phase("n1", phase);
            monitor.advance(scene.world(), &settings(), hearing, &at(secs(0)));
            scene.store.edit(&name.key(), |lease: &mut Lease| lease.spec = spec(second, duration));
            assert_eq!(
                monitor.take_renewal(scene.world(), &name, Moment(secs(second))),
                is_routine,
                "{case:?}"
            );
            let counted_from = Moment(secs(if is_routine { second } else { 0 }));
            assert_eq!(monitor.vitals(&name).unwrap().silent_from, counted_from, "{case:?}");
        }
    }
}
