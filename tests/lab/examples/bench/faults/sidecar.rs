//! What `drover-task` costs a pod: time at its start, and memory while nothing changes.

use std::fs;

use anyhow::{Context, Result};
use drover_lab::story::Story;
use drover_lab::{Lab, Node, eventually};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::beacons::Beacons;
use super::task::Task;
use super::{LIMIT, SETTLING};
use crate::api::{Api, JOBS};
use crate::measures::{
    FIXED_FILE, LISTENER, PLAIN_POD, PROGRAM, SIDECAR, SIDECAR_MEMORY, SIDECAR_SIZE, SIDECAR_START,
    SIGNALLING_FILE,
};
use crate::{Bench, drover};

pub async fn run(bench: &Bench) -> Result<()> {
    let size = fs::metadata(bench.options.drover.with_file_name("drover-task"))?.len();
    bench.store.add(&SIDECAR_SIZE, PROGRAM, size as f64 / f64::from(1 << 20))?;

    let story = Story::begin(Lab::real(1), &bench.options.drover).await?;
    let (api, beacons) = (Api::of(&story.lab), Beacons::listen(&story.lab.router())?);
    let node = story.lab.node("n1");
    eventually("the node takes work", LIMIT, async || drover::takes_work(&api, 1).await).await;

    let fixed = json!({"name": "conf", "path": "/etc/conf", "writable": true, "template": "fixed"});
    let mut signalling = fixed.clone();
    signalling["template"] = r#"{{ range nomadService "web" }}{{ .Address }}{{ end }}"#.into();
    (signalling["onChange"], signalling["signal"]) = ("Signal".into(), "SIGHUP".into());
    let kinds = [(PLAIN_POD, vec![]), (FIXED_FILE, vec![fixed]), (SIGNALLING_FILE, vec![signalling])];
    for round in 0..bench.runs(5) {
        for (position, (subject, files)) in kinds.iter().enumerate() {
            let task = Task::new(&format!("task-{round}-{position}"), &node);
            let mut job = task.drover_job();
            job["spec"]["groups"][0]["files"] = json!(files);
            let submitted = Instant::now();
            api.post(JOBS, &job).await?;
            let began = beacons.until_at_home(&task).await?;
            bench.store.add(&SIDECAR_START, subject, (began - submitted).as_secs_f64())?;
            if *subject == SIGNALLING_FILE {
                sleep(SETTLING).await;
                bench.store.add(&SIDECAR_MEMORY, SIDECAR, resident(&node, "prepare").await?)?;
                bench.store.add(&SIDECAR_MEMORY, LISTENER, resident(&node, "listen").await?)?;
            }
            api.delete(&format!("{JOBS}/{}", task.job)).await?;
            eventually("the pod has gone", LIMIT, async || {
                node.running().await.iter().all(|pod| pod.namespace != "default")
            })
            .await;
        }
    }
    Ok(())
}

/// The MiB that the node's one `drover-task` with this command has resident.
async fn resident(node: &Node, command: &str) -> Result<f64> {
    let script = format!("grep VmRSS /proc/$(pgrep -f '^[^ ]*drover-task {command}')/status");
    let line = node.exec("sh", &["-c", &script]).await?;
    Ok(line.split_whitespace().nth(1).context("there is no figure")?.parse::<f64>()? / 1024.0)
}
