//! Real nodes run real containers, on a network that can be cut.

use std::os::unix::process::CommandExt;

use drover_lab::{Image, Lab, Result, eventually, secs};
use serde_json::json;

#[tokio::test]
#[ignore = "needs real nodes"]
async fn real_nodes_run_containers_and_suffer_faults() -> Result<()> {
    let lab = Lab::real(2).lease_seconds(8).start().await?;
    let (n1, n2) = (lab.node("n1"), lab.node("n2"));
    assert_eq!(n1.running().await, []);

    let web = Image::busybox("example.test/web:1").file("/www/index.html", "hello");
    lab.import(web.entrypoint(&["httpd", "-f", "-p", "8080", "-h", "/www"]).user("65532")).await;
    for (name, node) in [("one", "n1"), ("two", "n2")] {
        let ports = json!([{"containerPort": 8080, "hostPort": 20000}]);
        let spec = json!({"nodeName": node, "containers": [{"name": "main", "image": "example.test/web:1", "ports": ports}]});
        lab.apply(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}).to_string(),
        )
        .await
        .unwrap();
    }
    lab.kubectl(&["wait", "pod", "--all", "--for=condition=Ready", "--timeout=90s"]).await.unwrap();
    let field = async |path: &str| {
        lab.kubectl(&["get", "pod", "two", &format!("-o=jsonpath={{{path}}}")]).await.unwrap()
    };
    let (address, host_port) = (field(".status.podIP").await, format!("{}:20000", n2.address()));
    let page =
        eventually("the pod serves", secs(10), async || lab.get(format!("{address}:8080"), "/").await).await;
    assert_eq!(page.body, "hello");
    assert_eq!(lab.get(&host_port, "/").await.unwrap().body, "hello");
    assert_eq!(n2.running().await[0].uid, field(".metadata.uid").await);

    let pod_one_reaches = async |target: &str| {
        lab.kubectl(&["exec", "one", "--", "sh", "-c", &format!("nc -w 1 {target} </dev/null")]).await.is_ok()
    };
    assert!(pod_one_reaches("$KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT").await);
    assert!(pod_one_reaches(&format!("{address} 8080")).await);
    assert!(pod_one_reaches(&format!("{} 10250", n2.address())).await);

    let n2_reaches_the_api =
        async || n2.exec("busybox", &["nc", "-w", "1", "10.96.0.1", "443"]).await.is_ok();
    n2.cut_from_api_server().await;
    assert!(!n2_reaches_the_api().await);
    assert_eq!(lab.accepts(n2.kubelet_address()).await, Some(true));
    n2.cut_from_probes().await;
    assert!(n2_reaches_the_api().await);
    assert_eq!(lab.accepts(n2.kubelet_address()).await, None);
    n2.cut().await;
    assert!(!pod_one_reaches(&format!("{address} 8080")).await);
    assert_eq!(n2.running().await[0].containers, ["main"]);
    n2.lose_packets(100).await;
    assert_eq!(lab.accepts(n2.kubelet_address()).await, None);
    n2.heal().await;
    assert_eq!(lab.accepts(n2.kubelet_address()).await, Some(true));

    let group_reaches = async |group, host: &str, port| {
        let mut command = lab.command("busybox");
        command.args(["nc", "-w", "1", host, port]).gid(group);
        lab.spawn("nc", command).wait(secs(30)).await.success()
    };
    let host = n2.address().to_string();
    lab.router().cut_group_from_nodes(64_000).await;
    assert!(!group_reaches(64_000, &host, "10250").await);
    assert!(group_reaches(64_000, "10.96.0.1", "443").await);
    assert!(group_reaches(64_001, &host, "10250").await);
    lab.router().heal_group().await;
    assert!(group_reaches(64_000, &host, "10250").await);

    n2.restart_kubelet().await;
    for is_open in [false, true] {
        eventually("the kubelet's port closes and opens", secs(60), async || {
            lab.accepts(n2.kubelet_address()).await == Some(is_open)
        })
        .await;
    }
    assert_eq!(n2.running().await[0].containers, ["main"]);

    n2.kill().await;
    assert_eq!(lab.accepts(n2.kubelet_address()).await, None);
    assert_eq!(n2.running().await, []);
    n2.restart().await;
    eventually("the pod serves again", secs(90), async || lab.get(&host_port, "/").await).await;
    Ok(())
}
