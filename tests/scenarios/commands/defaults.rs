//! What `drover job` must get right unasked: any text, large files, names, namespaces and work in progress.

use std::fs;

use drover::api::{Job, labels};
use drover_lab::{Lab, eventually};
use kube::{Api, ResourceExt, api::ListParams};
use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};

use crate::harness::{Cluster, Manifest, PATIENCE, ROOT};

/// What JSON encoders disagree on, and what YAML or a JSON pointer gives a meaning.
const AWKWARD: &str = "a && b <c> \u{2028}\u{2029}\u{8}\u{c}\u{7f}\u{85} é😀\u{fffd} \\u0026 \"~1/\n";
const RANDOM_CASES: usize = 3;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_text_size_or_name_makes_a_command_fail_or_touch_the_wrong_job() {
    let cluster = Cluster::start(Lab::simulated(2).controller_manager()).await;
    let _controller = cluster.leader("a", &[]).await;
    let mut runner = TestRunner::default();
    let texts = prop::collection::vec(any::<char>(), 1..60).prop_map(String::from_iter);
    let mut cases = vec![AWKWARD.to_owned()];
    cases.extend((0..RANDOM_CASES).map(|_| texts.new_tree(&mut runner).unwrap().current()));
    let lives = cases.iter().enumerate().map(|(number, text)| carry_text(&cluster, number, text));
    futures::future::join_all(lives).await;

    tokio::join!(
        large_files(&cluster),
        two_names(&cluster),
        purge(&cluster),
        deploy_with_one_role(&cluster),
        fail_then_release(&cluster)
    );
}

/// Takes the text through create, plan, update, promote and revert.
async fn carry_text(cluster: &Cluster, number: usize, text: &str) {
    let (me, name) = (cluster.admin(), format!("text-{number}"));
    println!("job {name} holds {text:?}");
    let version = |number: u8| {
        let base = Manifest::service(&name, 1).group("update: {canary: 1}");
        let mut job: Value = serde_json::from_str(&base.to_string()).unwrap();
        let text = format!("{text}{number}");
        job["metadata"]["annotations"] = json!({ "example.test/note": text });
        job["spec"]["groups"][0]["template"]["spec"]["containers"][0]["args"] = json!([text]);
        job
    };
    me.feed("run", version(1)).await.exits(0);
    me.feed("plan", version(2)).await.exits(0).prints(&["1 to replace"]);
    me.feed("run", version(2)).await.exits(6);
    me.run(&format!("job status {name}")).await.exits(0).prints(&["app 1 n", "app 2 (canary) n"]);
    me.run(&format!("job promote {name}")).await.exits(0);
    me.run(&format!("job revert {name} 1")).await.exits(0);
    let pod = cluster.until_rolled_out(&name).await.remove(0);
    assert_eq!(pod.spec.as_ref().unwrap().containers[0].args, Some(vec![format!("{text}1")]));
    assert_eq!(cluster.job(&name).await.unwrap().annotations()["example.test/note"], format!("{text}2"));
}

async fn large_files(cluster: &Cluster) {
    let me = cluster.admin();
    let group = |name| {
        format!("    - {{name: {name}, template: {{spec: {{containers: [{{name: main, image: a}}]}}}}}}\n")
    };
    let head = "apiVersion: drover.dev/v1alpha1\nkind: Job\nmetadata: {name: large}\nspec:\n  groups:\n";
    let padding = format!("# {}\n", "x".repeat(1000)).repeat(1100);
    me.feed("run --detach", format!("{head}{}{padding}{}", group("web"), group("db"))).await.exits(0);
    assert_eq!(cluster.job("large").await.unwrap().spec.groups.len(), 2);
    me.feed("validate -", Manifest::service("web", 1)).await.fails(&["`-` is given twice"]);

    // The API server's own words for this name no object.
    let huge = Manifest::service("huge", 1).container(&format!("args: [{}]", "x".repeat(2 << 20)));
    me.feed("run", huge).await.fails(&["job \"huge\"", "large"]);
}

async fn two_names(cluster: &Cluster) {
    let me = cluster.admin();
    let file = |name: &str, namespace: &str| {
        let task = "task \"main\" {\n driver = \"docker\"\n config {\n image = \"example.test/app:1\"\n }\n}";
        let text = format!("job \"{name}\" {{\n{namespace}\ngroup \"app\" {{\n{task}\n}}\n}}\n");
        let path = cluster.dir().join(format!("{name}.hcl"));
        fs::write(&path, text).unwrap();
        path.display().to_string()
    };
    let in_shop = async |line: &str| me.shell(&format!("NOMAD_NAMESPACE=shop $DROVER {line}")).await;
    let stopped = async |namespace: &str| {
        let jobs = Api::<Job>::namespaced(cluster.client(), namespace).list(&ListParams::default()).await;
        let jobs = jobs.unwrap().items.into_iter().filter(|job| job.spec.suspend);
        jobs.filter_map(|job| job.spec.nomad_name).collect::<Vec<_>>()
    };
    cluster.ctl("create namespace shop").await;
    for name in ["my_app", "my-app"] {
        in_shop(&format!("job run -d {}", file(name, "")))
            .await
            .exits(0)
            .prints(&[&format!("{name}: created")]);
    }
    let both = format!("job run -d {} {}", file("my_app", ""), file("my-app", ""));
    in_shop(&both).await.exits(0).prints(&["my_app: unchanged", "my-app: unchanged"]);
    in_shop(&format!("job run -d {}", file("my-app", "namespace = \"default\""))).await.exits(0);
    assert_eq!(cluster.job("my-app").await.unwrap().spec.nomad_name.as_deref(), Some("my-app"));

    let pod_of = async |name: &str| {
        me.until_prints(&format!("-n shop alloc status {name}.app[0]"), &["Running"]).await;
        me.json(&format!("-n shop alloc status {name}")).await["job"].clone()
    };
    assert_eq!(pod_of("my_app").await, "my-app");
    assert_ne!(pod_of("my-app").await, "my-app");
    in_shop("job stop -d my-app").await.exits(0);
    assert_eq!((stopped("shop").await, stopped("default").await), (vec!["my-app".to_owned()], vec![]));
    in_shop("job stop -d --purge my-app").await.exits(0);
    in_shop("job stop -d --purge my-app").await.fails(&["Kubernetes name of job my_app"]);
    in_shop("job status -n default my_app").await.fails(&["in namespace default"]);
    me.shell("NOMAD_NAMESPACE='*' $DROVER job status")
        .await
        .exits(0)
        .prints(&["shop my_app", "default my-app"]);
    me.shell("NOMAD_NAMESPACE='*' $DROVER job stop my-app").await.fails(&["NOMAD_NAMESPACE is *"]);
}

async fn purge(cluster: &Cluster) {
    let me = cluster.admin();
    let batch =
        |name| Manifest::service(name, 1).job("spec: {type: Batch}").group("{update: null, services: null}");
    let backup = batch("backup").job("spec: {periodic: {crons: ['* * * * * * *'], prohibitOverlap: true}}");
    me.feed("run", backup).await.exits(0);
    me.feed("run", batch("mail").job("spec: {parameterized: {}}")).await.exits(0);
    me.run("job dispatch -d mail").await.exits(0);
    let mut runs = Vec::new();
    for parent in ["backup", "mail"] {
        me.until_prints(&format!("job status {parent}"), &["Batch Running"]).await;
        runs.push(
            me.json(&format!("job status {parent}")).await["runs"][0]["name"].as_str().unwrap().to_owned(),
        );
    }
    // The revision of a purged Job shows when Kubernetes has collected what the purge leaves it.
    me.feed("run", Manifest::service("witness", 0)).await.exits(0);
    me.run("job stop --purge backup mail witness").await.exits(0).prints(&[&runs[0], "left to finish"]);
    eventually("the garbage is collected", PATIENCE, async || {
        cluster.ctl(&format!("get controllerrevisions -o name -l {}=witness", labels::JOB)).await.is_empty()
    })
    .await;
    for run in runs {
        cluster.pod("default", &cluster.pods(&run).await[0].name_any()).finish(0);
        cluster.until_job_is(&run, "Complete").await;
    }
}

async fn deploy_with_one_role(cluster: &Cluster) {
    let install = fs::read_to_string(format!("{ROOT}/deploy/drover.yaml")).unwrap();
    cluster
        .submit(install.split("\n---").find(|object| object.contains("name: drover-deployer")).unwrap())
        .await;
    cluster.ctl("create rolebinding ann --clusterrole=drover-deployer --user=ann").await;
    let me = cluster.admin();
    me.until_prints("job status --as ann", &[]).await;
    let site = Manifest::service("site", 2);
    me.feed("plan --as ann", &site).await.exits(0).prints(&["2 to create", "may not list nodes"]);
    me.feed("run --as ann", &site).await.exits(0);
    let next = site.clone().container("image: example.test/app:2").job("spec: {count: 1}");
    me.feed("plan --as ann", &next).await.exits(0).prints(&["app:2", "0 to create, 1 to replace, 1 to stop"]);
    let invalid = site.container("volumeMounts: [{name: none, mountPath: /x}]");
    me.feed("plan --as ann", &invalid).await.exits(5).prints(&["PodRefused", "volumeMounts[0].name"]);
    for line in ["job status site", "job history site", "job stop --purge site"] {
        let ran = me.run(&format!("--as ann {line}")).await;
        assert_eq!(ran.exits(0).stderr, "");
    }
}

async fn fail_then_release(cluster: &Cluster) {
    let me = cluster.admin();
    let db = Manifest::service("db", 1)
        .pod("volumes: [{name: data, hostPath: {path: /srv/db}}]")
        .container("volumeMounts: [{name: data, mountPath: /data}]");
    let bad = db.clone().container("image: example.test/exit-7").group("update: {healthyDeadline: 5s}");
    me.feed("run", &db).await.exits(0);
    me.feed("run", &bad).await.exits(3).prints(&["exited with code 7", "alloc logs --failed db -n default"]);
    me.feed("run", &db).await.exits(0);
    me.until_prints("alloc status --failed db", &["Failed: container main exited with code 7"]).await;
    let history = ["\n3 yes yes Successful", "\n2 - - Failed", "\n1 - - Successful", "exited with code 7"];
    me.run("job history db").await.exits(0).prints(&history);
    me.run("job revert db 1").await.fails(&["already runs version 3"]);

    let before = me.json("alloc status db").await;
    let home = before["node"].as_str().unwrap();
    me.run("job status db")
        .await
        .exits(0)
        .prints(&[&format!("app 0 {home}"), &format!("app 2 {home} Failed")]);
    me.run("job release db").await.exits(2);
    me.run("job release db --index 0").await.exits(0).prints(&[&format!("left behind on node {home}")]);
    eventually("the instance starts again", PATIENCE, async || {
        let now = me.json("alloc status db").await;
        now["status"] == "Running" && now["name"] != before["name"]
    })
    .await;
    me.feed("run", &db).await.exits(0).prints(&["db: unchanged"]);
}
