//! Each operator, and what constraints, affinities and spreads do to a placement.

use drover_api::{Algorithm, Node, build};
use drover_core::{
    object::{Key, Machine},
    spec::rules::{Rules, Site},
};
use drover_testkit::{job, machine, secs, yaml};
use proptest::prelude::*;

use crate::{Scene, host::Report};

fn admits(constraint: &str) -> Result<bool, String> {
    let info = "{status: {capacity: {cpu: '8', memory: 1Ki}, nodeInfo: {architecture: arm64, operatingSystem: linux, \
                osImage: 'Debian GNU/Linux 12 (bookworm)', kernelVersion: 6.1.0-13-arm64}}}";
    let machine = Machine::new(machine("n1", info));
    let settings = yaml(
        "{class: big, meta: {size: '10', rate: '1.5', tags: 'a, b,c', v: 1.4.2, beta: 1.5.0-beta.2, same: big}}",
    );
    let mut rules = Rules::default();
    rules
        .constrain(&yaml(constraint), false)
        .map_err(|error| format!("{}: {}", error.field, error.problem))?;
    Ok(rules.admits(Site { machine: &machine, settings: &settings }))
}

#[test]
fn operators_mean_what_they_mean_in_nomad() {
    let cases = [
        ("${node.class}", "=", "big", true),
        ("node.datacenter", "is", "dc1", true),
        ("node.pool", "==", "gpu", false),
        ("node.unique.name", "not", "n1", false),
        ("meta.missing", "=", "", false),
        ("meta.missing", "!=", "x", true),
        ("meta.same", "=", "${node.class}", true),
        ("meta.size", ">", "9", true),
        ("meta.rate", "<=", "1.50", true),
        ("node.class", "<", "small", true),
        ("meta.missing", "<", "1", false),
        ("attr.cpu.numcores", ">=", "8", true),
        ("attr.memory.totalbytes", "=", "1024", true),
        ("attr.cpu.arch", "regexp", r"^arm\d+$", true),
        ("attr.os.name", "=", "debian", true),
        ("attr.os.version", "version", ">= 12", true),
        ("label.kubernetes.io/hostname", "=", "n1", true),
        ("meta.v", "version", ">= 1.2, < 1.10", true),
        ("meta.v", "version", "~> 1.3", true),
        ("meta.v", "version", "~> 1.3.0", false),
        ("meta.beta", "version", ">= 1.0", false),
        ("meta.beta", "version", ">= 1.5.0-beta.1", true),
        ("meta.beta", "semver", ">= 1.0.0, < 1.5.0", true),
        ("attr.kernel.version", "semver", ">= 5.10.0", true),
        ("node.class", "version", ">= 0", false),
        ("meta.tags", "set_contains", "b, a", true),
        ("meta.tags", "set_contains_all", "a,d", false),
        ("meta.tags", "set_contains_any", "d,c", true),
        ("meta.tags", "is_set", "", true),
        ("meta.missing", "is_not_set", "", true),
    ];
    for (attribute, operator, value, expected) in cases {
        let constraint = format!("{{attribute: '{attribute}', operator: '{operator}', value: '{value}'}}");
        assert_eq!(admits(&constraint), Ok(expected), "{constraint}");
    }
}

#[test]
fn a_bad_rule_names_its_field_and_its_cause() {
    let cases = [
        ("{attribute: attr.cpu.colour, value: x}", "attribute: attr.cpu.colour is not a known attribute"),
        (
            "{attribute: meta.a, operator: regexp, value: '('}",
            "value: \"(\" is not a usable regular expression: unclosed group",
        ),
        (
            "{attribute: meta.a, operator: regexp, value: '(x{999}){999}'}",
            "value: \"(x{999}){999}\" is not a usable",
        ),
        ("{attribute: meta.a, operator: semver, value: '~> 1.2'}", "value: \"~> 1.2\" is not a semver range"),
    ];
    for (constraint, expected) in cases {
        let error = admits(constraint).unwrap_err();
        assert!(error.starts_with(expected), "{error}");
    }
}

/// Nodes named for their racks: `a1` is in rack `a`.
fn racked(names: &[&str]) -> Scene {
    let mut scene = Scene::new(0);
    names
        .iter()
        .for_each(|name| scene.add_node(name, "{}", &format!("{{meta: {{rack: '{}'}}}}", &name[..1])));
    scene
}

fn racks(scene: &Scene) -> String {
    let mut racks: Vec<_> =
        scene.pods().iter().map(|pod| pod.spec.clone().unwrap().node_name.unwrap()[..1].to_owned()).collect();
    racks.sort();
    racks.concat()
}

#[test]
fn spreads_affinities_and_distinctness_shape_a_group() {
    let cases = [
        (4, "{spreads: [{attribute: meta.rack}]}", "aabb"),
        (8, "{spreads: [{attribute: meta.rack, targets: [{value: b, percent: 75}]}]}", "aabbbbbb"),
        (1, "{affinities: [{attribute: meta.rack, value: b}]}", "b"),
        (1, "{affinities: [{attribute: meta.rack, value: a, weight: -10}]}", "b"),
        (9, "{constraints: [{operator: distinct_hosts}]}", "aaab"),
        (9, "{constraints: [{operator: distinct_property, attribute: meta.rack, value: '2'}]}", "aabb"),
        (1, "{constraints: [{operator: distinct_property, attribute: meta.row}]}", ""),
    ];
    for (count, group, expected) in cases {
        let mut scene = racked(&["a1", "a2", "a3", "b1"]);
        scene.apply(job("web", count, group));
        assert_eq!(racks(&scene), expected, "{group}");
    }
}

#[test]
fn distinct_hosts_on_the_job_keeps_its_groups_apart() {
    let mut scene = Scene::new(2);
    let mut job = job("web", 1, "{}");
    job.spec
        .groups
        .push(build!(drover_api::Group { name: "other".to_owned(), ..job.spec.groups[0].clone() }));
    job.spec.constraints = yaml("[{operator: distinct_hosts}]");
    scene.apply(job);
    assert_eq!(scene.layout(), "0:v1@n1 0:v1@n2");
}

#[test]
fn the_spread_algorithm_prefers_the_emptiest_node() {
    let mut scene = Scene::new(2);
    scene.apply(job("a", 1, "{}"));
    let mut second = job("b", 1, "{}");
    second.spec.algorithm = Algorithm::Spread;
    scene.apply(second);
    assert_eq!(scene.layout(), "0:v1@n1 0:v1@n2");
}

#[test]
fn an_instance_leaves_a_node_that_stops_meeting_its_constraint_once_its_replacement_is_healthy() {
    let mut scene = racked(&["a1", "a2"]);
    scene.apply(job("web", 1, "{constraints: [{attribute: meta.rack, value: a}]}"));
    scene.start_all();
    scene.store.edit_spec(&Key::global("a1"), |node: &mut Node| node.spec.meta.clear());
    scene.settle();
    scene.report(1, Report::Ready);
    assert_eq!(scene.layout(), "0:v1@a1 0:v1@a2");
    scene.wait(secs(10));
    assert_eq!(scene.layout(), "0:v1@a2");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    /// `apply` and `wait` plan until nothing changes, and fail if that never happens.
    #[test]
    fn no_constraint_is_broken_and_a_settled_cluster_stays_as_it_is(
        names in prop::collection::btree_set("[abc][1-3]", 1..7),
        (count, limit, banned, one_each) in (0..9u16, 1..4usize, "[abc]", any::<bool>()),
    ) {
        let mut scene = racked(&names.iter().map(String::as_str).collect::<Vec<_>>());
        let hosts = if one_each { "{operator: distinct_hosts}," } else { "" };
        let group = format!(
            "{{spreads: [{{attribute: node.unique.name}}], constraints: [{hosts} {{attribute: meta.rack, operator: '!=', value: {banned}}}, \
             {{operator: distinct_property, attribute: meta.rack, value: '{limit}'}}]}}"
        );
        scene.apply(job("web", count, &group));
        scene.start_all();
        let room = |rack: char| {
            let nodes = names.iter().filter(|name| name.starts_with(rack) && !name.starts_with(&banned)).count();
            limit.min(if one_each { nodes } else { nodes * limit })
        };
        let placed = racks(&scene);
        prop_assert!("abc".chars().all(|rack| placed.matches(rack).count() <= room(rack)), "{placed}");
        prop_assert_eq!(placed.len(), "abc".chars().map(room).sum::<usize>().min(count.into()));
        let nodes: std::collections::BTreeSet<_> = scene.pods().iter().map(|pod| pod.spec.clone().unwrap().node_name).collect();
        prop_assert!(!one_each || nodes.len() == placed.len());

        scene.wait(secs(10));
        let changes = scene.store.log.len();
        scene.wait(secs(60));
        prop_assert_eq!(scene.store.log.len(), changes);
    }
}
