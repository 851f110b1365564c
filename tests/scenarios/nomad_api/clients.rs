//! python-nomad and Ansible through `drover proxy`, and the calls of Terraform and nomad-pack.

use std::time::Instant;

use anyhow::Result;
use drover_lab::{Lab, Tools, secs};

use crate::{
    commands::Ran,
    harness::{Cluster, Manifest},
};

#[tokio::test]
async fn libraries_and_playbooks_deploy_a_job_and_change_nothing_the_second_time() -> Result<()> {
    let (python, nomad) = (Tools::python_clients().await?, Tools::consumer("nomad").await?);
    let cluster = Cluster::start(Lab::simulated(2).isolated()).await;
    let (_leader, proxy) = (cluster.leader("a", &[]).await, cluster.proxy().await);
    cluster.submit(Manifest::service("bystander", 1).group("update: {minHealthyTime: 5s}")).await;

    let mut script = cluster.client_of(proxy.address, python.join("python"));
    script.args(["-B", "clients.py"]);
    Ran::of(script, "").await.exits(0);

    for (state, changes) in [("present", 1), ("present", 0), ("absent", 1)] {
        let mut playbook = cluster.client_of(proxy.address, python.join("ansible-playbook"));
        playbook.args(["playbook.yaml", "-e", &format!("state={state} port={}", proxy.address.port())]);
        playbook.env("LC_ALL", "C.UTF-8");
        Ran::of(playbook, "").await.exits(0).prints(&[&format!("changed={changes} ")]);
    }

    let run = async |line: &str| {
        let mut command = cluster.client_of(proxy.address, &nomad);
        command.args(line.split(' '));
        Ran::of(command, "").await
    };
    run("job run giant.nomad.hcl").await.exits(2);

    // A Job that was written as a manifest shows, and can be steered.
    run("job status bystander").await.exits(0).prints(&["Status = running"]);
    run("job stop bystander").await.exits(0);
    assert!(cluster.pods("bystander").await.iter().all(|pod| pod.metadata.deletion_timestamp.is_some()));
    let start = Instant::now();
    run("job start bystander").await.exits(0).prints(&["Status = successful"]);
    assert!(start.elapsed() >= secs(4), "it has not waited for minHealthyTime, less a timestamp's second");
    Ok(())
}
