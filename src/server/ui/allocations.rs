//! Lists of allocations: of the fleet, and within the views of a job and a node.

use std::collections::BTreeSet;

use drover_core::object::Kind;
use drover_ops::{
    alloc::{Alloc, State},
    fleet::{AllocRecord, Fleet, JobRecord},
};
use k8s_openapi::jiff::Timestamp;
use maud::{Markup, html};

use super::{
    links,
    listing::{Search, admits, filters, nothing_matches, paged},
    page::{Page, Problem, Section},
    parts::{ago, empty, or_dash, table},
    states::alloc_badge,
    visit::Visit,
};

pub const KINDS: &[Kind] = &[Kind::Job, Kind::Revision, Kind::Pod];
const STATES: [State; 7] = [
    State::Running,
    State::Unready,
    State::Pending,
    State::Stopping,
    State::Failed,
    State::Complete,
    State::Lost,
];

pub type Row<'a> = (&'a JobRecord, &'a AllocRecord);

pub async fn list(visit: Visit) -> Result<Page, Problem> {
    let (fleet, readable) = visit.readable_fleet(KINDS).await?;
    let (fleet, query, search) = (fleet.borrow(), &visit.query, Search::of(&visit.query));
    let mut shown =
        Vec::from_iter(fleet.allocs(None).filter(|(_, record)| readable.has(&record.detail.alloc.namespace)));
    let namespaces = BTreeSet::from_iter(shown.iter().map(|(_, record)| &record.detail.alloc.namespace));
    let choices = [
        ("namespace", "All namespaces", Vec::from_iter(namespaces.into_iter().cloned())),
        ("state", "Any state", STATES.map(|state| state.to_string()).into()),
    ];
    let has_none = shown.is_empty();
    shown.retain(|(job, record)| {
        let Alloc { name, namespace, node, .. } = &record.detail.alloc;
        let texts = [
            name,
            record.id(),
            job.job.spec.nomad_name.as_deref().unwrap_or_default(),
            node.as_deref().unwrap_or_default(),
        ];
        admits(query, "namespace", namespace)
            && search.finds(texts)
            && query.given("state").is_none_or(|state| fleet.summary(job, record).status.to_string() == state)
    });
    sort(&mut shown);
    let body = html! {
        header.title { h1 { "Allocations" } }
        (filters(query, "Search by job, node or ID", &choices))
        section #list.card {
            @if has_none {
                (empty("There are no allocations that you may see", html! { "They appear when you " a href="/ui/jobs/run" { "run a job" } "." }))
            } @else if shown.is_empty() {
                (nothing_matches("/ui/allocations"))
            } @else {
                (paged(query, &shown, |page| rows(&fleet, page, visit.now())))
            }
        }
    };
    Ok(Page::new(Section::Allocations, "Allocations", body))
}

/// Those whose pods are gone come last, and of one instance the newest first.
pub fn sort(rows: &mut [Row]) {
    rows.sort_by_key(|&(job, record)| {
        let Alloc { group, index, attempt, .. } = &record.detail.alloc;
        (record.gone.is_some(), &job.key, group, *index, u32::MAX - attempt)
    });
}

/// As Nomad names it.
pub fn name(fleet: &Fleet, (job, record): Row) -> String {
    format!("{}.{}[{}]", fleet.nomad_id(job), record.group_name, record.detail.alloc.index)
}

pub fn rows(fleet: &Fleet, rows: &[Row], now: Timestamp) -> Markup {
    let rows = html! {
        @for &(job, record) in rows {
            @let alloc = fleet.summary(job, record);
            tr id={ "alloc:" (record.id()) } {
                td.wide {
                    a href=(links::alloc(record)) { (name(fleet, (job, record))) }
                    " " code.muted { (format!("{:.8}", record.id())) }
                    @if let Some(message) = &alloc.message { div.why { (message) } }
                }
                td.figure { (alloc_badge(&alloc)) }
                td.name { (links::to_node(alloc.node.as_deref())) }
                td.name { (alloc.namespace) }
                td.figure { (or_dash(alloc.version)) }
                td.figure { (alloc.restarts) }
                td.figure { (ago(now, alloc.created)) }
            }
        }
    };
    table(&["Allocation", "State", "Node", "Namespace", "Version", "Restarts", "Created"], 2, rows)
}
