//! A Critical instance stays a target for Prometheus, and gets no traffic from Traefik.

use anyhow::{Result, ensure};
use drover_lab::{Lab, Tools, eventually};
use kube::ResourceExt;
use serde_json::Value;

use crate::{
    harness::{Cluster, Manifest, PATIENCE},
    invariants::is_passing,
};

/// What `nomad_sd_configs` sends with its defaults. The packaged builds of Prometheus lack that discovery.
const PROMETHEUS: &str = "namespace=default&region=global&stale=";

#[tokio::test]
#[ignore = "needs a network namespace"]
async fn a_critical_instance_is_still_scraped_and_is_not_routed_to() -> Result<()> {
    let cluster = Cluster::start(Lab::simulated(1).isolated()).await;
    cluster.answer_for_pods(8080);
    let (api, proxy) = (cluster.free_address(), cluster.free_address());
    let _leader =
        cluster.leader("a", &[&format!("--nomad-api-listen={api}"), "--nomad-api-anonymous=*"]).await;
    let tags = r#"[traefik.enable=true, "traefik.http.routers.web.rule=Path(`/web`)"]"#;
    let services = format!("services: [{{name: web, port: http, tags: {tags}}}]");
    cluster.submit(Manifest::service("web", 2).group(&services)).await;
    let pods = cluster.until_rolled_out("web").await;

    // With `stale`, no token and no filter, it cannot be told from Prometheus.
    let mut traefik = cluster.command(Tools::consumer("traefik").await?);
    traefik.current_dir(cluster.dir()).args([
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
        "--providers.providersThrottleDuration=100ms",
        "--providers.nomad.stale=true",
        "--providers.nomad.refreshInterval=1s",
        &format!("--providers.nomad.endpoint.address=http://{api}"),
        &format!("--entryPoints.web.address={proxy}"),
    ]);
    let _traefik = cluster.spawn("traefik", traefik);
    let listed = async |path: String| -> Result<Vec<Value>> {
        Ok(serde_json::from_str(&cluster.get(api, &path).await?.body)?)
    };

    for (pod, left) in pods.iter().zip([1, 0]) {
        cluster.pod("default", &pod.name_any()).set_ready(false);
        eventually(&format!("Traefik routes to the {left} passing instances"), PATIENCE, async || {
            let mut passing = cluster.registrations("web").await;
            passing.retain(|registration| is_passing(registration));
            ensure!(passing.len() == left && listed("/v1/service/web".to_owned()).await?.len() == left);
            for _ in 0..6 {
                let page = cluster.get(proxy, "/web").await?;
                match passing.first() {
                    Some(only) => ensure!(page.body == only.spec.address.to_string(), "{}", page.body),
                    None => ensure!(page.status == 404, "{}", page.status),
                }
            }
            Ok(())
        })
        .await;
        let services = listed(format!("/v1/services?{PROMETHEUS}")).await?;
        assert_eq!(services[0]["Services"][0]["ServiceName"], "web");
        assert_eq!(listed(format!("/v1/service/web?{PROMETHEUS}")).await?.len(), 2);
        for router in ["wait=1m", "passing=true", "filter=Port+==+8080"] {
            assert_eq!(
                listed(format!("/v1/service/web?{PROMETHEUS}&{router}")).await?.len(),
                left,
                "{router}"
            );
        }
    }

    // Discovery from EndpointSlices sees the endpoints that are not ready too.
    let slices =
        "get endpointslices -l drover.dev/service=web -o jsonpath={.items[*].endpoints[*].conditions.ready}";
    cluster.until_prints(slices, "false false").await;
    Ok(())
}
