//! One node: what its link and its lease say, what fills it, and its failovers.

use std::sync::Arc;

use axum::extract::Path;
use drover_api::Node;
use drover_core::object::Kind;
use drover_ops::{
    fleet::Fleet,
    node::{self, LinkState, Summary},
};
use kube::ResourceExt;
use maud::{Markup, html};

use super::{
    allocations::{self, Row},
    failovers, links,
    listing::paged,
    nodes,
    page::{Page, Problem, Section},
    parts::{action, ago, card, events, facts, note, or_dash, tags},
    services,
    states::{Tone, badge, node_badge, node_state},
    visit::Visit,
};
use crate::server::{call::Readable, nomad::ids::node_id, reply::ApiError};

/// By its name, or by its ID in Nomad.
pub fn find<'a>(fleet: &'a Fleet, name: &str) -> Result<&'a Arc<Node>, ApiError> {
    let by_id = || fleet.nodes().find(|node| node_id(&node.name_any()) == name);
    fleet.node(name).or_else(by_id).ok_or(ApiError::NotFound("there is no such node"))
}

pub fn allocs_on<'a>(fleet: &'a Fleet, node: &str, seen: &Readable) -> Vec<Row<'a>> {
    let mut rows = Vec::from_iter(fleet.allocs(None).filter(|(_, record)| {
        record.detail.alloc.node.as_deref() == Some(node) && seen.has(&record.detail.alloc.namespace)
    }));
    allocations::sort(&mut rows);
    rows
}

pub async fn show(visit: Visit, Path(name): Path<String>) -> Result<Page, Problem> {
    let (fleet, seen) = nodes::look(&visit).await?;
    let name = find(&fleet.borrow(), &name)?.name_any();
    let lacking = visit.lacks("patch", &[Kind::Node], None).await?;
    let services = services::readable(&visit).await?;
    let (session, own_name) = (visit.session(), name.clone());
    let asked = visit.memory.node.get(0, async move { Ok(node::status(&session, &own_name).await?) }).await;

    let (fleet, now, address) = (fleet.borrow(), visit.now(), links::node(&name));
    let node = find(&fleet, &name)?;
    let (summary, rows) = (fleet.node_summary(node), allocs_on(&fleet, &name, &seen));
    let occupancy = fleet.occupancy(|namespace| seen.has(namespace)).remove(&*name).unwrap_or_default();
    let lease = asked.show(|detail| match detail.node.last_heartbeat {
        Some(heartbeat) => html! { "Renewed " (ago(now, Some(heartbeat.time))) },
        None => html! { "It has none that you may read" },
    });
    let mut about = vec![
        ("Link", describe_link(&summary)),
        ("Lease", lease),
        ("Scheduling", html! { (format!("{:?}", summary.scheduling)) }),
        (
            "Address",
            html! { code { (or_dash(fleet.machine(&name).and_then(|machine| machine.facts.address))) } },
        ),
        ("Datacenter", html! { (summary.spec.datacenter) }),
        ("Pool", html! { (summary.spec.pool) }),
    ];
    about.extend(summary.spec.class.as_ref().map(|class| ("Class", html! { (class) })));
    let meta = Vec::from_iter(summary.spec.meta.iter().map(|(key, value)| format!("{key}={value}")));
    let taints = asked.value().map(|detail| &detail.taints[..]).unwrap_or_default();
    about.extend(
        [("Meta", &meta[..]), ("Taints", taints)]
            .into_iter()
            .filter(|(_, all)| !all.is_empty())
            .map(|(name, all)| (name, tags(all))),
    );
    let (tone, timelines) =
        (node_state(&summary).0, failovers::of_node(&visit, &fleet, node, &seen, &services));
    let body = html! {
        header.title {
            h1 { (name) } (node_badge(&summary))
            div.buttons {
                @if summary.spec.drain.is_some() {
                    form method="post" action={ (address) "/end-drain" } { button disabled[lacking.is_some()] { "End the drain" } }
                } @else { (action("Drain", &format!("{address}/drain"), lacking.as_deref())) }
            }
        }
        (note(lacking.as_deref()))
        @if let Some(message) = summary.message.as_ref().filter(|_| summary.reason.as_deref() != Some("LeaseRenewed")) {
            p #verdict.callout.(tone.class()) { (message) }
        }
        @if let Some(message) = &summary.drain_message { p #drain.callout.busy { strong { "Drain: " } (message) } }
        (facts(about))
        (card("Room", html! {
            div.columns { (nodes::gauges(&fleet, &name, &occupancy)) }
            div.tenants {
                @for (job, _, _) in &occupancy.jobs { span.tenant.(nodes::colour(&job.key)) { (links::to_job(&fleet, job)) } }
                @if occupancy.foreign != Default::default() { span.tenant.foreign { "Other pods" } }
            }
            (nodes::partial_view(&seen))
        }))
        (card("Allocations", html! {
            @if rows.is_empty() { (note(Some("None runs here."))) }
            @else { (paged(&visit.query, &rows, |page| allocations::rows(&fleet, page, now))) }
        }))
        @if let Some(timelines) = timelines { (card("Failovers", timelines)) }
        (card("Events", asked.show(|detail| events(&detail.events, now))))
    };
    Ok(Page::new(Section::Nodes, name, body))
}

fn describe_link(node: &Summary) -> Markup {
    match node.link {
        Some(LinkState::Up) => badge(Tone::Good, "Up"),
        Some(LinkState::Lost) => html! { (badge(Tone::Bad, "Lost")) " The host does not answer" },
        Some(LinkState::Unavailable) => {
            html! { (badge(Tone::Warn, "None")) " Only the lease would show its death" }
        }
        None => html! { "–" },
    }
}
