//! `drover job`: a service from its first plan to its purge, and the ways in which a run ends otherwise.

use std::collections::BTreeSet;

use drover_lab::{Lab, Mark, eventually};
use kube::ResourceExt;
use serde_json::Value;

use super::{Ran, User};
use crate::{
    harness::{
        Cluster, Manifest, PATIENCE,
        user::{homes, uids},
    },
    invariants::node_of,
};

const HELLO: &str = r#"
job "hello" {
  group "app" {
    task "main" {
      driver = "docker"
      config {
        image = "example.test/app:1"
      }
    }
  }
}
"#;

impl User<'_> {
    /// Runs `drover job LINE -` with this on standard input.
    pub(super) async fn feed(&self, line: &str, input: impl ToString) -> Ran {
        let args: Vec<_> = ["job"].into_iter().chain(line.split_whitespace()).chain(["-"]).collect();
        self.run_with(&args, &input.to_string()).await
    }
}

fn release(manifest: &Manifest, tag: &str) -> Manifest {
    manifest.clone().container(&format!("image: example.test/{tag}"))
}

async fn images(cluster: &Cluster, job: &str) -> BTreeSet<String> {
    let pods = cluster.until_rolled_out(job).await;
    pods.iter().filter_map(|pod| pod.spec.as_ref()?.containers[0].image.clone()).collect()
}

/// The address of each write that the audit log has of a user.
fn written_by(cluster: &Cluster, user: &str) -> Vec<String> {
    cluster.writes_by(user, Mark::default()).into_iter().map(|write| write.uri).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_service_is_planned_run_steered_and_stopped_beside_kubectl() {
    let cluster = Cluster::start(Lab::simulated(3)).await;
    let controller = cluster.leader("a", &[]).await;
    let gateway = cluster.gateway("planner").await;
    let (me, planner) = (cluster.admin(), cluster.user(gateway.kubeconfig()));
    let web = Manifest::service("web", 2);

    // The plan names the nodes that the controller then picks.
    let first = web.clone().job("{metadata: {labels: {team: a}}, spec: {meta: {note: \"x\\e[2J\"}}}");
    let plan: Value =
        serde_json::from_str(&planner.feed("plan -o json", &first).await.exits(0).stdout).unwrap();
    let steps = plan[0]["rollout"]["steps"].as_array().unwrap();
    cluster.submit(&first).await;
    let pods = cluster.until_rolled_out("web").await;
    let foreseen: Vec<_> = steps.iter().map(|step| step["to"].as_str().unwrap()).collect();
    assert_eq!(foreseen, pods.iter().map(|pod| node_of(pod)).collect::<Vec<_>>());
    me.feed("run", &first).await.exits(0).prints(&["web: unchanged"]);
    let status = me.run("job status web").await;
    status.exits(0).prints(&["Running: 2 of 2", &pods[0].name_any(), homes(&pods)[0], r"note=x\u{1b}[2J"]);
    me.run("job status wbe").await.fails(&["no job \"wbe\"", "did you mean web?"]);

    // What kubectl applied and the file no longer has is removed.
    let second = release(&web, "app:2");
    planner.feed("plan --exit-code", &second).await.exits(8).prints(&[
        "- metadata.labels.team",
        "- spec.meta.note",
        r#"containers[main].image: "example.test/app:1" -> "example.test/app:2""#,
        &pods[1].name_any(),
        "0 to create, 2 to replace, 0 to stop",
    ]);
    let writes = written_by(&cluster, gateway.user());
    assert!(!writes.is_empty() && writes.iter().all(|write| write.contains("dryRun=All")), "{writes:#?}");
    assert_eq!(cluster.job("web").await.unwrap().metadata.generation, Some(1));
    let ran = me.feed("run", &second).await;
    ran.exits(0).prints(&[
        "web: updated",
        "version 2, group app: 2 of 2 ready, 2 up to date",
        "web: Running",
    ]);
    assert!(!ran.stdout.contains('\x1b'), "{ran}");
    let job = cluster.job("web").await.unwrap();
    assert!(job.labels().is_empty() && job.spec.meta.is_empty());

    // A restart replaces one pod at a time, and neither tool's next apply repeats it.
    let (old, mark) = (uids(&cluster.until_rolled_out("web").await), cluster.mark());
    me.run("job restart web").await.exits(0);
    let restarted = uids(&cluster.until_rolled_out("web").await);
    assert!(restarted.is_disjoint(&old));
    assert_eq!(cluster.pod_verbs(&controller, mark), ["create", "delete", "create", "delete"]);
    let generation = cluster.job("web").await.unwrap().metadata.generation;
    me.feed("run", &second).await.exits(0).prints(&["web: unchanged"]);
    cluster.submit(&second).await;
    assert_eq!(cluster.job("web").await.unwrap().metadata.generation, generation);
    planner.feed("plan --exit-code", &second).await.exits(0).prints(&["is unchanged", "2 left as they are"]);

    let screen = me.on_terminal("$DROVER job scale web 3").await;
    screen.exits(0).prints(&["\x1b[J", "\x1b[32mweb: Running: 3 of 3"]);
    me.run("job scale web db 3").await.fails(&["no group \"db\""]);
    me.feed("run --preserve-counts", &second).await.exits(0).prints(&["web: unchanged", "3 of 3"]);
    me.feed("run", &second).await.exits(0).prints(&["2 of 2"]);
    assert_eq!(uids(&cluster.until_rolled_out("web").await), restarted);

    me.run("job revert web 9").await.fails(&["no version 9; it has 2, 1"]);
    me.run("job revert web 1").await.exits(0);
    assert_eq!(images(&cluster, "web").await, ["example.test/app:1".to_owned()].into());
    me.run("job history web --diff").await.exits(0).prints(&["\n1 yes yes", "- spec.meta.note"]);
    me.feed("run", &second).await.exits(0);
    assert_eq!(images(&cluster, "web").await, ["example.test/app:2".to_owned()].into());

    let third = release(&web, "app:3").group("update: {canary: 1}");
    me.run("job promote web").await.fails(&["no healthy canaries"]);
    planner.feed("plan", &third).await.exits(0).prints(&["canary", "2 to replace", "drover job promote"]);
    me.feed("run", &third).await.exits(6).prints(&["drover job promote web"]);
    me.run("job promote web").await.exits(0);
    assert_eq!(images(&cluster, "web").await, ["example.test/app:3".to_owned()].into());
    assert_eq!(me.json("job history web").await[0]["deployment"], "Successful");

    me.run("job stop web").await.exits(0);
    eventually("the pods go", PATIENCE, async || cluster.pods("web").await.is_empty()).await;
    me.until_prints("job status", &["web Service Suspended"]).await;
    me.feed("run", &third).await.exits(0).prints(&["2 of 2"]);
    me.run("job stop --purge web").await.exits(0).prints(&["web: purged"]);
    assert_eq!(me.json("job status").await, Value::Array(Vec::new()));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_way_in_which_a_run_ends_has_its_exit_code_and_its_reason() {
    let cluster = Cluster::start(Lab::simulated(2)).await;
    let me = cluster.admin();
    let web = Manifest::service("web", 1);

    // Only the API server knows this rule, and its refusal of one Job keeps the other out too.
    let unsound = Manifest::service("db", 1).group("services: [{name: db, port: sql}]");
    me.feed("validate", &unsound).await.exits(0);
    me.feed("run", format!("{web}\n---\n{unsound}")).await.fails(&["spec.groups[0].services"]);
    assert!(cluster.job("web").await.is_err());
    me.feed("validate", web.clone().group("cuont: 1"))
        .await
        .fails(&["standard input:1: spec.groups[0].cuont"]);

    me.feed("validate --var tag=2", &web).await.fails(&["for Nomad job files"]);
    me.feed("validate", format!("{web}\n---\n{web}")).await.fails(&["given twice"]);
    me.feed("validate -n blog", web.clone().job("metadata: {namespace: shop}"))
        .await
        .fails(&["--namespace says blog"]);

    me.feed("import -namespace shop", HELLO).await.exits(0).prints(&["namespace: shop"]);
    me.feed("validate", HELLO).await.exits(0).prints(&["hello: passes"]);
    me.feed("run --timeout 1s", HELLO).await.exits(4).prints(&["hello: created"]);
    me.feed("run", &web).await.exits(7).prints(&["no controller"]);
    let controller = cluster.leader("a", &[]).await;
    me.feed("run", &web).await.exits(0);
    me.feed("run", HELLO).await.exits(0).prints(&["hello: unchanged"]);
    me.feed("plan", web.clone().job("spec: {type: System, count: null}"))
        .await
        .fails(&["type cannot be changed"]);

    let crowd = Manifest::service("crowd", 3).group("ports: [{name: http, static: 8080}]");
    me.feed("plan", &crowd).await.exits(5).prints(&["2 to create", "Unplaceable: instance 2"]);
    let invalid = Manifest::service("odd", 1).container("volumeMounts: [{name: none, mountPath: /x}]");
    me.feed("plan", &invalid).await.exits(5).prints(&["PodRefused", "volumeMounts[0].name"]);
    let batch = |name, tag| {
        let group = "{update: null, services: null, restart: {attempts: 0}, reschedule: {attempts: 0}}";
        release(&Manifest::service(name, 1), tag).job("spec: {type: Batch}").group(group)
    };
    let (blocked, reverted, failed) = tokio::join!(
        me.feed("run", &crowd),
        me.feed("run", release(&web, "never-ready").group("update: {healthyDeadline: 8s, autoRevert: true}")),
        me.feed("run", format!("{}\n---\n{}", batch("good", "exit-0"), batch("bad", "exit-7"))),
    );
    blocked.exits(5).prints(&["crowd: blocked: Unplaceable", "8080"]);
    reverted.exits(3).prints(&["web: Reverted", "was not healthy within 8s"]);
    failed.exits(3).prints(&["good: Complete", "bad: Failed", "exited with code 7"]);
    me.run("job status").await.exits(0).prints(&[
        "crowd Service Unplaceable 2/3",
        "exited with code 7",
        "2 (runs 1)",
    ]);

    let greet = batch("greet", "exit-0").job("spec: {parameterized: {metaRequired: [who]}}");
    me.feed("run", &greet).await.exits(0).prints(&["AwaitingDispatch"]);
    me.run("job dispatch greet").await.fails(&["the key who is required"]);
    let dispatch = "dispatch greet --meta who=Ada --idempotency-key once";
    me.feed(dispatch, "Hello").await.exits(0).prints(&["greet-dispatch-", "Complete"]);
    me.feed(dispatch, "Hello").await.exits(0).prints(&["Duplicate"]);
    let runs = me.json("job status greet").await["runs"].clone();
    let run = cluster.job(runs[1]["name"].as_str().unwrap()).await.unwrap();
    assert_eq!(run.spec.dispatch.unwrap().payload.as_deref(), Some("Hello"));

    // A reviewer gets the diff, and is told what could not be seen.
    cluster
        .ctl(
            "create role reader --verb=get,list --resource=jobs.drover.dev,pods,controllerrevisions.apps,pvc",
        )
        .await;
    cluster.ctl("create rolebinding reader --role=reader --user=reviewer").await;
    let more = crowd.job("spec: {count: 1}");
    let plan_shows = async |fragments: &[&str]| {
        eventually("the reviewer's rights hold", PATIENCE, async || {
            let ran = me.feed("plan --as reviewer", &more).await;
            anyhow::ensure!(ran.code == Some(0) && ran.has(fragments), "{ran}");
            Ok(())
        })
        .await;
    };
    plan_shows(&["spec.count: 3 -> 1", "may not write this Job", "1 to stop", "may not list nodes"]).await;
    cluster.ctl("create clusterrole nodes --verb=list --resource=nodes,nodes.drover.dev").await;
    cluster.ctl("create clusterrolebinding nodes --clusterrole=nodes --user=reviewer").await;
    plan_shows(&["1 to stop", "may not list pods in all namespaces"]).await;

    let abandon = async {
        cluster.until_job_is("slow", "Starting").await;
        controller.terminate().await;
    };
    let (abandoned, ()) =
        tokio::join!(me.feed("run", release(&Manifest::service("slow", 1), "never-ready")), abandon);
    abandoned.exits(7).prints(&["no controller leads any more"]);
}
