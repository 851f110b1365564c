//! An upgrade from each release: what it stored opens whole, and no pod is replaced.
//!
//! A fixture holds the objects as that release's own controller left them. CONTRIBUTING.md says how to record one.

use std::{env, fs, path::PathBuf};

use anyhow::{Result, ensure};
use drover_lab::{Lab, eventually, holds, secs};
use serde_json::Value;

use crate::harness::{Cluster, PATIENCE, ROOT};

const KINDS: &str = "drover,controllerrevisions,pods,configmaps,secrets,services,endpointslices";

async fn stored(cluster: &Cluster) -> Vec<Value> {
    let mut all: Value = serde_json::from_str(&cluster.ctl(&format!("get {KINDS} -o json")).await).unwrap();
    let mut items = serde_json::from_value::<Vec<Value>>(all["items"].take()).unwrap();
    items.retain(|item| {
        !["kubernetes", "kube-root-ca.crt"].contains(&item["metadata"]["name"].as_str().unwrap())
    });
    items
        .iter_mut()
        .for_each(|item| drop(item["metadata"].as_object_mut().unwrap().remove("resourceVersion")));
    items
}

fn name(object: &Value) -> String {
    format!("{} {}", object["kind"], object["metadata"]["name"])
}

/// Whether all of `old` is in `new`, which may have more fields.
fn holds_all_of(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(key, old)| holds_all_of(&new[key], old))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds_all_of(new, old))
        }
        _ => new == old,
    }
}

/// What an upgrade must leave as it is.
fn lasting(objects: &[Value]) -> Vec<String> {
    let describe = |object: &Value| {
        let status = &object["status"];
        let decided = [
            &status["version"],
            &status["runningVersion"],
            &status["result"],
            &status["deployment"]["state"],
        ];
        let groups = status["groups"].as_array().into_iter().flatten();
        let remembered = Vec::from_iter(
            groups.flat_map(|group| ["claims", "outcomes", "stableTemplate"].map(|key| &group[key])),
        );
        let (uid, deleted) = (&object["metadata"]["uid"], &object["metadata"]["deletionTimestamp"]);
        format!("{} {uid} {deleted} {} {decided:?} {remembered:?}", name(object), object["data"])
    };
    objects.iter().filter(|object| object["kind"] != "EndpointSlice").map(describe).collect()
}

#[tokio::test]
async fn what_a_release_has_stored_opens_whole_and_keeps_its_pods() -> Result<()> {
    if let Some(checkout) = env::var_os("DROVER_RECORD_FROM") {
        return record(checkout.into()).await;
    }
    for file in ["29368fd.json"] {
        let released: Vec<Value> =
            serde_json::from_slice(&fs::read(format!("{ROOT}/tests/scenarios/upgrade/{file}"))?)?;
        let cluster = Cluster::start(Lab::simulated(3)).await;
        for object in &released {
            cluster.restore(object).await?;
        }
        let opened = eventually("all objects are read", PATIENCE, async || {
            Some(stored(&cluster).await).filter(|opened| opened.len() == released.len())
        })
        .await;
        // The kubelets have begun to report on the pods.
        for (new, old) in opened.iter().zip(&released).filter(|(_, old)| old["kind"] != "Pod") {
            assert!(holds_all_of(new, old), "{} has lost something: {new:#}", name(old));
        }
        cluster
            .ctl("wait pods --field-selector=status.phase=Running --for=condition=Ready --all --timeout=60s")
            .await;

        let (_leader, me) = (cluster.leader("a", &[]).await, cluster.admin());
        for (job, reason) in STATES {
            cluster.until_job_is(job, reason).await;
            me.run(&format!("job status {job}")).await.exits(0);
        }
        holds("nothing is replaced", secs(15), async || {
            let (now, before) = (lasting(&stored(&cluster).await), lasting(&released));
            let changed = Vec::from_iter(
                now.iter()
                    .filter(|own| !before.contains(own))
                    .chain(before.iter().filter(|own| !now.contains(own))),
            );
            ensure!(changed.is_empty(), "{changed:#?}");
            Ok(())
        })
        .await;
        me.run("job history web").await.exits(0).prints(&["1", "2"]);
        me.run("job promote canary").await.exits(0);
        me.run("job revert web 1").await.exits(0);
    }
    Ok(())
}

/// The Jobs of `jobs.yaml`, and how each stands when it is recorded.
const STATES: [(&str, &str); 9] = [
    ("web", "Running"),
    ("canary", "AwaitingPromotion"),
    ("solo", "Running"),
    ("agent", "Running"),
    ("stopped", "Suspended"),
    ("nightly", "Scheduled"),
    ("report", "AwaitingDispatch"),
    ("report-1", "Running"),
    ("once", "Complete"),
];

/// `checkout` is one of the release, in which `cargo build` has run.
async fn record(checkout: PathBuf) -> Result<()> {
    let cluster = Cluster::bare(Lab::simulated(3).definitions(checkout.join("crds"))).await;
    let _controller = cluster.run(
        "released",
        checkout.join("target/debug/drover"),
        &cluster.gateway("drover").await,
        &["controller"],
    );
    let jobs = fs::read_to_string(format!("{ROOT}/tests/scenarios/upgrade/jobs.yaml"))?;
    cluster.submit(&jobs).await;
    cluster.ctl("wait djob/web djob/canary djob/once --for=condition=Ready --timeout=60s").await;
    eventually("the first versions are stable", PATIENCE, async || {
        cluster.ctl("get djob web canary -o jsonpath={..stableRevision}").await.split_whitespace().count()
            == 2
    })
    .await;
    cluster.submit(jobs.replace("updated:1", "updated:2")).await;
    cluster.pod("default", cluster.pods("once").await[0].metadata.name.as_ref().unwrap()).finish(0);
    cluster.ctl("wait djob/web --for=jsonpath={.status.version}=2 --timeout=60s").await;
    for (job, reason) in STATES {
        cluster.until_job_is(job, reason).await;
    }
    eventually("the old pods are gone", PATIENCE, async || {
        !cluster.ctl("get pods").await.contains("Terminating")
    })
    .await;
    let mut objects = stored(&cluster).await;
    objects
        .iter_mut()
        .for_each(|object| drop(object["metadata"].as_object_mut().unwrap().remove("managedFields")));
    let lines = Vec::from_iter(objects.iter().map(Value::to_string)).join(",\n");
    let commit = std::process::Command::new("git")
        .args(["rev-parse", "--short=7", "HEAD"])
        .current_dir(checkout)
        .output()?;
    let file = format!("{ROOT}/tests/scenarios/upgrade/{}.json", String::from_utf8(commit.stdout)?.trim());
    Ok(fs::write(file, format!("[\n{lines}\n]\n"))?)
}
