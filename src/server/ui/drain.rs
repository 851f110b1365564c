//! Starting and ending a node's drain.

use axum::{
    body::Body,
    extract::Path,
    response::{IntoResponse, Redirect, Response},
};
use drover_core::object::Kind;
use drover_ops::node::{self, DrainOptions};
use kube::ResourceExt;
use maud::html;

use super::{
    allocations,
    form::Form,
    links,
    listing::paged,
    node::{allocs_on, find},
    nodes,
    page::{Page, Problem, Section},
    parts::{card, note, refusal},
    visit::Visit,
};
use crate::{server::call::Readable, units::count};

pub async fn ask(visit: Visit, Path(name): Path<String>) -> Result<Page, Problem> {
    question(&visit, &name, &Form::default(), None).await
}

async fn question(visit: &Visit, name: &str, form: &Form, problem: Option<Problem>) -> Result<Page, Problem> {
    let (fleet, seen) = nodes::look(visit).await?;
    let lacking = visit.lacks("patch", &[Kind::Node], None).await?;
    let fleet = fleet.borrow();
    let name = find(&fleet, name)?.name_any();
    let mut rows = allocs_on(&fleet, &name, &seen);
    rows.retain(|(_, record)| record.occupies().is_some());
    let system = rows.iter().filter(|(job, _)| job.job.spec.type_.is_per_node()).count();
    let title = format!("Drain {name}?");
    let body = html! {
        header.title { h1 { (title) } }
        (refusal(problem.as_ref().map(Problem::reason).or(lacking.clone()).as_deref()))
        form #question.card method="post" action={ (links::node(&name)) "/drain" } {
            p {
                @if matches!(seen, Readable::All) { "This stops " strong { (count(rows.len(), "allocation")) } " here" }
                @else { "This stops " strong { "every allocation here" } ", of which you may see " (rows.len()) }
                ", and the node takes no more. Services move within their limits, and batch work may finish. \
                What is left at the deadline is stopped regardless."
            }
            label { "Deadline" input name="deadline" value=(form.given("deadline").unwrap_or("1h")) required; }
            label.check { input type="checkbox" name="keep-system" checked[form.given("keep-system").is_some()]; "Leave system jobs running, which spares " (system) " of those below" }
            div.buttons { button.danger disabled[lacking.is_some()] { "Drain" } a.button href=(links::node(&name)) { "Cancel" } }
        }
        (card("What runs here", html! {
            @if rows.is_empty() { (note(Some("Nothing that you may see."))) }
            @else { (paged(&visit.query, &rows, |page| allocations::rows(&fleet, page, visit.now()))) }
            (nodes::partial_view(&seen))
        }))
    };
    let page = Page::new(Section::Nodes, title, body);
    Ok(Page { status: problem.map_or(page.status, |problem| problem.status()), ..page })
}

pub async fn start(visit: Visit, Path(name): Path<String>, body: Body) -> Result<Response, Problem> {
    let form = visit.form(body).await?;
    let started = async {
        let options = DrainOptions {
            meta: None,
            deadline: Some(form.parsed("deadline", "a duration such as 30m or 1h")?),
            ignore_system_jobs: Some(form.given("keep-system").is_some()),
        };
        Ok(node::drain(&visit.call.session, &name, options).await?.node)
    };
    match started.await {
        Ok(node) => Ok(back_to(&visit, &node).await),
        Err(problem) => Ok(question(&visit, &name, &form, Some(problem)).await?.into_response()),
    }
}

pub async fn end(visit: Visit, Path(name): Path<String>) -> Result<Response, Problem> {
    Ok(back_to(&visit, &node::cancel_drain(&visit.call.session, &name).await?).await)
}

async fn back_to(visit: &Visit, node: &drover_api::Node) -> Response {
    visit.call.mirror().catch_up(Kind::Node, node.metadata.resource_version.as_deref()).await;
    Redirect::to(&links::node(&node.name_any())).into_response()
}
