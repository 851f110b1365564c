//! The planner benchmark, which `make bench-planner` runs. [`trial`] says what is timed.
//!
//! Each trial is a process of its own, so that it starts with an empty heap and has its own peak memory.

mod fleet;
mod trial;

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use drover_template::pattern;
use serde::Serialize;

use self::{
    fleet::Sizes,
    trial::{Figures, Trial},
};

const WHOLE: usize = usize::MAX;
const MIXED: Trial = Trial { nodes: 5000, sizes: Sizes::Mixed(150_000), allowance: WHOLE, losses: 9 };
/// The controller lets one Job have this many writes in flight.
const SHARE: usize = 24;
const PACED: Trial = Trial { allowance: SHARE, losses: 0, ..MIXED };
const HUGE: Trial = Trial { sizes: Sizes::Equal { jobs: 3, each: 50_000 }, losses: 3, ..MIXED };
const SMALL: Trial = Trial { sizes: Sizes::Equal { jobs: 5000, each: 30 }, ..MIXED };
/// What nodes, pods and Jobs are each multiplied from.
const BASE: Trial =
    Trial { nodes: 2000, sizes: Sizes::Equal { jobs: 20, each: 300 }, allowance: WHOLE, losses: 0 };
const MORE_PODS: Trial = Trial { sizes: Sizes::Equal { jobs: 20, each: 3000 }, ..BASE };
/// What is ten times as much in the second trial as in the first.
const TENFOLD: [(&str, Trial, Trial); 4] = [
    ("nodes", BASE, Trial { nodes: 20_000, ..BASE }),
    ("pods", BASE, MORE_PODS),
    ("pods, 24 to a plan", Trial { allowance: SHARE, ..BASE }, Trial { allowance: SHARE, ..MORE_PODS }),
    ("Jobs", BASE, Trial { sizes: Sizes::Equal { jobs: 200, each: 30 }, ..BASE }),
];

/// The targets: for placing from empty in seconds, for a loss in milliseconds, and for ten times the work.
const PLACING: f64 = 5.0;
const LOSS: f64 = 20.0;
const GROWTH: f64 = 12.0;

#[derive(clap::Parser)]
pub struct Options {
    /// How many times each trial is run
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Where to write the figures as JSON
    #[arg(long)]
    out: Option<PathBuf>,
    /// Run only this trial, which is given as JSON, in this process
    #[arg(long)]
    trial: Option<String>,
}

#[derive(Serialize)]
struct Measure {
    what: String,
    unit: &'static str,
    median: f64,
    min: f64,
    max: f64,
    samples: usize,
    /// An upper bound.
    target: Option<f64>,
}

#[derive(Serialize)]
struct Report {
    #[serde(skip)]
    runs: u8,
    measures: Vec<Measure>,
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let Options { runs, out, trial } = clap::Parser::parse();
    if let Some(trial) = trial {
        let figures = serde_json::from_str::<Trial>(&trial).expect("the trial is not valid").run();
        return println!("{}", serde_json::to_string(&figures).unwrap());
    }
    let mut report = Report { runs, measures: Vec::new() };
    println!("{:>9} {:>19} {:<5} {:<12} what", "median", "range", "unit", "target");
    report.cluster("Jobs of 100 to 1,000", MIXED);
    let paced = report.repeat(PACED).into_iter().map(|it| it.placing.as_secs_f64());
    report.add("Jobs of 100 to 1,000: placed from empty, 24 to a plan", "s", Some(PLACING), paced);
    report.cluster("5,000 Jobs of 30", SMALL);
    report.cluster("3 Jobs of 50,000", HUGE);
    report.scaling();
    report.patterns();
    out.iter().for_each(|path| report.write(path));
}

impl Report {
    fn repeat(&self, trial: Trial) -> Vec<Figures> {
        (0..self.runs).map(|_| run(trial)).collect()
    }

    fn cluster(&mut self, jobs: &str, trial: Trial) {
        let all = self.repeat(trial);
        let placing = all.iter().map(|it| it.placing.as_secs_f64());
        let losses = all.iter().flat_map(|it| &it.losses).map(|it| it.as_secs_f64() * 1000.0);
        self.add(&format!("{jobs}: placed from empty"), "s", Some(PLACING), placing);
        self.add(&format!("{jobs}: one node's loss replanned"), "ms", Some(LOSS), losses);
        self.add(&format!("{jobs}: peak memory"), "MiB", None, all.iter().map(|it| it.memory));
    }

    fn scaling(&mut self) {
        for (name, base, tenfold) in TENFOLD {
            let pairs = Vec::from_iter((0..self.runs).map(|_| (run(base), run(tenfold))));
            let time = pairs.iter().map(|(base, it)| it.placing.div_duration_f64(base.placing));
            let memory = pairs.iter().map(|(base, it)| it.memory / base.memory);
            self.add(&format!("Ten times the {name}: time to place"), "x", Some(GROWTH), time);
            self.add(&format!("Ten times the {name}: memory"), "x", Some(GROWTH), memory);
        }
    }

    /// These classes are not charged for, since the regex library is known not to fold them in full. If
    /// it did, this would take seconds.
    fn patterns(&mut self) {
        let source = format!("(?i){}", r"[\W\S]{0}".repeat(100));
        let times = (0..self.runs).map(|_| {
            let start = Instant::now();
            pattern::compile(&source, &mut 6000).unwrap();
            start.elapsed().as_secs_f64() * 1000.0
        });
        self.add("Compiling a regexp of 100 wide classes that ignore case", "ms", Some(50.0), times);
    }

    fn add(
        &mut self,
        what: &str,
        unit: &'static str,
        target: Option<f64>,
        samples: impl IntoIterator<Item = f64>,
    ) {
        let mut samples = Vec::from_iter(samples);
        samples.sort_by(f64::total_cmp);
        let last = samples.len() - 1;
        let (min, median, max) =
            (samples[0], samples[last / 2].midpoint(samples[last.div_ceil(2)]), samples[last]);
        let verdict = target.map(|it| format!("{it}: {}", if median <= it { "met" } else { "MISSED" }));
        let (range, verdict) = (format!("{min:.2} to {max:.2}"), verdict.unwrap_or_default());
        println!("{median:>9.2} {range:>19} {unit:<5} {verdict:<12} {what}");
        self.measures.push(Measure {
            what: what.to_owned(),
            unit,
            median,
            min,
            max,
            samples: samples.len(),
            target,
        });
    }

    fn write(&self, path: &Path) {
        let json = serde_json::to_string_pretty(self).unwrap();
        std::fs::write(path, json).unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
    }
}

fn run(trial: Trial) -> Figures {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--trial", &serde_json::to_string(&trial).unwrap()]).stderr(Stdio::inherit());
    let output = command.output().unwrap();
    assert!(output.status.success(), "a trial has failed");
    serde_json::from_slice(&output.stdout).unwrap()
}
