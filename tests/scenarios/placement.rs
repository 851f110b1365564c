//! Which node a pod goes to, and how it gets there.

use drover_lab::{Lab, Mark, NodeSpec};

use crate::harness::{
    Cluster, Manifest,
    user::{homes, uids},
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_node_that_cannot_take_a_pod_says_why_and_takes_one_once_it_can() {
    let lab = Lab::simulated(0)
        .node(NodeSpec::new("busy"))
        .node(NodeSpec::new("cordoned"))
        .node(NodeSpec::new("crowded").allocatable("pods", "1"))
        .node(NodeSpec::new("hungry"))
        .node(NodeSpec::new("ineligible"))
        .node(NodeSpec::new("listening"))
        .node(NodeSpec::new("reserved"))
        .node(NodeSpec::new("tainted").taint("team", "db", "NoSchedule"));
    let cluster = Cluster::start(lab).await;
    cluster.run_foreign_pod("cpu", "busy", "resources: {requests: {cpu: 3950m}}").await;
    cluster.run_foreign_pod("slot", "crowded", "").await;
    cluster.run_foreign_pod("memory", "hungry", "resources: {limits: {memory: 8180Mi}}").await;
    cluster.run_foreign_pod("port", "listening", "ports: [{containerPort: 1, hostPort: 8080}]").await;
    cluster.ctl("cordon cordoned").await;
    let leader = cluster.leader("a", &[]).await;
    cluster.configure_node("ineligible", "eligible: false").await;
    cluster.configure_node("reserved", "reservedPorts: 8000-8999").await;

    cluster.submit(Manifest::service("web", 8).group("ports: [{name: http, static: 8080}]")).await;
    let reasons = [
        "cpu (busy",
        "cordoned (cordoned",
        "pods (crowded",
        "memory (hungry",
        "ineligible (ineligible",
        "8080/TCP taken (listening",
        "8080 reserved (reserved",
        "team (tainted",
    ];
    cluster.until_job_says("web", "Unplaceable", &reasons).await;
    assert_eq!(cluster.until_event("web", "Unplaceable").await, "Warning");
    cluster.falls_silent(&leader, 3).await;

    cluster.ctl("delete pods cpu slot memory port").await;
    cluster.ctl("uncordon cordoned").await;
    cluster.ctl("taint node tainted team-").await;
    cluster.configure_node("ineligible", "eligible: true").await;
    cluster.configure_node("reserved", "reservedPorts: '22'").await;
    let pods = cluster.until_rolled_out("web").await;
    assert_eq!(homes(&pods), cluster.nodes().iter().map(|it| it.name()).collect::<Vec<_>>());
    assert_eq!(cluster.pod_verbs(&leader, Mark::default()), ["create"; 8], "no kubelet refused a pod");

    cluster.ctl("cordon busy").await;
    cluster.configure_node("hungry", "eligible: false").await;
    cluster.falls_silent(&leader, 1).await;
    assert_eq!(uids(&cluster.pods("web").await), uids(&pods), "closing a node moves nothing");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_template_chooses_its_nodes_and_no_node_is_overfilled() {
    let lab = Lab::simulated(1)
        .node(NodeSpec::new("ssd").label("disk", "ssd"))
        .node(NodeSpec::new("new").label("generation", "9"))
        .node(NodeSpec::new("gpu").allocatable("example.test/gpu", "2").taint("gpu", "only", "NoSchedule"));
    let cluster = Cluster::start(lab).await;
    let leader = cluster.leader("a", &[]).await;
    let affinity = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: \
                    [{matchExpressions: [{key: generation, operator: Gt, values: ['5']}]}]}}}";
    for (job, pod, node) in [
        ("named", "nodeName: n1", "n1"),
        ("selected", "nodeSelector: {disk: ssd}", "ssd"),
        ("drawn", affinity, "new"),
    ] {
        cluster.submit(Manifest::service(job, 2).pod(pod)).await;
        assert_eq!(homes(&cluster.until_rolled_out(job).await), [node; 2], "{job}");
    }

    cluster.submit(Manifest::service("picky", 1).pod("nodeSelector: {disk: tape}")).await;
    cluster.until_job_says("picky", "Unplaceable", &["nodeSelector"]).await;
    cluster.add_node(NodeSpec::new("tape").label("disk", "tape")).await;
    assert_eq!(homes(&cluster.until_rolled_out("picky").await), ["tape"]);

    // Two Jobs arrive together and want four of the two devices.
    let mark = cluster.mark();
    let greedy = |name| {
        Manifest::service(name, 2)
            .pod("tolerations: [{key: gpu, operator: Exists}]")
            .container("resources: {limits: {example.test/gpu: '1'}}")
    };
    cluster.submit(format!("{}\n{}", greedy("train"), greedy("infer"))).await;
    cluster.settle().await;
    assert_eq!(homes(&[cluster.pods("train").await, cluster.pods("infer").await].concat()), ["gpu"; 2]);
    assert_eq!(cluster.pod_verbs(&leader, mark), ["create"; 2]);
}

const VOLUME: &str = "
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  local: {path: /data}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: shelf, operator: Exists}]}]}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {volumeName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn pods_that_need_the_scheduler_are_pinned_and_bound_by_it() {
    let lab = Lab::simulated(2).node(NodeSpec::new("store").label("shelf", "a"));
    let cluster = Cluster::start(lab.scheduler().controller_manager()).await;
    let leader = cluster.leader("a", &[]).await;
    let bindings = |since| {
        cluster.writes(since).iter().filter(|it| it.subresource == "binding" && it.succeeded()).count()
    };

    let mark = cluster.mark();
    cluster.submit(Manifest::service("plain", 2)).await;
    let plain = cluster.until_rolled_out("plain").await;
    assert_eq!(bindings(mark), 0);

    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
                 [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {drover.dev/job: apart}}}]}}";
    cluster.submit(Manifest::service("apart", 3).pod(apart)).await;
    assert_eq!(homes(&cluster.until_rolled_out("apart").await), ["n1", "n2", "store"]);
    assert_eq!(bindings(mark), 3);

    let claim = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]";
    cluster.submit(Manifest::service("db", 1).pod(claim)).await;
    cluster.until_job_says("db", "WaitingForVolume", &["data"]).await;
    cluster.submit(VOLUME).await;
    assert_eq!(homes(&cluster.until_rolled_out("db").await), ["store"]);
    assert_eq!(bindings(mark), 4);

    leader.terminate().await;
    let _leader = cluster.leader("b", &["--binding=scheduler"]).await;
    cluster.configure_node("n1", "eligible: false").await;
    cluster.configure_node("store", "eligible: false").await;
    let mark = cluster.mark();
    cluster.ctl("scale djob/plain --replicas=5").await;
    let pods = cluster.until_rolled_out("plain").await;
    assert_eq!(uids(&pods[..2]), uids(&plain), "the flag restarts nothing");
    assert_eq!(homes(&pods[2..]), ["n2"; 3], "the choice is still Drover's");
    assert_eq!(bindings(mark), 3);
    cluster.settle().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_job_that_waits_for_the_first_start_is_spread_over_all_nodes() {
    let cluster = Cluster::start(Lab::simulated(6)).await;
    cluster.submit(Manifest::service("web", 6)).await;
    let _leader = cluster.leader("a", &[]).await;

    assert_eq!(homes(&cluster.until_rolled_out("web").await), ["n1", "n2", "n3", "n4", "n5", "n6"]);
    assert_eq!(cluster.ctl("get events --field-selector=reason=Unplaceable -o name").await, "");
}
