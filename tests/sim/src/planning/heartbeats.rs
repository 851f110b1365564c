//! Which renewals of a lease call for a new look at the nodes.

use drover_api::NodePhase;
use drover_core::{
    liveness::Monitor,
    object::{Key, NodeName},
    time::{Moment, at},
};
use drover_testkit::{secs, yaml};
use k8s_openapi::api::coordination::v1::Lease;

use crate::{Scene, settings};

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
        scene.store.create(Lease { metadata: Key::global("n1").to_metadata(), spec: spec(0, 40) }).unwrap();
        scene.set_phase("n1", phase);
        monitor.note(scene.world(), &settings(), &name, Moment::default());
        monitor.advance(&settings(), hearing, &at(secs(0)));
        scene.store.edit(&name.key(), |lease: &mut Lease| lease.spec = spec(second, duration));
        assert_eq!(
            monitor.note(scene.world(), &settings(), &name, Moment(secs(second))),
            !is_routine,
            "{case:?}"
        );
        let counted_from = Moment(secs(if is_routine { second } else { 0 }));
        assert_eq!(monitor.node(&name).unwrap().silent_from, counted_from, "{case:?}");
    }
}
