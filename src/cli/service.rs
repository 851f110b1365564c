//! `drover service`: the catalog, by name and by address.

use std::net::SocketAddr;

use drover_api::{Health, Protocol};
use drover_ops::service::{self, Address, Service};
use k8s_openapi::jiff::Timestamp;

use super::{
    Connect, Error, Everywhere, Exit,
    output::{Line, Output, Page, Table, Tone, age},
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
            let services = service::list(&session, namespace).await?;
            output.show(&services[..], |services| list(services, namespace.is_none()).into())?;
            output.note_if_empty(&services, "services", namespace);
        }
        Command::Info { service, output, .. } => {
            let addresses = service::info(&session, namespace, &service).await?;
            output.show(&addresses[..], |addresses| info(addresses, session.now(), namespace.is_none()))?;
        }
    }
    Ok(Exit::Success)
}

pub fn list<'a>(services: impl IntoIterator<Item = &'a Service>, with_namespace: bool) -> Table {
    let skip = usize::from(!with_namespace);
    let mut table = Table::new(["NAMESPACE", "NAME", "PASSING", "JOBS", "TAGS"].into_iter().skip(skip));
    for service in services {
        let tone = match service.passing {
            0 => Tone::Bad,
            passing if passing < service.total => Tone::Warn,
            _ => Tone::Good,
        };
        let passing = Line::toned(tone, format!("{}/{}", service.passing, service.total));
        let cells = [
            (&service.namespace).into(),
            (&service.name).into(),
            passing,
            Line::list(&service.jobs),
            Line::list(&service.tags),
        ];
        table.row(cells.into_iter().skip(skip));
    }
    table
}

fn info(addresses: &[Address], now: Timestamp, with_namespace: bool) -> Page {
    let skip = usize::from(!with_namespace);
    let header = ["NAMESPACE", "ADDRESS", "HEALTH", "NODE", "JOB", "ALLOCATION", "AGE", "TAGS"];
    let mut table = Table::new(header.into_iter().skip(skip));
    for entry in addresses {
        let protocol =
            if entry.protocol == Protocol::Tcp { String::new() } else { format!("/{}", entry.protocol) };
        let cells = [
            Line::plain(&entry.namespace),
            Line::plain(SocketAddr::new(entry.address, entry.port)).and(protocol),
            match entry.health {
                Some(Health::Passing) => Line::toned(Tone::Good, "Passing"),
                Some(Health::Critical) => Line::toned(Tone::Bad, "Critical"),
                None => Line::toned(Tone::Warn, "Unknown"),
            },
            Line::or_dash(entry.node.as_ref()),
            Line::or_dash(entry.job.as_ref()),
            Line::or_dash(entry.pod.as_ref()),
            Line::or_dash(entry.created.map(|time| age(now, time))),
            Line::list(&entry.tags),
        ];
        table.row(cells.into_iter().skip(skip));
    }
    table.into()
}

#[cfg(test)]
mod tests {
    use drover_api::ServiceRegistration;
    use drover_ops::service::summarize;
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
