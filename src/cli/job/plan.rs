//! `drover job plan`: what `run` would do.

use drover_core::preview::{Change, Preview, Step};
use drover_ops::job::{self, Plan};

use super::{diff, files::Files, run::RunFlags};
use crate::cli::{
    Connect, Error, Exit,
    output::{Line, Output, Page, Table, Tone},
    placement::ControllerFlags,
};

pub const EXIT_CODES: &str = "\
Exit codes:
  0  nothing stands in the way        3  the Job would be stalled
  1  an error, such as a refused file  5  some allocation would be blocked
  2  a mistake in the arguments        8  with --exit-code, something would change";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: RunFlags,

    /// Exit with 8 if the Job or its allocations would change
    #[arg(long)]
    exit_code: bool,

    #[command(flatten)]
    controller: ControllerFlags,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    files: Files,
}

pub async fn run(args: Args, connect: &Connect) -> Result<Exit, Error> {
    let (manifests, session) = args.files.open(connect).await?;
    let options = args.controller.into_options(args.flags.into());
    let plans = job::plan(&session, manifests, options).await?;
    args.output.show(&plans[..], draw_all)?;

    let rollouts = || plans.iter().filter_map(|plan| plan.rollout.as_ref());
    Ok(if rollouts().any(|rollout| !rollout.blocked.is_empty()) {
        Exit::Blocked
    } else if rollouts().any(|rollout| rollout.stalled) {
        Exit::Failed
    } else if args.exit_code && plans.iter().any(Plan::changes_anything) {
        Exit::WouldChange
    } else {
        Exit::Success
    })
}

fn draw_all(plans: &[Plan]) -> Page {
    let mut page = Page::default();
    for (position, plan) in plans.iter().enumerate() {
        if position > 0 {
            page.line("");
        }
        page.append(draw(plan));
    }
    page
}

fn draw(plan: &Plan) -> Page {
    let Plan { name, nomad_name, namespace, is_new, check_index, diff, rollout, caveats, .. } = plan;
    let name = nomad_name.as_ref().unwrap_or(name);
    let change = if *is_new {
        "would be created"
    } else if diff.is_empty() {
        "is unchanged"
    } else {
        "would be updated"
    };
    let mut page =
        Page::from(Line::toned(Tone::Strong, format!("Job {name} in namespace {namespace} {change}")));
    page.append(diff::draw(diff));
    if let Some(preview) = rollout {
        let blocked = preview.blocked.iter().map(|blocked| {
            Line::from(format!("group {}: ", blocked.group))
                .and(Line::toned(Tone::Bad, blocked.reason))
                .and(format!(": {}", blocked.message))
        });
        page.section(
            if preview.is_one_run { "Allocations of one run, if it started now" } else { "Allocations" },
            steps(&preview.steps),
        );
        page.section(
            "Preempted",
            Page::from_iter(preview.preempted.iter().map(|victim| Line::toned(Tone::Warn, victim))),
        );
        page.section("Blocked", Page::from_iter(blocked)).line("").append(summary(preview));
    }
    page.append(Page::from_iter(caveats.iter().map(|caveat| Line::toned(Tone::Warn, "Note: ").and(caveat))));
    if plan.changes_anything() && !is_new {
        page.line(format!(
            "With `--check-index {check_index}`, `job run` fails if the Job has changed since this plan."
        ));
    }
    page
}

fn steps(steps: &[Step]) -> Table {
    let mut table = Table::new(["CHANGE", "GROUP", "INDEX", "NODE", "STOPS", "NOTE"]);
    for step in steps {
        let change = match step.change {
            Change::Create => Line::toned(Tone::Good, "create"),
            Change::Replace => Line::toned(Tone::Warn, "replace"),
            Change::Stop => Line::toned(Tone::Bad, "stop"),
        };
        let mut nodes: Vec<_> = step.from.iter().chain(&step.to).map(|node| &**node).collect();
        nodes.dedup();
        let note = if step.canary {
            "canary"
        } else if step.stops_first {
            "the old pod stops first"
        } else {
            ""
        };
        let (index, stops) = (Line::plain(step.index), Line::or_dash(step.pod.as_ref()));
        table.row([change, Line::plain(&step.group), index, nodes.join(" -> ").into(), stops, note.into()]);
    }
    table
}

fn summary(preview: &Preview) -> Page {
    let [created, replaced, stopped] = [Change::Create, Change::Replace, Change::Stop]
        .map(|change| preview.steps.iter().filter(|step| step.change == change).count());
    let kept = preview.kept;
    let mut page = Page::from(format!(
        "{created} to create, {replaced} to replace, {stopped} to stop, {kept} left as they are."
    ));
    for group in &preview.queued {
        page.line(format!("The other instances of group {group} would start as these finish."));
    }
    if preview.needs_promotion {
        page.line("After the canaries, the update would wait for `drover job promote`.");
    }
    if preview.truncated {
        page.line("The rollout is too long to follow: these are only its first steps.");
    } else if preview.blocked.is_empty() && preview.queued.is_empty() {
        page.line(format!(
            "If new pods are healthy, the Job is then {}: {}",
            preview.reason, preview.message
        ));
    }
    page
}
