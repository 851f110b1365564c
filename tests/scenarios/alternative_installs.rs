//! The ways to install Drover other than Helm. Each must end in a controller that does the main job.
//!
//! Tests start in the order of their names. These come first, since their builds hold cargo's lock for
//! minutes, and the scenarios on real nodes need that lock to build their image.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use drover::api::NodePhase;
use drover_lab::{Lab, Release, checkout, eventually};

use crate::{
    harness::{Cluster, DROVER, Manifest, PATIENCE, ROOT},
    invariants::node_of,
};

const LIBRARIES: [&str; 6] =
    ["drover-api", "drover-core", "drover-jobspec", "drover-ops", "drover-task", "drover-template"];

#[tokio::test]
async fn the_plain_manifests_grant_all_that_the_controller_needs_and_little_else() -> Result<()> {
    let cluster = Cluster::bare(Lab::simulated(3).lease_seconds(8).controller_manager().scheduler()).await;
    let (crds, manifests) = (format!("{ROOT}/crds"), format!("{ROOT}/deploy/drover.yaml"));
    cluster.run_kubectl(&["apply", "-f", &crds, "-f", &manifests]).await;
    cluster.until_established().await;
    let release = cluster.release();
    let replica =
        eventually("a replica is ready", PATIENCE, async || release.replicas().await.ok()?.pop()).await;
    let _controller = release.stand_in(&replica, DROVER.as_ref(), &release.gateway(&replica).await);

    recovers_from_a_dead_node(&cluster, &replica.node).await;
    cluster.submit(Manifest::service("web", 2).container("image: example.test/app:2")).await;
    cluster.until_job_is("web", "Running").await;
    cluster.settle().await;
    assert_eq!(cluster.forbidden_to(Release::USER), [""; 0]);

    for (verb, resource) in [("get", "secrets"), ("update", "nodes"), ("update", "jobs.drover.dev")] {
        let answer = cluster.kubectl(&["auth", "can-i", verb, resource, "-A", "--as", Release::USER]).await;
        assert!(answer.is_err(), "Drover may {verb} {resource}");
    }
    cluster.run_kubectl(&["auth", "can-i", "create", "pods", "-A", "--as", Release::USER]).await;

    // Removing Drover as the manifests say spares whatever else is in its namespace.
    let text = fs::read_to_string(&manifests)?;
    let selector =
        text.lines().find(|line| line.starts_with("# Remove with:")).and_then(|line| line.split('\'').nth(1));
    let removed = cluster
        .run_kubectl(&["delete", "-f", &manifests, "-l", selector.expect("a selector"), "-o=name"])
        .await;
    assert!(removed.contains("deployment.apps/drover") && !removed.contains("namespace/"), "{removed}");
    Ok(())
}

#[tokio::test]
async fn cargo_installs_a_working_drover_from_the_packaged_crate() -> Result<()> {
    let cluster = Cluster::bare(Lab::simulated(3).lease_seconds(8)).await;
    let mut package = checkout::cargo("install")?;
    package.args(["package", "--locked", "--no-verify", "--allow-dirty", "--package=drover"]);
    run(package.args(LIBRARIES.map(|library| format!("--package={library}"))))?;

    let sources = cluster.dir().join("sources");
    fs::create_dir(&sources)?;
    let mut args = vec![format!("--path={}", extract("drover", &sources)?.display())];
    // The packaged libraries stand in for those that a registry would serve.
    for library in LIBRARIES {
        args.push(format!("--config=patch.crates-io.{library}.path={:?}", extract(library, &sources)?));
    }
    let drover = cargo_install(&cluster, "package", &args)?;
    fs::remove_dir_all(sources)?;
    does_the_main_job_alone(&cluster, &drover).await
}

#[tokio::test]
async fn cargo_installs_a_working_drover_from_a_git_url() -> Result<()> {
    let cluster = Cluster::bare(Lab::simulated(3).lease_seconds(8)).await;
    let (repository, commit_time) = commit_the_working_tree()?;
    let mut args = vec![format!("--git=file://{}", repository.display())];
    // Cargo takes the files in its own checkouts for unchanged, whatever their commit, and would reuse an earlier
    // run's build. A setting that differs for each commit, and changes no behaviour, makes it build again.
    for package in LIBRARIES.into_iter().chain(["drover"]) {
        args.push(format!("--config=profile.dev.package.{package}.codegen-units={commit_time}"));
    }
    let drover = cargo_install(&cluster, "git", &args)?;
    does_the_main_job_alone(&cluster, &drover).await
}

/// Unpacks what `cargo package` has made of a crate, and returns its directory.
fn extract(package: &str, parent: &Path) -> Result<PathBuf> {
    let name = format!("{package}-{}", env!("CARGO_PKG_VERSION"));
    let archive = checkout::target_dir("install")?.join(format!("package/{name}.crate"));
    // With the archive's own, fixed times, cargo would take an earlier run's build for this one's.
    run(Command::new("tar").args(["--extract", "--touch", "--file"]).arg(archive).current_dir(parent))?;
    Ok(parent.join(name))
}

/// A repository of its own, so that what is tested is the files as they are, committed or not.
fn commit_the_working_tree() -> Result<(PathBuf, u32)> {
    let repository = checkout::target_dir("install")?.join("drover.git");
    fs::create_dir_all(&repository)?;
    let git = |args: &[&str]| {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).current_dir(ROOT);
        git.env("GIT_DIR", &repository).env("GIT_WORK_TREE", ROOT);
        run(git.args(["-c", "user.name=Test", "-c", "user.email=test@example.test"]).args(args))
    };
    git(&["init"])?;
    git(&["add", "--all"])?;
    if git(&["diff", "--cached", "--quiet"]).is_err() {
        git(&["commit", "--message=Copy the working tree"])?;
    }
    let commit_time = git(&["log", "-1", "--format=%ct"])?.trim().parse()?;
    Ok((repository, commit_time))
}

fn cargo_install(cluster: &Cluster, purpose: &str, source: &[String]) -> Result<PathBuf> {
    let mut cargo = checkout::cargo(&format!("install/from-{purpose}"))?;
    cargo.args(["install", "--debug", "--locked", "--root"]).arg(cluster.dir()).args(source);
    // A profile of its own keeps this build of the crates apart from the checkout's, which in CI has no
    // debug information either.
    for package in LIBRARIES.into_iter().chain(["drover"]) {
        for setting in ["debug=false", "debug-assertions=false"] {
            cargo.arg(format!("--config=profile.dev.package.{package}.{setting}"));
        }
    }
    run(&mut cargo)?;
    Ok(cluster.dir().join("bin/drover"))
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Takes even the CRDs from the binary, which runs outside the checkout.
async fn does_the_main_job_alone(cluster: &Cluster, drover: &Path) -> Result<()> {
    let command = |subcommand| {
        let mut command = cluster.command(drover);
        command.arg(subcommand).current_dir(cluster.dir());
        command
    };
    cluster.submit(String::from_utf8(command("crds").output()?.stdout)?).await;
    cluster.until_established().await;

    let mut controller = command("controller");
    controller.env("KUBECONFIG", cluster.gateway("drover").await.kubeconfig());
    let _controller = cluster.spawn("drover", controller);
    recovers_from_a_dead_node(cluster, "n1").await;
    Ok(())
}

async fn recovers_from_a_dead_node(cluster: &Cluster, spared: &str) {
    for node in cluster.nodes() {
        cluster.until_node_is(node.name(), NodePhase::Ready).await;
    }
    cluster.submit(Manifest::service("web", 3)).await;
    cluster.until_job_is("web", "Running").await;

    let pods = cluster.pods("web").await;
    let victim =
        pods.iter().map(|pod| node_of(pod)).find(|&node| node != spared).expect("pods should spread");
    cluster.node(victim).kill().await;
    cluster.until_node_is(victim, NodePhase::Down).await;
    let catalog = cluster.settle().await.registrations;
    assert_eq!(catalog.len(), 3);
    assert!(catalog.iter().all(|registration| registration.spec.node_name.as_deref() != Some(victim)));
}
