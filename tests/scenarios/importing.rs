//! Nomad job files, from the importer to running containers.

mod comparison;
mod tally;

use anyhow::Result;
use drover_lab::{Image, Lab, checkout};

use crate::{
    commands::containers::look_into_then_lose,
    harness::{Cluster, ROOT},
    invariants::is_passing,
};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scenarios/importing/fixtures");

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real nodes"]
async fn a_nomad_job_file_runs_and_serves_a_request() -> Result<()> {
    let binary = checkout::static_binary().await?;
    let cluster = Cluster::start(Lab::real(1).lease_seconds(16)).await;
    cluster.import(Image::busybox("busybox:1.37")).await;
    cluster.import(Image::drover("drover:lab", &binary)).await;
    let _leader = cluster.leader("a", &["--task-image=drover:lab"]).await;
    let me = cluster.admin();

    let greeter = format!("{ROOT}/examples/greeter.nomad.hcl");
    me.run_with(&["job", "run", &greeter, "--var", "greeting=Howdy"], "").await.exits(0);
    let [registration] = &cluster.registrations("greeter").await[..] else { panic!("one is registered") };
    assert!(is_passing(registration));
    assert_eq!(registration.spec.tags, ["instance-0"]);
    let address = format!("{}:{}", registration.spec.address, registration.spec.port);
    assert_eq!(cluster.get(&address, "/").await?.body, "Howdy from greeter.web[0] on n1\n");

    // This one is applied as a user who keeps manifests would, and downloads that page as an artifact.
    let audit = format!("{FIXTURES}/audit.nomad.hcl");
    let page = format!("page=http://ci:hunter2@{address}/index.html");
    let imported =
        me.run_with(&["job", "import", &audit, "--var", &page, "--image", "busybox:1.37"], "").await;
    assert!(!imported.stdout.contains("hunter2") && !imported.stderr.contains("hunter2"));
    let login = format!("--from-literal={}=ci:hunter2", address.replace(':', "_"));
    cluster.kubectl(&["create", "secret", "generic", "audit-artifacts", &login]).await?;
    cluster.submit(&imported.exits(0).stdout).await;
    if let Err(error) =
        cluster.kubectl(&["wait", "djob/audit", "--for=condition=Complete", "--timeout=90s"]).await
    {
        let logs = cluster.kubectl(&["logs", "-l", "drover.dev/job=audit", "--all-containers"]).await;
        panic!("{error:#}: {:?}: {logs:?}", cluster.condition("audit", "Ready").await);
    }
    let logs = cluster.kubectl(&["logs", "-l", "drover.dev/group=process", "-c", "stopped"]).await?;
    assert_eq!(logs.trim(), "interrupted");

    look_into_then_lose(&cluster, "greeter").await;
    Ok(())
}
