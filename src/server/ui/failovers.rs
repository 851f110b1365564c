//! Failovers, each as a timeline. The leader stores a failover's times when its node goes Down. Until then, its steps
//! are read off the catalog and the pods.

use std::cmp::Reverse;

use drover_api::{Failover, Node, NodePhase};
use drover_core::{condition, object::Key};
use drover_ops::{
    alloc::State,
    fleet::{AllocRecord, Fleet},
};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use maud::{Markup, html};

use super::{
    links,
    listing::paged,
    nodes,
    page::{Page, Problem, Section},
    parts::{ago, empty, percent},
    services::{self, Service},
    states::{Tone, badge},
    visit::Visit,
};
use crate::{server::call::Readable, units::count};

const MOST_NAMED: usize = 5;

struct Timeline<'a> {
    node: &'a Node,
    began: Option<Timestamp>,
    /// `None` while the node is Suspect.
    stored: Option<&'a Failover>,
}

struct Viewer<'a> {
    fleet: &'a Fleet,
    seen: &'a Readable,
    services: &'a [Service],
    now: Timestamp,
}

fn timelines(node: &Node) -> Vec<Timeline<'_>> {
    let Some(status) = &node.status else { return Vec::new() };
    let mut all = Vec::new();
    if status.phase == Some(NodePhase::Suspect) {
        let began = condition::find(&status.conditions, "Ready").map(|ready| ready.last_transition_time.0);
        all.push(Timeline { node, began, stored: None });
    }
    for failover in status.last_failover.iter().chain(&status.earlier_failovers) {
        all.push(Timeline {
            node,
            began: failover.last_answer.as_ref().map(|time| time.0),
            stored: Some(failover),
        });
    }
    all
}

/// Those under way first, and then the newest.
fn all(fleet: &Fleet) -> Vec<Timeline<'_>> {
    let mut all = Vec::from_iter(fleet.nodes().flat_map(|node| timelines(node)));
    all.sort_by_key(|timeline| (timeline.stored.is_some(), Reverse(timeline.began)));
    all
}

pub async fn list(visit: Visit) -> Result<Page, Problem> {
    let (fleet, seen) = nodes::look(&visit).await?;
    let services = services::readable(&visit).await?;
    let fleet = fleet.borrow();
    let (viewer, all) =
        (Viewer { fleet: &fleet, seen: &seen, services: &services, now: visit.now() }, all(&fleet));
    let body = html! {
        header.title { h1 { "Failovers" } }
        @if all.is_empty() {
            section.card { (empty("No node has failed", html! { "Keep this page open. When a node stops answering, each step appears here as it happens." })) }
        } @else {
            (paged(&visit.query, &all, |page| html! {
                div.columns { @for timeline in page { section.card { (viewer.show(timeline)) } } }
            }))
            p.note { "Times are by the leader's clock. Each node keeps its last five failovers." }
        }
    };
    Ok(Page::new(Section::Failovers, "Failovers", body))
}

pub fn latest(visit: &Visit, fleet: &Fleet, seen: &Readable, services: &[Service]) -> Option<Markup> {
    Some(Viewer { fleet, seen, services, now: visit.now() }.show(all(fleet).first()?))
}

pub fn of_node(
    visit: &Visit,
    fleet: &Fleet,
    node: &Node,
    seen: &Readable,
    services: &[Service],
) -> Option<Markup> {
    let (viewer, all) = (Viewer { fleet, seen, services, now: visit.now() }, timelines(node));
    (!all.is_empty()).then(|| html! { div.columns { @for timeline in &all { (viewer.show(timeline)) } } })
}

/// The steps that happened, in their order, with their seconds since the last answer.
fn steps(failover: &Failover) -> Vec<(&'static str, Tone, f64)> {
    let Some(start) = &failover.last_answer else { return Vec::new() };
    let named = [
        ("Last answer", Tone::Idle, &failover.last_answer),
        ("Out of the catalog", Tone::Warn, &failover.withdrawn),
        ("First spare running", Tone::Busy, &failover.spare_running),
        ("Serving again", Tone::Good, &failover.serving),
        ("Declared Down", Tone::Bad, &failover.down),
    ];
    let mut steps = Vec::from_iter(named.into_iter().filter_map(|(name, tone, time)| {
        Some((name, tone, time.as_ref()?.0.duration_since(start.0).as_secs_f64().max(0.0)))
    }));
    steps.sort_by(|a, b| a.2.total_cmp(&b.2));
    steps
}

impl Viewer<'_> {
    fn show(&self, timeline: &Timeline) -> Markup {
        let (outcome, steps) = match timeline.stored {
            Some(failover) => self.stored(failover),
            None => (badge(Tone::Warn, "Under way"), self.under_way(timeline.node)),
        };
        html! {
            article.failover {
                header {
                    div { strong { (links::to_node(Some(&timeline.node.name_any()))) } " " span.muted { (ago(self.now, timeline.began)) } }
                    (outcome)
                }
                (steps)
            }
        }
    }

    fn stored(&self, failover: &Failover) -> (Markup, Markup) {
        let steps = steps(failover);
        let whole = steps.last().map_or(1.0, |step| step.2.max(0.001));
        let outcome = match steps.iter().find(|step| step.1 == Tone::Good) {
            Some((_, _, seconds)) => badge(Tone::Good, &format!("Serving again after {seconds:.1} s")),
            None if failover.displaced.is_empty() => badge(Tone::Idle, "No time until serving again"),
            None => badge(Tone::Warn, "Not all serving yet"),
        };
        let awaited = failover.displaced.iter().filter(|instance| self.seen.has(&instance.namespace));
        let awaited = Vec::from_iter(awaited.filter_map(|instance| {
            let job = self.fleet.job(&Key::new(&instance.namespace, &instance.job))?;
            let is_back = self.fleet.allocs_of(job).any(|record| {
                let alloc = &record.detail.alloc;
                (&alloc.group, alloc.index) == (&instance.group, instance.index)
                    && self.fleet.summary(job, record).status == State::Running
            });
            (!is_back).then_some((job, instance))
        }));
        let body = html! {
            ol.timeline {
                @for (name, tone, seconds) in &steps {
                    li.(tone.class()) {
                        span { (name) }
                        svg aria-hidden="true" {
                            line x2=(percent(seconds / whole)) y1="50%" y2="50%" {}
                            circle cx=(percent(seconds / whole)) cy="50%" r="5" {}
                        }
                        span.figure { (format!("{seconds:.1} s")) }
                    }
                }
            }
            @if !awaited.is_empty() {
                p.note {
                    "Waiting for " (count(awaited.len(), "instance")) ": "
                    @for (job, instance) in awaited.iter().take(MOST_NAMED) {
                        span.tag { (links::to_job(self.fleet, job)) "." (instance.group) "[" (instance.index) "]" } " "
                    }
                }
            }
        };
        (outcome, body)
    }

    fn under_way(&self, node: &Node) -> Markup {
        let (name, summary) = (node.name_any(), self.fleet.node_summary(node));
        let here = self
            .services
            .iter()
            .flat_map(Service::entries)
            .filter(|entry| entry.node.as_deref() == Some(&*name));
        let (addresses, passing) = (here.clone().count(), here.filter(|entry| entry.is_passing).count());
        let spares = self.spares_for(&name);
        let ready = spares.iter().filter(|spare| spare.detail.alloc.status == State::Running).count();
        let step = |is_done: bool, text: String| {
            html! {
                li { (badge(if is_done { Tone::Good } else { Tone::Busy }, if is_done { "Done" } else { "Waiting" })) span { (text) } }
            }
        };
        html! {
            p { (summary.message.unwrap_or_default()) }
            ol.steps {
                @if addresses > 0 { (step(passing == 0, format!("Out of the catalog: {} of {addresses}", addresses - passing))) }
                @if !spares.is_empty() { (step(ready == spares.len(), format!("Serving again from spares: {ready} of {}", spares.len()))) }
                (step(false, "Declared Down, unless it comes back first".to_owned()))
            }
        }
    }

    fn spares_for(&self, node: &str) -> Vec<&AllocRecord> {
        let mut spares = Vec::new();
        let has_spares = |job: &drover_api::Job| {
            job.status.iter().flat_map(|status| &status.groups).any(|group| group.spares > 0)
        };
        for job in
            self.fleet.jobs(None).filter(|job| has_spares(&job.job) && self.seen.has(&job.key.namespace()))
        {
            let instance =
                |record: &AllocRecord| (record.detail.alloc.group.clone(), record.detail.alloc.index);
            let here = Vec::from_iter(
                self.fleet.allocs_of(job).filter(|record| record.occupies() == Some(node)).map(instance),
            );
            let live = self
                .fleet
                .allocs_of(job)
                .filter(|record| record.detail.alloc.spare && record.detail.alloc.status < State::Stopping);
            spares.extend(live.filter(|record| here.contains(&instance(record))));
        }
        spares
    }
}
