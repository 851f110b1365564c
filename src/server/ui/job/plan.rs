//! A plan, for the editor.

use drover_core::preview::{Change, Preview, Step};
use drover_ops::job::Plan;
use maud::{Markup, html};

use crate::server::ui::{
    parts::{differences, note, sentence, table},
    states::{Tone, badge},
};

const MOST_STEPS: usize = 200;

/// All that must be read before the job is run.
pub fn summary(plan: &Plan) -> Markup {
    let verb = if plan.is_new {
        "This creates "
    } else if plan.changes_anything() {
        "This updates "
    } else {
        "This changes nothing in "
    };
    html! {
        p { (verb) strong { (plan.nomad_name.as_ref().unwrap_or(&plan.name)) } " in the namespace " strong { (plan.namespace) } "." }
        @if let Some(preview) = &plan.rollout { (outcome(preview)) }
        @if plan.diff.iter().any(|change| change.field == "spec.suspend") && !plan.job.spec.suspend {
            p.callout.warn { "The job is stopped now, and this starts it again." }
        }
        @for caveat in &plan.caveats { (note(Some(&sentence(caveat)))) }
        @if !plan.is_new { (differences(&plan.diff)) }
    }
}

fn outcome(preview: &Preview) -> Markup {
    html! {
        div.counts {
            @for change in [Change::Create, Change::Replace, Change::Stop] {
                @let ((tone, word), number) = (look(change), preview.steps.iter().filter(|step| step.change == change).count());
                @if number > 0 { (badge(tone, &format!("{number} to {word}"))) }
            }
            @if preview.kept > 0 { (badge(Tone::Idle, &format!("{} left alone", preview.kept))) }
        }
        @for victim in preview.preempted.iter().take(MOST_STEPS) { p.callout.warn { strong { "Preempts: " } (victim) } }
        @for blocked in &preview.blocked { p.callout.warn { strong { (blocked.group) ", " (blocked.reason) ": " } (blocked.message) } }
        @if preview.stalled && preview.blocked.is_empty() { p.callout.bad { strong { (preview.reason) ": " } (preview.message) } }
        (note(preview.is_one_run.then_some("These are the allocations of one run, if it started now.")))
        (note(preview.needs_promotion.then_some("After the canaries, the update waits for you to promote them.")))
        (note(preview.truncated.then_some("The rollout is too long to follow, so these are only its first steps.")))
    }
}

fn look(change: Change) -> (Tone, &'static str) {
    match change {
        Change::Create => (Tone::Good, "create"),
        Change::Replace => (Tone::Warn, "replace"),
        Change::Stop => (Tone::Bad, "stop"),
    }
}

pub fn steps(plan: &Plan) -> Markup {
    let steps = plan.rollout.as_ref().map(|preview| &preview.steps[..]).unwrap_or_default();
    let rows = html! { @for step in steps.iter().take(MOST_STEPS) { (row(step)) } };
    html! {
        @if !steps.is_empty() { (table(&["Change", "Instance", "Node"], 3, rows)) }
        @if steps.len() > MOST_STEPS { p.note { "And " (steps.len() - MOST_STEPS) " more." } }
    }
}

fn row(step: &Step) -> Markup {
    let (tone, word) = look(step.change);
    let mut nodes = Vec::from_iter(step.from.iter().chain(&step.to).map(|node| &**node));
    nodes.dedup();
    html! {
        tr {
            td { (badge(tone, word)) }
            td.wide { (step.group) "[" (step.index) "]" @if step.canary { " " span.tag { "canary" } } }
            td.name { (nodes.join(" → ")) }
        }
    }
}
