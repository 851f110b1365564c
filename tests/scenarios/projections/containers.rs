//! What a real container sees of the catalog, through CoreDNS, kube-proxy and its files.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Result, ensure};
use drover::api::NodePhase;
use drover_lab::{Image, Lab, eventually, secs};
use kube::ResourceExt;

use super::{FILES, SERVICES};
use crate::{
    harness::{Cluster, Manifest, PATIENCE, user::homes},
    invariants::{is_passing, node_of},
};

async fn shell(cluster: &Cluster, pod: &str, script: &str) -> Result<String> {
    cluster.kubectl(&["exec", pod, "--", "sh", "-c", script]).await
}

/// Waits until `script` prints the address of each of the `count` passing instances, and nothing else.
async fn until_it_finds(cluster: &Cluster, pod: &str, count: usize, script: &str, limit: Duration) {
    eventually(&format!("`{script}` finds {count} instances"), limit, async || {
        let printed = shell(cluster, pod, script).await?;
        let found: BTreeSet<_> =
            printed.lines().map(|line| line.trim_end_matches(":8080").to_owned()).collect();
        let all = cluster.registrations("greeter").await;
        let passing: BTreeSet<_> = all
            .iter()
            .filter(|registration| is_passing(registration))
            .map(|registration| registration.spec.address.to_string())
            .collect();
        ensure!(passing.len() == count && found == passing, "it finds {found:?}, of {passing:?}");
        Ok(())
    })
    .await;
}

const BY_CLUSTER_IP: &str = "for _ in $(seq 12); do timeout 10 wget -qO- http://greeter || exit; done";
const BY_DNS: &str = "nslookup -type=a greeter-pods.default.svc.cluster.local | grep -o '10\\.244\\..*'";
const BY_FILE: &str = "cat /etc/client/upstreams";

/// Serves its own `NOMAD_ADDR_http`, on a host port and on one that only its node can reach.
fn published() -> Manifest {
    let script =
        "echo $NOMAD_ADDR_http >/tmp/index.html; httpd -p 9000 -h /tmp; exec httpd -f -p 8080 -h /tmp";
    Manifest::service("published", 2)
        .job("spec: {algorithm: Spread}")
        .group(
            "ports: [{name: http, to: 8080, dynamic: true, alsoUDP: true}, \
                     {name: admin, to: 9000, static: 9100, hostNetwork: loopback}]",
        )
        .group(
            "services: [{name: published, port: http}, {name: published-pods, port: http, expose: Headless}]",
        )
        .container(&format!("{{image: 'busybox:1.37', command: [sh, -c, '{script}']}}"))
        .pod("terminationGracePeriodSeconds: 1")
}

/// From each node, on a pod's network and on the host's, the Service reaches every instance of a host port.
async fn reach_host_ports_from_every_node(cluster: &Cluster) -> Result<()> {
    let on_host = Manifest::service("on-host", 2)
        .job("spec: {algorithm: Spread}")
        .group("{ports: null, services: null}")
        .container("{image: 'busybox:1.37', command: [sleep, '3600']}")
        .pod("{hostNetwork: true, terminationGracePeriodSeconds: 1}");
    cluster.submit(published()).await;
    cluster.submit(on_host).await;
    let servers = cluster.until_rolled_out("published").await;
    let on_host = cluster.until_rolled_out("on-host").await;
    assert_eq!([homes(&servers), homes(&on_host)], [["n1", "n2"]; 2]);
    let registered = cluster.registrations("published").await;
    let host_ports: BTreeSet<_> = registered
        .iter()
        .map(|registration| format!("{}:{}", registration.spec.address, registration.spec.port))
        .collect();

    let requests = "for _ in $(seq 20); do timeout 10 wget -qO- http://published:8080 || exit; done";
    for client in cluster.pods("greeter").await.iter().chain(&servers).chain(&on_host) {
        eventually(&format!("{} reaches both instances", client.name_any()), PATIENCE, async || {
            let pages = shell(cluster, &client.name_any(), requests).await?;
            ensure!(pages.lines().map(str::to_owned).collect::<BTreeSet<_>>() == host_ports, "{pages}");
            Ok(())
        })
        .await;
    }

    let client = on_host[0].name_any();
    let name = "published-pods.default.svc.cluster.local";
    let lookups = format!("nslookup -type=a {name}; nslookup -type=srv _udp-8080._udp.{name}");
    let records = shell(cluster, &client, &lookups).await?;
    assert_eq!(records.matches(" 8080 ").count(), 2, "{records}");
    for server in &servers {
        let address = server.status.as_ref().and_then(|status| status.pod_ip.as_deref()).unwrap_or("none");
        assert!(records.contains(&format!("Address: {address}")), "{records}");
    }

    let get = async |address: &str| {
        shell(cluster, &client, &format!("timeout 10 wget -qO- http://{address}")).await
    };
    get("127.0.0.1:9100").await?;
    for registration in &registered {
        let node = registration.spec.address;
        get(&format!("{node}:{}", registration.spec.port)).await?;
        assert!(get(&format!("{node}:9100")).await.is_err(), "the loopback port is open on {node}");
    }
    cluster.ctl("delete djob/published djob/on-host").await;
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real nodes"]
async fn a_pod_finds_a_job_by_name_and_by_file_through_a_dead_node_and_an_outage() -> Result<()> {
    let cluster = Cluster::start(Lab::real(2).lease_seconds(16).kube_proxy()).await;
    let _dns = cluster.dns().await?;
    cluster.import(Image::busybox("busybox:1.37")).await;
    let leader = cluster.leader("a", &[]).await;
    cluster.submit(SERVICES).await;
    cluster.submit(FILES).await;
    assert_eq!(homes(&cluster.until_rolled_out("greeter").await), ["n1", "n2"]);
    let client = cluster.until_rolled_out("client").await.remove(0);
    let pod = client.name_any();
    assert_eq!(shell(&cluster, &pod, "echo $MOOD $(cat /etc/token)").await?.trim(), "calm open-sesame");
    for script in [BY_CLUSTER_IP, BY_DNS, BY_FILE] {
        until_it_finds(&cluster, &pod, 2, script, PATIENCE).await;
    }

    reach_host_ports_from_every_node(&cluster).await?;

    let victim = if node_of(&client) == "n1" { "n2" } else { "n1" };
    cluster.node(victim).kill().await;
    cluster.until_node_is(victim, NodePhase::Down).await;
    cluster.settle().await;
    for script in [BY_CLUSTER_IP, BY_DNS, BY_FILE] {
        until_it_finds(&cluster, &pod, 2, script, PATIENCE).await;
    }

    // Longer than a term, and than the cache is trusted.
    shell(&cluster, &pod, "touch /tmp/same-container").await?;
    cluster.stop_api_server();
    tokio::time::sleep(secs(16)).await;
    cluster.start_api_server().await;
    cluster.until_leading(&leader).await;
    cluster.ctl("scale djob/greeter --replicas=3").await;
    eventually("the new instance has a pod", PATIENCE, async || {
        cluster.pods("greeter").await.iter().any(|pod| pod.name_any().starts_with("greeter-app-2-"))
    })
    .await;
    // After an outage, the kubelet's watch of pods backs off twice, for up to a minute each time.
    eventually("the stored file has the new instance", secs(180), async || {
        let get = ["get", &format!("configmap/{pod}.upstreams"), "-o", "jsonpath={.data.content}"];
        cluster.kubectl(&get).await.is_ok_and(|content| content.lines().count() == 3)
    })
    .await;
    // The kubelet's own watch may come back too late for Drover's hint, and then its next round does it.
    until_it_finds(&cluster, &pod, 3, &format!("test -e /tmp/same-container && {BY_FILE}"), secs(180)).await;

    cluster.edit("configmap/client", r#"{"data": {"mood": "bold"}}"#).await;
    eventually("a new pod has the new variable", PATIENCE, async || {
        let [new] = &cluster.pods("client").await[..] else { anyhow::bail!("there are two pods") };
        ensure!(shell(&cluster, &new.name_any(), "echo $MOOD").await?.trim() == "bold");
        Ok(())
    })
    .await;
    Ok(())
}
