//! How a standby takes over from a dead leader, and how Drover's own replicas are replaced.

use drover_api::NodePhase;
use drover_core::object::Key;
use drover_testkit::{job, millis, secs, yaml};
use k8s_openapi::api::core::v1::Pod;

use super::{STOCK, on_clusters};

#[test]
fn a_new_job_is_placed_within_two_seconds_of_the_leaders_death_and_an_at_most_one_job_waits_out_its_term() {
    on_clusters(3, STOCK, 1, "{}", |sim| {
        sim.crash(sim.leaders()[0]);
        sim.store.create(job("new", 1, "{}")).unwrap();
        sim.store.create(job("solo", 1, "{disconnect: {replace: false}}")).unwrap();
        sim.until_true("it is placed", secs(2), |sim| sim.live_pods("new").count() == 1);
        let waited = sim.until_true("the other is too", secs(11), |sim| sim.live_pods("solo").count() == 1);
        assert!(waited > secs(7), "{waited:?}");
    });
}

#[test]
fn a_leader_that_restarts_at_once_is_still_followed_early() {
    on_clusters(3, STOCK, 1, "{}", |sim| {
        sim.start_replica(sim.leaders()[0]);
        sim.until_true("someone leads", secs(2), |sim| !sim.leaders().is_empty());
    });
}

#[test]
fn a_leader_that_renews_or_can_be_reached_keeps_the_lease() {
    on_clusters(3, STOCK, 1, "{}", |sim| {
        let holder = |sim: &crate::Sim| sim.leader_leases[0].clone().unwrap().spec.unwrap().acquire_time;
        let (leader, before) = (sim.leaders()[0], holder(sim));
        sim.replicas[leader].paused_until = sim.now + secs(5);
        sim.run(secs(10));
        sim.replicas[leader].link.cut_from_peer = true;
        sim.run(secs(60));
        assert_eq!(holder(sim), before);
    });
}

#[test]
fn only_drovers_own_replicas_are_deleted_from_a_down_node() {
    on_clusters(3, STOCK, 1, "{}", |sim| {
        let pods = [
            ("drover", "other", "{drover.dev/replica-of: drover}", true),
            ("drover", "of-another-lease", "{drover.dev/replica-of: second}", false),
            ("drover", "unlabelled", "{}", false),
            ("default", "elsewhere", "{drover.dev/replica-of: drover}", false),
            ("drover", &format!("r{}", sim.leaders()[0]), "{drover.dev/replica-of: drover}", false),
        ];
        for (namespace, name, labels, _) in pods {
            let metadata = format!("{{name: {name}, namespace: {namespace}, labels: {labels}}}");
            let spec = "{nodeName: n1, containers: [{name: main}]}";
            sim.store.create(yaml::<Pod>(&format!("{{metadata: {metadata}, spec: {spec}}}"))).unwrap();
        }
        let is_deleted = |sim: &crate::Sim, namespace, name| {
            sim.store.get::<Pod>(&Key::new(namespace, name)).unwrap().metadata.deletion_timestamp.is_some()
        };
        sim.kill(1);
        sim.run(secs(9));
        assert!(!is_deleted(sim, "drover", "other"));
        sim.until_phase(1, NodePhase::Down, secs(7));
        sim.run(millis(100));
        for (namespace, name, _, expected) in pods {
            assert_eq!(is_deleted(sim, namespace, name), expected, "{name}");
        }
    });
}
