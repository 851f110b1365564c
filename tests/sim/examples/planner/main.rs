//! `make bench-planner`: times the controller's engine with no API server. `docs/performance.md` has the method.
//!
//! Each trial is a process of its own, so that it starts with an empty heap and has its own peak memory.

mod api_server;
mod cluster;
mod fleet;
mod parts;
mod placements;
mod trial;

use std::{
    fs,
    path::PathBuf,
    process::{Command, ExitCode, Stdio},
};

use clap::{Parser, ValueEnum, builder::PossibleValuesParser};
use serde::{Deserialize, Serialize};

use self::trial::{Figures, Trial};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Times the controller's engine with no API server.
#[derive(Parser)]
struct Options {
    /// Run only these parts
    #[arg(long, value_delimiter = ',', value_name = "PARTS")]
    only: Vec<Part>,

    /// How many times each trial is run
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,

    /// Store the figures in this JSON file. Those of the parts that are not run stay in it
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Run only this trial, once and in this process, and print its figures as JSON. This suits a profiler
    #[arg(long, value_parser = PossibleValuesParser::new(parts::all_trials().iter().map(|trial| trial.name)))]
    trial: Option<String>,

    /// Divide the nodes and pods by this, to try the benchmark out. The figures then mean nothing
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=100))]
    shrink: u16,
}

#[derive(Clone, Copy, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    /// 150,000 instances in Jobs of 100 to 1,000
    Mixed,
    /// 5,000 Jobs of 30
    Small,
    /// 15 Jobs of 10,000
    Large,
    /// Spreads and anti-affinity, against a plain Job
    Spread,
    /// Ten times the pods, or the cluster
    Tenfold,
    /// The costliest regular expression that a template may have
    Regexp,
}

/// One figure.
#[derive(Deserialize, Serialize)]
struct Row {
    part: Part,
    what: String,
    unit: String,
    samples: Vec<f64>,
    /// The most that the median may be.
    target: Option<f64>,
}

/// Runs the trials of one part, and prints each row as soon as it is measured.
struct Bench<'a> {
    options: &'a Options,
    part: Part,
    rows: Vec<Row>,
}

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(name) = &options.trial {
        let trial = parts::all_trials().into_iter().find(|trial| trial.name == name).unwrap();
        println!("{}", serde_json::to_string_pretty(&trial.divided_by(options.shrink).run()).unwrap());
        return ExitCode::SUCCESS;
    }

    let mut stored: Vec<Row> = match options.out.as_ref().filter(|path| path.exists()) {
        Some(path) => serde_json::from_slice(&fs::read(path).unwrap()).expect("--out holds no figures"),
        None => Vec::new(),
    };
    let mut status = ExitCode::SUCCESS;
    println!("{:>9} {:<4} {:>19}  {:<12} what", "median", "", "range", "target");
    for &part in if options.only.is_empty() { Part::value_variants() } else { &options.only } {
        let mut bench = Bench { options: &options, part, rows: Vec::new() };
        if let Err(trial) = parts::measure(&mut bench) {
            eprintln!("The trial {trial} has failed.");
            status = ExitCode::FAILURE;
            continue;
        }
        stored.retain(|row| row.part != part);
        stored.extend(bench.rows);
        stored.sort_by_key(|row| row.part);
        if let Some(path) = &options.out {
            fs::write(path, serde_json::to_string_pretty(&stored).unwrap() + "\n")
                .expect("cannot write --out");
        }
    }
    status
}

/// The name of a trial that has failed.
type Failed = &'static str;

impl Bench<'_> {
    fn run(&self, trial: Trial) -> Result<Vec<Figures>, Failed> {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--trial", trial.name, "--shrink", &self.options.shrink.to_string()]);
        command.stderr(Stdio::inherit());
        // A trial that panics says why, and prints no figures.
        let run_once = |_| serde_json::from_slice(&command.output().unwrap().stdout).map_err(|_| trial.name);
        (0..self.options.runs).map(run_once).collect()
    }

    fn add(&mut self, what: &str, unit: &str, target: Option<f64>, mut samples: Vec<f64>) {
        samples.sort_by(f64::total_cmp);
        let last = samples.len() - 1;
        let median = samples[last / 2].midpoint(samples[last.div_ceil(2)]);
        let range = format!("{:.2} to {:.2}", samples[0], samples[last]);
        let result = match target {
            Some(most) if median <= most => format!("{most}: met"),
            Some(most) => format!("{most}: MISSED"),
            None => String::new(),
        };
        println!("{median:>9.2} {unit:<4} {range:>19}  {result:<12} {what}");
        let samples = samples.iter().map(|sample| (sample * 1000.0).round() / 1000.0).collect();
        self.rows.push(Row {
            part: self.part,
            what: what.to_owned(),
            unit: unit.to_owned(),
            samples,
            target,
        });
    }
}
