//! `drover alloc status`.

use std::{collections::BTreeMap, net::SocketAddr};

use drover_api::Protocol;
use drover_core::{time::Moment, world::PodView};
use k8s_openapi::{
    api::core::v1::{Container, ContainerStateTerminated, ContainerStatus},
    jiff::Timestamp,
};
use serde::Serialize;

use super::{
    NAMING,
    find::{self, Choice, Found, Narrowing},
    usage::{self, Amounts, Usage},
    view::{self, Alloc, State},
};
use crate::cli::{
    Connect, Error, Everywhere, Exit,
    events::{self, Event},
    output::{Line, Output, Page, Table, Tone, ago},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(help = NAMING, conflicts_with = "all_namespaces")]
    alloc: Option<String>,
    #[command(flatten)]
    narrowing: Narrowing,
    #[command(flatten)]
    everywhere: Everywhere,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, connect: &Connect) -> Result<Exit, Error> {
    let Some(name) = &args.alloc else {
        let (session, namespace) = connect.open_list(args.everywhere).await?;
        let namespace = namespace.as_deref();
        let mut allocs: Vec<_> =
            find::all(&session, namespace).await?.into_iter().map(|it| it.alloc).collect();
        allocs.retain(|it| args.narrowing.group.as_ref().is_none_or(|group| it.group == *group));
        allocs.retain(|alloc| !args.narrowing.failed || alloc.status == State::Failed);
        args.output.show(&allocs[..], |it| view::table(it, session.now(), namespace.is_none()).into())?;
        args.output.note_if_empty(&allocs, "allocations", namespace);
        return Ok(Exit::Success);
    };
    let session = &connect.open().await?;
    let found = find::one(session, name, &args.narrowing, Choice::Best(None)).await?;
    let usage = async {
        if found.alloc.status.has_ended() { Ok(Usage::new()) } else { usage::read(session, &found).await }
    };
    let (usage, events) = tokio::join!(usage, events::about(session, &found.pod));
    args.output.show(&Detail::of(found, usage, events?), |it| it.page(session.now()))?;
    Ok(Exit::Success)
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Detail {
    #[serde(flatten)]
    alloc: Alloc,
    ports: BTreeMap<String, Port>,
    tasks: Vec<Task>,
    /// Why the tasks have no `usage`.
    usage_error: Option<String>,
    events: Vec<Event>,
}

#[derive(Debug, Serialize)]
struct Port {
    address: Option<SocketAddr>,
    to: u16,
    protocol: Protocol,
    #[serde(rename = "alsoUDP", skip_serializing_if = "std::ops::Not::not")]
    also_udp: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Task {
    name: String,
    /// `main`, `init` or `sidecar`.
    role: &'static str,
    image: Option<String>,
    state: String,
    ready: bool,
    restarts: i32,
    last_exit: Option<String>,
    usage: Amounts,
    requests: Amounts,
    limits: Amounts,
}

impl Detail {
    fn of(Found { alloc, pod }: Found, usage: Result<Usage, Error>, events: Vec<Event>) -> Self {
        let view = PodView::new(pod.clone(), Moment::default());
        let ports = view.instance.into_iter().flat_map(|it| it.ports).map(|(name, port)| {
            let ip = if port.host.is_some() { port.host_ip.or(view.host_address) } else { view.address };
            let address = ip.map(|ip| SocketAddr::new(ip, port.host.unwrap_or(port.to)));
            (
                name,
                Port {
                    address,
                    to: port.to,
                    protocol: port.protocol,
                    also_udp: port.protocols().count() > 1,
                },
            )
        });
        let (spec, status) = (pod.spec.unwrap_or_default(), pod.status.unwrap_or_default());
        let statuses = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
        let inits = spec.init_containers.iter().flatten();
        let inits = inits.map(|it| (it, if it.restart_policy.is_some() { "sidecar" } else { "init" }));
        let tasks = inits.chain(spec.containers.iter().map(|it| (it, "main"))).map(|(container, role)| {
            let status = statuses.clone().find(|it| it.name == container.name);
            let usage = usage.as_ref().ok().and_then(|it| it.get(&container.name)).cloned();
            Task::of(container, role, status, usage.unwrap_or_default(), alloc.status == State::Lost)
        });
        let (ports, tasks) = (ports.collect(), tasks.collect());
        Self { alloc, ports, tasks, usage_error: usage.err().map(|it| it.to_string()), events }
    }

    fn page(&self, now: Timestamp) -> Page {
        let it = &self.alloc;
        let message = it.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
        let mut page = Page::default();
        page.fields([
            ("Name", Line::plain(&it.name)),
            ("ID", Line::or_dash(it.id.as_ref())),
            ("Namespace", Line::plain(&it.namespace)),
            ("Instance", Line::plain(format!("{}, attempt {}", it.instance(), it.attempt))),
            ("Node", Line::or_dash(it.node.as_ref())),
            ("Status", it.status.line().and(message)),
            ("Created", Line::or_dash(it.created.map(|time| ago(now, time)))),
        ]);

        let mut tasks = Table::new(["NAME", "ROLE", "STATE", "RESTARTS", "LAST EXIT", "IMAGE"]);
        let mut amounts = Table::new(["TASK", "CPU", "REQUEST", "LIMIT", "MEMORY", "REQUEST", "LIMIT"]);
        for task in &self.tasks {
            let unready = if task.state == RUNNING && !task.ready { ", not ready" } else { "" };
            tasks.row([
                Line::plain(&task.name),
                Line::plain(task.role),
                Line::plain(&task.state).and(Line::toned(Tone::Warn, unready)),
                Line::plain(task.restarts),
                Line::or_dash(task.last_exit.as_ref()),
                Line::or_dash(task.image.as_ref()),
            ]);
            let all = [&task.usage, &task.requests, &task.limits];
            let cells = all.map(|it| &it.cpu).into_iter().chain(all.map(|it| &it.memory));
            amounts
                .row([Line::plain(&task.name)].into_iter().chain(cells.map(|it| Line::or_dash(it.as_ref()))));
        }
        let mut amounts = Page::from(amounts);
        if let Some(error) = &self.usage_error {
            amounts.line(Line::toned(Tone::Warn, format!("Use is unknown: {error}.")));
        }

        let mut ports = Table::new(["NAME", "ADDRESS", "TO", "PROTOCOL"]);
        for (name, port) in &self.ports {
            ports.row([
                name.into(),
                Line::or_dash(port.address),
                Line::plain(port.to),
                Line::plain(port.protocol).and(if port.also_udp { "+UDP" } else { "" }),
            ]);
        }
        page.section("Tasks", tasks).section("Resources", amounts).section("Ports", ports);
        page.section("Events", events::table(&self.events, now));
        page
    }
}

const RUNNING: &str = "Running";

impl Task {
    fn of(
        container: &Container,
        role: &'static str,
        status: Option<&ContainerStatus>,
        usage: Amounts,
        is_lost: bool,
    ) -> Self {
        let state = status.and_then(|it| it.state.clone()).unwrap_or_default();
        let earlier = status.and_then(|it| it.last_state.as_ref()?.terminated.as_ref());
        let resources = container.resources.as_ref();
        Self {
            name: container.name.clone(),
            role,
            image: container.image.clone(),
            last_exit: state.terminated.as_ref().or(earlier).map(exit),
            state: match (state.terminated, state.running) {
                (Some(_), _) => "Exited".to_owned(),
                _ if is_lost => "Unknown".to_owned(),
                (_, Some(_)) => RUNNING.to_owned(),
                _ => state.waiting.and_then(|it| it.reason).unwrap_or_else(|| "Waiting".to_owned()),
            },
            ready: !is_lost && status.is_some_and(|it| it.ready),
            restarts: status.map_or(0, |it| it.restart_count),
            usage,
            requests: Amounts::of(resources.and_then(|it| it.requests.as_ref())),
            limits: Amounts::of(resources.and_then(|it| it.limits.as_ref())),
        }
    }
}

fn exit(end: &ContainerStateTerminated) -> String {
    match end.reason.as_deref().filter(|it| !["Error", "Completed"].contains(it)) {
        Some(reason) => format!("{} ({reason})", end.exit_code),
        None => end.exit_code.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use drover_api::NodePhase;

    use super::*;
    use crate::cli::alloc::fixtures::pod;

    fn shown(phase: NodePhase, usage: Result<Usage, Error>) -> Vec<String> {
        let pod = pod("web", 0, "aa11", "n1", "Running");
        let found = Found { alloc: Alloc::of(&pod).unwrap().on(Some(phase)), pod };
        Detail::of(found, usage, Vec::new()).page(Timestamp::UNIX_EPOCH).words()
    }

    #[test]
    fn use_stands_beside_what_was_requested() {
        let usage = [("main".to_owned(), Amounts { cpu: Some("7m".into()), memory: Some("5Mi".into()) })];
        let lines = shown(NodePhase::Ready, Ok(usage.into()));
        for line in
            ["main 7m 100m - 5Mi 32Mi -", "setup init Exited 0 0 tool:1", "http 10.0.0.1:20001 80 TCP"]
        {
            assert!(lines.iter().any(|it| it == line), "{line} in {lines:#?}");
        }
    }

    #[test]
    fn nothing_on_a_down_node_is_said_to_run() {
        let lines = shown(NodePhase::Down, Err(Error::new("no answer")));
        assert!(lines.iter().all(|it| !it.contains("Running")), "{lines:#?}");
        for line in ["Status Lost: node n1 is Down", "Use is unknown: no answer."] {
            assert!(lines.iter().any(|it| it == line), "{line} in {lines:#?}");
        }
    }
}
