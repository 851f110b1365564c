//! The shortcuts by which a node is chosen: the kept ranking, and the sample of a large cluster.

use std::collections::BTreeSet;

use drover_api::NodePhase;
use drover_testkit::job;
use proptest::prelude::*;

use crate::Scene;

const RULES: [&str; 11] = [
    "{}",
    "{constraints: [{operator: distinct_hosts}]}",
    "{constraints: [{operator: distinct_property, attribute: meta.rack, value: '2'}]}",
    "{spreads: [{attribute: meta.rack}]}",
    "{spreads: [{attribute: meta.rack, targets: [{value: r0, percent: 70}]}, {attribute: node.unique.name}]}",
    "{affinities: [{attribute: meta.rack, value: r1, weight: -50}], spreads: [{attribute: meta.rack}]}",
    "{ports: [{name: http, static: 80}]}",
    "{ports: [{name: http, dynamic: true}]}",
    "{template: {spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
         [{topologyKey: rack, labelSelector: {}}]}}}}}",
    "{template: {spec: {affinity: {podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: \
         [{weight: 9, podAffinityTerm: {topologyKey: rack, labelSelector: {}}}]}}}}}",
    "{template: {spec: {topologySpreadConstraints: \
         [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}}]}}}",
];

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    /// In a debug build the placer compares each choice with a look at every node, and panics if they differ.
    #[test]
    fn the_ranking_chooses_as_a_look_at_every_node_would(
        nodes in prop::collection::vec((1..8u32, 0..3u8), 1..8),
        rules in prop::sample::select(&RULES[..]),
        count in 1..12u16,
    ) {
        let mut scene = Scene::new(0);
        scene.settings.dynamic_ports = "100-102".parse().unwrap();
        for (number, (tenths, rack)) in nodes.into_iter().enumerate() {
            let machine = format!("{{metadata: {{labels: {{rack: r{rack}}}}}, status: {{allocatable: {{cpu: {tenths}00m}}}}}}");
            scene.add_node(&format!("n{number}"), &machine, &format!("{{meta: {{rack: r{rack}}}}}"));
        }
        let mut web = job("web", count, rules);
        scene.apply(web.clone());
        prop_assert!(!scene.pods().is_empty());
        scene.start_all();
        web.spec.groups[0].template.spec.containers[0].image = Some("v2".to_owned());
        web.spec.groups[0].update.max_parallel = Some(3);
        scene.apply(web);
    }
}

#[test]
fn a_large_cluster_hides_neither_the_one_node_that_fits_nor_one_that_is_preferred() {
    let mut scene = Scene::new(400);
    scene.add_node("rare", "{}", "{meta: {rack: r1}, datacenter: far}");
    let groups = [
        "{constraints: [{attribute: meta.rack, value: r1}]}",
        "{affinities: [{attribute: meta.rack, value: r1}]}",
        "{spreads: [{attribute: node.datacenter, targets: [{value: far, percent: 100}]}]}",
    ];
    for (number, group) in groups.iter().cycle().take(6).enumerate() {
        // Whatever is on it would draw the next Job there.
        scene.apply(job(&format!("j{number}"), 1, group));
        assert_eq!(scene.layout(), "0:v1@rare", "{group}");
        scene.apply(job(&format!("j{number}"), 0, group));
        scene.finish_deletions();
    }

    scene.set_phase("rare", NodePhase::Down);
    scene.apply(job("web", 401, RULES[1]));
    let homes = BTreeSet::from_iter(scene.world().pods.iter().filter_map(|pod| pod.node.clone()));
    assert_eq!(homes.len(), 400);
    assert!(scene.summary("web").contains("no node fits: 400 ruled out by distinct_hosts"));
}
