//! The repository that the lab is part of, and builds of Drover from it.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::real::shared_libraries;

/// The repository's top directory.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the lab is in tests/lab")
}

/// A directory for one kind of build, inside the target directory of the running test or example.
pub fn target_dir(purpose: &str) -> Result<PathBuf> {
    Ok(build_dir()?.join(purpose))
}

fn build_dir() -> Result<PathBuf> {
    // TARGET/PROFILE/{deps,examples}/PROGRAM
    let program = env::current_exe()?;
    Ok(program.ancestors().nth(3).context("not running from a target directory")?.to_owned())
}

/// Cargo, set to reuse the dependencies that are already compiled, but to put what it makes in
/// [`target_dir`], so that it never replaces the binary that other tests are running.
pub fn cargo(purpose: &str) -> Result<Command> {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(root());
    command.env("CARGO_BUILD_BUILD_DIR", build_dir()?).env("CARGO_TARGET_DIR", target_dir(purpose)?);
    // Cargo gave us these. Build scripts watch them, and would take them for a reason to run again.
    for (name, _) in env::vars_os() {
        let starts_with = |prefix| name.to_string_lossy().starts_with(prefix);
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].into_iter().any(starts_with) {
            command.env_remove(name);
        }
    }
    Ok(command)
}

/// Builds `drover` and `drover-task` beside it as `make image` does, but unoptimised, and checks that they load
/// no library. Returns the former.
pub async fn static_binary() -> Result<PathBuf> {
    static_program("drover-task").await?;
    static_program("drover").await
}

pub async fn static_program(name: &str) -> Result<PathBuf> {
    let mut build = cargo("static")?;
    build.args(["rustc", "--quiet", "--locked", "--bin", name, "--", "-C", "target-feature=+crt-static"]);
    // Every node unpacks its own copy.
    build.args(["-C", "strip=symbols"]);
    let status = tokio::process::Command::from(build).status().await.context("cannot run cargo")?;
    ensure!(status.success(), "cannot build a static {name}");
    let binary = target_dir("static")?.join("debug").join(name);
    let libraries = shared_libraries(&binary);
    ensure!(libraries.is_empty(), "{} is not static: it loads {libraries:?}", binary.display());
    Ok(binary)
}
