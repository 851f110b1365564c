//! `drover service`: the catalog, by name and by address.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
};

use drover_api::{Health, Protocol, ServiceRegistration, labels};
use drover_core::object::Owner;
use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;

use super::{
    Connect, Error, Everywhere, Exit, Session,
    output::{Line, Output, Page, Table, Tone, age},
    session::is_name,
};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// List the services, and how many of their addresses are healthy
    List {
        #[command(flatten)]
        everywhere: Everywhere,
        #[command(flatten)]
        output: Output,
    },
    /// Show each address of a service, and its health
    Info {
        /// The service's name
        service: String,
        #[command(flatten)]
        everywhere: Everywhere,
        #[command(flatten)]
        output: Output,
    },
}

pub async fn run(command: Command, connect: &Connect) -> Result<Exit, Error> {
    let (Command::List { everywhere, .. } | Command::Info { everywhere, .. }) = command;
    let (session, namespace) = connect.open_list(everywhere).await?;
    let namespace = namespace.as_deref();
    match command {
        Command::List { output, .. } => {
            let services = summarize(&session.list(namespace, &ListParams::default()).await?);
            output.show(&services[..], |it| list(it, namespace.is_none()).into())?;
            output.note_if_empty(&services, "services", namespace);
        }
        Command::Info { service, output, .. } => {
            let addresses = addresses(&session, namespace, &service).await?;
            output.show(&addresses[..], |it| info(it, session.now(), namespace.is_none()))?;
        }
    }
    Ok(Exit::Success)
}

async fn addresses(session: &Session, namespace: Option<&str>, service: &str) -> Result<Vec<Address>, Error> {
    let mut addresses = Vec::new();
    if is_name(service) {
        let filter = ListParams::default().fields(&format!("spec.service={service}"));
        addresses.extend(session.list(namespace, &filter).await?.into_iter().map(Address::of));
    }
    if addresses.is_empty() {
        let all = session.list::<ServiceRegistration>(namespace, &ListParams::default()).await?;
        return Err(Error::unknown("service", service, namespace, all.iter().map(|it| &it.spec.service)));
    }
    addresses.sort_by_key(|it| (it.namespace.clone(), it.address, it.port));
    Ok(addresses)
}

#[derive(Debug, Default, Serialize)]
pub struct Service {
    pub namespace: String,
    pub name: String,
    pub passing: usize,
    pub total: usize,
    jobs: BTreeSet<String>,
    tags: BTreeSet<String>,
}

pub fn summarize(registrations: &[ServiceRegistration]) -> Vec<Service> {
    let mut services = BTreeMap::new();
    for it in registrations {
        let (namespace, name) = (it.namespace().unwrap_or_default(), it.spec.service.clone());
        let entry = services.entry((namespace.clone(), name.clone()));
        let service = entry.or_insert_with(|| Service { namespace, name, ..Service::default() });
        service.passing += usize::from(health(it) == Some(Health::Passing));
        service.total += 1;
        service.jobs.extend(job(it));
        service.tags.extend(it.spec.tags.iter().cloned());
    }
    services.into_values().collect()
}

pub fn list<'a>(services: impl IntoIterator<Item = &'a Service>, with_namespace: bool) -> Table {
    let skip = usize::from(!with_namespace);
    let mut table = Table::new(["NAMESPACE", "NAME", "PASSING", "JOBS", "TAGS"].into_iter().skip(skip));
    for it in services {
        let tone = match it.passing {
            0 => Tone::Bad,
            passing if passing < it.total => Tone::Warn,
            _ => Tone::Good,
        };
        let passing = Line::toned(tone, format!("{}/{}", it.passing, it.total));
        let cells =
            [(&it.namespace).into(), (&it.name).into(), passing, Line::list(&it.jobs), Line::list(&it.tags)];
        table.row(cells.into_iter().skip(skip));
    }
    table
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Address {
    namespace: String,
    service: String,
    registration: String,
    address: IpAddr,
    port: u16,
    protocol: Protocol,
    health: Option<Health>,
    node: Option<String>,
    datacenter: Option<String>,
    job: Option<String>,
    pod: Option<String>,
    alloc_id: Option<String>,
    tags: Vec<String>,
    meta: BTreeMap<String, String>,
    created: Option<Timestamp>,
}

impl Address {
    fn of(it: ServiceRegistration) -> Self {
        Self {
            namespace: it.namespace().unwrap_or_default(),
            registration: it.name_any(),
            health: health(&it),
            job: job(&it),
            alloc_id: it.labels().get(labels::ALLOC).cloned(),
            created: it.creation_timestamp().map(|time| time.0),
            service: it.spec.service,
            address: it.spec.address,
            port: it.spec.port,
            protocol: it.spec.protocol,
            node: it.spec.node_name,
            datacenter: it.spec.datacenter,
            pod: it.spec.pod_ref.map(|pod| pod.name),
            tags: it.spec.tags,
            meta: it.spec.meta,
        }
    }
}

fn info(addresses: &[Address], now: Timestamp, with_namespace: bool) -> Page {
    let skip = usize::from(!with_namespace);
    let header = ["NAMESPACE", "ADDRESS", "HEALTH", "NODE", "JOB", "ALLOCATION", "AGE", "TAGS"];
    let mut table = Table::new(header.into_iter().skip(skip));
    for it in addresses {
        let protocol = if it.protocol == Protocol::Tcp { String::new() } else { format!("/{}", it.protocol) };
        let cells = [
            Line::plain(&it.namespace),
            Line::plain(SocketAddr::new(it.address, it.port)).and(protocol),
            match it.health {
                Some(Health::Passing) => Line::toned(Tone::Good, "Passing"),
                Some(Health::Critical) => Line::toned(Tone::Bad, "Critical"),
                None => Line::toned(Tone::Warn, "Unknown"),
            },
            Line::or_dash(it.node.as_ref()),
            Line::or_dash(it.job.as_ref()),
            Line::or_dash(it.pod.as_ref()),
            Line::or_dash(it.created.map(|time| age(now, time))),
            Line::list(&it.tags),
        ];
        table.row(cells.into_iter().skip(skip));
    }
    table.into()
}

fn health(registration: &ServiceRegistration) -> Option<Health> {
    registration.status.as_ref()?.health
}

fn job(registration: &ServiceRegistration) -> Option<String> {
    Owner::of(&registration.metadata).map(|owner| owner.job.name.to_string())
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;

    fn registrations() -> Vec<ServiceRegistration> {
        yaml(
            r#"
- metadata:
    namespace: shop
    ownerReferences: [{apiVersion: drover.dev/v1alpha1, kind: Job, name: web, uid: u, controller: true}]
  spec: {service: api, address: 10.0.0.1, port: 80, tags: ["a\eb"], nodeName: n1, podRef: {name: web-0}}
  status: {health: Passing}
- metadata: {namespace: shop}
  spec: {service: api, address: 'fd00::1', port: 53, protocol: UDP}
- metadata: {namespace: blog}
  spec: {service: api, address: 10.0.0.2, port: 80}
  status: {health: Critical}"#,
        )
    }

    #[test]
    fn services_are_counted_by_namespace_and_unknown_health_is_not_passing() {
        let rows = Page::from(list(&summarize(&registrations()), true)).words();
        assert_eq!(rows[1..], ["blog api 0/1 - -", "shop api 1/2 web a\\u{1b}b"]);
    }

    #[test]
    fn each_address_shows_its_health_and_its_node() {
        let addresses: Vec<_> = registrations().into_iter().map(Address::of).collect();
        let rows = [
            "ADDRESS HEALTH NODE JOB ALLOCATION AGE TAGS",
            "10.0.0.1:80 Passing n1 web web-0 - a\\u{1b}b",
            "[fd00::1]:53/UDP Unknown - - - - -",
            "10.0.0.2:80 Critical - - - - -",
        ];
        assert_eq!(info(&addresses, Timestamp::UNIX_EPOCH, false).words(), rows);
    }
}
