//! Services and EndpointSlices on a real API server, beside its garbage collector.

use drover_lab::{Lab, Release};

use super::SERVICES;
use crate::harness::{Cluster, Manifest};

const PORTS: &str = "-o jsonpath={.spec.type}:{.spec.selector}:{.spec.ports[*].port}";
const SLICES: &str = "endpointslices -l kubernetes.io/service-name=greeter,drover.dev/service";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_name_has_a_service_that_is_shared_repaired_and_never_taken_from_another() {
    let cluster = Cluster::start(Lab::simulated(2).controller_manager()).await;
    let leader = cluster.leader_with_roles(&[]).await;
    cluster.submit(SERVICES).await;
    cluster.until_condition("greeter", "Exposed", "Exposed").await;
    cluster.until_prints("get service/greeter-pods -o jsonpath={.spec.clusterIP}", "None").await;
    let identity = "get service/greeter -o jsonpath={.metadata.uid},{.spec.clusterIP}";
    let original = cluster.ctl(identity).await;

    let ports = "ports: [{name: http, to: 9090, dynamic: true}, {name: admin, to: 9091}]";
    let services = "services: [{name: greeter, port: http, servicePort: 80}]";
    cluster.submit(Manifest::service("next", 2).group(&format!("{{{ports}, {services}}}"))).await;
    cluster.submit(Manifest::service("other", 1).group("services: [{name: greeter, port: http}]")).await;
    cluster.until_prints(&format!("get service/greeter {PORTS}"), "ClusterIP::80 8080").await;
    cluster.settle().await;

    let slice = cluster.ctl(&format!("get {SLICES} -o name")).await.lines().next().unwrap().to_owned();
    for (object, patch) in [
        (
            "service/greeter",
            r#"{"spec":{"type":"NodePort","ports":[{"port":1}]},"metadata":{"annotations":{"kept":"yes"}}}"#,
        ),
        ("service/greeter", r#"{"metadata":{"labels":null},"spec":{"externalIPs":["192.0.2.9"]}}"#),
        (&slice, r#"{"endpoints":[{"addresses":["192.0.2.66"]}]}"#),
        (&slice, r#"{"metadata":{"labels":null},"ports":[{"port":1}]}"#),
    ] {
        cluster.edit(object, patch).await;
        cluster
            .until_prints(&format!("get service/greeter {PORTS}{{.spec.externalIPs}}"), "ClusterIP::80 8080")
            .await;
        cluster.settle().await;
    }
    cluster.ctl(&format!("delete {SLICES}")).await;
    cluster.ctl("delete service/greeter-pods").await;
    cluster.settle().await;
    assert_eq!(cluster.ctl("get service/greeter -o jsonpath={.metadata.annotations.kept}").await, "yes");

    cluster.ctl("create service clusterip taken --tcp=1").await;
    let foreign = cluster.ctl("get service/taken -o yaml").await;
    cluster.submit(Manifest::service("taken", 1)).await;
    assert!(cluster.until_condition("taken", "Exposed", "ServiceClash").await.contains("is not Drover's"));
    assert_eq!(cluster.until_event("taken", "ServiceClash").await, "Warning");
    cluster.until_job_is("taken", "Running").await;
    cluster.falls_silent(&leader, 2).await;
    assert_eq!(cluster.ctl("get service/taken -o yaml").await, foreign);
    cluster.ctl("delete service/taken").await;
    cluster.until_condition("taken", "Exposed", "Exposed").await;
    assert_eq!(cluster.forbidden_to(Release::USER), [""; 0]);

    cluster.ctl("delete djob/greeter djob/next").await;
    cluster.until_prints(&format!("get service/greeter {PORTS}"), "ClusterIP::8080").await;
    assert_eq!(cluster.ctl(identity).await, original);
    cluster.ctl("delete djob/other djob/taken").await;
    cluster.until_prints("get services,endpointslices -l drover.dev/service -o name", "").await;

    cluster.submit(Manifest::service("3d", 1)).await;
    assert!(cluster.until_condition("3d", "Exposed", "ServiceRefused").await.contains("DNS-1035"));
    for address in ["127.0.0.1", "::1", "169.254.0.7", "fe80::1", "0.0.0.0", "224.0.0.1", "::ffff:127.0.0.1"]
    {
        let head = "apiVersion: drover.dev/v1alpha1\nkind: ServiceRegistration\nmetadata: {name: local}";
        let refusal =
            cluster.apply(&format!("{head}\nspec: {{service: local, address: '{address}', port: 1}}")).await;
        assert!(format!("{:#}", refusal.unwrap_err()).contains("spec.address"), "{address}");
    }
}
