//! Variables. They are read with the visitor's own credentials, and a value is sent only in answer to a form.

use std::collections::BTreeMap;

use axum::extract::Path;
use drover_core::object::Kind;
use drover_ops::variable::{self, Variable};
use k8s_openapi::jiff::Timestamp;
use maud::{Markup, html};

use super::{
    links,
    listing::{Search, filters, nothing_matches, paged},
    page::{Page, Problem, Section},
    parts::{ago, empty, facts, table, tags},
    visit::Visit,
};
use crate::server::reply::ApiError;

/// A variable without its values.
pub struct Outline {
    namespace: String,
    path: String,
    keys: Vec<String>,
    created: Option<Timestamp>,
}

impl Outline {
    fn of(Variable { namespace, path, items, created, .. }: Variable) -> Self {
        Self { namespace, path, keys: items.into_keys().collect(), created }
    }
}

pub async fn list(visit: Visit) -> Result<Page, Problem> {
    let (query, search) = (&visit.query, Search::of(&visit.query));
    let (fleet, with_jobs) = visit.readable_fleet(&[Kind::Job]).await?;
    let mut namespaces = fleet.borrow().namespaces();
    namespaces.retain(|namespace| with_jobs.has(namespace));
    // For one who may not list them everywhere, there is no knowing where else to look.
    let wanted = match query.given("namespace") {
        Some(namespace) => vec![Some(namespace.to_owned())],
        None if visit.call.may_list(&[Kind::Secret], None).await? => vec![None],
        None => {
            let readable = visit.readable_among(Kind::Secret, namespaces.clone()).await?;
            namespaces.iter().filter(|namespace| readable.has(namespace)).cloned().map(Some).collect()
        }
    };
    let (session, may_list_none) = (visit.session(), wanted.is_empty());
    let ask = async move {
        let mut all = Vec::new();
        for namespace in wanted {
            all.extend(
                variable::list(&session, namespace.as_deref(), "").await?.into_iter().map(Outline::of),
            );
        }
        Ok(all)
    };
    let asked = visit.memory.variables.get(0, ask).await;
    namespaces.extend(asked.value().into_iter().flatten().map(|own| own.namespace.clone()));
    let rows = |page: &[&Outline]| {
        html! {
            @for own in page {
                tr id={ "variable:" (own.namespace) "/" (own.path) } {
                    td.wide { strong { a href=(links::variable(&own.namespace, &own.path)) { (own.path) } } }
                    td.name { (own.namespace) }
                    td.tags { (tags(&own.keys)) }
                    td.figure { (ago(visit.now(), own.created)) }
                }
            }
        }
    };
    let listing = asked.show(|all| {
        let shown = Vec::from_iter(all.iter().filter(|own| search.finds([&*own.path])));
        html! {
            @if may_list_none {
                (empty("You may not see variables", html! { "They are Secrets, and you may list those in none of your jobs' namespaces." }))
            } @else if all.is_empty() {
                (empty("There are no variables", html! { "Store one with " code { "drover var put PATH KEY=VALUE" } " or " code { "nomad var put" } "." }))
            } @else if shown.is_empty() {
                (nothing_matches("/ui/variables"))
            } @else {
                (paged(query, &shown, |page| table(&["Path", "Namespace", "Keys", "Created"], 2, rows(page))))
            }
        }
    });
    let body = html! {
        header.title { h1 { "Variables" } }
        (filters(query, "Search by path", &[("namespace", "All namespaces", Vec::from_iter(namespaces))]))
        section #list.card { (listing) }
    };
    Ok(Page::new(Section::Variables, "Variables", body))
}

pub async fn show(mut visit: Visit, Path(address): Path<String>) -> Result<Page, Problem> {
    let path = visit.enter(&address)?;
    if let Some(why) = visit.lacks("list", &[Kind::Secret], Some(visit.namespace())).await? {
        return Err(ApiError::Forbidden(why).into());
    }
    let (session, wanted) = (visit.session(), path.to_owned());
    let ask = async move { Ok(vec![Outline::of(variable::get(&session, &wanted).await?)]) };
    let asked = visit.memory.variables.get(0, ask).await;
    let hidden = asked.show(|all| {
        items(
            all.iter()
                .flat_map(|own| &own.keys)
                .map(|key| (key, html! { span.muted { "Hidden" } }))
                .collect(),
        )
    });
    let button = html! { form method="post" { button { "Show the values" } } };
    Ok(page(&visit, path, button, hidden))
}

pub async fn reveal(mut visit: Visit, Path(address): Path<String>) -> Result<Page, Problem> {
    let path = visit.enter(&address)?;
    let variable = variable::get(&visit.call.session, path).await?;
    let values =
        items(variable.items.iter().map(|(key, value)| (key, html! { code.value { (value) } })).collect());
    let button = html! { a.button href=(links::variable(visit.namespace(), path)) { "Hide the values" } };
    Ok(page(&visit, path, button, values))
}

fn items(items: BTreeMap<&String, Markup>) -> Markup {
    table(
        &["Key", "Value"],
        2,
        html! { @for (key, value) in items { tr { td.name { (key) } td.wide { (value) } } } },
    )
}

fn page(visit: &Visit, path: &str, button: Markup, items: Markup) -> Page {
    let body = html! {
        header.title { h1 { (path) } div.buttons { (button) } }
        (facts([("Namespace", html! { (visit.namespace()) })]))
        section #items.card { (items) }
    };
    Page::new(Section::Variables, path, body)
}
