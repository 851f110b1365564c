//! Constraints, affinities, spreads and priorities, and what a Job says when nothing fits.

use drover_lab::{Lab, NodeSpec};

use super::types::{apply_example, until_running};
use crate::harness::{
    Cluster, Manifest,
    user::{homes, uids},
};

/// Two datacenters, with a rack for each pair of nodes.
async fn configure_fleet(cluster: &Cluster) {
    for (node, spec) in [
        ("a", "datacenter: dc1, meta: {rack: r1, disk: ssd, driver: 1.9.0}"),
        ("b", "datacenter: dc1, meta: {rack: r1, driver: 1.10.2}, class: spot"),
        ("c", "datacenter: dc2, meta: {rack: r2, flags: 'avx, sse'}, pool: ml"),
        ("d", "datacenter: dc2, meta: {rack: r2, disk: ssd}"),
    ] {
        cluster.configure_node(node, spec).await;
    }
}

fn fleet() -> drover_lab::Builder {
    Lab::simulated(0)
        .node(NodeSpec::new("a"))
        .node(NodeSpec::new("b"))
        .node(NodeSpec::new("c").allocatable("nvidia.com/gpu", "2"))
        .node(NodeSpec::new("d").label("example.test/tier", "gold"))
}

fn job(name: &str, count: u16, rules: &str) -> Manifest {
    Manifest::service(name, count).job(&format!("spec: {{{rules}}}"))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn instances_go_where_their_constraints_allow_and_their_preferences_point() {
    let cluster = Cluster::start(fleet()).await;
    let leader = cluster.leader("a", &[]).await;
    configure_fleet(&cluster).await;

    cluster.run_foreign_pod("most", "b", "resources: {requests: {cpu: 1, memory: 2Gi}}").await;
    for (name, node) in [("some-a", "a"), ("some-c", "c")] {
        cluster.run_foreign_pod(name, node, "resources: {requests: {cpu: 500m, memory: 1Gi}}").await;
    }
    cluster.falls_silent(&leader, 0).await;
    let targets = "[{value: dc1, percent: 25}, {value: dc2, percent: 75}]";
    let preferences = [
        ("packed", "", "b"),
        ("apart", "algorithm: Spread", "d"),
        ("drawn", "affinities: [{attribute: node.pool, value: ml, weight: 100}]", "c"),
        ("repelled", "affinities: [{attribute: node.datacenter, value: dc1, weight: -100}]", "c"),
        ("hopeful", "affinities: [{attribute: meta.disk, value: tape}]", "b"),
    ];
    for (name, rules, node) in preferences {
        cluster.submit(job(name, 1, rules)).await;
        assert_eq!(homes(&until_running(&cluster, name, 1).await), [node], "{name}");
    }

    cluster.submit(job("even", 6, "spreads: [{attribute: meta.rack}]")).await;
    let shares = format!("spreads: [{{attribute: node.datacenter, weight: 100, targets: {targets}}}]");
    cluster.submit(job("shares", 8, &shares)).await;
    apply_example(&cluster, "placement").await;
    for (name, count, in_dc1) in [("even", 6, 3), ("shares", 8, 2), ("cache", 4, 3)] {
        let pods = until_running(&cluster, name, count).await;
        let nodes = homes(&pods);
        assert_eq!(
            nodes.iter().filter(|node| ["a", "b"].contains(node)).count(),
            in_dc1,
            "{name}: {nodes:?}"
        );
    }
    assert_eq!(homes(&cluster.pods("cache").await), ["a", "a", "a", "d"]);

    // A System Job runs on every node that passes, so its pods show just which do.
    let constraints: [(&str, &[&str]); 9] = [
        ("{attribute: '${meta.disk}', value: ssd}", &["a", "d"]),
        ("{attribute: label.example.test/tier, operator: is_set}", &["d"]),
        ("{attribute: node.datacenter, value: dc2}", &["c", "d"]),
        ("{attribute: node.class, operator: '!=', value: spot}", &["a", "c", "d"]),
        ("{attribute: node.pool, value: default}", &["a", "b", "d"]),
        ("{attribute: meta.driver, operator: version, value: '>= 1.10, < 2'}", &["b"]),
        ("{attribute: meta.flags, operator: set_contains, value: 'sse,avx'}", &["c"]),
        ("{attribute: node.unique.name, operator: regexp, value: '^[bc]$'}", &["b", "c"]),
        (
            "{attribute: attr.cpu.numcores, operator: '<', value: '10'}, {attribute: meta.rack, value: r1}",
            &["a", "b"],
        ),
    ];
    for (position, (list, _)) in constraints.iter().enumerate() {
        let rules = format!("type: System, count: null, constraints: [{list}]");
        cluster.submit(job(&format!("system-{position}"), 1, &rules).container("resources: null")).await;
    }
    for (position, (list, nodes)) in constraints.into_iter().enumerate() {
        assert_eq!(homes(&cluster.until_rolled_out(&format!("system-{position}")).await), nodes, "{list}");
    }

    // A node that stops passing loses its instance, and one that starts to gains one.
    cluster.configure_node("d", "datacenter: dc2, meta: {rack: r2}").await;
    until_running(&cluster, "system-0", 1).await;
    cluster.ctl("label node a example.test/tier=silver").await;
    assert_eq!(homes(&until_running(&cluster, "system-1", 2).await), ["a", "d"]);
    cluster.until_rolled_out("cache").await;
    cluster.falls_silent(&leader, 2).await;
    assert_eq!(homes(&cluster.pods("cache").await), ["a", "a", "a", "d"], "an affinity moves nothing");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_blocked_instance_says_why_and_is_placed_once_there_is_room() {
    let cluster = Cluster::start(fleet()).await;
    let leader = cluster.leader("a", &[]).await;
    configure_fleet(&cluster).await;
    let racks = "constraints: [{attribute: meta.rack, operator: distinct_property, value: '2'}]";
    let gpu = "resources: {limits: {nvidia.com/gpu: 1}}";
    let in_dc1 = "constraints: [{attribute: node.datacenter, value: dc1}]";
    cluster.submit(job("hosts", 5, "constraints: [{operator: distinct_hosts}]")).await;
    cluster.submit(job("racks", 5, racks)).await;
    cluster.submit(job("train", 3, "").container(gpu)).await;
    cluster.submit(job("large", 1, in_dc1).container("resources: {requests: {cpu: 6}}")).await;

    let explanations: [(&str, usize, &[&str]); 4] = [
        ("hosts", 4, &["4 ruled out by distinct_hosts (a, b, c, ...)"]),
        ("racks", 4, &["4 ruled out by distinct_property meta.rack"]),
        ("train", 2, &["4 short of nvidia.com/gpu", "1 asked, 0 free at most"]),
        (
            "large",
            0,
            &["2 short of cpu (a, b; 6 cores asked, 3", "2 ruled out by node.datacenter = ", "(c, d)"],
        ),
    ];
    let mut placed = Vec::new();
    for (name, count, fragments) in explanations {
        placed.push(until_running(&cluster, name, count).await);
        cluster.until_job_says(name, "Unplaceable", fragments).await;
    }
    assert_eq!(homes(&placed[0]), ["a", "b", "c", "d"]);
    assert_eq!(homes(&placed[1]).iter().filter(|node| ["a", "b"].contains(node)).count(), 2);
    assert_eq!(homes(&placed[2]), ["c", "c"]);
    cluster.falls_silent(&leader, 2).await;

    cluster.add_node(NodeSpec::new("e").allocatable("cpu", "8").allocatable("nvidia.com/gpu", "1")).await;
    for name in ["hosts", "train", "large"] {
        assert!(homes(&cluster.until_rolled_out(name).await).contains(&"e"), "{name}");
    }
    assert_eq!(cluster.pods("racks").await.len(), 4, "a node without the property takes none");
    cluster.configure_node("e", "meta: {rack: r3}").await;
    for ((name, count, _), before) in explanations.into_iter().zip(placed) {
        let pods = cluster.until_rolled_out(name).await;
        assert!(pods.len() == count + 1 && uids(&pods).is_superset(&uids(&before)), "{name}");
    }
    cluster.falls_silent(&leader, 2).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_higher_priority_gets_the_room_that_appears() {
    let cluster =
        Cluster::start(Lab::simulated(0).node(NodeSpec::new("small").allocatable("cpu", "500m"))).await;
    cluster.run_foreign_pod("hog", "small", "resources: {requests: {cpu: 500m}}").await;
    let first = cluster.leader("a", &[]).await;
    // One is older and sorts first, and the other is newer and sorts last.
    let ordinary = |name| Manifest::service(name, 2).container("resources: {requests: {cpu: 250m}}");
    cluster.submit(ordinary("archive")).await;
    apply_example(&cluster, "priority").await;
    cluster.submit(ordinary("thumbnails")).await;
    for name in ["archive", "checkout", "thumbnails"] {
        cluster.until_job_says(name, "Unplaceable", &["1 short of cpu (small; 250m asked, 0 free"]).await;
    }

    cluster.ctl("delete pod hog").await;
    until_running(&cluster, "checkout", 2).await;

    // A new leader finds room and all three waiting for it.
    cluster.ctl("scale djob/checkout --replicas=4").await;
    cluster.until_job_is("checkout", "Unplaceable").await;
    first.terminate().await;
    cluster.add_node(NodeSpec::new("other").allocatable("cpu", "500m")).await;
    let second = cluster.leader("b", &[]).await;
    until_running(&cluster, "checkout", 4).await;
    assert_eq!(cluster.running().await.len(), 4);

    cluster.ctl("scale djob/checkout --replicas=0").await;
    for name in ["archive", "thumbnails"] {
        cluster.until_rolled_out(name).await;
    }
    cluster.falls_silent(&second, 2).await;
}
