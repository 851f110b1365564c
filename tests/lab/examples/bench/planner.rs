//! The planner alone. That benchmark is a program of its own, since the lab does not depend on Drover.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use drover_lab::checkout;
use serde::Deserialize;
use tokio::process::Command;

use crate::Bench;

/// One figure, as `make bench-planner` stores it.
#[derive(Deserialize)]
pub struct Row {
    pub what: String,
    pub unit: String,
    pub samples: Vec<f64>,
    /// The most that the median may be.
    pub target: Option<f64>,
}

pub async fn run(bench: &Bench, docs: &Path) -> Result<()> {
    let mut make = Command::new("make");
    // Make would otherwise pass on our own `ONLY`, which names none of that program's parts.
    make.current_dir(checkout::root())
        .args(["bench-planner", "ONLY="])
        .arg(format!("RUNS={}", bench.runs(3)));
    make.arg(format!("OUT={}", std::path::absolute(file(docs))?.display()));
    ensure!(make.status().await.context("cannot run make")?.success(), "make bench-planner failed");
    Ok(())
}

pub fn load(docs: &Path) -> Result<Vec<Row>> {
    let read = || match fs::read(file(docs)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        bytes => anyhow::Ok(serde_json::from_slice(&bytes?)?),
    };
    read().with_context(|| format!("cannot read {}", file(docs).display()))
}

fn file(docs: &Path) -> PathBuf {
    docs.join("performance/planner.json")
}
