//! Keeps the samples in `performance/samples.json`, so that sections can be run at different times.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io, thread};

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::measures::Measure;

/// By measure, and then by subject.
#[derive(Default, Serialize, Deserialize)]
pub struct Samples(BTreeMap<String, BTreeMap<String, Series>>);

/// The samples of one figure, all from one run of the benchmarks.
#[derive(Default, Serialize, Deserialize)]
pub struct Series {
    pub day: String,
    pub machine: String,
    pub values: Vec<f64>,
}

pub struct Store {
    path: PathBuf,
    day: String,
    machine: String,
    /// The series whose old samples this run has replaced.
    begun: Mutex<BTreeSet<(&'static str, &'static str)>>,
}

impl Samples {
    pub fn get(&self, measure: &Measure, subject: &str) -> Option<&Series> {
        self.0.get(measure.key)?.get(subject).filter(|series| !series.values.is_empty())
    }

    /// The subjects of a measure that have samples.
    pub fn of(&self, measure: &Measure) -> Vec<(&'static str, &Series)> {
        measure.subjects.iter().filter_map(|&subject| Some((subject, self.get(measure, subject)?))).collect()
    }

    pub fn machines(&self) -> BTreeSet<&str> {
        self.0.values().flat_map(BTreeMap::values).map(|series| series.machine.as_str()).collect()
    }
}

impl Series {
    pub fn median(&self) -> f64 {
        let mut sorted = self.values.clone();
        sorted.sort_by(f64::total_cmp);
        f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
    }

    pub fn least(&self) -> f64 {
        self.values.iter().copied().fold(f64::INFINITY, f64::min)
    }

    pub fn most(&self) -> f64 {
        self.values.iter().copied().fold(f64::NEG_INFINITY, f64::max)
    }
}

impl Store {
    pub fn open(docs: &Path) -> Result<Self> {
        let dir = docs.join("performance");
        fs::create_dir_all(&dir).with_context(|| format!("cannot create {}", dir.display()))?;
        let day = Timestamp::now().strftime("%Y-%m-%d").to_string();
        let store =
            Self { path: dir.join("samples.json"), day, machine: machine()?, begun: Mutex::default() };
        // A damaged file should end the run before anything is measured.
        store.load()?;
        Ok(store)
    }

    pub fn load(&self) -> Result<Samples> {
        let read = || match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Samples::default()),
            bytes => anyhow::Ok(serde_json::from_slice(&bytes?)?),
        };
        read().with_context(|| format!("cannot read {}", self.path.display()))
    }

    /// Stores a sample. The first of a series replaces those of earlier runs.
    pub fn add(&self, measure: &Measure, subject: &'static str, value: f64) -> Result<()> {
        println!("  {} [{subject}]: {value:.2} {}", measure.key, measure.unit);
        let mut begun = self.begun.lock().unwrap();
        let mut samples = self.load()?;
        let series =
            samples.0.entry(measure.key.to_owned()).or_default().entry(subject.to_owned()).or_default();
        if begun.insert((measure.key, subject)) {
            *series = Series { day: self.day.clone(), machine: self.machine.clone(), values: Vec::new() };
        }
        series.values.push((value * 1000.0).round() / 1000.0);
        let draft = self.path.with_extension("draft");
        fs::write(&draft, serde_json::to_string_pretty(&samples)? + "\n")?;
        Ok(fs::rename(draft, &self.path)?)
    }
}

fn machine() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or(std::env::consts::ARCH, |(_, name)| name);
    let memory = crate::usage::mebibytes("/proc/meminfo", "MemTotal:")? / 1024.0;
    Ok(format!("{} {model} cores with {memory:.0} GiB", thread::available_parallelism()?))
}
