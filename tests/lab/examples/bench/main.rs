//! `make bench`: measures Drover and its peers, and writes the results into `docs/performance.md`.
//!
//! Each sample is stored as soon as it is taken, and the report is drawn from what is stored.

mod api;
mod busy;
mod drover;
mod faults;
mod measures;
mod planner;
mod poll;
mod report;
mod samples;
mod usage;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use drover_lab::checkout;
use tokio::runtime::Runtime;

use self::faults::Contender;
use self::measures::Measure;
use self::samples::Store;

/// Measures Drover and its peers on this machine.
#[derive(Parser)]
#[command(name = "bench")]
struct Options {
    /// The release build to measure
    #[arg(long, value_name = "FILE")]
    drover: PathBuf,

    /// Run only these sections
    #[arg(long, value_delimiter = ',', value_name = "SECTIONS")]
    only: Vec<Section>,

    /// Run failover, leader, black-hole and memory only for these
    #[arg(long, value_delimiter = ',')]
    contenders: Vec<Contender>,

    /// Samples of each figure, in place of its own number
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    runs: Option<u16>,

    /// Keep the samples, the page and its charts here, and not in docs/
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// Divide the nodes and pods by this, to try the benchmarks out. The figures then mean nothing
    #[arg(long, requires = "out", value_parser = clap::value_parser!(u16).range(1..=20))]
    shrink: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Section {
    /// Includes the failover with no spare, and the failed requests
    Failover,
    Leader,
    BlackHole,
    Memory,
    InPods,
    TwoOfThree,
    Cuts,
    Blips,
    KubeletLog,
    Sidecar,
    MassDeath,
    Watching,
    Rate,
    DeploymentRate,
    Latency,
    Load,
    Unplaceable,
    Dispatches,
    NomadApi,
    Page,
    /// Includes writes
    Scale,
    Writes,
    Rest,
    Planner,
    /// Measures nothing; the report is drawn after any section
    Report,
}

/// What every section works with.
struct Bench {
    options: Options,
    store: Store,
    runtime: Runtime,
    failures: Mutex<Vec<String>>,
}

impl Bench {
    fn wants(&self, section: Section) -> bool {
        self.options.only.is_empty() || self.options.only.contains(&section)
    }

    fn runs(&self, usual: usize) -> usize {
        self.options.runs.map_or(usual, usize::from)
    }

    fn size(&self, full: usize) -> usize {
        full.div_ceil(self.options.shrink.map_or(1, usize::from))
    }

    /// Prints how the stored samples of these measures compare with their targets.
    fn print_results(&self, measures: &[Measure]) {
        let samples = self.store.load().expect("the samples were readable at the start");
        for measure in measures {
            for result in report::results(measure, &samples) {
                println!("{result}");
            }
        }
    }

    /// Runs one piece of work to its end. An error or a panic is noted, and costs no other piece.
    fn attempt<T>(&self, what: &str, work: impl Future<Output = Result<T>>) -> Option<T> {
        println!("{what} begins");
        let start = Instant::now();
        let cause = match catch_unwind(AssertUnwindSafe(|| self.runtime.block_on(work))) {
            Ok(Ok(value)) => {
                println!("{what} took {:.0} s", start.elapsed().as_secs_f64());
                return Some(value);
            }
            Ok(Err(error)) => format!("{error:#}"),
            Err(_) => "it panicked".to_owned(),
        };
        eprintln!("{what} failed: {cause}");
        self.failures.lock().unwrap().push(format!("{what}: {cause}"));
        None
    }
}

fn main() -> ExitCode {
    let failures = run(Options::parse()).unwrap_or_else(|error| vec![format!("{error:#}")]);
    for failure in &failures {
        eprintln!("Failed: {failure}");
    }
    if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Returns what failed. A missed target is a result, and no failure.
fn run(mut options: Options) -> Result<Vec<String>> {
    let docs = options.out.clone().unwrap_or_else(|| checkout::root().join("docs"));
    if options.only != [Section::Report] {
        let drover = options.drover.canonicalize();
        options.drover = drover.with_context(|| format!("cannot find {}", options.drover.display()))?;
    }
    let bench =
        Bench { store: Store::open(&docs)?, runtime: Runtime::new()?, failures: Mutex::default(), options };
    faults::run(&bench);
    busy::run(&bench);
    if bench.wants(Section::Planner) {
        bench.attempt("planner", planner::run(&bench, &docs));
    }
    report::write(&bench.store.load()?, &planner::load(&docs)?, &docs)?;
    Ok(bench.failures.into_inner()?)
}
