//! `drover job status`: the Jobs at a glance, or one with all that explains it.

use drover_api::GroupStatus;
use drover_ops::job::{self, Detail, State, Summary};
use k8s_openapi::jiff::Timestamp;

use crate::cli::{
    Connect, Error, Everywhere, Exit, alloc, events,
    output::{self, Line, Output, Page, Table, Tone},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The Job to show [default: list them all]
    #[arg(value_name = "JOB", conflicts_with = "all_namespaces")]
    name: Option<String>,

    #[command(flatten)]
    everywhere: Everywhere,

    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, connect: &Connect) -> Result<Exit, Error> {
    if let Some(name) = &args.name {
        let session = &connect.open().await?;
        let detail = job::status(session, name).await?;
        args.output.show(&detail, |detail| draw(detail, session.now()))?;
        return Ok(Exit::Success);
    }
    let (session, namespace) = connect.open_list(args.everywhere).await?;
    let namespace = namespace.as_deref();
    let rows = job::list(&session, namespace).await?;
    args.output.note_if_empty(&rows, "jobs", namespace);
    args.output.show(&rows, |rows| table(rows, session.now(), namespace.is_none()).into())?;
    Ok(Exit::Success)
}

fn status_line(row: &Summary) -> Line {
    let tone = match row.state {
        State::Ready => Tone::Good,
        State::Stalled => Tone::Bad,
        State::Reconciling | State::Unknown => Tone::Warn,
    };
    Line::toned(tone, &row.reason)
}

fn version_line(row: &Summary) -> Line {
    let own = Line::or_dash(row.version);
    match row.running_version {
        Some(running) => own.and(format!(" (runs {running})")),
        None => own,
    }
}

fn table(rows: &[Summary], now: Timestamp, with_namespace: bool) -> Table {
    let skipped = usize::from(!with_namespace);
    let header = ["NAMESPACE", "NAME", "TYPE", "STATUS", "INSTANCES", "VERSION", "AGE", "MESSAGE"];
    let mut table = Table::new(header.into_iter().skip(skipped));
    for row in rows {
        let instances = if row.version.is_none() {
            "-".to_owned()
        } else if row.type_.is_batch() {
            format!("{}/{} completed", row.completed, row.desired)
        } else {
            format!("{}/{} ready", row.ready, row.desired)
        };
        let is_news = row.state != State::Ready || row.reason == "Scheduled";
        let cells = [
            Line::plain(&row.namespace),
            Line::plain(row.display_name()),
            format!("{:?}", row.type_).into(),
            status_line(row),
            instances.into(),
            version_line(row),
            Line::or_dash(row.created.map(|time| output::age(now, time))),
            Line::plain(if is_news { &row.message } else { "" }),
        ];
        table.row(cells.into_iter().skip(skipped));
    }
    table
}

fn draw(detail: &Detail, now: Timestamp) -> Page {
    let Detail { summary: row, meta, deployment, periodic, schedule, parameterized, parent, .. } = detail;
    let list = |items: &[String]| Some(items.join(", ")).filter(|text| !text.is_empty());
    let deployment = deployment.as_ref().map(|deployment| {
        let failure = deployment.failure.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        format!("{:?}{failure}", deployment.state)
    });
    let optional = [
        (
            "Kubernetes name",
            row.nomad_name.as_ref().filter(|name| **name != row.name).map(|_| row.name.clone()),
        ),
        ("Deployment", deployment),
        ("Run of", parent.clone()),
        (
            "Schedule",
            periodic.as_ref().map(|periodic| {
                format!("{} ({})", periodic.crons.join("; "), periodic.time_zone.as_deref().unwrap_or("UTC"))
            }),
        ),
        (
            "Last run",
            schedule.as_ref().and_then(|schedule| Some(output::ago(now, schedule.last.as_ref()?.0))),
        ),
        ("Payload", parameterized.as_ref().map(|rules| format!("{:?}", rules.payload))),
        ("Required meta", parameterized.as_ref().and_then(|rules| list(&rules.meta_required))),
        ("Optional meta", parameterized.as_ref().and_then(|rules| list(&rules.meta_optional))),
        ("Meta", list(&meta.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>())),
    ];
    let fields = [
        ("Name", Line::plain(row.display_name())),
        ("Namespace", Line::plain(&row.namespace)),
        ("Type", format!("{:?}", row.type_).into()),
        ("Status", status_line(row).and(format!(": {}", row.message))),
        ("Created", Line::or_dash(row.created.map(|time| output::ago(now, time)))),
        ("Version", version_line(row)),
    ];
    let mut problems = Table::new(["GROUP", "REASON", "MESSAGE"]);
    for problem in &detail.problems {
        problems.row([
            Line::or_dash(problem.group.as_ref()),
            Line::toned(Tone::Warn, &problem.reason),
            Line::plain(&problem.message),
        ]);
    }
    let mut page = Page::default();
    page.fields(
        fields
            .into_iter()
            .chain(optional.into_iter().filter_map(|(name, value)| Some((name, value?.into())))),
    )
    .section("Groups", groups(&detail.groups, row.type_.is_batch()))
    .section("Homes", homes(&detail.groups))
    .section("Problems", problems)
    .section("Allocations", alloc::status::table(&detail.allocations, now, false))
    .section("Runs", table(&detail.runs, now, false))
    .section("Events", events::table(&detail.events, now));
    page
}

/// The nodes that hold instances' data.
fn homes(groups: &[GroupStatus]) -> Table {
    let mut table = Table::new(["GROUP", "INDEXES", "NODE"]);
    for group in groups {
        for home in &group.homes {
            table.row([Line::plain(&group.name), Line::plain(&home.instances), Line::plain(&home.node)]);
        }
    }
    table
}

fn groups(groups: &[GroupStatus], is_batch: bool) -> Table {
    let columns =
        if is_batch { ["RUNNING", "COMPLETED", "FAILED"] } else { ["PLACED", "READY", "UP-TO-DATE"] };
    let mut table = Table::new(["GROUP", "DESIRED"].into_iter().chain(columns));
    for group in groups {
        let counts = if is_batch {
            [group.ready, group.completed, group.failed]
        } else {
            [group.replicas, group.ready, group.updated]
        };
        table.row(
            [Line::plain(&group.name), Line::plain(group.desired)].into_iter().chain(counts.map(Line::plain)),
        );
    }
    table
}

#[cfg(test)]
mod tests {
    use drover_api::Job;
    use drover_core::object::Key;
    use drover_sim::Scene;
    use drover_testkit::job;

    use super::*;

    #[test]
    fn a_row_gives_the_reason_for_a_wait_and_never_passes_an_old_status_off_as_current() {
        let mut scene = Scene::new(0);
        scene.apply(job("web", 2, "{}"));
        let mut web = (**scene.store.get::<Job>(&Key::new("default", "web")).unwrap()).clone();
        let listed =
            |job: &Job| Page::from(table(&[Summary::of(job)], Timestamp::UNIX_EPOCH, false)).to_string();
        assert!(listed(&web).contains("Unplaceable   0/2 ready"), "{}", listed(&web));
        assert!(listed(&web).contains("group app: instance 0 and 1 more: "));
        web.metadata.generation = Some(9);
        assert!(listed(&web).contains("no controller has seen this spec yet"));
    }
}
