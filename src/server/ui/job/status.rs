//! A job's first tab: why it waits, its rollout, its groups and allocations or its runs, and its Events.

use std::cmp::Reverse;

use drover_api::{DeploymentState, GroupStatus, Job};
use drover_ops::{
    alloc::{Alloc, State},
    event,
    fleet::{AllocRecord, Fleet, group_name},
    job::{self, Summary},
};
use k8s_openapi::jiff::Timestamp;
use maud::{Markup, html};

use super::{Target, actions::Action};
use crate::{
    server::ui::{
        allocations::{self, KINDS},
        jobs, links,
        listing::paged,
        page::Problem,
        parts::{ago, bar, card, events, facts, note, or_dash, table, tags},
        states::{Tone, alloc_tone, badge, deployment_badge, in_words, job_tone},
        visit::Visit,
    },
    units::{age, count},
};

const MOST_INSTANCES_DRAWN: usize = 200;

pub async fn show(visit: &Visit, target: &Target) -> Result<Markup, Problem> {
    let (session, record) = (visit.session(), target.record.clone());
    let ask = async move { Ok(event::list(&session, &record.job).await?) };
    let (asked, lacking) =
        tokio::join!(visit.memory.events.get(0, ask), visit.lacks("list", KINDS, Some(visit.namespace())));
    let lacks_pods = lacking?;
    if lacks_pods.is_none() {
        visit.call.mirror().current(KINDS).await?;
    }

    let (fleet, now, record) = (target.fleet.borrow(), visit.now(), &*target.record);
    let (job, summary) = (&record.job, Summary::of(&record.job));
    let mut rows =
        Vec::from_iter(fleet.allocs_of(record).filter(|_| lacks_pods.is_none()).map(|alloc| (record, alloc)));
    allocations::sort(&mut rows);
    let present = rows.iter().filter(|(_, alloc)| alloc.gone.is_none());
    let present = Vec::from_iter(present.map(|&(_, alloc)| (alloc, fleet.summary(record, alloc))));
    let mut runs = Vec::from_iter(fleet.runs_of(&record.key).map(|run| &**run));
    runs.sort_by_key(|run| Reverse(&run.job.metadata.creation_timestamp));
    let tone = job_tone(job, &summary);
    let is_explained = summary.reason == "AwaitingPromotion"
        || job::problems(job).iter().any(|problem| problem.reason == summary.reason);
    Ok(html! {
        @if tone <= Tone::Busy && !is_explained { p #verdict.callout.(tone.class()) { (summary.message) } }
        (about(&fleet, target, &summary, now))
        (waiting(job))
        (rollout(target, &present))
        @if job.spec.periodic.is_some() || job.spec.parameterized.is_some() {
            (card("Runs", html! {
                @if runs.is_empty() { (note(Some("It has not run yet, or its runs have been cleared away. The button above starts one."))) }
                @else { (paged(&visit.query, &runs, |page| jobs::rows(&fleet, page, now))) }
            }))
        } @else {
            (card("Groups", html! {
                @for group in job.status.iter().flat_map(|status| &status.groups) { (show_group(&fleet, target, group, &present)) }
            }))
            (card("Allocations", html! {
                @if rows.is_empty() { (note(Some(lacks_pods.as_deref().unwrap_or("It has none now.")))) }
                @else { (paged(&visit.query, &rows, |page| allocations::rows(&fleet, page, now))) }
            }))
        }
        (card("Events", asked.show(|all| events(all, now))))
    })
}

fn about(fleet: &Fleet, target: &Target, summary: &Summary, now: Timestamp) -> Markup {
    let job = &target.record.job;
    let version = html! {
        (or_dash(summary.version))
        @if let Some(running) = summary.running_version { ", but " (running) " runs in its place" }
    };
    let mut all = vec![
        ("Namespace", html! { (summary.namespace) }),
        ("Type", html! { (jobs::type_of(&target.record)) }),
        ("Version", version),
        ("Created", ago(now, summary.created)),
    ];
    let parent = target.record.parent().and_then(|key| fleet.job(&key));
    all.extend(parent.map(|parent| ("Run of", links::to_job(fleet, parent))));
    if let Some(periodic) = &job.spec.periodic {
        let next = job.status.as_ref().and_then(|status| status.schedule.as_ref()?.next.as_ref());
        all.push((
            "Schedule",
            html! { (tags(&periodic.crons)) (periodic.time_zone.as_deref().unwrap_or("UTC")) },
        ));
        all.push(("Next run", html! { (or_dash(next.map(|next| format!("in {}", age(next.0, now))))) }));
    }
    let meta = job.spec.dispatch.as_ref().map_or(&job.spec.meta, |dispatch| &dispatch.meta);
    let meta = Vec::from_iter(meta.iter().map(|(key, value)| format!("{key}={value}")));
    if !meta.is_empty() {
        all.push(("Meta", tags(&meta)));
    }
    facts(all)
}

fn waiting(job: &Job) -> Markup {
    let problems = job::problems(job);
    let rows = html! {
        @for problem in &problems {
            tr { td.wide.event { (badge(Tone::Warn, &in_words(&problem.reason))) " " (problem.message) } td.name { (or_dash(problem.group.as_ref())) } }
        }
    };
    html! { @if !problems.is_empty() { (card("Why it waits", table(&["Reason", "Group"], 2, rows))) } }
}

fn rollout(target: &Target, present: &[(&AllocRecord, Alloc)]) -> Markup {
    let Some(status) = &target.record.job.status else { return html! {} };
    let under_way = status.deployment.as_ref().filter(|own| own.state != DeploymentState::Successful);
    let Some(deployment) = under_way.filter(|_| !target.record.job.spec.suspend) else { return html! {} };
    let canaries = present
        .iter()
        .map(|(_, alloc)| alloc)
        .filter(|alloc| alloc.canary == Some(true) && alloc.status < State::Stopping);
    let (number, ready) =
        (canaries.clone().count(), canaries.filter(|alloc| alloc.status == State::Running).count());
    let version = or_dash(status.version);
    let body = html! {
        div.row {
            strong { "Version " (version) }
            (deployment_badge(deployment.state))
            @if deployment.paused { (badge(Tone::Idle, "Paused")) }
            @if number > 0 { span { (ready) " of " (number) " " (if number == 1 { "canary" } else { "canaries" }) " ready" } }
            div.buttons {
                @let query = format!("?version={version}");
                @if deployment.state == DeploymentState::AwaitingPromotion { (target.button(Action::Promote, &query)) }
                @if number > 0 && deployment.failure.is_none() { (target.button(Action::Fail, &query)) }
            }
        }
        @if deployment.state != DeploymentState::Reverted {
            div.gauge {
                span { "Updated" } span { (status.updated) " of " (count(status.desired, "instance")) }
                (bar(f64::from(status.updated) / f64::from(status.desired.max(1)), Tone::Busy))
            }
        }
        (note(deployment.failure.as_deref()))
    };
    card("Rollout", body)
}

fn show_group(
    fleet: &Fleet,
    target: &Target,
    group: &GroupStatus,
    present: &[(&AllocRecord, Alloc)],
) -> Markup {
    let (job, spec) = (&target.record.job, fleet.spec_of(&target.record));
    let name = spec.groups.iter().find(|own| own.name == group.name).map_or(&*group.name, group_name);
    let instances = Vec::from_iter(present.iter().filter(|(_, alloc)| alloc.group == group.name));
    let can_scale = !spec.type_.is_per_node() && target.record.parent().is_none() && !job.spec.suspend;
    let unplaced = group.desired.saturating_sub(group.replicas + group.completed + group.failed) as usize;
    let room = MOST_INSTANCES_DRAWN.saturating_sub(instances.len());
    html! {
        div.group id={ "group:" (group.name) } {
            div.row {
                strong { (name) }
                span.muted {
                    @if spec.type_.is_batch() { (group.completed) " of " (group.desired) " done, " (group.failed) " failed" }
                    @else { (group.ready) " of " (group.desired) " ready" }
                    @if group.spares > 0 { ", " (count(group.spares, "spare")) }
                }
                @if can_scale {
                    form.buttons action=(Action::Scale.address(target)) {
                        input type="hidden" name="group" value=(group.name);
                        input type="number" name="count" min="0" max="65535" value=(group.desired) required
                            aria-label={ "Count of " (name) } disabled[target.cannot_change.is_some()];
                        button disabled[target.cannot_change.is_some()] { "Scale" }
                    }
                }
            }
            div.instances {
                @for (record, alloc) in instances.iter().take(MOST_INSTANCES_DRAWN) {
                    @let about = format!("{name}[{}]: {} on {}", alloc.index, alloc.status, or_dash(alloc.node.as_ref()));
                    // The table below has the same links, for the keyboard.
                    a.instance.(alloc_tone(alloc).class()).canary[alloc.canary == Some(true) || alloc.spare]
                        href=(links::alloc(record)) title=(about) aria-label=(about) tabindex="-1" {}
                }
                @for _ in 0..unplaced.min(room) { span.instance.unplaced title="No allocation" {} }
                @if instances.len() + unplaced > MOST_INSTANCES_DRAWN { span.muted { "and " (instances.len() + unplaced - MOST_INSTANCES_DRAWN) " more" } }
            }
        }
    }
}
