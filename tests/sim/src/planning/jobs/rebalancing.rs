//! Which instances move when a person asks for balance, and how.

use drover_api::Job;
use drover_core::{
    object::Kind,
    preview::{Input, Move, rebalance},
    time::Moment,
};
use drover_testkit::{job, secs};
use k8s_openapi::jiff::Timestamp;

use crate::Scene;

const SPREAD: &str = "spreads: [{attribute: node.datacenter}]";

/// The Job has been placed on the first nodes, and then the others have come. Each is named with its datacenter.
fn skewed(first: &str, later: &str, count: u16, group: &str) -> Scene {
    let mut scene = Scene::new(0);
    for (round, nodes) in [first, later].into_iter().enumerate() {
        for name in nodes.split_whitespace() {
            scene.add_node(name, "{}", &format!("datacenter: {}", &name[..1]));
        }
        if round == 0 {
            scene.apply(job("web", count, &format!("{{{group}}}")));
            scene.start_all();
        }
    }
    scene.wait(secs(20));
    scene
}

fn moves(scene: &Scene) -> Vec<Move> {
    let stored = Kind::ALL.into_iter().flat_map(|kind| scene.store.of_kind(kind));
    let (objects, job) =
        (Vec::from_iter(stored.map(|own| own.view(Moment::default()))), scene.store.all::<Job>().remove(0));
    let (settings, wall) = (&scene.settings, Timestamp::UNIX_EPOCH);
    rebalance(&Input {
        objects: &objects,
        sees_nodes: true,
        job: &job,
        settings,
        refusals: &[],
        dry_runs: &[],
        wall,
    })
}

fn ask(scene: &mut Scene, moves: &[Move]) {
    let mut job = (*scene.store.all::<Job>().remove(0)).clone();
    job.spec.moves = moves.iter().map(|one| (one.pod.clone(), one.to.to_string())).collect();
    scene.apply(job);
}

#[test]
fn only_as_many_move_as_have_to() {
    let weighted = "spreads: [{attribute: node.datacenter, targets: [{value: a, percent: 75}, {value: b, percent: 25}]}]";
    let attracted = "affinities: [{attribute: node.datacenter, value: b, weight: 100}]";
    for (first, later, count, group, destinations) in [
        ("a1 b1", "c1", 6, SPREAD, "c1 c1"),
        ("a1 b1", "c1", 4, SPREAD, "c1"),
        ("a1 b1", "c1", 2, SPREAD, ""),
        ("a1 b1 c1", "", 7, SPREAD, ""),
        ("a1", "b1", 4, weighted, "b1"),
        ("a1", "b1", 1, attracted, "b1"),
        ("a1 a2", "a3", 3, "", "a3"),
        ("a1 a2", "a3", 3, "disconnect: {replace: false}", ""),
    ] {
        let moves = moves(&skewed(first, later, count, group));
        assert_eq!(
            Vec::from_iter(moves.iter().map(|one| &*one.to)).join(" "),
            destinations,
            "{count} {group}"
        );
    }
}

#[test]
fn instances_move_one_at_a_time_to_where_they_were_asked_and_only_then() {
    for order in ["StartFirst", "StopFirst"] {
        let mut scene = skewed("a1 b1", "c1", 6, &format!("{SPREAD}, update: {{order: {order}}}"));
        let on_the_new_node = |scene: &Scene| scene.layout().matches("@c1").count();
        assert_eq!(on_the_new_node(&scene), 0);
        let planned = moves(&scene);
        ask(&mut scene, &planned);
        for moved in 1..=2 {
            scene.finish_deletions();
            assert_eq!(on_the_new_node(&scene), moved, "{order}: {}", scene.layout());
            scene.start_all();
            scene.wait(secs(10));
        }
        scene.finish_deletions();
        assert_eq!((scene.pods().len(), moves(&scene)), (6, Vec::new()));
        assert!(scene.summary("web").starts_with("Running"), "{}", scene.summary("web"));
    }
}

#[test]
fn an_instance_stays_if_its_new_node_is_no_longer_fit() {
    let mut scene = skewed("a1 a2", "a3", 3, "");
    let (before, planned) = (scene.layout(), moves(&scene));
    scene.set_phase("a3", drover_api::NodePhase::Down);
    ask(&mut scene, &planned);
    assert!(
        scene.layout() == before && scene.summary("web").ends_with("1 Down (a3)"),
        "{}",
        scene.summary("web")
    );
    ask(&mut scene, &[]);
    assert!(scene.layout() == before && scene.summary("web").starts_with("Running"));
}

#[test]
fn nothing_moves_to_a_layout_that_is_only_as_good() {
    let mut scene = Scene::new(0);
    let both = "{spreads: [{attribute: node.datacenter}, {attribute: meta.rack}]}";
    for name in ["a1", "a2", "b1", "b2"] {
        if name == "b2" {
            scene.apply(job("web", 3, both));
            scene.start_all();
        }
        scene.add_node(
            name,
            "{}",
            &format!("{{datacenter: {}, meta: {{rack: r{}}}}}", &name[..1], &name[1..]),
        );
    }
    scene.wait(secs(20));
    assert_eq!(moves(&scene), []);
}
