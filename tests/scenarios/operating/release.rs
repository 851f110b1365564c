//! The chart from its install to its removal, with a process in place of each of its pods.

use std::{cell::Cell, collections::BTreeSet};

use anyhow::{Context, Result, ensure};
use axum::http::Request;
use drover_lab::{Gateway, Lab, Process, Release, Replica, eventually};
use k8s_openapi::api::{
    core::v1::Pod,
    flowcontrol::v1::{FlowSchema, PriorityLevelConfiguration},
};
use kube::{Api, ResourceExt, api::ListParams, client::Body};
use serde_json::{Value, json};

use super::shipped;
use crate::{
    harness::{Cluster, DROVER, Manifest, PATIENCE, ROOT},
    invariants::{Snapshot, undisturbed},
};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces";

#[tokio::test]
async fn an_upgrade_under_load_and_an_uninstall_leave_the_work_alone() -> Result<()> {
    let cluster = Cluster::bare(Lab::simulated(2).controller_manager().scheduler()).await;
    let (release, mut processes) = (cluster.release(), StandIns::default());
    release.install().await?;
    let careless =
        cluster.kubectl(&["run", "plain", "--image=example.test/app:1", "-n", Release::NAMESPACE]).await;
    assert!(careless.is_err_and(|error| error.to_string().contains("violates PodSecurity \"restricted")));
    lease_traffic_has_its_own_class(&cluster).await?;
    the_chart_ships_the_alerts(&cluster).await?;
    // GKE looks for a quota with this scope. The replicas are running, so it has not been in their way.
    let scope =
        "get resourcequota -n drover-system -o jsonpath={..scopeName}={..matchExpressions[*].values[*]}";
    assert_eq!(cluster.ctl(scope).await, "PriorityClass=system-cluster-critical");
    the_chart_refuses_values_that_could_not_run(&cluster).await?;

    processes.follow(release).await?;
    cluster.ctl("create namespace shop").await;
    the_deployer_role_opens_one_namespace(&cluster).await;
    let files = "files: [{name: motd, path: /etc/motd, template: hello}]";
    cluster.submit(Manifest::service("till", 2).job("metadata: {namespace: shop}").group(files)).await;
    cluster.submit(Manifest::service("web", 3).group("ports: [{name: http, to: 8080, dynamic: true}]")).await;
    cluster.submit(Manifest::service("busy", 1).container("resources: null")).await;
    cluster.ctl("wait djob --all --all-namespaces --for=condition=Ready --timeout=60s").await;
    // Defaults in the CRD are part of what is hashed, so only an API server can show that they have not changed it.
    let status = cluster.job("web").await?.status.unwrap_or_default();
    assert_eq!(
        status.groups[0].stable_template.as_deref(),
        Some("2d6f014480"),
        "every user's pods would roll"
    );

    let count = upgrade_under_load(&cluster, &mut processes).await?;

    let before = cluster.settle().await;
    release.uninstall().await?;
    eventually("the release's pods are gone", PATIENCE, async || {
        processes.follow(release).await.is_ok() && processes.0.is_empty()
    })
    .await;
    until_class_is(&cluster, "GET", &format!("{LEASES}/kube-node-lease/leases"), "service-accounts").await;
    let after = cluster.snapshot().await?;
    undisturbed(&before, &after, crate::invariants::Disturbance::None).map_err(anyhow::Error::msg)?;
    let work = |snapshot: &Snapshot| {
        Vec::from_iter(snapshot.running.iter().filter(|(_, pod)| !pod.starts_with("drover-")).cloned())
    };
    assert_eq!((work(&after).len(), work(&after)), (5 + count, work(&before)));
    assert_eq!((after.jobs.len(), after.nodes.len()), (3, 2));

    let kinds = "drover,pods,controllerrevisions,configmaps,services,endpointslices";
    assert_eq!(cluster.ctl(&format!("get {kinds} -A -o jsonpath={{..metadata.finalizers}}")).await, "");
    cluster.ctl("delete namespace shop --timeout=90s").await;
    Ok(())
}

/// Does what kubelets would for the chart's pods.
#[derive(Default)]
struct StandIns(Vec<(Replica, Process, Gateway)>);

impl StandIns {
    async fn follow(&mut self, release: Release<'_>) -> Result<()> {
        let replicas = release.replicas().await?;
        for replica in &replicas {
            if self.0.iter().all(|(known, ..)| known != replica) {
                let gateway = release.gateway(replica).await;
                self.0.push((replica.clone(), release.stand_in(replica, DROVER.as_ref(), &gateway), gateway));
            }
        }
        for (_, process, _gateway) in self.0.extract_if(.., |(known, ..)| !replicas.contains(known)) {
            process.terminate().await;
        }
        Ok(())
    }
}

/// Scales `busy` up for as long as the upgrade takes, and returns its last count. The new replicas
/// render pods differently, as a new release may.
async fn upgrade_under_load(cluster: &Cluster, processes: &mut StandIns) -> Result<usize> {
    let release = cluster.release();
    let (old, mark, count, upgraded) =
        (release.leader().await?, cluster.mark(), Cell::new(1), Cell::new(false));
    let upgrade = async {
        let values = "image.tag=next,controller.binding=scheduler,controller.dynamicPorts=40000-40999";
        release.upgrade(values).await.map(|()| upgraded.set(true))
    };
    let load = eventually("a new replica leads", PATIENCE * 3, async || {
        processes.follow(release).await?;
        scale_up(cluster, &count).await?;
        ensure!(upgraded.get() && release.leader().await?.args != old.args, "not yet");
        Ok(())
    });
    tokio::try_join!(upgrade, async {
        load.await;
        Ok(())
    })?;
    count.set(count.get() + 1);
    cluster.ctl(&format!("scale djob/busy --replicas={}", count.get())).await;
    let busy = cluster.until_rolled_out("busy").await;
    let is_pinned = |pod: &Pod| pod.spec.as_ref().is_some_and(|spec| spec.affinity.is_some());
    assert!(!is_pinned(&busy[0]) && is_pinned(&busy[busy.len() - 1]));

    // A create that the old leader cancels as it stops may be stored, though the audit log has it as failed.
    let mut writes = cluster.writes_by(Release::USER, mark);
    writes.retain(|write| write.resource == "pods");
    assert!(writes.iter().all(|write| write.verb == "create"), "{writes:#?}");
    let sent: BTreeSet<_> = writes.iter().map(|write| write.name.clone()).collect();
    let wanted: BTreeSet<_> = busy[1..].iter().map(|pod| pod.name_any()).collect();
    assert!(sent.is_superset(&wanted), "{writes:#?}");
    assert!(writes.iter().all(|write| !write.succeeded() || wanted.contains(&write.name)), "{writes:#?}");
    Ok(count.get())
}

async fn scale_up(cluster: &Cluster, count: &Cell<usize>) -> Result<()> {
    // A slow machine must not run the nodes out of room.
    count.set((count.get() + 1).min(60));
    let patch = kube::api::Patch::Merge(json!({"spec": {"count": count.get()}}));
    let jobs = Api::<drover::api::Job>::default_namespaced(cluster.client());
    Ok(jobs.patch("busy", &Default::default(), &patch).await.map(drop)?)
}

async fn lease_traffic_has_its_own_class(cluster: &Cluster) -> Result<()> {
    let own = format!("{LEASES}/{}/leases", Release::NAMESPACE);
    for (method, path, schema) in [
        ("GET", format!("{own}/drover"), "drover-leases"),
        ("PUT", format!("{own}/drover"), "drover-leases"),
        ("POST", own, "drover-leases"),
        ("GET", format!("{LEASES}/kube-node-lease/leases/n1"), "drover-leases"),
        ("GET", format!("{LEASES}/kube-node-lease/leases"), "drover-leases"),
        ("GET", format!("{LEASES}/kube-node-lease/leases?watch=true&timeoutSeconds=1"), "drover-leases"),
        ("POST", "/api/v1/namespaces/default/pods".to_owned(), "service-accounts"),
    ] {
        until_class_is(cluster, method, &path, schema).await;
    }
    Ok(())
}

/// Waits until such a request of Drover's is given this FlowSchema, and that schema's priority level.
/// It has no body: a request is classified before it is read.
async fn until_class_is(cluster: &Cluster, method: &str, path: &str, schema: &str) {
    eventually(&format!("{method} {path} is of the class {schema}"), PATIENCE, async || {
        let request = Request::builder().method(method).uri(path).header("Impersonate-User", Release::USER);
        let response = cluster.client().send(request.body(Body::empty())?).await?;
        let header =
            |name| response.headers().get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
        let schemas = Api::<FlowSchema>::all(cluster.client()).list(&ListParams::default()).await?;
        let given =
            schemas.into_iter().find(|schema| schema.uid() == header("X-Kubernetes-PF-FlowSchema-UID"));
        let given = given.context("no such schema")?;
        ensure!(given.name_any() == schema, "{}", given.name_any());
        let level = given.spec.context("no spec")?.priority_level_configuration.name;
        let level = Api::<PriorityLevelConfiguration>::all(cluster.client()).get(&level).await?;
        ensure!(level.uid() == header("X-Kubernetes-PF-PriorityLevel-UID"), "another level");
        Ok(())
    })
    .await;
}

async fn the_deployer_role_opens_one_namespace(cluster: &Cluster) {
    cluster.ctl("create rolebinding ci -n shop --clusterrole=drover-deployer --user=ci").await;
    let may = async |verb: &str, resource: &str, namespace: &str| {
        cluster.kubectl(&["auth", "can-i", verb, resource, "-n", namespace, "--as=ci"]).await.is_ok()
    };
    eventually("it may deploy", PATIENCE, async || may("create", "jobs.drover.dev", "shop").await).await;
    assert!(!may("create", "jobs.drover.dev", "default").await && !may("get", "secrets", "shop").await);
}

async fn the_chart_ships_the_alerts(cluster: &Cluster) -> Result<()> {
    let values = "--set=prometheusRule.enabled=true,flowControl.enabled=false,crds.install=false";
    let manifests = cluster.helm(&["template", "drover", &format!("{ROOT}/charts/drover"), values]).await?;
    assert!(!manifests.contains("flowcontrol"), "{manifests}");
    let rule = manifests
        .split("\n---\n")
        .find(|manifest| manifest.contains("kind: PrometheusRule"))
        .context("no rule")?;
    assert_eq!(serde_saphyr::from_str::<Value>(rule)?["spec"], shipped("alerts.yaml")?);
    Ok(())
}

async fn the_chart_refuses_values_that_could_not_run(cluster: &Cluster) -> Result<()> {
    let chart = format!("{ROOT}/charts/drover");
    let render = async |values: &str| cluster.helm(&["template", "drover", &chart, "--set", values]).await;
    for (name, value) in [
        ("controller.logLevel", "loud"),
        ("controller.maxSilence", "10s"),
        ("controller.dynamicPorts", "29000-30000"),
        ("controller.nodePortRange", "32767-30000"),
        ("sharedPaths[0]", "mnt"),
        ("image.repository", "/drover"),
        ("image.repository", "example.test/drover:1"),
    ] {
        let error = render(&format!("{name}={value}")).await.err().context(value)?.to_string();
        let name = name.trim_end_matches("[0]");
        assert!(
            error.contains(&format!("{name}: {value}")) || error.contains(&format!("{name} must")),
            "{error}"
        );
    }
    let moved =
        "controller.dynamicPorts=30000-31000,controller.nodePortRange=40000-41000,sharedPaths={/a,/b}";
    let manifests = render(moved).await?;
    for flag in
        ["--node-port-range=40000-41000", "--shared-path=/a", "--shared-path=/b", "--listen=[::]:8080"]
    {
        assert!(manifests.contains(flag), "{flag}");
    }
    render("controller.logLevel=DEBUG,image.repository=example.test:5000/drover").await.map(drop)
}
