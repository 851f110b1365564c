//! The benchmark's parts: which trials each runs, which rows it makes of them, and their targets.

use std::time::Instant;

use drover_template::pattern;

use super::{
    Bench, Failed, Part,
    fleet::{Rule, Sizes},
    trial::{Figures, Trial},
};

const MOST_SECONDS_FROM_EMPTY: f64 = 5.0;
const MOST_MILLISECONDS_FOR_A_LOSS: f64 = 10.0;
const MOST_MEBIBYTES: f64 = 512.0;
const MOST_TIMES_A_PLAIN_JOB: f64 = 3.0;
const MOST_TIMES_FOR_TENFOLD: f64 = 12.0;
const MOST_MILLISECONDS_FOR_A_REGEXP: f64 = 50.0;

/// 5,000 nodes and 150,000 instances. A group can have no more than 10,000.
const fn full_size(name: &'static str, sizes: Sizes, starts_pods: bool) -> Trial {
    Trial { name, nodes: 5000, sizes, rule: None, starts_pods }
}

const MIXED_JOBS: Sizes = Sizes::Mixed(150_000);
const SMALL_JOBS: Sizes = Sizes::Equal { jobs: 5000, each: 30 };
const LARGE_JOBS: Sizes = Sizes::Equal { jobs: 15, each: 10_000 };
const MIXED: [Trial; 2] =
    [full_size("mixed", MIXED_JOBS, false), full_size("mixed-running", MIXED_JOBS, true)];
const SMALL: [Trial; 2] =
    [full_size("small", SMALL_JOBS, false), full_size("small-running", SMALL_JOBS, true)];
const LARGE: [Trial; 2] =
    [full_size("large", LARGE_JOBS, false), full_size("large-running", LARGE_JOBS, true)];

/// Each Job has one pod for each node, which is the most that anti-affinity allows.
const fn with_rule(name: &'static str, rule: Rule) -> Trial {
    Trial { rule: Some(rule), ..plain(name, 2000, 5, 2000) }
}

const WITHOUT_RULE: Trial = with_rule("plain", Rule::Plain);
const WITH_RULES: [(&str, Trial); 4] = [
    ("A spread by host", with_rule("spread-by-host", Rule::SpreadByHost)),
    ("A topology spread by zone", with_rule("topology-by-zone", Rule::TopologyByZone)),
    ("A topology spread by host", with_rule("topology-by-host", Rule::TopologyByHost)),
    ("Anti-affinity by host", with_rule("anti-affinity", Rule::AntiAffinity)),
];

const fn plain(name: &'static str, nodes: usize, jobs: u16, each: u16) -> Trial {
    Trial { name, nodes, sizes: Sizes::Equal { jobs, each }, rule: Some(Rule::Plain), starts_pods: false }
}

const TENFOLD: [(&str, [Trial; 2]); 4] = [
    ("pods, in one Job", [plain("one-job", 2000, 1, 1000), plain("one-job-x10", 2000, 1, 10_000)]),
    ("pods, in 20 Jobs", [plain("twenty-jobs", 2000, 20, 300), plain("twenty-jobs-x10", 2000, 20, 3000)]),
    ("pods, in more Jobs", [plain("more-jobs", 2000, 200, 30), plain("more-jobs-x10", 2000, 2000, 30)]),
    ("cluster", [plain("cluster", 500, 100, 50), plain("cluster-x10", 5000, 1000, 50)]),
];

pub fn all_trials() -> Vec<Trial> {
    let mut trials = [MIXED, SMALL, LARGE].concat();
    trials.push(WITHOUT_RULE);
    trials.extend(WITH_RULES.map(|(_, trial)| trial));
    trials.extend(TENFOLD.into_iter().flat_map(|(_, pair)| pair));
    trials
}

pub fn measure(bench: &mut Bench) -> Result<(), Failed> {
    match bench.part {
        Part::Mixed => full_cluster(bench, "Jobs of 100 to 1,000", MIXED),
        Part::Small => full_cluster(bench, "5,000 Jobs of 30", SMALL),
        Part::Large => full_cluster(bench, "15 Jobs of 10,000", LARGE),
        Part::Spread => spread(bench),
        Part::Tenfold => tenfold(bench),
        Part::Regexp => regexp(bench),
    }
}

fn full_cluster(bench: &mut Bench, jobs: &str, trials: [Trial; 2]) -> Result<(), Failed> {
    let placed = bench.run(trials[0])?;
    let stepping = each(&placed, |run| run.stepping);
    bench.add(
        &format!("{jobs}: from empty until each has a pod"),
        "s",
        Some(MOST_SECONDS_FROM_EMPTY),
        stepping,
    );
    bench.add(
        &format!("{jobs}: taking in the replies meanwhile"),
        "s",
        None,
        each(&placed, |run| run.observing),
    );

    let running = bench.run(trials[1])?;
    bench.add(
        &format!("{jobs}: from empty until all are registered"),
        "s",
        None,
        each(&running, |run| run.stepping),
    );
    let losses = running.iter().flat_map(|run| &run.losses).map(|loss| loss.milliseconds).collect();
    bench.add(&format!("{jobs}: one node's loss"), "ms", Some(MOST_MILLISECONDS_FOR_A_LOSS), losses);
    bench.add(&format!("{jobs}: peak memory"), "MiB", Some(MOST_MEBIBYTES), each(&running, |run| run.memory));
    Ok(())
}

fn spread(bench: &mut Bench) -> Result<(), Failed> {
    let plain = bench.run(WITHOUT_RULE)?;
    bench.add(
        "A plain Job: time for each pod",
        "µs",
        None,
        each(&plain, |run| run.stepping * 1e6 / run.pods as f64),
    );
    for (rule, trial) in WITH_RULES {
        let ratios = time_ratios(&bench.run(trial)?, &plain);
        bench.add(&format!("{rule}, against a plain Job"), "×", Some(MOST_TIMES_A_PLAIN_JOB), ratios);
    }
    Ok(())
}

fn tenfold(bench: &mut Bench) -> Result<(), Failed> {
    for (what, [base, tenfold]) in TENFOLD {
        let base = bench.run(base)?;
        let ratios = time_ratios(&bench.run(tenfold)?, &base);
        bench.add(&format!("Ten times the {what}"), "×", Some(MOST_TIMES_FOR_TENFOLD), ratios);
    }
    Ok(())
}

/// A template is not charged for these classes, since the regex library is known not to fold their case in full.
/// If it did, this would take seconds.
fn regexp(bench: &mut Bench) -> Result<(), Failed> {
    let source = format!("(?i){}", r"[\W\S]{0}".repeat(100));
    let mut times = Vec::new();
    for _ in 0..bench.options.runs {
        let start = Instant::now();
        pattern::compile(&source, &mut 6000).unwrap();
        times.push(start.elapsed().as_secs_f64() * 1000.0);
    }
    let what = "Compiling a regexp of 100 wide classes that ignore case";
    bench.add(what, "ms", Some(MOST_MILLISECONDS_FOR_A_REGEXP), times);
    Ok(())
}

fn each(runs: &[Figures], figure: impl Fn(&Figures) -> f64) -> Vec<f64> {
    runs.iter().map(figure).collect()
}

fn time_ratios(runs: &[Figures], baselines: &[Figures]) -> Vec<f64> {
    runs.iter().zip(baselines).map(|(run, baseline)| run.stepping / baseline.stepping).collect()
}
