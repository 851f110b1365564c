//! One job: the heading with its actions, and the tabs under that.

pub mod actions;
pub mod editor;
mod plan;
mod status;
mod versions;

use std::sync::Arc;

use axum::{
    extract::Path,
    response::{IntoResponse, Redirect, Response},
};
use drover_core::object::{Key, Kind};
use drover_ops::{
    fleet::{Fleet, JobRecord},
    job::{self, Summary},
};
use maud::{Markup, html};
use tokio::sync::watch;

use self::actions::Action;
use super::{
    form::MOST_LINES,
    links,
    page::{Page, Problem, Section},
    parts::{action, card, note},
    states::job_badge,
    visit::Visit,
};
use crate::server::reply::ApiError;

/// The Job that an address names, for a visitor who may see it.
pub struct Target {
    fleet: watch::Receiver<Fleet>,
    record: Arc<JobRecord>,
    /// Its ID in Nomad.
    id: String,
    address: String,
    /// Why the visitor may not change it, and why they may not dispatch it.
    cannot_change: Option<String>,
    cannot_create: Option<String>,
}

impl Target {
    async fn find(visit: &mut Visit, address: &str) -> Result<Self, Problem> {
        let name = visit.enter(address)?;
        let namespace = visit.namespace();
        let (fleet, cannot_change, cannot_create) = tokio::try_join!(
            visit.fleet(&[Kind::Job], Some(namespace)),
            visit.lacks("patch", &[Kind::Job], Some(namespace)),
            visit.lacks("create", &[Kind::Job], Some(namespace)),
        )?;
        let (record, id) = {
            let fleet = fleet.borrow();
            let record = fleet.job_named(namespace, name).or_else(|| fleet.job(&Key::new(namespace, name)));
            let record = record
                .ok_or(ApiError::NotFound("there is no such job; its address is /ui/jobs/NAME@NAMESPACE"))?;
            (record.clone(), fleet.nomad_id(record))
        };
        Ok(Self {
            fleet,
            record,
            address: links::job_named(namespace, &id),
            id,
            cannot_change,
            cannot_create,
        })
    }

    /// What the operations know it by.
    fn name(&self) -> String {
        job::display_name(&self.record.job)
    }

    fn button(&self, wanted: Action, query: &str) -> Markup {
        action(wanted.label(), &format!("{}{query}", wanted.address(self)), wanted.lacking(self))
    }
}

pub async fn show(visit: Visit, Path(address): Path<String>) -> Result<Response, Problem> {
    show_tab(visit, Path((address, String::new()))).await
}

/// What Nomad shows under other tabs, or under a group's name, is on the first.
pub async fn show_tab(
    mut visit: Visit,
    Path((address, tab)): Path<(String, String)>,
) -> Result<Response, Problem> {
    let target = Target::find(&mut visit, &address).await?;
    let (tab, content) = match &*tab {
        "dispatch" => return Ok(Redirect::to(&Action::Dispatch.address(&target)).into_response()),
        "versions" | "deployments" => ("/versions", versions::show(&visit, &target).await),
        "definition" => ("/definition", source(&visit, &target).await),
        _ => ("", status::show(&visit, &target).await?),
    };
    let job = &target.record.job;
    let body = html! {
        header.title {
            h1 { (target.id) } (job_badge(job, &Summary::of(job)))
            div.buttons {
                @for offered in Action::offered(job) { (target.button(offered, "")) }
                @if target.record.parent().is_none() {
                    @let editor = format!("/ui/jobs/run?job={}@{}", links::escaped(&target.id), visit.namespace());
                    (action("Edit", &editor, target.cannot_change.as_deref()))
                }
            }
        }
        (note(target.cannot_change.as_deref()))
        nav #tabs.tabs aria-label="Views of the job" {
            @for (path, label) in [("", "Status"), ("/versions", "Versions"), ("/definition", "Source")] {
                a href={ (target.address) (path) } aria-current=[(path == tab).then_some("page")] { (label) }
            }
        }
        (content)
    };
    Ok(Page::new(Section::Jobs, &target.id, body).into_response())
}

async fn source(visit: &Visit, target: &Target) -> Markup {
    let (session, name) = (visit.session(), target.name());
    let ask = async move { Ok(job::source(&session, &name).await?) };
    let asked = visit.memory.source.get(job::modify_index(&target.record.job), ask).await;
    asked.show(|source| {
        let flags =
            source.variable_flags.iter().flatten().map(|(name, value)| format!("-var {name}={value}\n"));
        let variables = String::from_iter(flags.chain([source.variables.clone()]));
        html! {
            (card(if source.format == "yaml" { "Manifest" } else { "Job file" }, numbered(&source.source)))
            @if !variables.is_empty() { (card("Variables", numbered(&variables))) }
        }
    })
}

fn numbered(text: &str) -> Markup {
    html! { div.code { (gutter(text.lines().count())) pre tabindex="0" { "\n" (text) } } }
}

fn gutter(lines: usize) -> Markup {
    html! { pre.gutter aria-hidden="true" { @for line in 1..=lines.min(MOST_LINES) { (line) "\n" } } }
}
