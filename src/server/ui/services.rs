//! The catalog: the services, and one service's instances.

use std::collections::BTreeSet;

use axum::extract::Path;
use drover_core::{catalog::Entry, object::Kind};
use maud::html;

use super::{
    links,
    listing::{Search, admits, filters, nothing_matches, paged, words},
    page::{Page, Problem, Section},
    parts::{bar, card, empty, facts, table, tags},
    states::{SERVICE_STATES, Tone, badge, service_state},
    visit::Visit,
};
use crate::{
    catalog::{Item, QueryScope, ServiceEntries},
    server::reply::ApiError,
};

pub struct Service(Item<ServiceEntries>);

impl Service {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.0.value.values().map(|instance| &instance.entry)
    }

    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    pub fn address(&self) -> String {
        links::service(&self.0.namespace, &self.0.name)
    }

    pub fn passing(&self) -> usize {
        self.entries().filter(|entry| entry.is_passing).count()
    }

    pub fn state(&self) -> (Tone, &'static str) {
        service_state(self.passing(), self.0.value.len())
    }

    fn tags(&self) -> BTreeSet<&String> {
        self.entries().flat_map(|entry| &entry.tags).collect()
    }
}

/// Those of the namespaces in which the visitor may list registrations.
pub async fn readable(visit: &Visit) -> Result<Vec<Service>, Problem> {
    let (api, everything) = (&visit.call.api, QueryScope { namespace: None, name: None });
    let items = {
        let catalog = api.catalog.borrow();
        let freshness = catalog.services().freshness(everything);
        freshness
            .filter(|freshness| freshness.is_live(api.clock.moment()))
            .map(|_| catalog.services().items(everything))
    };
    let Some(items) = items else {
        // A proxy has no catalog if its user may not read one.
        return match lacking(visit).await? {
            Some(_) => Ok(Vec::new()),
            None => {
                Err(ApiError::Unavailable("this server has no current copy of the catalog".to_owned()).into())
            }
        };
    };
    let namespaces = items.iter().map(|item| item.namespace.to_string()).collect();
    let readable = visit.readable_among(Kind::Registration, namespaces).await?;
    Ok(items.into_iter().filter(|item| readable.has(&item.namespace)).map(Service).collect())
}

pub async fn lacking(visit: &Visit) -> Result<Option<String>, Problem> {
    visit.lacks("list", &[Kind::Registration], Some(visit.namespace())).await
}

pub async fn list(visit: Visit) -> Result<Page, Problem> {
    let (mut services, query, search) = (readable(&visit).await?, &visit.query, Search::of(&visit.query));
    let namespaces = BTreeSet::from_iter(services.iter().map(|service| service.0.namespace.to_string()));
    let (has_none, lacking) = (services.is_empty(), lacking(&visit).await?);
    services.retain(|service| {
        admits(query, "namespace", &service.0.namespace)
            && admits(query, "state", service.state().1)
            && search.finds(
                service.entries().flat_map(|entry| &entry.tags).map(String::as_str).chain([service.name()]),
            )
    });
    let rows = |page: &[Service]| {
        html! {
            @for service in page {
                @let ((tone, state), total) = (service.state(), service.0.value.len());
                tr id={ "service:" (service.address()) } {
                    td.wide { strong { a href=(service.address()) { (service.name()) } } }
                    td { (badge(tone, state)) }
                    td.figure { div.progress { (bar(service.passing() as f64 / total as f64, tone)) (service.passing()) "/" (total) " passing" } }
                    td.name { (service.0.namespace) }
                    td.tags { (tags(service.tags())) }
                }
            }
        }
    };
    let choices = [
        ("namespace", "All namespaces", Vec::from_iter(namespaces)),
        ("state", "Any state", words(&SERVICE_STATES)),
    ];
    let body = html! {
        header.title { h1 { "Services" } }
        (filters(query, "Search by name or tag", &choices))
        section #list.card {
            @if let Some(why) = lacking.filter(|_| has_none) {
                (empty("There are no services that you may see", html! { (why) }))
            } @else if has_none {
                (empty("There are no services that you may see", html! { "Give a job a " code { "service" } " block, and its instances are listed here." }))
            } @else if services.is_empty() {
                (nothing_matches("/ui/services"))
            } @else {
                (paged(query, &services, |page| table(&["Service", "State", "Instances", "Namespace", "Tags"], 2, rows(page))))
            }
        }
    };
    Ok(Page::new(Section::Services, "Services", body))
}

pub async fn show(mut visit: Visit, Path(address): Path<String>) -> Result<Page, Problem> {
    let name = visit.enter(&address)?;
    let namespace = visit.namespace();
    if let Some(why) = lacking(&visit).await? {
        return Err(ApiError::Forbidden(why).into());
    }
    let service =
        readable(&visit).await?.into_iter().find(|own| (&*own.0.namespace, own.name()) == (namespace, name));
    let service = service.ok_or(ApiError::NotFound("no instance of this service is registered"))?;
    let (entries, (tone, state)) = (Vec::from_iter(service.entries()), service.state());
    let rows = |page: &[&Entry]| {
        html! {
            @for entry in page {
                tr id={ "instance:" (entry.key) } {
                    td.figure { code { (std::net::SocketAddr::new(entry.address, entry.port)) } }
                    td { @if entry.is_passing { (badge(Tone::Good, "Passing")) } @else { (badge(Tone::Bad, "Critical")) } }
                    td.name { (links::to_node(entry.node.as_deref())) }
                    td.name {
                        @if let Some(job) = &entry.job {
                            a href=(links::job_named(namespace, job)) { (job) } " "
                            a href={ "/ui/allocations/" (links::escaped(&entry.alloc_id)) } { code { (format!("{:.8}", entry.alloc_id)) } }
                        } @else { "Registered by hand" }
                    }
                    td.wide { (tags(&entry.tags)) }
                }
            }
        }
    };
    let body = html! {
        header.title { h1 { (name) } (badge(tone, state)) }
        (facts([("Namespace", html! { (namespace) }), ("Passing", html! { (service.passing()) " of " (entries.len()) })]))
        (card("Instances", paged(&visit.query, &entries, |page| table(&["Address", "Health", "Node", "Job and allocation", "Tags"], 3, rows(page)))))
    };
    Ok(Page::new(Section::Services, name, body))
}
