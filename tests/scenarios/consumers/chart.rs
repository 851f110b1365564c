//! The chart's part: flags that the binary takes, rights that are enough, and a fence that is not in the way.

use std::fs;

use anyhow::{Result, ensure};
use drover_lab::{Lab, Release, eventually};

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
        release.replicas().await.ok().filter(|replicas| replicas.len() == 2)
    })
    .await;

    // What a kubelet would mount, and what a client is told to fetch.
    let stored = async |key: &str| {
        let format = format!(r#"--output=go-template={{{{index .data "{key}" | base64decode}}}}"#);
        cluster.run_kubectl(&["get", "secret/drover-nomad-tls", "-n", Release::NAMESPACE, &format]).await
    };
    let (first_certificate, directory) = (stored("tls.crt").await, cluster.dir().display().to_string());
    let authority =
        cluster.ctl(r"get configmap/drover-nomad-ca -n drover-system -o jsonpath={.data.ca\.crt}").await;
    fs::write(format!("{directory}/drover-ca.crt"), authority)?;
    release.upgrade("nomadApi.serviceType=ClusterIP").await?;
    assert_eq!(stored("tls.crt").await, first_certificate, "an upgrade keeps the certificate");
    // The clients below trust the first authority, and ask for both an old name and this new one.
    release.upgrade("nomadApi.tlsHosts={nomad.example.test}").await?;
    for key in ["tls.crt", "tls.key"] {
        fs::write(format!("{directory}/{key}"), stored(key).await)?;
    }

    let mut running = Vec::new();
    for mut replica in replicas {
        let (address, gateway) = (cluster.free_address(), release.gateway(&replica).await);
        let listen = replica.args.iter_mut().find(|arg| arg.starts_with("--nomad-api-listen="));
        *listen.expect("the chart should pass the flag") = format!("--nomad-api-listen={address}");
        for arg in &mut replica.args {
            *arg = arg.replace("/etc/drover/nomad-api-tls", &directory);
        }
        running.push((release.stand_in(&replica, DROVER.as_ref(), &gateway), address));
    }
    cluster.run_kubectl(&["apply", "-f", &format!("{ROOT}/examples/traefik.yaml")]).await;
    cluster.until_job_is("shop", "Running").await;
    let read = ["get", "secret", "traefik-token", "-o", "go-template={{.data.token | base64decode}}"];
    let token = eventually("the token is issued", PATIENCE, async || cluster.kubectl(&read).await).await;
    for ((_, address), name) in running.iter().zip(["drover-nomad.drover-system", "nomad.example.test"]) {
        let client = format!(
            "get --raw=/v1/jobs --kubeconfig=/dev/null --server=https://{address} --tls-server-name={name} \
             --certificate-authority={directory}/drover-ca.crt --token={}",
            token.trim()
        );
        eventually("the Job is listed over TLS", PATIENCE, async || {
            let jobs = cluster.kubectl(&client.split(' ').collect::<Vec<_>>()).await?;
            ensure!(jobs.contains(r#""ID":"shop""#), "{jobs}");
            Ok(())
        })
        .await;
    }
    let whole_jobs = cluster.kubectl(&["get", "djob", "--as=system:serviceaccount:default:traefik"]).await;
    assert!(whole_jobs.is_err_and(|error| error.to_string().contains("forbidden")));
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
    assert!(!manifests.contains("kind: Secret"), "{manifests}");
    assert!(template("nomadApi.enabled=true,nomadApi.tls=false").await?.contains("--nomad-api-plain-http"));
    for (values, remedy) in [
        ("nomadApi.enabled=true", "set nomadApi.tlsSecret"),
        ("nomadApi.tlsSecret=a", "need nomadApi.enabled"),
        ("nomadApi.enabled=true,nomadApi.tls=false,nomadApi.tlsSecret=a", "needs nomadApi.tls"),
        ("nomadApi.enabled=true,nomadApi.tlsSecret=a,nomadApi.tlsHosts={a}", "the chart's own certificate"),
        ("consul.namespaces={a}", "need consul.url"),
        ("consul.url=https://a,consul.namespaces={a}", "needs consul.caSecret"),
    ] {
        assert!(template(values).await.is_err_and(|error| error.to_string().contains(remedy)), "{values}");
    }
    Ok(())
}
