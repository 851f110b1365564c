//! Full clusters, as a user meets them: preemption, rebalancing, and the limits on batch work.

use anyhow::Result;
use drover_api::NodePhase;
use drover_lab::{Lab, eventually};

use crate::harness::{Cluster, Manifest, PATIENCE, user::homes};

fn sized(name: &str, count: u16, cpu: &str) -> Manifest {
    Manifest::service(name, count).container(&format!("resources: {{requests: {{cpu: '{cpu}'}}}}"))
}

#[tokio::test]
async fn a_failover_onto_a_full_cluster_preempts_as_the_plan_said() -> Result<()> {
    let cluster = Cluster::start(Lab::simulated(3).lease_seconds(8)).await;
    let (_leader, me) = (cluster.leader("a", &["--preemption"]).await, cluster.admin());
    cluster.ctl("create priorityclass urgent --value=1000").await;
    cluster.submit(sized("filler", 3, "3").job("metadata: {namespace: kube-public}")).await;
    cluster.ctl("wait -n kube-public djob/filler --for=condition=Ready --timeout=60s").await;

    let shop = sized("shop", 1, "2").pod("priorityClassName: urgent").to_string();
    me.run_with(&["job", "plan", "-"], &shop).await.exits(5).prints(&["give that flag here too"]);
    let plan = me.run_with(&["job", "plan", "--preemption", "-"], &shop).await;
    let victim =
        plan.exits(0).stdout.split_whitespace().find(|word| word.starts_with("kube-public/")).unwrap();
    me.run_with(&["job", "run", "-"], &shop).await.exits(0);
    me.until_prints("job status shop", &["Preempting", victim]).await;
    me.until_prints(
        "job status -n kube-public filler",
        &["Preempted", "app[0] of job default/shop", "Unplaceable"],
    )
    .await;

    let first = homes(&cluster.pods("shop").await)[0].to_owned();
    cluster.node(&first).kill().await;
    cluster.until_node_is(&first, NodePhase::Down).await;
    let ready = async |job: &str| cluster.ctl(&format!("get djob {job} -o jsonpath={{.status.ready}}")).await;
    let has_moved = async || {
        homes(&cluster.pods("shop").await).iter().any(|node| *node != first) && ready("shop").await == "1"
    };
    eventually("it runs elsewhere", PATIENCE, has_moved).await;
    assert_eq!(ready("-n kube-public filler").await, "1");

    me.run("job stop shop").await.exits(0);
    eventually("a victim is placed again", PATIENCE, async || ready("-n kube-public filler").await == "2")
        .await;
    Ok(())
}

#[tokio::test]
async fn a_node_that_returns_gets_its_share_when_that_is_asked_for() -> Result<()> {
    let cluster = Cluster::start(Lab::simulated(3)).await;
    let (_leader, me) = (cluster.leader("a", &[]).await, cluster.admin());
    let rules = "{spreads: [{attribute: node.unique.name}], migrate: {minHealthyTime: 1s}}";
    let web = Manifest::service("web", 6).group(rules).to_string();
    me.run_with(&["job", "run", "-"], &web).await.exits(0);
    for node in ["n1", "n3"] {
        me.run(&format!("node drain -enable {node}")).await.exits(0);
        me.run(&format!("node drain -disable {node}")).await.exits(0);
        let before = cluster.settle().await;
        let shown = me.run("job rebalance -dry-run web").await;
        assert_eq!(
            shown.exits(0).stdout.lines().filter(|line| line.ends_with(node)).count(),
            2,
            "{}",
            shown.stdout
        );
        cluster.stays_as(&before, drover_lab::secs(1)).await;

        assert!(me.run("job rebalance web").await.exits(0).stdout.starts_with(&shown.stdout));
        let pods = cluster.until_rolled_out("web").await;
        let mut nodes = homes(&pods);
        nodes.sort_unstable();
        assert_eq!(nodes, ["n1", "n1", "n2", "n2", "n3", "n3"]);
        me.run("job rebalance web").await.exits(0).prints(&["nothing moves"]);
    }
    me.run_with(&["job", "plan", "--exit-code", "-"], &web).await.exits(0);
    assert_eq!(cluster.job("web").await?.status.unwrap().version, Some(1));
    me.run("job rebalance -cancel web").await.exits(0);
    assert!(cluster.job("web").await?.spec.moves.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_nomad_job_file_limits_its_dispatches_and_their_time() -> Result<()> {
    let cluster = Cluster::start(Lab::simulated(1)).await;
    let (_leader, me) = (cluster.leader("a", &[]).await, cluster.admin());
    let file = |running: &str, deadline: &str| {
        let task = "task \"main\" {\ndriver = \"docker\"\nconfig { image = \"example.test/app:1\" }\n}";
        let meta = format!("meta {{\ndrover_max_running = {running}\ndrover_deadline = \"{deadline}\"\n}}");
        format!("job \"report\" {{\ntype = \"batch\"\nparameterized {{}}\n{meta}\n{task}\n}}\n")
    };
    let refused = me.run_with(&["job", "run", "-"], &file("0", "soon")).await;
    assert!(
        ["is no number", "is no duration"].iter().all(|why| refused.exits(1).stderr.contains(why)),
        "{refused}"
    );
    me.run_with(&["job", "run", "-"], &file("1", "1h")).await.exits(0);
    me.run("job dispatch -detach report").await.exits(0);
    let first = eventually("the first has a pod", PATIENCE, async || cluster.running().await.pop()).await;
    me.run_with(&["job", "run", "-"], &file("1", " 2s")).await.exits(0);
    for _ in 0..2 {
        me.run("job dispatch -detach report").await.exits(0);
    }
    let states = async || cluster.ctl("get djob --field-selector spec.dispatch.job=report").await;
    eventually("two wait", PATIENCE, async || states().await.matches("Queued").count() == 2).await;
    me.run("job dispatch -timeout 3s report").await.exits(4).prints(&["Queued: Job report runs 1 at a time"]);
    cluster.pod("default", &first.name).finish(0);
    me.run("job dispatch report").await.exits(3).prints(&["deadline of 2s"]);
    let states = states().await;
    assert_eq!(["Complete", "Failed"].map(|state| states.matches(state).count()), [1, 4], "{states}");

    let misspelt = me.run_with(&["job", "run", "-"], &file("1", "1h").replace("deadline", "dead_line")).await;
    assert!(misspelt.exits(0).stderr.contains("`drover_dead_line` is no setting"), "{misspelt}");
    for _ in 0..2 {
        me.run("job dispatch -detach report").await.exits(0);
    }
    let purged = me.run("job stop -purge report").await;
    assert!(purged.exits(0).stderr.contains("such a job again: report-dispatch-"), "{purged}");

    let refused = cluster.apply(&Manifest::service("web", 1).job("spec: {deadline: 1h}").to_string()).await;
    assert!(refused.is_err_and(|error| error.to_string().contains("a deadline needs type Batch")));
    Ok(())
}
