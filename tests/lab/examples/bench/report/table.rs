//! Writes the samples as tables, and judges them against their targets.

use std::fmt;

use super::{number, quantity};
use crate::measures::{Bound, Measure, Reading, TABLES, Target};
use crate::planner;
use crate::samples::{Samples, Series};

const NOT_MEASURED: &str = "not measured";

/// How one figure compares with its target.
pub struct TargetResult {
    figure: String,
    target: String,
    /// The reading, unless that is the figure's median.
    reading: Option<String>,
    /// `None` if the figure has not been measured.
    is_met: Option<bool>,
}

pub fn results(measure: &Measure, samples: &Samples) -> Vec<TargetResult> {
    measure.targets.iter().map(|target| judge(measure, target, samples)).collect()
}

pub fn of_measures(measures: &[Measure], samples: &Samples) -> String {
    let mut table = header(&["measure", "of", "median", "range", "samples", "target", "result"]);
    for measure in measures {
        let mut title = measure.title;
        for &subject in measure.subjects {
            let mut cells =
                format!("{title} | {subject} | {}", figure(samples.get(measure, subject), measure.unit));
            title = "";
            let targets: Vec<_> = measure.targets.iter().filter(|target| target.subject == subject).collect();
            if targets.is_empty() {
                table += &format!("| {cells} | | |\n");
            }
            for target in targets {
                table += &format!("| {cells} | {} |\n", judge(measure, target, samples).cells());
                // A second target has a line of its own.
                cells = "| | | |".to_owned();
            }
        }
    }
    table
}

pub fn of_planner(rows: &[planner::Row]) -> String {
    if rows.is_empty() {
        return format!("The planner is {NOT_MEASURED}.");
    }
    let mut table = header(&["measure", "median", "range", "samples", "target", "result"]);
    for row in rows {
        let result = judge_planner(row).map_or("|".to_owned(), |result| result.cells());
        table += &format!("| {} | {} | {result} |\n", row.what, figure(Some(&series_of(row)), &row.unit));
    }
    table
}

/// The names of the figures that miss a target or have not been measured, as a list.
pub fn missed(samples: &Samples, planner: &[planner::Row]) -> String {
    let measures = TABLES.iter().flat_map(|(_, measures)| *measures);
    let mut all: Vec<_> = measures.flat_map(|measure| results(measure, samples)).collect();
    all.extend(planner.iter().filter_map(judge_planner));
    let mut list = String::new();
    for result in &all {
        match result.is_met {
            Some(true) => {}
            Some(false) => list += &format!("- {} (**missed**)\n", result.figure),
            None => list += &format!("- {} ({NOT_MEASURED})\n", result.figure),
        }
    }
    if planner.is_empty() {
        list += &format!("- The planner alone ({NOT_MEASURED})\n");
    }
    if list.is_empty() { "Every target is met.".to_owned() } else { list }
}

fn header(columns: &[&str]) -> String {
    format!("| {} |\n|{}\n", columns.join(" | "), " --- |".repeat(columns.len()))
}

/// The cells for the median, the range and the number of samples.
fn figure(series: Option<&Series>, unit: &str) -> String {
    let Some(series) = series else { return format!("{NOT_MEASURED} | |") };
    let (least, most) = (number(series.least()), number(series.most()));
    let range = if least == most { String::new() } else { format!("{least} to {most}") };
    format!("{} | {range} | {}", quantity(series.median(), unit), series.values.len())
}

fn judge(measure: &Measure, target: &Target, samples: &Samples) -> TargetResult {
    let series = samples.get(measure, target.subject);
    let median = series.map(Series::median);
    let worst = series.map(Series::most);
    let median_of = |other| samples.get(measure, other).map(Series::median);
    let beside = |other| median.zip(median_of(other));
    let worst_beside = |other| worst.zip(median_of(other));
    let (value, unit, qualifier) = match target.reading {
        Reading::Median => (median, measure.unit, String::new()),
        Reading::Worst => (worst, measure.unit, " in every sample".to_owned()),
        Reading::WorstRatio(other) => (
            worst_beside(other).map(|(own, theirs)| own / theirs),
            "×",
            format!(" \"{other}\" in every sample"),
        ),
        Reading::WorstExcess(other) => (
            worst_beside(other).map(|(own, theirs)| own - theirs),
            measure.unit,
            format!(" more than \"{other}\" in every sample"),
        ),
        Reading::Ratio(other) => {
            (beside(other).map(|(own, theirs)| own / theirs), "×", format!(" \"{other}\""))
        }
        Reading::Excess(other) => {
            (beside(other).map(|(own, theirs)| own - theirs), measure.unit, format!(" more than \"{other}\""))
        }
    };
    let is_derived = !matches!(target.reading, Reading::Median | Reading::Worst);
    TargetResult {
        figure: format!("{}: {}", measure.title, target.subject),
        target: describe(target.bound, unit) + &qualifier,
        reading: value.filter(|_| is_derived).map(|value| quantity(value, unit)),
        is_met: value.map(|value| holds(target.bound, value)),
    }
}

fn judge_planner(row: &planner::Row) -> Option<TargetResult> {
    let bound = Bound::AtMost(row.target?);
    Some(TargetResult {
        figure: format!("The planner alone: {}", row.what),
        target: describe(bound, &row.unit),
        reading: None,
        is_met: Some(holds(bound, series_of(row).median())),
    })
}

fn series_of(row: &planner::Row) -> Series {
    Series { values: row.samples.clone(), ..Series::default() }
}

fn holds(bound: Bound, value: f64) -> bool {
    match bound {
        Bound::Under(limit) => value < limit,
        Bound::AtMost(limit) => value <= limit,
        Bound::AtLeast(limit) => value >= limit,
    }
}

fn describe(bound: Bound, unit: &str) -> String {
    match bound {
        Bound::AtMost(0.0) => "0".to_owned(),
        Bound::Under(limit) => format!("under {}", quantity(limit, unit)),
        Bound::AtMost(limit) => format!("at most {}", quantity(limit, unit)),
        Bound::AtLeast(limit) => format!("at least {}", quantity(limit, unit)),
    }
}

impl TargetResult {
    fn cells(&self) -> String {
        format!("{} | {}", self.target, self.outcome())
    }

    fn outcome(&self) -> String {
        let Some(is_met) = self.is_met else { return String::new() };
        let word = if is_met { "met" } else { "**missed**" };
        self.reading.as_ref().map_or(word.to_owned(), |reading| format!("{reading}: {word}"))
    }
}

impl fmt::Display for TargetResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (target: {}) {}", self.figure, self.target, self.outcome())
    }
}
