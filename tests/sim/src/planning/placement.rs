//! Where instances go, and what is said when they go nowhere.

use drover_api::{NodePhase, quantity::Amount};
use drover_core::object::Needs;
use drover_testkit::{job, yaml};
use k8s_openapi::api::core::v1::Pod;
use proptest::prelude::*;

use crate::Scene;

fn with_spec(spec: &str) -> String {
    format!("{{template: {{metadata: {{labels: {{app: web}}}}, spec: {spec}}}}}")
}

fn asking(resources: &str) -> String {
    with_spec(&format!("{{containers: [{{name: main, image: v1, resources: {{requests: {resources}}}}}]}}"))
}

#[test]
fn a_node_is_passed_over_for_the_reason_that_is_reported() {
    let affinity = "{affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: \
                    [{matchExpressions: [{key: cores, operator: Gt, values: ['8']}]}]}}}}";
    let cases = [
        ("{spec: {unschedulable: true}}", "{}", "{}".to_owned(), "cordoned (n)"),
        ("{}", "{eligible: false}", "{}".to_owned(), "ineligible (n)"),
        ("{status: {conditions: [{type: Ready, status: 'False'}]}}", "{}", "{}".to_owned(), "not ready (n)"),
        ("{spec: {taints: [{key: gpu, effect: NoSchedule}]}}", "{}", "{}".to_owned(), "tainted gpu (n)"),
        ("{}", "{}", with_spec("{nodeName: other}"), "ruled out by nodeName (n)"),
        ("{}", "{}", with_spec("{nodeSelector: {disk: ssd}}"), "ruled out by nodeSelector (n)"),
        ("{metadata: {labels: {cores: '8'}}}", "{}", with_spec(affinity), "ruled out by node affinity (n)"),
        ("{}", "{}", asking("{cpu: 450}"), "short of cpu (n; 450 cores asked, 4 free at most)"),
        ("{}", "{}", asking("{memory: 9Gi}"), "short of memory (n; 9Gi asked, 8Gi free at most)"),
        ("{}", "{}", asking("{example.com/gpu: 1}"), "short of example.com/gpu (n; 1 asked, 0 free at most)"),
        (
            "{status: {allocatable: {pods: '0'}}}",
            "{}",
            "{}".to_owned(),
            "short of pods (n; 1 asked, 0 free at most)",
        ),
        (
            "{}",
            "{reservedPorts: 1-99}",
            "{ports: [{name: http, static: 80}]}".to_owned(),
            "with host port 80 reserved (n)",
        ),
        (
            "{}",
            "{reservedPorts: 0-65535}",
            "{ports: [{name: http, dynamic: true}]}".to_owned(),
            "out of dynamic ports (n)",
        ),
    ];
    for (machine, node, group, expected) in cases {
        let mut scene = Scene::new(0);
        scene.add_node("n", machine, node);
        scene.apply(job("web", 1, &group));
        assert_eq!(
            scene.summary("web"),
            format!("Unplaceable: group app: instance 0: no node fits: 1 {expected}")
        );
    }
}

#[test]
fn reasons_are_counted_with_a_few_example_nodes() {
    let mut scene = Scene::new(5);
    scene.set_phase("n5", NodePhase::Down);
    scene.apply(job("web", 6, &asking("{cpu: 2500m}")));
    let expected = "Unplaceable: group app: instance 4 and 1 more: no node fits: \
                    4 short of cpu (n1, n2, n3, ...; 2500m asked, 1500m free at most), 1 Down (n5)";
    assert_eq!(scene.summary("web"), expected);
}

#[test]
fn other_peoples_pods_take_room_and_ports_until_they_end() {
    let mut scene = Scene::new(1);
    let container = "{name: c, ports: [{containerPort: 1, hostPort: 80}]}";
    let foreign: Pod = yaml(&format!(
        "{{metadata: {{name: other, namespace: x}}, spec: {{nodeName: n1, containers: [{container}]}}}}"
    ));
    let key = scene.store.create(foreign).map(|it| drover_core::object::Key::of(it.metadata())).unwrap();
    scene.apply(job("web", 1, "{ports: [{name: http, static: 80}]}"));
    assert!(scene.summary("web").ends_with("1 with host port 80/TCP taken (n1)"));
    scene.store.edit(&key, |pod: &mut Pod| pod.status = Some(yaml("phase: Succeeded")));
    scene.settle();
    assert_eq!(scene.layout(), "0:v1@n1");
}

#[test]
fn a_pod_that_is_bound_directly_keeps_away_from_one_whose_anti_affinity_names_it() {
    let cases = [
        ("default", "web", "", "n2"),
        ("default", "db", "", "n1"),
        ("other", "web", "", "n1"),
        ("other", "web", "namespaces: [default]", "n2"),
        ("other", "web", "namespaceSelector: {}", "n2"),
    ];
    for (namespace, app, scope, node) in cases {
        let mut scene = Scene::new(2);
        let term = format!(
            "{{topologyKey: kubernetes.io/hostname, labelSelector: {{matchLabels: {{app: {app}}}}}, {scope}}}"
        );
        let loner: Pod = yaml(&format!(
            "{{metadata: {{name: loner, namespace: {namespace}}}, spec: {{nodeName: n1, containers: [], affinity: \
             {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}}}}}"
        ));
        scene.store.create(loner).unwrap();
        scene.apply(job("web", 1, &with_spec("{}")));
        assert_eq!(scene.layout(), format!("0:v1@{node}"), "{term} in {namespace}");
    }
}

#[test]
fn instances_of_one_group_spread_and_different_jobs_pack() {
    let mut scene = Scene::new(3);
    scene.apply(job("web", 3, "{}"));
    assert_eq!(scene.layout(), "0:v1@n1 1:v1@n2 2:v1@n3");

    let mut scene = Scene::new(3);
    scene.apply(job("a", 1, &with_spec("{nodeName: n2}")));
    scene.apply(job("b", 1, "{}"));
    assert_eq!(scene.layout(), "0:v1@n2 0:v1@n2");
}

#[test]
fn a_tolerated_taint_and_a_preferred_label_decide_the_node() {
    let mut scene = Scene::new(1);
    scene.add_node(
        "z",
        "{metadata: {labels: {disk: ssd}}, spec: {taints: [{key: t, value: v, effect: NoExecute}]}}",
        "{}",
    );
    let spec = "{tolerations: [{key: t, value: v}], affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: \
                [{weight: 1, preference: {matchExpressions: [{key: disk, operator: Exists}]}}]}}}";
    scene.apply(job("web", 1, &with_spec(spec)));
    assert_eq!(scene.layout(), "0:v1@z");
}

fn pinned_nodes(scene: &mut Scene) -> Vec<String> {
    let mut nodes: Vec<_> =
        scene.world().pods.iter().map(|pod| (pod.bound, pod.node.clone().unwrap())).collect();
    nodes.sort();
    nodes
        .into_iter()
        .map(|(bound, node)| if bound { format!("{node} (bound)") } else { node.to_string() })
        .collect()
}

#[test]
fn anti_affinity_and_topology_spread_shape_the_choice_that_kube_scheduler_is_shown() {
    let zoned = || {
        let mut scene = Scene::new(0);
        for (name, zone) in [("a1", "a"), ("a2", "a"), ("a3", "a"), ("b1", "b")] {
            scene.add_node(name, &format!("{{metadata: {{labels: {{zone: {zone}}}}}}}"), "{}");
        }
        scene
    };
    let term = "topologyKey: zone, labelSelector: {matchLabels: {app: web}}";
    let mut scene = zoned();
    let apart = format!(
        "{{affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{{{term}}}]}}}}}}"
    );
    scene.apply(job("web", 3, &with_spec(&apart)));
    assert_eq!(pinned_nodes(&mut scene), ["a1", "b1"]);
    assert!(scene.summary("web").contains("4 ruled out by pod anti-affinity"));

    let mut scene = zoned();
    let spread =
        format!("{{topologySpreadConstraints: [{{maxSkew: 1, whenUnsatisfiable: DoNotSchedule, {term}}}]}}");
    scene.apply(job("web", 4, &with_spec(&spread)));
    assert_eq!(pinned_nodes(&mut scene), ["a1", "a2", "b1", "b1"]);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn no_node_is_overfilled_and_no_port_is_shared_or_reserved(
        nodes in prop::collection::vec((1..4u32, 1..6u32, 100..108u16), 1..5),
        jobs in prop::collection::vec((0..7u16, 1..1500u32, prop::option::of(100..108u16), any::<bool>()), 1..5),
    ) {
        let mut scene = Scene::new(0);
        scene.settings.dynamic_ports = "100-107".parse().unwrap();
        for (number, (cpu, pods, reserved)) in nodes.iter().enumerate() {
            let allocatable = format!("{{status: {{allocatable: {{cpu: '{cpu}', pods: '{pods}'}}}}}}");
            scene.add_node(&number.to_string(), &allocatable, &format!("{{reservedPorts: '{reserved}-{}'}}", reserved + 1));
        }
        for (number, (count, cpu, fixed, dynamic)) in jobs.into_iter().enumerate() {
            let mut job = job(&format!("j{number}"), count, &asking(&format!("{{cpu: {cpu}m}}")));
            job.spec.groups[0].ports[0].static_ = fixed;
            job.spec.groups[0].ports.push(yaml(&format!("{{name: extra, to: 9, dynamic: {dynamic}}}")));
            scene.apply(job);
        }
        for (number, &(cpu, pods, reserved)) in nodes.iter().enumerate() {
            let specs = scene.pods().into_iter().filter_map(|pod| pod.spec.clone());
            let needs: Vec<_> = specs.filter(|it| it.node_name == Some(number.to_string())).map(|it| Needs::of(&it)).collect();
            let used = needs.iter().fold(Amount::default(), |sum, it| sum.plus(it.resources.get("cpu")));
            prop_assert!(used <= Amount::units(cpu.into()) && needs.len() <= pods as usize);
            let ports: Vec<_> = needs.iter().flat_map(|it| &it.ports).map(|port| port.number).collect();
            for port in &ports {
                prop_assert!(ports.iter().filter(|it| *it == port).count() == 1 && !(reserved..=reserved + 1).contains(port));
            }
        }
    }
}
