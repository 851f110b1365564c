//! The chart's part: flags that the binary takes, rights that are enough, and a fence that is not in the way.

use anyhow::Result;
use drover_lab::{Lab, Release, eventually};

use super::Api;
use crate::harness::{Cluster, DROVER, PATIENCE, ROOT};

#[tokio::test]
async fn a_standby_under_the_fence_checks_tokens_with_the_rights_that_the_chart_grants() -> Result<()> {
    let cluster = Cluster::bare(Lab::simulated(2).controller_manager().scheduler()).await;
    let (release, chart) = (cluster.release(), format!("{ROOT}/charts/drover"));
    release.install().await?;
    // Nothing listens there. The mirror need only get as far as the cluster's identity.
    let consul = format!("--set=consul.url=http://{},consul.namespaces={{default}}", cluster.free_address());
    let values = "--set=nomadApi.enabled=true,networkPolicy.enabled=true";
    cluster.helm(&["upgrade", "drover", &chart, "-n", Release::NAMESPACE, "--wait", values, &consul]).await?;
    let replicas = eventually("the new pods are ready", PATIENCE, async || {
        release.replicas().await.ok().filter(|it| it.len() == 2)
    })
    .await;

    let mut running = Vec::new();
    for mut replica in replicas {
        let (address, gateway) = (cluster.free_address(), release.gateway(&replica).await);
        let listen = replica.args.iter_mut().find(|arg| arg.starts_with("--nomad-api-listen="));
        *listen.expect("the chart should pass the flag") = format!("--nomad-api-listen={address}");
        running.push((release.stand_in(&replica, DROVER.as_ref(), &gateway), address));
    }
    cluster.run_kubectl(&["apply", "-f", &format!("{ROOT}/examples/traefik.yaml")]).await;
    cluster.until_job_is("shop", "Running").await;
    let read = ["get", "secret", "traefik-token", "-o", "go-template={{.data.token | base64decode}}"];
    let token = eventually("the token is issued", PATIENCE, async || cluster.kubectl(&read).await).await;
    for (_, address) in &running {
        eventually("it listens", PATIENCE, async || cluster.accepts(*address).await == Some(true)).await;
        Api { lab: &cluster, address: *address, token: token.trim() }
            .until_lists("/v1/jobs", &["shop"])
            .await;
    }
    let has_identity =
        async || running.iter().any(|(process, _)| process.log().contains("mirroring to Consul"));
    eventually("the leader knows the cluster's identity", PATIENCE, has_identity).await;
    assert_eq!(cluster.forbidden_to(Release::USER), [""; 0]);

    let template = async |values: &str| cluster.helm(&["template", "drover", &chart, "--set", values]).await;
    let secure = "nomadApi.enabled=true,nomadApi.tlsSecret=a,consul.url=https://consul:8501,consul.namespaces={a},\
                  consul.tokenSecret=b,consul.caSecret=c,consul.clientSecret=d,networkPolicy.enabled=true";
    let manifests = template(secure).await?;
    for (_, path) in manifests.lines().filter_map(|line| line.split_once("-file=")) {
        let directory = path.rsplit_once('/').unwrap_or_default().0;
        assert!(manifests.contains(&format!("mountPath: {directory}\n")), "{path} is not mounted");
    }
    assert!(manifests.matches("-file=").count() == 6 && manifests.contains("- port: 8501"), "{manifests}");
    for pointless in
        ["nomadApi.tlsSecret=a", "consul.namespaces={a}", "consul.url=https://a,consul.namespaces={a}"]
    {
        assert!(template(pointless).await.is_err(), "{pointless}");
    }
    Ok(())
}
