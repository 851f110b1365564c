//! One script of `nomad` commands, against the real Nomad and against Drover. Both must answer alike.

use std::{env, fs, net::SocketAddr};

use anyhow::Result;
use drover::api::NodePhase;
use drover_lab::{Lab, Tools, checkout, eventually};

use crate::harness::{Cluster, PATIENCE, ROOT};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real nodes"]
async fn a_pipeline_gets_the_exit_codes_and_output_that_nomad_gives() -> Result<()> {
    let (binary, nomad) = (checkout::static_binary().await?, Tools::consumer("nomad").await?);
    let cluster = Cluster::bare(Lab::real(1).kube_proxy()).await;
    cluster.release().import(&binary).await;
    cluster.release().install_with("replicaCount=1,rbac.secretNamespaces={default}").await?;
    cluster.until_node_is("n1", NodePhase::Ready).await;
    cluster.configure_node("n1", "rawExec: true").await;
    let proxy = cluster.proxy().await;

    // As root, Nomad would leave mounts and cgroups behind.
    let mut agent = cluster.command("unshare");
    agent.args(["--user", "--map-user=1000", "--map-group=1000"]).arg(&nomad).env("TMPDIR", cluster.dir());
    agent.args(["agent", "-dev", &format!("-config={ROOT}/tests/scenarios/language/fixtures/agent.hcl")]);
    let (_agent, agents) = (cluster.spawn("nomad", agent), "127.0.0.1:4646".parse::<SocketAddr>()?);
    let has_node =
        async || cluster.get(agents, "/v1/nodes").await.is_ok_and(|page| page.body.contains("ready"));
    eventually("Nomad has its node", PATIENCE, has_node).await;

    let path = format!("{}:{}", nomad.with_file_name("").display(), env::var("PATH")?);
    let run = async |name: &str, address| {
        let (mut script, scratch) =
            (cluster.client_of(address, "sh"), cluster.dir().join(format!("scratch-{name}")));
        fs::create_dir(&scratch)?;
        script.arg("pipeline.sh").env("PATH", &path).env("TMPDIR", scratch);
        let output = tokio::process::Command::from(script).kill_on_drop(true).output().await?;
        anyhow::Ok((String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?))
    };
    let both = async { tokio::try_join!(run("nomad", agents), run("drover", proxy.address)) };
    let ((theirs, _), (ours, in_full)) = tokio::time::timeout(20 * PATIENCE, both).await??;
    assert!(!theirs.contains("never seen") && theirs.contains("release 2 says hello"), "{theirs}");
    let alike = theirs.lines().zip(ours.lines()).take_while(|(theirs, ours)| theirs == ours).count();
    let rest = |text: &str| text.lines().skip(alike.saturating_sub(2)).take(8).collect::<Vec<_>>().join("\n");
    let step = ours.lines().take(alike + 1).filter(|line| line.contains(" from nomad ")).count();
    let printed = Vec::from_iter(in_full.split("$ nomad ").nth(step).unwrap_or_default().lines());
    let end = printed[printed.len().saturating_sub(15)..].join("\n");
    assert!(
        ours == theirs,
        "Nomad:\n{}\nDrover:\n{}\nThat step ends with:\n{end}",
        rest(&theirs),
        rest(&ours)
    );
    Ok(())
}
