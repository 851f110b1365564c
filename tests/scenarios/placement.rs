//! Which node a pod goes to, and how it gets there.

use drover::api::NodePhase;
use drover_lab::{Lab, Mark, NodeSpec, eventually};

use crate::harness::{
    Cluster, Controller, Manifest, PATIENCE,
    user::{homes, tries_template, uids},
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
    assert_eq!(homes(&pods), cluster.nodes().iter().map(|node| node.name()).collect::<Vec<_>>());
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
        cluster
            .writes(since)
            .iter()
            .filter(|write| write.subresource == "binding" && write.succeeded())
            .count()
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

/// A default request of 2 cores, an overhead of 100m and a sidecar of 100m: two pods overfill a node of 4
/// cores, but only if the overhead or the sidecar is counted as well as the default.
const ADMISSION: &str = r#"
apiVersion: v1
kind: LimitRange
metadata: {name: defaults}
spec: {limits: [{type: Container, defaultRequest: {cpu: '2'}}]}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandbox}
handler: sandbox
overhead: {podFixed: {cpu: 100m}}
scheduling: {nodeSelector: {sandbox: 'true'}, tolerations: [{key: sandbox, operator: Exists}]}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: sidecar}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: "add", path: "/spec/containers/-", value: Object.spec.containers{name: "proxy",
          image: "example.test/proxy:1", resources: Object.spec.containers.resources{requests: {"cpu": "100m"}}}}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: sidecar}
spec: {policyName: sidecar}
"#;

const PREEMPTOR: &str = "
apiVersion: v1
kind: Pod
metadata: {name: preemptor}
spec: {containers: [{name: main, image: example.test/other:1}]}
";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn pods_are_placed_as_they_will_be_admitted_and_leave_a_nominated_pod_its_room() {
    let sandbox = |name| NodeSpec::new(name).label("sandbox", "true").taint("sandbox", "only", "NoSchedule");
    let lab = Lab::simulated(1)
        .node(sandbox("s1"))
        .node(sandbox("s2"))
        .api_server_flag("--feature-gates=MutatingAdmissionPolicy=true")
        .api_server_flag("--runtime-config=admissionregistration.k8s.io/v1beta1=true");
    let cluster = Cluster::start(lab).await;
    cluster.submit(ADMISSION).await;
    eventually("the policy is in force", PATIENCE, async || {
        let dry_run = ["create", "--dry-run=server", "--filename=-", "--output=yaml"];
        cluster.kubectl_with_stdin(&dry_run, PREEMPTOR).await.is_ok_and(|pod| pod.contains("name: proxy"))
    })
    .await;
    cluster.submit(PREEMPTOR).await;
    cluster.ctl(r#"patch pod/preemptor --subresource=status -p {"status":{"nominatedNodeName":"s2"}}"#).await;

    let first = cluster.leader("a", &[]).await;
    let sandboxed = |name, count| {
        Manifest::service(name, count).pod("runtimeClassName: sandbox").container("resources: null")
    };
    let reasons = ["2 short of cpu (s1, s2; 2200m asked, 1900m free", "admission adds (n1)"];
    for node in ["s1", "s2"] {
        cluster.until_node_is(node, NodePhase::Ready).await;
    }
    let plan = cluster.admin().run_with(&["job", "plan", "-"], &sandboxed("web", 2).to_string()).await;
    plan.prints(&["1 to create", "2200m asked"]);
    cluster.submit(sandboxed("web", 2)).await;
    cluster.until_job_says("web", "Unplaceable", &reasons).await;
    cluster.ctl("delete pod/preemptor").await;
    assert_eq!(homes(&cluster.until_rolled_out("web").await), ["s1", "s2"]);
    assert_eq!(cluster.pod_verbs(&first, Mark::default()), ["create"; 2], "no kubelet refused a pod");

    // A template is judged before its first run, and again when the cause may have gone.
    let yearly = "spec: {type: Batch, periodic: {crons: ['@yearly']}}";
    cluster
        .submit(sandboxed("report", 1).job(yearly).group("update: null").pod("priorityClassName: late"))
        .await;
    cluster.until_job_says("report", "PodRefused", &["PriorityClass", "late"]).await;
    assert_eq!(cluster.condition("report", "Stalled").await.unwrap().status, "True");
    cluster.ctl("create priorityclass late --value=1").await;
    cluster.until_job_is("report", "Scheduled").await;

    first.terminate().await;
    let second = cluster.leader("b", &[]).await;
    cluster.falls_silent(&second, 1).await;
    let answered = |controller: &Controller| {
        let writes = cluster.writes_by(controller.gateway.user(), Mark::default());
        writes.iter().filter(|write| tries_template(write) && write.succeeded()).count()
    };
    assert_eq!((answered(&first), answered(&second)), (2, 0), "one dry run for each template");
}
