//! `drover alloc status`.

use drover_ops::alloc::{self, Alloc, Detail, State};
use k8s_openapi::jiff::Timestamp;

use super::{FilterFlags, NAMING, find};
use crate::cli::{
    Connect, Error, Everywhere, Exit, events,
    output::{Line, Output, Page, Table, Tone, age, ago},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(help = NAMING, conflicts_with = "all_namespaces")]
    alloc: Option<String>,
    #[command(flatten)]
    filter: FilterFlags,
    #[command(flatten)]
    everywhere: Everywhere,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, connect: &Connect) -> Result<Exit, Error> {
    let Some(name) = args.alloc else {
        let (session, namespace) = connect.open_list(args.everywhere).await?;
        let namespace = namespace.as_deref();
        let allocs = alloc::list(&session, namespace, &args.filter.filter()).await?;
        args.output.show(&allocs[..], |allocs| table(allocs, session.now(), namespace.is_none()).into())?;
        args.output.note_if_empty(&allocs, "allocations", namespace);
        return Ok(Exit::Success);
    };
    let session = &connect.open().await?;
    let found = find(session, args.filter.selector(name), None).await?;
    args.output.show(&alloc::status(session, found).await?, |detail| page(detail, session.now()))?;
    Ok(Exit::Success)
}

fn state_line(state: State) -> Line {
    let tone = match state {
        State::Running => Tone::Good,
        State::Complete => Tone::Plain,
        State::Unready | State::Pending | State::Stopping => Tone::Warn,
        State::Failed | State::Lost => Tone::Bad,
    };
    Line::toned(tone, state)
}

pub fn table(allocs: &[Alloc], now: Timestamp, with_namespace: bool) -> Table {
    let with_version = allocs.iter().any(|alloc| alloc.version.is_some());
    let mut header = vec!["ID", "NAME", "JOB", "GROUP", "NODE", "STATUS", "RESTARTS", "AGE", "MESSAGE"];
    if with_version {
        header.insert(4, "VERSION");
    }
    if with_namespace {
        header.insert(0, "NAMESPACE");
    }
    let mut table = Table::new(header);
    for alloc in allocs {
        let mut cells = vec![
            Line::or_dash(alloc.id.as_ref().map(|id| crate::cli::output::short_id(id))),
            Line::plain(&alloc.name),
            Line::plain(&alloc.job),
            Line::plain(&alloc.group),
            Line::or_dash(alloc.node.as_ref()),
            state_line(alloc.status).and(if alloc.spare { " (spare)" } else { "" }),
            Line::plain(alloc.restarts),
            Line::or_dash(alloc.created.map(|time| age(now, time))),
            Line::plain(alloc.message.as_deref().unwrap_or_default()),
        ];
        if with_version {
            let mark = if alloc.canary == Some(true) { " (canary)" } else { "" };
            cells.insert(4, Line::or_dash(alloc.version).and(mark));
        }
        if with_namespace {
            cells.insert(0, Line::plain(&alloc.namespace));
        }
        table.row(cells);
    }
    table
}

fn page(detail: &Detail, now: Timestamp) -> Page {
    let alloc = &detail.alloc;
    let message = alloc.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
    let mut page = Page::default();
    page.fields([
        ("Name", Line::plain(&alloc.name)),
        ("ID", Line::or_dash(alloc.id.as_ref())),
        ("Namespace", Line::plain(&alloc.namespace)),
        ("Instance", Line::plain(format!("{}, attempt {}", alloc.instance(), alloc.attempt))),
        ("Node", Line::or_dash(alloc.node.as_ref())),
        ("Status", state_line(alloc.status).and(message)),
        ("Created", Line::or_dash(alloc.created.map(|time| ago(now, time)))),
    ]);

    let mut tasks = Table::new(["NAME", "ROLE", "STATE", "RESTARTS", "LAST EXIT", "IMAGE"]);
    let mut amounts = Table::new(["TASK", "CPU", "REQUEST", "LIMIT", "MEMORY", "REQUEST", "LIMIT"]);
    for task in &detail.tasks {
        let unready = if task.is_running_unready() { ", not ready" } else { "" };
        tasks.row([
            Line::plain(&task.name),
            Line::plain(format!("{:?}", task.role).to_lowercase()),
            Line::plain(&task.state).and(Line::toned(Tone::Warn, unready)),
            Line::plain(task.restarts),
            Line::or_dash(task.last_exit.as_ref()),
            Line::or_dash(task.image.as_ref()),
        ]);
        let all = [&task.usage, &task.requests, &task.limits];
        let mut cells = vec![Line::plain(&task.name)];
        cells.extend(all.map(|amounts| Line::or_dash(amounts.cpu.as_ref())));
        cells.extend(all.map(|amounts| Line::or_dash(amounts.memory.as_ref())));
        amounts.row(cells);
    }
    let mut amounts = Page::from(amounts);
    if let Some(error) = &detail.usage_error {
        amounts.line(Line::toned(Tone::Warn, format!("Use is unknown: {error}.")));
    }

    let mut ports = Table::new(["NAME", "ADDRESS", "TO", "PROTOCOL"]);
    for (name, port) in &detail.ports {
        ports.row([
            name.into(),
            Line::or_dash(port.address),
            Line::plain(port.to),
            Line::plain(port.protocol).and(if port.also_udp { "+UDP" } else { "" }),
        ]);
    }
    page.section("Tasks", tasks).section("Resources", amounts).section("Ports", ports);
    page.section("Events", events::table(&detail.events, now));
    page
}
