//! The demo's story on real nodes, with Drover in pods under the chart's RBAC and fence.
//!
//! Tests start in the order of their names. These wait for minutes, so they must not be among the last.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use drover_lab::{
    Lab, Mark, Release, Write, checkout, eventually, holds, secs,
    story::{Instance, Recovery, Story, Victim},
};

use crate::harness::PATIENCE;

async fn begin() -> Result<Story> {
    Story::begin(Lab::real(3), &checkout::static_binary().await?).await
}

#[tokio::test]
#[ignore = "needs real nodes"]
async fn the_work_of_a_killed_node_serves_again_elsewhere() -> Result<()> {
    let story = begin().await?;
    let lab = &story.lab;
    let instances = story.run_web().await?;
    for instance in &instances {
        knows_itself_and_serves_on_its_node(lab, instance).await?;
    }

    let lost = story.choose(Victim::Worker, &instances).await?;
    let standby = lab.release().replicas().await?.into_iter().find(|replica| replica.node == lost.node);
    let before = lab.mark();
    let recovery = story.kill_node_of(lost).await?;
    assert!(recovery.down > secs(10), "the node was Down before it had missed a heartbeat: {recovery:?}");
    a_spare_serves_before_the_node_is_down(&recovery);
    assert!(recovery.serving < secs(45), "no sooner than Kubernetes would notice: {recovery:?}");
    assert_ne!(recovery.replacement.node, lost.node);
    knows_itself_and_serves_on_its_node(lab, &recovery.replacement).await?;

    // The original is given up only for a replacement that has proved itself.
    let (replacement, original) = (recovery.replacement.pod.clone(), lost.pod.clone());
    let mut due_at_down = vec![("delete".to_owned(), original), ("patch".to_owned(), replacement.clone())];
    if let Some(standby) = standby {
        due_at_down.push(("delete".to_owned(), standby.pod));
    }
    let mut pod_writes = eventually("the spare takes the original's place", PATIENCE, async || {
        let writes =
            work(lab, before).into_iter().filter(|write| write.resource == "pods" && write.succeeded());
        let writes: Vec<_> = writes.map(|write| (write.verb, write.name)).collect();
        (writes.len() > due_at_down.len()).then_some(writes)
    })
    .await;
    assert_eq!(pod_writes.remove(0), ("create".to_owned(), replacement));
    // What is due once the node is Down may come in any order.
    pod_writes.sort();
    due_at_down.sort();
    assert_eq!(pod_writes, due_at_down);
    runs_only(lab, &instances, lost, &recovery.replacement).await;

    // Kubernetes marks the node and its pods at 50 s, and Drover has nothing to add to that either.
    let node = format!("node/{}", lost.node);
    lab.kubectl(&["wait", "djob/web", "--for=condition=Ready", "--timeout=60s"]).await?;
    lab.kubectl(&["wait", &node, "--for=condition=Ready=Unknown", "--timeout=90s"]).await?;
    let settled = lab.mark();
    holds("Drover is silent", secs(15), async || {
        let writes = work(lab, settled);
        ensure!(writes.is_empty(), "{writes:#?}");
        Ok(())
    })
    .await;
    assert!(lab.writes_by(Release::USER, settled).iter().any(is_renewal));
    assert_eq!(lab.forbidden_to(Release::USER), [""; 0]);
    Ok(())
}

#[tokio::test]
#[ignore = "needs real nodes"]
async fn the_work_and_the_replica_on_the_leaders_node_are_both_replaced() -> Result<()> {
    let story = begin().await?;
    let (lab, release) = (&story.lab, story.lab.release());
    let instances = story.run_web().await?;
    let lost = story.choose(Victim::Leader, &instances).await?;
    let standby = release.replicas().await?.into_iter().find(|replica| replica.node != lost.node);

    let recovery = story.kill_node_of(lost).await?;
    a_spare_serves_before_the_node_is_down(&recovery);
    assert!(recovery.serving < secs(45), "no sooner than Kubernetes would notice: {recovery:?}");
    assert_eq!(Some(release.leader().await?), standby);

    eventually("each surviving node has a replica", secs(150), async || {
        let nodes: BTreeSet<_> = release.replicas().await?.into_iter().map(|replica| replica.node).collect();
        ensure!(nodes.len() == 2 && !nodes.contains(&lost.node), "{nodes:?}");
        Ok(())
    })
    .await;
    assert_eq!(Some(release.leader().await?), standby);
    runs_only(lab, &instances, lost, &recovery.replacement).await;
    assert_eq!(lab.forbidden_to(Release::USER), [""; 0]);
    Ok(())
}

#[track_caller]
fn a_spare_serves_before_the_node_is_down(recovery: &Recovery) {
    let Recovery { suspect, withdrawn, running, serving, down, collected, .. } = *recovery;
    assert!(suspect.is_some_and(|suspect| suspect < down) && withdrawn < down, "{recovery:?}");
    assert!(recovery.was_spare && running <= serving && serving < down && down <= collected, "{recovery:?}");
    let last_failure = recovery.requests.expect("requests flow on real nodes").last_failure;
    assert!(last_failure.is_some_and(|sent| sent < down), "{recovery:?}");
}

fn is_renewal(write: &Write) -> bool {
    (&*write.verb, &*write.resource, &*write.namespace) == ("update", "leases", Release::NAMESPACE)
}

/// Drover's writes, but for its Lease.
fn work(lab: &Lab, since: Mark) -> Vec<Write> {
    lab.writes_by(Release::USER, since).into_iter().filter(|write| !is_renewal(write)).collect()
}

/// The job runs in the pods that survived and in the replacement, and nowhere else.
async fn runs_only(lab: &Lab, instances: &[Instance], lost: &Instance, replacement: &Instance) {
    let running = lab.running().await.into_iter().filter(|pod| pod.namespace == "default");
    let wanted = instances.iter().filter(|&instance| instance != lost).chain([replacement]);
    assert_eq!(
        running.map(|pod| pod.name).collect::<BTreeSet<_>>(),
        wanted.map(|instance| instance.pod.clone()).collect()
    );
}

async fn knows_itself_and_serves_on_its_node(lab: &Lab, instance: &Instance) -> Result<()> {
    let Instance { pod, node, address, page } = instance;
    assert_eq!(address.ip(), lab.node(node).address());
    assert!((20000..30000).contains(&address.port()), "{address}");

    let index =
        lab.kubectl(&["get", "pod", pod, r"-o=jsonpath={.metadata.labels.drover\.dev/index}"]).await?;
    assert_eq!(*page, Some(format!("Hello from web.app[{index}] at {address}\n")));

    let env = lab.kubectl(&["exec", pod, "--", "env"]).await?;
    let env: BTreeMap<_, _> = env.lines().filter_map(|line| line.split_once('=')).collect();
    for (name, value) in [
        ("NOMAD_JOB_NAME", "web"),
        ("NOMAD_GROUP_NAME", "app"),
        ("NOMAD_TASK_NAME", "httpd"),
        ("NOMAD_NAMESPACE", "default"),
        ("NOMAD_ALLOC_INDEX", &index),
        ("NOMAD_PORT_http", "8080"),
        ("NOMAD_IP_http", &address.ip().to_string()),
        ("NOMAD_HOST_PORT_http", &address.port().to_string()),
        ("NOMAD_HOST_ADDR_http", &address.to_string()),
    ] {
        assert_eq!(env.get(name), Some(&value), "{name}");
    }
    Ok(())
}
