//! What becomes of a pod that keeps failing.

use std::collections::BTreeSet;

use drover_lab::{Lab, eventually};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::deployments::pods_created;
use crate::{
    harness::{Cluster, PATIENCE},
    invariants::{is_ready, node_of},
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_failing_instance_moves_to_other_nodes_ever_more_slowly_until_its_attempts_are_used_up() {
    let cluster = Cluster::start(Lab::simulated(3)).await;
    let leader = cluster.leader("a", &[]).await;
    let mark = cluster.mark();
    // The pod of this attempt, once it is ready, and when it was created.
    let attempt = async |number: usize| {
        eventually(&format!("attempt {number} is ready"), PATIENCE, async || {
            let create = pods_created(&cluster, mark).into_iter().nth(number)?;
            let mut pods = cluster.pods("worker").await.into_iter();
            Some((pods.find(|pod| pod.name_any() == create.name && is_ready(pod))?, create.time))
        })
        .await
    };
    cluster.submit(include_str!("../../../examples/reschedule.yaml")).await;
    let (first, _) = attempt(0).await;
    cluster.until_rolled_out("worker").await;

    let failed = Timestamp::now();
    cluster.pod("default", &first.name_any()).crash_loop();
    cluster.until_job_says("worker", "BackingOff", &[&first.name_any()]).await;
    let (second, created) = attempt(1).await;
    let delay = created.duration_since(failed);
    assert!((5..30).contains(&delay.as_secs()), "the first delay was {delay:?}");
    eventually("the crashing pod is stopped", PATIENCE, async || {
        cluster.running().await.iter().all(|container| container.name != first.name_any())
    })
    .await;

    let failed = Timestamp::now();
    cluster.pod("default", &second.name_any()).finish(1);
    let (third, created) = attempt(2).await;
    let delay = created.duration_since(failed);
    assert!((10..30).contains(&delay.as_secs()), "the second delay was {delay:?}");
    let nodes = [&first, &second, &third].map(|pod| node_of(pod));
    assert_eq!(BTreeSet::from(nodes).len(), 3, "{nodes:?}");

    // A new leader knows that the attempts are used up, and waits longer than a third delay would be.
    cluster.pod("default", &third.name_any()).finish(1);
    cluster.until_job_is("worker", "RescheduleLimit").await;
    assert_eq!(cluster.until_event("worker", "RescheduleLimit").await, "Warning");
    leader.terminate().await;
    let leader = cluster.leader("b", &[]).await;
    cluster.falls_silent(&leader, 20).await;
    cluster.until_job_is("worker", "RescheduleLimit").await;
    assert_eq!(pods_created(&cluster, mark).len(), 3);

    // Deleting the failed pod asks for another try now.
    cluster.ctl(&format!("delete pod/{}", third.name_any())).await;
    attempt(3).await;
    cluster.until_job_is("worker", "Running").await;
    cluster.settle().await;
}
