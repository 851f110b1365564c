//! How long `nomad` takes to read a large fleet through `drover proxy`, beside `kubectl get` for the same.

use std::path::Path;

use anyhow::Result;
use drover_lab::{Lab, Tools, eventually, secs};
use tokio::time::Instant;

use super::{LIMIT, Workload, until_quiet, until_ready};
use crate::Bench;
use crate::api::{Api, JOBS};
use crate::drover::Drover;
use crate::measures::{GET_JOBS, GET_ONE_JOB, GET_PODS, LIST_ALLOCATIONS, LIST_JOBS, READS, SHOW_ONE_JOB};

pub async fn run(bench: &Bench) -> Result<()> {
    let (nomad, jobs) = (Tools::consumer("nomad").await?, bench.size(1000));
    let lab = Lab::simulated(bench.size(100)).isolated().start().await?;
    let drover = Drover::install(&lab, &bench.options.drover).await?;
    let _leader = drover.start_leader(&lab, "leader").await?;
    let (api, workload) = (Api::of(&lab), Workload { count: 10, millicores: 10 });
    api.post_all(JOBS, &Vec::from_iter((0..jobs).map(|number| workload.job(&format!("job{number}-web")))))
        .await?;
    until_ready(&api, &format!("job{}-web", jobs - 1)).await;
    until_quiet(&lab, secs(12)).await?;

    let kubeconfig = lab.inner_kubeconfig("reader")?;
    let command = |program: &Path, line: &str| {
        let mut command = lab.command(program);
        command.args(line.split(' ')).env("KUBECONFIG", &kubeconfig);
        command
    };
    let _proxy = lab.spawn("proxy", command(&bench.options.drover, "proxy"));
    // The first request starts the proxy's watches.
    eventually("the proxy answers", LIMIT, async || lab.output(command(&nomad, "job status job1-web")).await)
        .await;

    let kubectl = lab.tools().path("kubectl");
    for _ in 0..bench.runs(5) {
        for (subject, program, line) in [
            (SHOW_ONE_JOB, &nomad, "job status job1-web"),
            (GET_ONE_JOB, &kubectl, "get pods --selector=drover.dev/job=job1-web"),
            (LIST_JOBS, &nomad, "job status"),
            (GET_JOBS, &kubectl, "get djob"),
            (LIST_ALLOCATIONS, &nomad, "alloc status -t {{.|len}}"),
            (GET_PODS, &kubectl, "get pods"),
        ] {
            let start = Instant::now();
            lab.output(command(program, line)).await?;
            bench.store.add(&READS, subject, start.elapsed().as_secs_f64())?;
        }
    }
    Ok(())
}
