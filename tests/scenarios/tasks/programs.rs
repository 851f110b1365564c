//! The node's programs, artifacts, host volumes and hooks.

use std::fs;

use anyhow::Result;
use drover_lab::{Image, eventually};

use super::{Fleet, job_file, nomad, services};
use crate::harness::user::homes;

const REPORT: &str = r#"#!/bin/sh
echo "$1 runs as $(id -un)"
echo "git has" $(tail -qn 1 local/first/page local/second/docs/page local/second/link local/second/theme/colour)
touch local/own /tmp/own && echo "it writes to its own directories"
touch /usr/own 2>/dev/null || echo "it cannot write to the node's"
[ -e /etc/passwd ] && [ ! -e /etc/shadow ] && [ ! -e /var/lib/kubelet ] && echo "it sees no credentials"
"#;

/// The second commit's long file is sent as a change to the first's. Prints the archive's digest and the first commit.
const DOWNLOADS: &str = r#"
chmod 644 report.sh; tar czf tools.tar.gz report.sh; sha256sum <tools.tar.gz | cut -c 1-64
git() { command git -c user.name=lab -c user.email=lab@example.test -c protocol.file.allow=always "$@"; }
mkdir cgi-bin; printf '#!/bin/sh\nGIT_HTTP_EXPORT_ALL=1 GIT_PROJECT_ROOT=%s exec git http-backend' "$PWD" >cgi-bin/git
chmod +x cgi-bin/git
git init -q theme; echo green >theme/colour; git -C theme add .; git -C theme commit -qm first
git init -q site; cd site; mkdir docs; seq 5000 >docs/page; git add .; git commit -qm first; git rev-parse --short HEAD
seq 5001 >docs/page; ln -s docs/page link; git submodule -q add ../theme; git add .; git commit -qm second
git tag -am second v2; git gc -q
"#;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs real nodes"]
async fn drivers_volumes_hooks_checks_and_names_work_as_under_nomad() -> Result<()> {
    let fleet = Fleet::start(3).await?;
    for (node, spec) in [("n1", ""), ("n2", "rawExec: true")] {
        fleet.node(node).exec("mkdir", &["/var/lib/ledger"]).await?;
        let volumes = "hostVolumes: {ledger_state: {path: /var/lib/ledger}}";
        fleet.configure_node(node, &format!("{volumes}, {spec}")).await;
    }
    tokio::try_join!(exec(&fleet), host_volumes(&fleet), hooks(&fleet))?;
    fleet.run_job("parcel", &[]).await;
    fleet.admin().run_with(&["job", "dispatch", "parcel", "-"], "sealed").await.exits(0);
    tokio::try_join!(services::checks_and_names(&fleet), nomad::compare(&fleet))?;
    missing_image(&fleet).await?;
    fleet.was_refused_nothing();
    Ok(())
}

async fn exec(fleet: &Fleet) -> Result<()> {
    fs::write(fleet.download("report.sh"), REPORT)?;
    let mut pack = fleet.command("sh");
    pack.args(["-ec", DOWNLOADS]).current_dir(fleet.download(""));
    let printed = fleet.output(pack).await?;
    let (checksum, commit) = printed.trim().split_once('\n').unwrap();
    let commit = format!("--var=commit={commit}");

    fleet.run_job("confined", &["--detach", &commit, &format!("--var=checksum={}", "0".repeat(64))]).await;
    fleet.admin().until_prints("job status confined", &["its digest is", checksum]).await;
    fleet.admin().run("job stop --purge confined").await.exits(0);
    fleet.run_job("confined", &[&commit, &format!("--var=checksum={checksum}")]).await;
    let report = [
        "report runs as nobody",
        "git has 5000 5001 5001 green",
        "it writes to its own directories",
        "it cannot write to the node's",
        "it sees no credentials",
    ];
    fleet.admin().until_prints("alloc logs --job confined", &report).await;
    Ok(())
}

async fn host_volumes(fleet: &Fleet) -> Result<()> {
    for release in ["release=1", "release=2"] {
        fleet.run_job("ledger", &["--var", release]).await;
    }
    assert_eq!(homes(&fleet.until_rolled_out("ledger").await), ["n1", "n2"]);
    for node in ["n1", "n2"] {
        eventually("both releases have written", fleet.patience(), async || {
            let starts = fleet.node(node).exec("cat", &["/var/lib/ledger/starts"]).await?;
            anyhow::ensure!(starts.trim() == format!("{node} 1\n{node} 2"), "{starts}");
            Ok(())
        })
        .await;
    }
    Ok(())
}

/// The job names no entrypoint, so the pod has to ask the image's registry for it.
async fn hooks(fleet: &Fleet) -> Result<()> {
    let image = Image::busybox("localhost:5000/pantry:1")
        .file("/pantry", include_str!("jobs/pantry.sh"))
        .file("/etc/passwd", "root:x:0:0::/:/bin/sh\nsmith:x:1234:1234::/home/smith:/bin/sh\n");
    fleet.import(image.entrypoint(&["/pantry"])).await;
    fleet.run_job("registry", &[]).await;
    fleet.run_job("pantry", &[]).await;
    fleet.until_job_says("pantry", "Complete", &[]).await;
    let pod = fleet.only_pod("pantry").await;
    fleet.until_logs(&pod, "tidy", "work as smith\nwork is done\nstock as root\ntidy as root").await;
    Ok(())
}

async fn missing_image(fleet: &Fleet) -> Result<()> {
    fleet.release().upgrade("tasks.image=localhost:5000/missing:1").await?;
    fleet.admin().run("job stop --purge caller").await.exits(0);
    fleet.admin().run(&format!("job run --detach {}", job_file("caller"))).await.exits(0);
    fleet.admin().until_prints("job status caller", &["drover-task", "localhost:5000/missing:1"]).await;
    Ok(())
}
