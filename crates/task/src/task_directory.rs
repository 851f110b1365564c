//! The directory that the sidecar shares with one task's container, and with no other.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use drover_api::{
    Task,
    sidecar::{Launch, paths},
};
use serde::{Deserialize, Serialize};

use crate::expand::Variables;

pub const SETTINGS: &str = "settings.json";
/// Holds the variables that the pod has rendered, in files whose order is that of their precedence.
pub const VARIABLES: &str = "variables";

#[derive(Debug, Deserialize, Serialize)]
pub struct Settings {
    pub task: Task,
    pub launch: Launch,
    /// Set if the container names no command.
    pub image: Option<ImageCommand>,
}

/// What an image runs.
#[derive(Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct ImageCommand {
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
}

pub struct TaskDirectory(PathBuf);

impl TaskDirectory {
    /// From inside the task's container.
    pub fn own() -> Self {
        Self(paths::TASK.into())
    }

    /// From the sidecar.
    pub fn of(task: &str) -> Self {
        Self(Path::new(paths::RUN).join("tasks").join(task))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("socket")
    }

    pub fn pid_file(&self) -> PathBuf {
        self.0.join("pid")
    }

    /// Exists once a task that asks for its files has done so.
    pub fn request_mark(&self) -> PathBuf {
        self.0.join("wants-files")
    }

    /// Exists once they are written.
    pub fn files_mark(&self) -> PathBuf {
        self.0.join("has-files")
    }

    pub fn settings(&self) -> Result<Settings> {
        let path = self.0.join(SETTINGS);
        let json = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(serde_json::from_slice(&json)?)
    }

    pub fn variables(&self) -> Result<Variables> {
        let entries = fs::read_dir(self.0.join(VARIABLES)).into_iter().flatten();
        let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        files.retain(|path| path.extension().is_some_and(|extension| extension == "json"));
        files.sort();
        let mut variables = Variables::new();
        for file in files {
            variables.append(&mut serde_json::from_slice(&fs::read(file)?)?);
        }
        Ok(variables)
    }
}
