//! What `make dist` builds, installed from nothing else, and `drover doctor` before the install and after.

use std::{env, path::PathBuf, process::Command};

use anyhow::Result;
use drover_api::NodePhase;
use drover_lab::{Image, Lab, Tools, checkout, eventually};
use serde_json::Value;

use crate::{
    commands::Ran,
    harness::{Cluster, PATIENCE, ROOT, user::homes},
};

const IMAGE: &str = "registry.example.test/platform/drover:1";

/// With `DROVER_RELEASE_BUILD` set, it builds the programs as a release does, which takes minutes.
async fn make_dist(cluster: &Cluster) -> Result<PathBuf> {
    let (out, mut make) = (cluster.dir().join("the downloads"), Command::new("make"));
    make.args(["dist", &format!("IMAGE={IMAGE}"), &format!("OUT={}", out.display())]).current_dir(ROOT);
    make.arg(format!("HELM={}", cluster.tools().path("helm").display()));
    if env::var_os("DROVER_RELEASE_BUILD").is_none() {
        make.arg(format!("PROGRAMS={}", checkout::static_binary().await?.with_file_name("").display()));
    }
    assert!(tokio::process::Command::from(make).status().await?.success());
    Ok(out)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real nodes"]
async fn the_release_installs_from_its_files_alone_and_the_doctor_knows_what_is_wrong() -> Result<()> {
    let (_, skopeo) = (checkout::static_binary().await?, Tools::checker("skopeo")?);
    let cluster = Cluster::bare(Lab::real(3)).await;
    let downloads = make_dist(&cluster).await?;
    let shell = async |line: &str| {
        let dirs = [downloads.clone(), cluster.tools().bin_dir(), "/usr/bin".into(), "/bin".into()];
        let mut command = Command::new("sh");
        command
            .env_clear()
            .env("PATH", env::join_paths(dirs).unwrap())
            .env("KUBECONFIG", cluster.kubeconfig());
        command.env("HOME", &downloads).current_dir(&downloads).args(["-ec", line]);
        Ran::of(command, "").await
    };
    // The checks that are not ok.
    let doctor = async |flags: &str| {
        let findings: Vec<Value> =
            serde_json::from_str(&shell(&format!("drover doctor -o json {flags}")).await.stdout).unwrap();
        let amiss = findings.iter().filter(|finding| finding["verdict"] != "Ok").map(|finding| {
            assert!(
                finding["verdict"] == "Unchecked"
                    || (finding["cost"].is_string() && finding["remedy"].is_string())
            );
            format!("{}:{}", finding["check"], finding["verdict"]).replace('"', "")
        });
        Vec::from_iter(amiss).join(" ")
    };

    let version = env!("CARGO_PKG_VERSION");
    shell(&format!("tar xzf drover-{version}-linux-*.tar.gz; drover --version"))
        .await
        .exits(0)
        .prints(&[version]);
    shell(&format!("{} --insecure-policy copy oci-archive:drover-image.tar dir:copy", skopeo.display()))
        .await
        .exits(0);
    assert_eq!(doctor("").await, "Kubelets:Unchecked Image:Unchecked");
    shell(&format!("drover doctor --image {IMAGE}")).await.exits(3).prints(&["cannot pull", "To mend:"]);
    cluster.import(Image::archived(downloads.join("drover-image.tar"))).await;
    assert_eq!(doctor(&format!("--image {IMAGE}")).await, "");

    shell(&format!("helm install drover drover-{version}.tgz -n drover-system --create-namespace --set preemption=true --wait")).await.exits(0);
    eventually("the doctor finds nothing", PATIENCE, async || {
        Some(doctor("").await).filter(String::is_empty)
    })
    .await;
    eventually("its pods are gone", PATIENCE, async || cluster.ctl("get pods -o name").await.is_empty())
        .await;

    cluster.import(Image::busybox("busybox:1.37")).await;
    std::fs::copy(format!("{ROOT}/examples/web.yaml"), downloads.join("web.yaml"))?;
    shell("drover job run web.yaml").await.exits(0);
    let (pods, leader) = (cluster.pods("web").await, cluster.release().leader().await?);
    let victim = homes(&pods).into_iter().find(|node| *node != leader.node).unwrap();
    cluster.node(victim).kill().await;
    cluster.until_node_is(victim, NodePhase::Down).await;
    eventually("three instances serve on the other nodes", PATIENCE, async || {
        let registrations = cluster.registrations("web").await;
        for own in &registrations {
            cluster.get(format!("{}:{}", own.spec.address, own.spec.port), "/").await?;
        }
        anyhow::ensure!(registrations.len() == 3);
        Ok(())
    })
    .await;

    // Kubernetes has yet to give the dead node up, and would now prefer it for the doctor's pod.
    cluster.ctl(&format!("taint node -l kubernetes.io/hostname!={victim} busy=yes:PreferNoSchedule")).await;
    for line in [
        "label namespace default pod-security.kubernetes.io/enforce=baseline",
        "create service nodeport clash --tcp=80 --node-port=30080",
        "delete validatingadmissionpolicy drover-fence",
        r#"patch clusterrole drover-controller --type=json -p [{"op":"replace","path":"/rules/0/verbs","value":["get","list","watch"]}]"#,
    ] {
        cluster.ctl(line).await;
    }
    let found = doctor("--dynamic-ports 30000-30100").await;
    assert!(found.ends_with("Rights:Problem Ports:Problem PodSecurity:Warning Fence:Warning"), "{found}");
    Ok(())
}

#[tokio::test]
async fn the_doctor_names_a_kubelet_that_the_leader_cannot_reach_and_rights_that_a_user_lacks() -> Result<()>
{
    let cluster = Cluster::start(Lab::simulated(2)).await;
    cluster.ctl("create clusterrole finder --verb=list --resource=deployments").await;
    cluster.ctl("create clusterrolebinding finder --clusterrole=finder --user=guest").await;
    let gateway = cluster.gateway(drover_lab::Identity::User("guest")).await;
    let guest = cluster.user(gateway.kubeconfig());
    let refused = async || Some(guest.run("doctor").await).filter(|ran| ran.stdout.contains("Rights"));
    eventually("it may look", PATIENCE, refused)
        .await
        .exits(3)
        .prints(&["you may not create customresourcedefinitions"]);

    cluster.node("n2").cut_from_probes().await;
    let _leader = cluster.leader("a", &[]).await;
    cluster.ctl("create deployment drover --image=example.test/drover:1").await;
    cluster.ctl("label deployment drover app.kubernetes.io/name=drover").await;
    cluster.ctl(r#"patch deployment drover --subresource=status --type=merge -p {"status":{"replicas":1,"readyReplicas":1}}"#).await;
    let found = ["no path to the kubelet of n2", "after 50 s", "no standby is ready"];
    let has_all = async || {
        Some(cluster.admin().run("doctor").await)
            .filter(|ran| found.iter().all(|text| ran.stdout.contains(text)))
    };
    eventually("the doctor finds it", PATIENCE, has_all).await;
    Ok(())
}
