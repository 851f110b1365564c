//! What a healthy kubelet logs about the links that two replicas keep to it.

use anyhow::Result;
use drover_lab::{Lab, Router};
use tokio::time::sleep;

use crate::Bench;
use crate::drover::{Drover, LINK_LIFETIME};
use crate::measures::{DROVER, KUBELET_LINES};

pub async fn run(bench: &Bench) -> Result<()> {
    let lab = Lab::real(1).start().await?;
    let drover = Drover::install(&lab, &bench.options.drover).await?;
    let node = lab.node("n1");
    let earlier = node.log().lines().count();
    let _replicas = [drover.start_leader(&lab, "leader").await?, drover.start(&lab, "standby").await?];
    sleep(LINK_LIFETIME).await;

    let mut count = 0;
    for line in node.log().lines().skip(earlier) {
        println!("  the node logged: {line}");
        count += usize::from(is_about_a_client(line));
    }
    bench.store.add(&KUBELET_LINES, DROVER, count as f64)
}

/// Go's servers begin their complaints with the protocol, and most name the client. The API server shares
/// the replicas' address, at port 443.
fn is_about_a_client(line: &str) -> bool {
    let line = line.replace(&format!("{}:443", Router::ADDRESS), "");
    ["http: ", "http2: ", &Router::ADDRESS.to_string()].iter().any(|sign| line.contains(sign))
}
