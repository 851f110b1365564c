//! One job file under the real Nomad and under Drover. Its tasks must report the same.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use drover_lab::{Tools, eventually};
use kube::ResourceExt;

use super::{Fleet, job_file};
use crate::{
    harness::{PATIENCE, ROOT},
    invariants::node_of,
};

/// Variables whose names start with these have another value in each run.
const OF_THE_RUN: [&str; 13] = [
    "NOMAD_ADDR_",
    "NOMAD_ALLOC_ADDR_",
    "NOMAD_ALLOC_DIR",
    "NOMAD_ALLOC_ID",
    "NOMAD_ALLOC_PORT_http",
    "NOMAD_HOST_ADDR_",
    "NOMAD_HOST_IP_",
    "NOMAD_HOST_PORT_http",
    "NOMAD_IP",
    "NOMAD_PORT_http",
    "NOMAD_SECRETS_DIR",
    "NOMAD_SHORT_ALLOC_ID",
    "NOMAD_TASK_DIR",
];

/// These describe the cgroups of Nomad's agent.
const OF_THE_AGENT: [&str; 2] = ["NOMAD_CPU_CORES=", "NOMAD_PARENT_CGROUP="];

pub async fn compare(fleet: &Fleet) -> Result<()> {
    let (theirs, ours) = tokio::try_join!(under_nomad(fleet), under_drover(fleet))?;
    assert!(theirs.ends_with(&["running", "got HUP", "got INT", "poststop"].map(String::from)), "{theirs:?}");
    assert_eq!(ours, theirs);
    Ok(())
}

async fn under_drover(fleet: &Fleet) -> Result<Vec<String>> {
    let report = fleet.dir().join("report-drover");
    fleet.run_job("witness", &["--var", &format!("report={}", report.display())]).await;
    let pod = fleet.only_pod("witness").await;
    assert_eq!(node_of(&pod), "n2", "no other node has rawExec");
    until_reported(&report, "running").await;
    fleet.admin().run(&format!("alloc signal -s SIGHUP {} main", pod.name_any())).await.exits(0);
    until_reported(&report, "got HUP").await;
    fleet.admin().run("job stop witness").await.exits(0);
    Ok(until_reported(&report, "poststop").await)
}

async fn under_nomad(fleet: &Fleet) -> Result<Vec<String>> {
    let (program, report) = (Tools::consumer("nomad").await?, fleet.dir().join("report-nomad"));
    // As root, Nomad would leave mounts and cgroups behind.
    let mut agent = fleet.command("unshare");
    agent.args(["--user", "--map-user=1000", "--map-group=1000"]).arg(&program);
    agent.args(["agent", "-dev", &format!("-config={ROOT}/tests/scenarios/language/fixtures/agent.hcl")]);
    agent.env("TMPDIR", fleet.dir());
    let _agent = fleet.spawn("nomad", agent);
    let nomad = async |args: &[&str]| {
        let mut command = fleet.command(&program);
        command.args(args);
        fleet.output(command).await
    };

    let variable = format!("-var=report={}", report.display());
    eventually("Nomad takes the job", PATIENCE, async || {
        nomad(&["job", "run", "-detach", &variable, &job_file("witness")]).await
    })
    .await;
    until_reported(&report, "running").await;
    let allocation = nomad(&["job", "allocs", "-t", "{{ range . }}{{ .ID }}{{ end }}", "witness"]).await?;
    nomad(&["alloc", "signal", "-s", "SIGHUP", allocation.trim(), "main"]).await?;
    until_reported(&report, "got HUP").await;
    nomad(&["job", "stop", "-detach", "witness"]).await?;
    Ok(until_reported(&report, "poststop").await)
}

/// The report's lines, once it has this one.
async fn until_reported(report: &Path, wanted: &str) -> Vec<String> {
    let steady = |line: &str| match line.split_once('=') {
        Some((name, _)) if OF_THE_RUN.iter().any(|start| name.starts_with(start)) => name.to_owned(),
        _ => line.to_owned(),
    };
    eventually(&format!("{} says {wanted:?}", report.display()), PATIENCE, async || {
        let text = fs::read_to_string(report)?;
        ensure!(text.lines().any(|line| line == wanted), "{text}");
        let lines = text.lines().filter(|line| !OF_THE_AGENT.iter().any(|start| line.starts_with(start)));
        Ok(lines.map(steady).collect())
    })
    .await
}
