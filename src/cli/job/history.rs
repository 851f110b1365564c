//! `drover job history`: a Job's versions.

use drover_api::DeploymentState;
use drover_ops::{
    Session,
    job::{self, Difference, Version},
};
use k8s_openapi::jiff::Timestamp;

use super::diff;
use crate::cli::{
    Error, Exit,
    output::{self, Line, Output, Page, Table},
};

/// How many changed fields a row names.
const NAMED_CHANGES: usize = 3;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_name = "JOB")]
    name: String,

    /// Show how each version differs from the one before it
    #[arg(short = 'p', long)]
    diff: bool,

    /// Show only this version
    #[arg(long, value_name = "NUMBER")]
    version: Option<i64>,

    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let versions = job::history(session, &args.name, args.version).await?;
    if versions.is_empty() && args.output.output.is_none() {
        output::note(format!(
            "Job {} has no stored versions: only a Job that runs pods itself has any.",
            args.name
        ));
    }
    args.output.show(&versions, |versions| draw(versions, args.diff, session.now()))?;
    Ok(Exit::Success)
}

fn draw(versions: &[Version], with_diffs: bool, now: Timestamp) -> Page {
    let mut table = Table::new(["VERSION", "RUNNING", "STABLE", "DEPLOYMENT", "AGE", "CHANGES"]);
    let mut failures = Page::default();
    for version in versions {
        let mark = |holds: bool| Line::or_dash(holds.then_some("yes"));
        let outcome = match version.deployment {
            Some(DeploymentState::Running | DeploymentState::AwaitingPromotion) if version.superseded => {
                Line::plain("Superseded")
            }
            state => Line::or_dash(state.map(|state| format!("{state:?}"))),
        };
        let changes = match version.spec {
            Some(_) => Line::or_dash(version.changes.as_deref().map(summary)),
            None => Line::plain("(no longer stored)"),
        };
        let age = Line::or_dash(version.created.map(|time| output::age(now, time)));
        table.row([
            Line::plain(version.version),
            mark(version.running),
            mark(version.stable),
            outcome,
            age,
            changes,
        ]);
        if let Some(cause) = &version.failure {
            failures.line(format!("Version {}: {cause}", version.version));
        }
    }
    let mut page = Page::from(table);
    page.section("Failures", failures);
    if with_diffs {
        for version in versions {
            page.section(
                &format!("Version {}", version.version),
                diff::draw(version.changes.as_deref().unwrap_or_default()),
            );
        }
    }
    page
}

/// The last two steps of each field are enough to know it by.
fn summary(changes: &[Difference]) -> String {
    let short = |change: &Difference| {
        let start = change.field.rmatch_indices('.').nth(1).map_or(0, |(position, _)| position + 1);
        change.field[start..].to_owned()
    };
    let named = changes.iter().take(NAMED_CHANGES).map(short).collect::<Vec<_>>().join(", ");
    match changes.len().saturating_sub(NAMED_CHANGES) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_says_that_a_rollout_was_superseded_or_its_spec_is_gone() {
        let version = |version, deployment, failure: Option<&str>| Version {
            version,
            stored_spec: None,
            submission: None,
            created: None,
            running: false,
            stable: false,
            deployment: Some(deployment),
            failure: failure.map(str::to_owned),
            superseded: true,
            changes: None,
            spec: None,
        };
        let versions = [
            version(2, DeploymentState::AwaitingPromotion, None),
            version(1, DeploymentState::Reverted, Some("exited with code 7")),
        ];
        let lines = draw(&versions, false, Timestamp::UNIX_EPOCH).words();
        assert_eq!(
            lines[1..3],
            ["2 - - Superseded - (no longer stored)", "1 - - Reverted - (no longer stored)"]
        );
        assert_eq!(lines.last().unwrap(), "Version 1: exited with code 7");
    }
}
