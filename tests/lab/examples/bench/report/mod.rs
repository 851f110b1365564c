//! Draws the charts, and fills the marked parts of `performance.md`, from stored samples.

mod chart;
mod table;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use drover_lab::checkout;

use self::chart::Axis;
pub use self::table::results;
use crate::measures::{FAILOVER, IDLE_MEMORY, Measure, RATE, RESTARTS, TABLES};
use crate::planner;
use crate::samples::Samples;

const PAGE: &str = "performance.md";

const CHARTS: [(Measure, Axis); 4] = [
    (FAILOVER, Axis::Logarithmic),
    (RESTARTS, Axis::Linear),
    (RATE, Axis::Linear),
    (IDLE_MEMORY, Axis::Linear),
];

pub fn write(samples: &Samples, planner: &[planner::Row], docs: &Path) -> Result<()> {
    for (measure, axis) in CHARTS {
        let series = samples.of(&measure);
        if !series.is_empty() {
            fs::write(
                docs.join(format!("performance/{}.svg", measure.key)),
                chart::draw(&measure, &series, axis),
            )?;
        }
    }

    let machines = Vec::from_iter(samples.machines()).join(", and on ");
    let missed = table::missed(samples, planner);
    println!("\n{missed}");
    let mut parts = vec![
        ("machines", format!("The figures were measured on {machines}.")),
        ("missed", missed),
        ("planner", table::of_planner(planner)),
    ];
    for (mark, measures) in TABLES {
        parts.push((mark, table::of_measures(measures, samples)));
    }

    let source = checkout::root().join("docs").join(PAGE);
    let mut page =
        fs::read_to_string(&source).with_context(|| format!("cannot read {}", source.display()))?;
    for (mark, text) in parts {
        page = fill(&page, mark, &text).with_context(|| format!("{PAGE} lacks the marks for {mark}"))?;
    }
    Ok(fs::write(docs.join(PAGE), page)?)
}

fn fill(page: &str, mark: &str, text: &str) -> Option<String> {
    let (open, close) = (format!("<!-- make bench: {mark} -->"), "<!-- end -->");
    let (before, rest) = page.split_once(&open)?;
    let (_, after) = rest.split_once(close)?;
    Some(format!("{before}{open}\n\n{}\n\n{close}{after}", text.trim()))
}

/// Three significant digits, and a whole number as it is.
fn number(value: f64) -> String {
    let decimals = match value.abs() {
        size if size >= 100.0 || size.fract() == 0.0 => 0,
        10.0.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

fn quantity(value: f64, unit: &str) -> String {
    let space = if matches!(unit, "" | "%" | "×") { "" } else { " " };
    format!("{}{space}{unit}", number(value))
}
