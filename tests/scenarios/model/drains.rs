//! Emptying a node, by Drover's `drain` and by kubectl's.

use anyhow::Context;
use drover::api::Node;
use drover_lab::{Lab, Mark, Write, eventually, holds, secs};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, ResourceExt};

use super::deployments::pods_created;
use crate::{
    harness::{
        Cluster, Manifest, PATIENCE,
        user::{homes, uids},
    },
    invariants::{is_passing, node_of},
};

const FRONT: &str = include_str!("../../../examples/drain.yaml");

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_drain_moves_services_within_their_limits_then_waits_for_batch_work_and_stops_system_jobs_last() {
    let cluster = Cluster::start(Lab::simulated(2).controller_manager()).await;
    let leader = cluster.leader("a", &[]).await;
    let [old, new] = names(&cluster);
    cluster.configure_node(&new, "eligible: false").await;
    cluster.submit(FRONT).await;
    cluster.submit(report()).await;
    cluster.submit(logs()).await;
    let front = cluster.until_rolled_out("front").await;
    let report = cluster.until_rolled_out("report").await;
    assert_eq!(homes(&front), [&old; 3]);
    assert_eq!(homes(&cluster.until_rolled_out("logs").await), [&old]);
    cluster.configure_node(&new, "eligible: true").await;
    eventually("the system job follows", PATIENCE, async || cluster.pods("logs").await.len() == 2).await;
    let logs = cluster.until_rolled_out("logs").await;

    // Even with a replacement running, this budget has no pod to spare.
    set_budget(&cluster, 4).await;
    let mark = cluster.mark();
    cluster.configure_node(&old, "drain: {}").await;
    cluster.until_job_says("front", "DisruptionBudget", &[&front[0].name_any(), "budget"]).await;
    holds("the budget holds the drain, and the pod stays in the catalog", secs(4), async || {
        cluster.pods("front").await.len() == 4 && passing(&cluster).await == 4
    })
    .await;
    assert!(drained(&cluster, &old).await.unwrap().starts_with("False: Pods yet to leave: 5 (of default/"));

    set_budget(&cluster, 2).await;
    eventually("the service has moved", secs(90), async || {
        let passing = passing(&cluster).await;
        assert!((3..=4).contains(&passing), "{passing} instances are in the catalog");
        homes(&cluster.pods("front").await) == [&new; 3]
    })
    .await;
    let creates = pods_created(&cluster, mark);
    assert_eq!(creates.len(), 3, "{creates:#?}");
    for (original, replacement) in front.iter().zip(&creates) {
        // The example's minHealthyTime, and its shutdownDelay.
        let evicted = last(&cluster, mark, &original.name_any(), |write| write.subresource == "eviction");
        let overlap = evicted.duration_since(replacement.time);
        assert!(overlap.as_secs() >= 3 + 5, "{replacement:?} had only {overlap:?}");
    }

    cluster.falls_silent(&leader, 2).await;
    assert_eq!(uids(&cluster.pods("report").await), uids(&report));
    assert_eq!(uids(&cluster.pods("logs").await), uids(&logs));
    assert!(drained(&cluster, &old).await.unwrap().starts_with("False: Pods yet to leave: 2 (of default/"));

    cluster.pod("default", &report[0].name_any()).finish(0);
    cluster.ctl(&format!("wait dnode/{old} --for=condition=Drained --timeout=60s")).await;
    assert_eq!(cluster.node(&old).running().await.len(), 0);
    assert_eq!(cluster.until_event(&old, "Drained").await, "Normal");
    cluster.until_job_is("report", "Complete").await;
    assert_eq!(homes(&cluster.until_rolled_out("logs").await), [&new]);
    cluster.falls_silent(&leader, 2).await;

    cluster.configure_node(&old, "drain: null").await;
    eventually("the system job returns", PATIENCE, async || cluster.pods("logs").await.len() == 2).await;
    assert_eq!(pods_created(&cluster, mark).len(), 4, "nothing else moves back");
    assert!(drained(&cluster, &old).await.is_err());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn kubectl_cordons_and_drains_a_node_and_a_deadline_overrides_every_limit() {
    let cluster = Cluster::start(Lab::simulated(2).controller_manager()).await;
    let leader = cluster.leader("a", &[]).await;
    let [one, two] = names(&cluster);
    cluster.ctl(&format!("cordon {two}")).await;
    cluster.submit(FRONT).await;
    let three = cluster.until_rolled_out("front").await;
    assert_eq!(homes(&three), [&one; 3]);

    // Closing a node moves nothing, and keeps new work away.
    cluster.configure_node(&one, "eligible: false").await;
    cluster.ctl("scale djob/front --replicas=4").await;
    cluster.until_job_says("front", "Unplaceable", &[&one, &two]).await;
    cluster.ctl(&format!("uncordon {two}")).await;
    let four = cluster.until_rolled_out("front").await;
    assert_eq!((uids(&four[..3]), node_of(&four[3])), (uids(&three), &*two));
    cluster.configure_node(&one, "eligible: true").await;

    let mark = cluster.mark();
    cluster.ctl("scale djob/front --replicas=3").await;
    cluster.until_rolled_out("front").await;
    let deleted = |resource: &str| {
        let writes = cluster.writes_by(leader.gateway.user(), mark);
        writes.iter().find(|write| write.verb == "delete" && write.resource == resource).expect(resource).time
    };
    let delay = deleted("pods").duration_since(deleted("serviceregistrations"));
    assert!(delay.as_secs() >= 5, "the pod outlived its registration by {delay:?}");

    set_budget(&cluster, 2).await;
    cluster.ctl(&format!("drain {one} --timeout=90s")).await;
    assert_eq!(homes(&cluster.until_rolled_out("front").await), [&two; 3]);
    cluster.settle().await;

    cluster.submit(report()).await;
    cluster.submit(logs()).await;
    assert_eq!(homes(&cluster.until_rolled_out("report").await), [&two]);
    assert_eq!(homes(&cluster.until_rolled_out("logs").await), [&two]);
    let agent = cluster.pods("logs").await[0].name_any();
    cluster.ctl(&format!("uncordon {one}")).await;
    set_budget(&cluster, 9).await;
    let (mark, start) = (cluster.mark(), Timestamp::now());
    cluster.configure_node(&two, "drain: {deadline: 6s, ignoreSystemJobs: true}").await;
    cluster.ctl(&format!("wait dnode/{two} --for=condition=Drained --timeout=60s")).await;
    let left: Vec<_> =
        cluster.node(&two).running().await.into_iter().map(|container| container.name).collect();
    assert_eq!(left, [agent]);
    let writes = cluster.writes_by(leader.gateway.user(), mark).into_iter();
    let deletes: Vec<_> = writes.filter(|write| write.verb == "delete" && write.resource == "pods").collect();
    let in_time = deletes.iter().all(|write| write.time.duration_since(start).as_secs() >= 6);
    assert!(deletes.len() >= 4 && in_time, "from {start}: {deletes:#?}");

    // The batch work was cut short through no fault of its own, so it runs again.
    assert_eq!(homes(&cluster.until_rolled_out("front").await), [&one; 3]);
    assert_eq!(homes(&cluster.until_rolled_out("report").await), [&one]);
    cluster.falls_silent(&leader, 2).await;
}

fn names(cluster: &Cluster) -> [String; 2] {
    [0, 1].map(|index| cluster.nodes()[index].name().to_owned())
}

fn report() -> Manifest {
    Manifest::service("report", 1).job("spec: {type: Batch}").group("{services: null, update: null}")
}

fn logs() -> Manifest {
    Manifest::service("logs", 0).job("spec: {type: System, count: null}")
}

async fn passing(cluster: &Cluster) -> usize {
    cluster.registrations("front").await.iter().filter(|registration| is_passing(registration)).count()
}

async fn set_budget(cluster: &Cluster, pods: u16) {
    cluster.edit("pdb/front", &format!(r#"{{"spec": {{"minAvailable": {pods}}}}}"#)).await;
    cluster
        .ctl(&format!("wait pdb/front --for=jsonpath={{.status.desiredHealthy}}={pods} --timeout=60s"))
        .await;
}

/// The status and the message of the node's `Drained` condition.
async fn drained(cluster: &Cluster, node: &str) -> anyhow::Result<String> {
    let status = Api::<Node>::all(cluster.client()).get(node).await?.status.unwrap_or_default();
    let drained = status
        .conditions
        .iter()
        .find(|condition| condition.type_ == "Drained")
        .context("no such condition")?;
    Ok(format!("{}: {}", drained.status, drained.message))
}

/// When the last such write to the object of this name succeeded.
fn last(cluster: &Cluster, since: Mark, name: &str, is_wanted: impl Fn(&Write) -> bool) -> Timestamp {
    let writes = cluster.writes(since);
    writes
        .iter()
        .rfind(|write| write.name == name && write.succeeded() && is_wanted(write))
        .expect("no such write")
        .time
}
