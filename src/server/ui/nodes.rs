//! The picture of the cluster: each node's room and what fills it, by datacenter.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use drover_api::quantity::Amount;
use drover_core::object::{Key, Kind};
use drover_ops::{
    fleet::{Fleet, Occupancy, Room},
    node::{Scheduling, Summary},
};
use maud::{Markup, html};
use tokio::sync::watch;

use super::{
    allocations, links,
    listing::{Search, admits, filters, nothing_matches, words},
    page::{Page, Problem, Section},
    parts::{bytes, card, cores, empty, note, percent, table},
    states::{NODE_STATES, Tone, node_badge, node_state},
    visit::Visit,
};
use crate::{server::call::Readable, units::count};

pub const KINDS: &[Kind] = &[Kind::Node, Kind::Machine];
/// More than this many are drawn small, with what they hold summed up.
const MOST_IN_DETAIL: usize = 120;
const MOST_JOBS_NAMED: usize = 6;
const COLOURS: u64 = 12;

/// The fleet with its nodes, and the namespaces whose pods the visitor may see on them.
pub async fn look(visit: &Visit) -> Result<(watch::Receiver<Fleet>, Readable), Problem> {
    visit.fleet(KINDS, None).await?;
    visit.readable_fleet(allocations::KINDS).await
}

pub fn summaries(fleet: &Fleet) -> Vec<Summary> {
    let mut all = Vec::from_iter(fleet.nodes().map(|node| fleet.node_summary(node)));
    // So that n2 comes before n10.
    all.sort_by_cached_key(|node| {
        (node.name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned(), node.name.len())
    });
    all
}

pub async fn map(visit: Visit) -> Result<Page, Problem> {
    let (fleet, seen) = look(&visit).await?;
    let (fleet, query, search) = (fleet.borrow(), &visit.query, Search::of(&visit.query));
    let mut nodes = summaries(&fleet);
    let datacenters = BTreeSet::from_iter(nodes.iter().map(|node| node.spec.datacenter.clone()));
    let (has_none, drains) = (nodes.is_empty(), drains(&nodes));
    nodes.retain(|node| {
        admits(query, "datacenter", &node.spec.datacenter)
            && admits(query, "state", node_state(node).1)
            && search.finds([&*node.name, &node.spec.pool, node.spec.class.as_deref().unwrap_or_default()])
    });
    let choices = [
        ("datacenter", "All datacenters", Vec::from_iter(datacenters)),
        ("state", "Any state", words(&NODE_STATES)),
    ];
    let body = html! {
        header.title { h1 { "Nodes" } }
        (filters(query, "Search by name, pool or class", &choices))
        (drains)
        @if has_none {
            section.card { (empty("There are no nodes yet", html! { "The controller makes one for each Kubernetes node. See on the " a href="/ui/" { "overview" } " whether it leads." })) }
        } @else if nodes.is_empty() {
            section.card { (nothing_matches("/ui/clients")) }
        } @else {
            (picture(&fleet, &nodes, &seen))
            @if nodes.len() > MOST_IN_DETAIL { p.note { "The upper bar is CPU and the lower one memory. Filter to " (MOST_IN_DETAIL) " nodes or fewer to see their jobs." } }
        }
    };
    Ok(Page::new(Section::Nodes, "Nodes", body))
}

fn drains(nodes: &[Summary]) -> Markup {
    let draining = Vec::from_iter(nodes.iter().filter(|node| node.scheduling == Scheduling::Draining));
    let rows = html! {
        @for node in &draining {
            tr { td.name { (links::to_node(Some(&node.name))) } td.wide { (node.drain_message.as_deref().unwrap_or("The controller has yet to see it.")) } }
        }
    };
    html! { @if !draining.is_empty() { (card("Drains in progress", table(&["Node", "Progress"], 2, rows))) } }
}

pub fn room_of(fleet: &Fleet, node: &str) -> Room {
    fleet.machine(node).map(|machine| Room::of(&machine.facts.allocatable)).unwrap_or_default()
}

pub fn partial_view(seen: &Readable) -> Markup {
    note(
        matches!(seen, Readable::Only(_))
            .then_some("Only the pods of the namespaces that you may read are counted."),
    )
}

pub fn picture(fleet: &Fleet, nodes: &[Summary], seen: &Readable) -> Markup {
    let (occupancy, vacant) = (fleet.occupancy(|namespace| seen.has(namespace)), Occupancy::default());
    let of = |node: &Summary| occupancy.get(&*node.name).unwrap_or(&vacant);
    let mut datacenters = BTreeMap::<_, Vec<_>>::new();
    nodes.iter().for_each(|node| datacenters.entry(&node.spec.datacenter).or_default().push(node));
    let is_detailed = nodes.len() <= MOST_IN_DETAIL;
    let totals = |nodes: &[&Summary]| {
        let (mut taken, mut room) = (Room::default(), Room::default());
        for node in nodes.iter().filter(|node| node_state(node).0 != Tone::Bad) {
            taken.add(of(node).total());
            room.add(room_of(fleet, &node.name));
        }
        format!(
            "{} of {} cores and {} of {} are taken",
            cores(taken.cpu),
            cores(room.cpu),
            bytes(taken.memory),
            bytes(room.memory)
        )
    };
    html! {
        @for (datacenter, nodes) in &datacenters {
            section.card id={ "datacenter:" (datacenter) } {
                h2 { (datacenter) " " span.muted { (count(nodes.len(), "node")) " · " (totals(nodes)) } }
                div.map.small[!is_detailed] {
                    @for node in nodes {
                        @if is_detailed { (tile(fleet, node, of(node))) } @else { (small_tile(fleet, node, of(node))) }
                    }
                }
            }
        }
        (partial_view(seen))
    }
}

/// The class that gives a Job the same colour on every node.
pub fn colour(job: &Key) -> String {
    let mut hasher = DefaultHasher::new();
    (&*job.namespace(), &*job.name).hash(&mut hasher);
    format!("c{}", hasher.finish() % COLOURS)
}

fn tile(fleet: &Fleet, node: &Summary, occupancy: &Occupancy) -> Markup {
    let unnamed = occupancy.jobs.len().saturating_sub(MOST_JOBS_NAMED);
    html! {
        a.tile.(node_state(node).0.class()) id={ "node:" (node.name) } href=(links::node(&node.name)) {
            div.head { strong title=(node.name) { (node.name) } (node_badge(node)) }
            (gauges(fleet, &node.name, occupancy))
            div.tenants {
                @for (job, number, _) in occupancy.jobs.iter().take(MOST_JOBS_NAMED) {
                    span.tenant.(colour(&job.key)) { (fleet.nomad_id(job)) @if *number > 1 { " ×" (number) } }
                }
                @if unnamed > 0 { span.muted { "and " (unnamed) " more" } }
                @if occupancy.jobs.is_empty() { span.muted { "No allocations" } }
            }
        }
    }
}

fn small_tile(fleet: &Fleet, node: &Summary, occupancy: &Occupancy) -> Markup {
    let ((tone, state), room, taken) = (node_state(node), room_of(fleet, &node.name), occupancy.total());
    let (cpu, memory) = (percent(taken.cpu.share_of(room.cpu)), percent(taken.memory.share_of(room.memory)));
    let about = format!(
        "{}: {state}, {}, CPU {cpu}, memory {memory}",
        node.name,
        count(occupancy.allocations(), "allocation")
    );
    html! {
        a.tile.(tone.class()) id={ "node:" (node.name) } href=(links::node(&node.name)) title=(about) {
            span { (node.name) }
            @if tone == Tone::Good {
                svg aria-hidden="true" { rect width=(cpu) height="4" {} rect y="6" width=(memory) height="4" {} }
            } @else { (node_badge(node)) }
        }
    }
}

pub fn gauges(fleet: &Fleet, node: &str, occupancy: &Occupancy) -> Markup {
    let room = room_of(fleet, node);
    let gauge = |label: &str, part: fn(Room) -> Amount, words: fn(Amount) -> String| {
        let jobs =
            occupancy.jobs.iter().map(|(job, _, taken)| (fleet.nomad_id(job), colour(&job.key), *taken));
        let (mut start, mut segments) = (0.0, Vec::new());
        for (name, colour, taken) in
            jobs.chain([("Other pods".to_owned(), "foreign".to_owned(), occupancy.foreign)])
        {
            if part(taken) > Amount::default() {
                let share = part(taken).share_of(part(room));
                segments.push(html! {
                    rect.(colour) x=(percent(start)) width=(percent(share)) height="100%" { title { (name) ": " (words(part(taken))) } }
                });
                start += share;
            }
        }
        html! {
            div.gauge {
                span { (label) }
                span { (words(part(occupancy.total()))) " of " (words(part(room))) }
                svg.bar aria-hidden="true" { @for segment in segments { (segment) } }
            }
        }
    };
    html! { (gauge("CPU cores", |room| room.cpu, cores)) (gauge("Memory", |room| room.memory, bytes)) }
}
