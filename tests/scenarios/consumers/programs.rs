//! Unmodified Traefik and Nomad against the Nomad API, on a network that they cannot leave.

use std::{collections::BTreeSet, fs, net::SocketAddr};

use anyhow::{Result, ensure};
use drover::api::NodePhase;
use drover_lab::{Lab, Process, Tools, eventually};

use crate::harness::{Cluster, Manifest, PATIENCE, ROOT};

/// Applies the example, and returns a token of its service account.
async fn apply_example(cluster: &Cluster) -> String {
    cluster.run_kubectl(&["apply", "-f", &format!("{ROOT}/examples/traefik.yaml")]).await;
    cluster.until_job_is("shop", "Running").await;
    cluster.ctl("create token traefik").await.trim().to_owned()
}

async fn addresses(cluster: &Cluster, service: &str) -> BTreeSet<String> {
    cluster
        .registrations(service)
        .await
        .iter()
        .map(|registration| registration.spec.address.to_string())
        .collect()
}

struct Traefik {
    _process: Process,
    address: SocketAddr,
}

impl Traefik {
    async fn start(cluster: &Cluster, name: &str, options: &[String]) -> Result<Self> {
        let (mut command, address) =
            (cluster.command(Tools::consumer("traefik").await?), cluster.free_address());
        command.current_dir(cluster.dir()).args([
            "--global.checkNewVersion=false",
            "--global.sendAnonymousUsage=false",
            "--providers.providersThrottleDuration=100ms",
            "--providers.nomad.exposedByDefault=false",
            &format!("--entryPoints.web.address={address}"),
        ]);
        command.args(options.iter().map(|option| format!("--providers.nomad.{option}")));
        Ok(Self { _process: cluster.spawn(name, command), address })
    }

    async fn until_routes_to(&self, cluster: &Cluster, wanted: &BTreeSet<String>) {
        eventually(&format!("Traefik routes to {wanted:?}"), PATIENCE, async || {
            let mut reached = BTreeSet::new();
            for _ in 0..12 {
                reached.insert(cluster.get(self.address, "/shop").await?.body);
            }
            ensure!(reached == *wanted, "{reached:?}");
            Ok(())
        })
        .await;
    }

    async fn status(&self, cluster: &Cluster, path: &str) -> u16 {
        cluster.get(self.address, path).await.expect("Traefik should answer").status
    }
}

#[tokio::test]
#[ignore = "needs a network namespace"]
async fn traefik_routes_by_tags_and_drops_a_dead_nodes_instances() -> Result<()> {
    let cluster = Cluster::start(Lab::simulated(3).lease_seconds(8).isolated()).await;
    cluster.answer_for_pods(8080);
    let (certificate, key) = cluster.certificate(&cluster.free_address().ip().to_string());
    let cert_flag = format!("--nomad-api-cert-file={}", certificate.display());
    let key_flag = format!("--nomad-api-key-file={}", key.display());
    let replica = cluster.replica("a", &[&cert_flag, &key_flag]).await;
    let token = apply_example(&cluster).await;
    // It has a rule, but not the tag that enables it.
    let tags =
        r#"services: [{name: back, port: http, tags: ["traefik.http.routers.back.rule=Path(`/back`)"]}]"#;
    cluster.submit(Manifest::service("back", 1).group(tags)).await;
    cluster.until_job_is("back", "Running").await;

    let options = |own: [&str; 2]| {
        let endpoint = [
            format!("endpoint.address=https://{}", replica.api.address),
            format!("endpoint.tls.ca={}", cluster.authority().display()),
            format!("endpoint.token={token}"),
        ];
        [&endpoint[..], &own.map(str::to_owned)].concat()
    };
    // The one never polls, and the other asks for the Jobs.
    let watching =
        Traefik::start(&cluster, "traefik-watch", &options(["watch=true", "refreshInterval=1h"])).await?;
    let polling = options(["allowEmptyServices=true", "refreshInterval=1s"]);
    let polling = Traefik::start(&cluster, "traefik-poll", &polling).await?;
    let before = addresses(&cluster, "shop").await;
    for traefik in [&watching, &polling] {
        traefik.until_routes_to(&cluster, &before).await;
        assert_eq!(traefik.status(&cluster, "/back").await, 404);
    }

    let victim = cluster.registrations("shop").await[0].spec.clone();
    let node = victim.node_name.unwrap_or_default();
    cluster.node(&node).kill().await;
    cluster.until_node_is(&node, NodePhase::Down).await;
    cluster.settle().await;
    let after = addresses(&cluster, "shop").await;
    assert!(after.len() == 3 && !after.contains(&victim.address.to_string()), "{after:?}");
    for traefik in [&watching, &polling] {
        traefik.until_routes_to(&cluster, &after).await;
    }

    cluster.ctl("scale djob/shop --replicas=0").await;
    eventually("only allowEmptyServices keeps the route", PATIENCE, async || {
        let statuses = [watching.status(&cluster, "/shop").await, polling.status(&cluster, "/shop").await];
        ensure!(statuses == [404, 503], "{statuses:?}");
        Ok(())
    })
    .await;
    Ok(())
}

#[tokio::test]
#[ignore = "needs a network namespace"]
async fn nomad_prints_the_catalog_over_tls_and_sees_a_new_certificate_without_a_restart() -> Result<()> {
    let (cluster, program) =
        (Cluster::start(Lab::simulated(2).isolated()).await, Tools::consumer("nomad").await?);
    let (certificate, key) = cluster.certificate("old.test");
    let files = [("cert", &certificate), ("key", &key)];
    let [cert_flag, key_flag] =
        files.map(|(name, path)| format!("--nomad-api-{name}-file={}", path.display()));
    let replica = cluster.replica("a", &[&cert_flag, &key_flag]).await;
    let token = apply_example(&cluster).await;
    let nomad = async |server_name: &str, line: &str| {
        let mut command = cluster.command(&program);
        command.args(line.split(' ')).env("CHECKPOINT_DISABLE", "1").env("NOMAD_TOKEN", &token);
        command
            .env("NOMAD_ADDR", format!("https://{}", replica.api.address))
            .env("NOMAD_NAMESPACE", "default");
        command.env("NOMAD_CACERT", cluster.authority()).env("NOMAD_TLS_SERVER_NAME", server_name);
        cluster.output(command).await
    };

    let wanted = addresses(&cluster, "shop").await;
    eventually("every instance is printed", PATIENCE, async || {
        let info = nomad("old.test", "service info shop").await?;
        ensure!(wanted.iter().all(|address| info.contains(&format!("{address}:8080"))), "{info}");
        ensure!(info.lines().filter(|line| line.starts_with("shop ")).count() == 3, "{info}");
        Ok(())
    })
    .await;
    let list = nomad("old.test", "service list").await?;
    assert!(
        list.lines().any(|line| line.starts_with("shop ") && line.contains("traefik.enable=true")),
        "{list}"
    );
    let page = nomad("old.test", "service info -per-page=2 shop").await?;
    assert!(page.matches(":8080").count() == 2 && page.contains("-page-token"), "{page}");
    let refused = nomad("old.test", "service list -namespace=kube-system").await.unwrap_err();
    assert!(refused.to_string().contains("403 (Permission denied)"), "{refused}");

    // Half a rotation leaves the old certificate in service.
    let (new_certificate, new_key) = cluster.certificate("new.test");
    fs::rename(new_certificate, &certificate)?;
    eventually("the mismatch is logged", PATIENCE, async || {
        replica.log().contains("keeps its last certificate")
    })
    .await;
    nomad("old.test", "service list").await?;
    assert!(nomad("new.test", "service list").await.is_err());
    fs::rename(new_key, &key)?;
    eventually("the new certificate is served", PATIENCE, async || nomad("new.test", "service list").await)
        .await;
    Ok(())
}
