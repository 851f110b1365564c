//! Files that change under running tasks.

use std::{collections::BTreeSet, convert::Infallible, fs, time::Duration};

use anyhow::{Result, ensure};
use drover::api::Health;
use drover_lab::{Requests, eventually};
use kube::ResourceExt;

use super::Fleet;
use crate::{harness::user::uids, invariants::node_of};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real nodes"]
async fn each_change_mode_acts_on_its_own_task_and_the_pod_stays() -> Result<()> {
    let fleet = Fleet::start(2).await?;
    tokio::join!(change_modes(&fleet), peers(&fleet), change_during_start(&fleet));
    fleet.was_refused_nothing();
    Ok(())
}

async fn change_modes(fleet: &Fleet) {
    fs::write(fleet.download("routes.tpl"), r#"{{ env "NOMAD_TASK_NAME" }} routes {{ key "app/level" }}"#)
        .unwrap();
    fleet.set_key("app/level", "v0").await;
    fleet.run_job("settings", &[]).await;
    let pod = fleet.only_pod("settings").await;
    let address = pod.status.clone().and_then(|status| status.pod_ip).unwrap();
    fleet.until_logs(&pod, "signalled", "started with v0 and edited").await;
    fleet.until_shell_prints(&pod, "signalled", "stat -c '%a %u %g' /local/app.conf", "600 1000 1000").await;

    // The job allows one crash, and these are none.
    let mut starts = "v0".to_owned();
    for level in ["v1", "v2", "v3", "v4", "v5"] {
        fleet.set_key("app/level", level).await;
        starts = format!("{starts} {level}");
        fleet.until_logs(&pod, "signalled", &format!("reloaded {level}")).await;
        fleet.until_shell_prints(&pod, "scripted", "cat /tmp/seen", &format!("scripted saw {level}")).await;
        fleet
            .until_shell_prints(&pod, "quiet", "cat /etc/app/app.conf", &format!("{level} at {address}"))
            .await;
        fleet.until_shell_prints(&pod, "quiet", "cat /local/routes", &format!("quiet routes {level}")).await;
        fleet.until_shell_prints(&pod, "quiet", "cat /alloc/data/starts", &starts).await;
    }
    fleet.until_rolled_out("settings").await;
    assert_eq!(fleet.restarts(&pod).await, ["restarted 5"]);
    fleet.until_shell_prints(&pod, "quiet", "cat /alloc/data/prepared", "v0").await;
    fleet.until_shell_prints(&pod, "reader", "cat /local/copy", "v0").await;

    let (me, name) = (fleet.admin(), pod.name_any());
    me.run(&format!("alloc signal -s SIGUSR1 {name} signalled")).await.exits(0);
    fleet.until_logs(&pod, "signalled", "was poked").await;
    // Someone else writes to the pod between the command's read and its write.
    let gateway = fleet.gateway("operator").await;
    let (held, operator) = (gateway.hold(Requests::writes().path("/pods")), fleet.user(gateway.kubeconfig()));
    let come_between = async {
        eventually("the command writes", fleet.patience(), async || held.hits() > 0).await;
        fleet.ctl(&format!("annotate pod {name} seen=yes")).await;
        held.lift();
    };
    let restart = format!("alloc restart {name} signalled");
    tokio::join!(operator.run(&restart), come_between).0.exits(0);
    fleet.until_logs(&pod, "signalled", "started with v5 and edited").await;
    fleet.until_rolled_out("settings").await;
    assert_eq!(fleet.restarts(&pod).await, ["restarted 5", "signalled 1"]);
}

async fn change_during_start(fleet: &Fleet) {
    fleet.set_key("agent/mode", "first").await;
    fleet.run_job("early", &["--detach"]).await;
    eventually("the Job has a pod", fleet.patience(), async || !fleet.pods("early").await.is_empty()).await;
    let pod = fleet.only_pod("early").await;
    fleet.until_shell_prints(&pod, "agent", "cat /alloc/data/starts", "first").await;

    fleet.set_key("agent/mode", "second").await;
    fleet.until_shell_prints(&pod, "main", "cat /alloc/data/starts", "first second").await;
    fleet.until_rolled_out("early").await;
    assert_eq!(fleet.restarts(&pod).await, ["agent 1"]);
}

async fn peers(fleet: &Fleet) {
    fleet.set_key("cluster/name", "first").await;
    fleet.run_job("peers", &[]).await;
    until_peers_know_each_other(fleet, "first").await;
    let before = fleet.until_rolled_out("peers").await;

    fleet.set_key("cluster/name", "second").await;
    tokio::select! {
        Err(broken) = while_two_serve(fleet) => panic!("{broken:#}"),
        () = until_peers_know_each_other(fleet, "second") => {}
    }
    assert_eq!(uids(&fleet.until_rolled_out("peers").await), uids(&before));
}

async fn until_peers_know_each_other(fleet: &Fleet, name: &str) {
    eventually("each peer has started with all three addresses", fleet.patience(), async || {
        let members = fleet.registrations("members").await;
        let addresses = members.iter().map(|member| format!("{}:{}", member.spec.address, member.spec.port));
        let expected: BTreeSet<_> = addresses.chain([name.to_owned()]).collect();
        ensure!(expected.len() == 4, "{expected:?}");
        for pod in fleet.pods("peers").await {
            let known = fleet.shell(&pod, "member", "cat /tmp/started-with").await?;
            ensure!(known.lines().map(str::to_owned).collect::<BTreeSet<_>>() == expected, "{known}");
        }
        Ok(())
    })
    .await;
}

/// Ends only if more than `max_parallel` are down.
async fn while_two_serve(fleet: &Fleet) -> Result<Infallible> {
    loop {
        let members = fleet.registrations("members").await;
        let healths = members.iter().filter_map(|member| member.status.as_ref()?.health);
        let passing = healths.filter(|health| *health == Health::Passing).count();
        ensure!(passing >= 2, "only {passing} of the peers pass");
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real nodes"]
async fn a_signalled_proxy_loses_no_request_through_an_update_and_a_drain() -> Result<()> {
    let fleet = Fleet::start(2).await?;
    fleet.run_job("proxy", &[]).await;
    fleet.run_job("backend", &["--var", "release=1"]).await;
    let proxy = fleet.only_pod("proxy").await;
    fleet.until_logs(&proxy, "client", "release 1").await;

    fleet.run_job("backend", &["--var", "release=2"]).await;
    assert!(fleet.pods("backend").await.iter().any(|pod| node_of(pod) == "n2"));
    fleet.admin().run("node drain n2").await.exits(0);
    assert!(fleet.until_rolled_out("backend").await.iter().all(|pod| node_of(pod) == "n1"));

    let log = fleet.log(&proxy, "client").await?;
    let answers: Vec<_> = log.lines().skip_while(|line| !line.starts_with("release")).collect();
    let failed: Vec<_> = answers.iter().filter(|line| !line.starts_with("release")).collect();
    println!("{} of {} requests failed", failed.len(), answers.len());
    assert!(failed.is_empty() && answers.len() > 100 && answers.last() == Some(&"release 2"), "{failed:?}");
    assert_eq!(fleet.restarts(&proxy).await, [""; 0]);
    Ok(())
}
