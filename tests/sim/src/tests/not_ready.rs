//! Nodes that renew their lease and say that they are not ready.

use std::time::Duration;

use drover_api::{
    Node,
    NodePhase::{self, Down, Ready, Suspect},
    ServiceRegistration,
};
use drover_core::object::{Key, Kind};
use drover_invariants as invariants;
use drover_invariants::Disturbance;
use drover_testkit::{job, secs};
use k8s_openapi::api::core::v1::Pod;

use crate::Sim;

/// The default of `--max-silence`.
const LIMIT: Duration = Duration::from_secs(90);

/// Three nodes that run `count` instances.
fn cluster(count: u16, group: &str) -> Sim {
    let mut sim = Sim::new(0, 3, secs(40));
    sim.store.create(job("web", count, group)).unwrap();
    sim.converge();
    sim
}

fn phases(sim: &Sim) -> Vec<NodePhase> {
    (0..sim.hosts.len()).filter_map(|host| sim.phase(host)).collect()
}

/// The node of each passing registration.
fn serving(sim: &Sim) -> Vec<String> {
    let mut all = sim.store.all::<ServiceRegistration>();
    all.retain(|registration| invariants::is_passing(registration));
    all.iter().filter_map(|registration| registration.spec.node_name.clone()).collect()
}

#[test]
fn a_node_that_stays_not_ready_loses_its_work_on_time_through_a_change_of_leader_and_comes_back() {
    let mut sim = cluster(3, "{}");
    sim.set_runtime(1, false);
    sim.run(secs(40));
    assert_eq!((phases(&sim), serving(&sim).len()), (vec![Ready, Suspect, Ready], 3));
    sim.crash(sim.leaders()[0]);
    let rest = sim.until_true("it is Down", secs(52), |sim| sim.phase(1) == Some(Down));
    assert!(secs(40) + rest >= LIMIT, "{rest:?}");
    sim.converge();
    assert!(serving(&sim).len() == 3 && !serving(&sim).contains(&"n1".to_owned()));

    // Neither its renewals nor a restart of every replica bring it back, or cost a write.
    sim.expect_quiet();
    sim.set_runtime(1, true);
    sim.until_true("it is back", secs(1), |sim| sim.phase(1) == Some(Ready));
    assert!(sim.node(1).unwrap().status.as_ref().unwrap().settling);
    sim.converge();
    assert!(sim.hosts[1].running.is_empty());
}

#[test]
fn restarts_of_the_runtime_move_nothing_unless_it_is_down_for_most_of_the_time() {
    let mut sim = cluster(3, "{}");
    let restart = |sim: &mut Sim, down, up| {
        sim.set_runtime(1, false);
        sim.run(secs(down));
        sim.set_runtime(1, true);
        sim.run(secs(up));
    };
    sim.allow(Disturbance::None);
    for _ in 0..4 {
        restart(&mut sim, 60, 70);
    }
    sim.allow(Disturbance::Any);
    for _ in 0..2 {
        restart(&mut sim, 60, 5);
    }
    assert!(serving(&sim).len() == 3 && !serving(&sim).contains(&"n1".to_owned()));
}

#[test]
fn a_fault_of_most_nodes_withdraws_nothing_and_its_time_does_not_count_against_the_last() {
    let mut sim = cluster(3, "{}");
    sim.allow(Disturbance::None);
    (0..3).for_each(|host| sim.set_runtime(host, false));
    sim.run(LIMIT * 3);
    assert_eq!(phases(&sim), [Suspect; 3]);
    (0..2).for_each(|host| sim.set_runtime(host, true));
    sim.run(LIMIT - secs(5));
    sim.allow(Disturbance::Any);
    sim.until_true("the last is Down", secs(6), |sim| phases(sim) == [Ready, Ready, Down]);

    // The node that is Down still counts, so a fault that spreads slowly stops at half of the nodes.
    sim.set_runtime(1, false);
    sim.run(LIMIT * 2);
    assert_eq!(phases(&sim), [Ready, Suspect, Down]);
}

#[test]
fn a_report_that_could_not_be_taken_back_or_that_only_the_cache_holds_moves_nothing() {
    let mut sim = cluster(3, "{}");
    sim.allow(Disturbance::None);
    sim.set_runtime(1, false);
    sim.run(secs(5));
    sim.api_up = false;
    sim.set_runtime(1, true);
    sim.run(LIMIT * 2);
    sim.api_up = true;
    sim.run(secs(30));

    sim.set_runtime(1, false);
    sim.run(LIMIT - secs(3));
    sim.replicas.iter_mut().for_each(|replica| replica.link.frozen = vec![Kind::Machine]);
    sim.set_runtime(1, true);
    sim.run(secs(6));
    assert_eq!(sim.phase(1), Some(Ready));
}

#[test]
fn a_dead_node_that_boots_without_its_runtime_stays_out_of_the_catalog() {
    let mut sim = cluster(1, "{template: {spec: {nodeName: n1}}}");
    sim.set_runtime(1, false);
    sim.kill(1);
    sim.until_true("it is withdrawn", secs(16), |sim| serving(sim).is_empty());
    sim.boot(1);
    sim.run(secs(30));
    assert_eq!((sim.phase(1), serving(&sim).len()), (Some(Down), 0));
}

#[test]
fn an_at_most_one_instance_waits_until_its_node_is_silent_and_declared_dead() {
    let mut sim = cluster(1, "{disconnect: {replace: false}}");
    let host = sim.host_of(&sim.store.all::<Pod>()[0]).unwrap();
    let declare_dead = |sim: &mut Sim| {
        let key = Key::global(&sim.hosts[host].name);
        sim.store.edit_spec(&key, |node: &mut Node| node.spec.force_down = true);
    };
    sim.set_runtime(host, false);
    sim.until_true("it is withdrawn", LIMIT + secs(1), |sim| serving(sim).is_empty());
    declare_dead(&mut sim);
    sim.run(secs(60));
    assert!(sim.condition("web", "Ready").starts_with("AtMostOne"), "{}", sim.condition("web", "Ready"));
    assert_eq!(sim.store.all::<Pod>().len(), 1);

    sim.kill(host);
    declare_dead(&mut sim);
    sim.until_true("it serves from another node", secs(30), |sim| serving(sim).len() == 1);
}
