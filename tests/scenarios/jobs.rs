//! Service jobs on simulated nodes.

use drover::api::NodePhase;
use drover_lab::Lab;

use crate::{
    harness::{Cluster, Manifest},
    invariants::node_of,
};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_job_runs_survives_a_node_and_updates() {
    let cluster = Cluster::start(Lab::simulated(3).lease_seconds(8)).await;
    let _leader = cluster.leader("a", &[]).await;
    cluster.submit(Manifest::service("web", 3)).await;
    cluster.until_job_is("web", "Running").await;
    println!("{}", cluster.run_kubectl(&["get", "drover,pods", "-o", "wide"]).await);

    let victim = node_of(&cluster.pods("web").await[0]).to_owned();
    cluster.node(&victim).kill().await;
    cluster.until_node_is(&victim, NodePhase::Down).await;
    cluster.settle().await;
    cluster.submit(Manifest::service("web", 3).container("image: example.test/app:2")).await;
    cluster.until_job_is("web", "Running").await;
    cluster.settle().await;
    println!("{}", cluster.run_kubectl(&["get", "drover,pods,events", "-o", "wide"]).await);
    println!("{}", cluster.run_kubectl(&["get", "djob", "-o", "yaml"]).await);
    println!("{}", _leader.log());
}
