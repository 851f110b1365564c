//! The list of jobs.

use std::collections::BTreeSet;

use drover_api::Job;
use drover_core::object::Kind;
use drover_ops::{
    fleet::{Fleet, JobRecord},
    job::Summary,
};
use k8s_openapi::jiff::Timestamp;
use maud::{Markup, html};

use super::{
    links,
    listing::{Search, admits, filters, nothing_matches, paged, words},
    page::{Page, Problem, Section},
    parts::{ago, bar, empty, table},
    states::{JOB_STATES, Tone, job_badge, job_message, job_state, job_tone},
    visit::Visit,
};

/// A run of a periodic or parameterized job is listed under that, unless it is asked for.
const RUN: &str = "Run";
const TYPES: [&str; 7] = ["Service", "Batch", "System", "SysBatch", "Periodic", "Parameterized", RUN];

pub async fn list(visit: Visit) -> Result<Page, Problem> {
    let (fleet, readable) = visit.readable_fleet(&[Kind::Job]).await?;
    let (fleet, query, search) = (fleet.borrow(), &visit.query, Search::of(&visit.query));
    let all = Vec::from_iter(fleet.jobs(None).filter(|record| readable.has(&record.key.namespace())));
    let namespaces = BTreeSet::from_iter(all.iter().map(|record| record.key.namespace().to_string()));
    let mut shown = Vec::new();
    for &record in &all {
        let type_ = type_of(record);
        if (type_ != RUN || query.get("type") == RUN)
            && admits(query, "type", &type_)
            && admits(query, "namespace", &record.key.namespace())
            && search.finds([&*fleet.nomad_id(record), &record.key.name, &record.key.namespace()])
            && (query.given("state").is_none()
                || admits(query, "state", job_state(&record.job, &Summary::of(&record.job))))
        {
            shown.push(&**record);
        }
    }
    let choices = [
        ("namespace", "All namespaces", namespaces.into_iter().collect()),
        ("state", "Any state", words(&JOB_STATES)),
        ("type", "Any type", TYPES.map(str::to_owned).into()),
    ];
    let body = html! {
        header.title { h1 { "Jobs" } div.buttons { a.button.primary href="/ui/jobs/run" { "Run a job" } } }
        (filters(query, "Search jobs", &choices))
        section #list.card {
            @if all.is_empty() {
                (empty("There are no jobs that you may see", html! {
                    a href="/ui/jobs/run" { "Paste a job file" } ", or run one with " code { "nomad job run" } " or " code { "drover job run" } "."
                }))
            } @else if shown.is_empty() {
                (nothing_matches("/ui/jobs"))
            } @else {
                (paged(query, &shown, |page| rows(&fleet, page, visit.now())))
            }
        }
    };
    Ok(Page::new(Section::Jobs, "Jobs", body))
}

pub fn type_of(record: &JobRecord) -> String {
    let spec = &record.job.spec;
    match (record.parent(), &spec.periodic, &spec.parameterized) {
        (Some(_), _, _) => RUN.to_owned(),
        (_, Some(_), _) => "Periodic".to_owned(),
        (_, _, Some(_)) => "Parameterized".to_owned(),
        _ => format!("{:?}", spec.type_),
    }
}

pub fn rows(fleet: &Fleet, records: &[&JobRecord], now: Timestamp) -> Markup {
    let rows = html! {
        @for record in records {
            @let summary = Summary::of(&record.job);
            @let tone = job_tone(&record.job, &summary);
            tr id={ "job:" (record.key) } {
                td.wide {
                    strong { (links::to_job(fleet, record)) }
                    @if tone <= Tone::Busy { div.why { (job_message(&summary)) } }
                }
                td { (job_badge(&record.job, &summary)) }
                td.figure { (progress(&record.job, &summary, tone)) }
                td.name { (summary.namespace) }
                td { (type_of(record)) }
                td.figure { (ago(now, summary.created)) }
            }
        }
    };
    table(&["Job", "State", "Instances", "Namespace", "Type", "Created"], 2, rows)
}

fn progress(job: &Job, summary: &Summary, tone: Tone) -> Markup {
    let (number, word) =
        if job.spec.type_.is_batch() { (summary.completed, "done") } else { (summary.ready, "ready") };
    html! {
        @if summary.desired == 0 { "–" } @else {
            div.progress { (bar(f64::from(number) / f64::from(summary.desired), tone)) (number) "/" (summary.desired) " " (word) }
        }
    }
}
