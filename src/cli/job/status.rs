//! `drover job status`: the Jobs at a glance, or one with all that explains it.

use std::collections::BTreeMap;

use drover_api::{
    Deployment, DeploymentState, GroupStatus, Job, JobResult, JobType, Parameterized, Periodic, Schedule,
};
use drover_core::{object::Owner, spec::ParsedSpec};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;

use super::{
    history::{self, Version},
    names,
    verdict::{condition, promotion_hint},
};
use crate::cli::{
    Connect, Error, Everywhere, Exit, Session,
    alloc::{
        find::unwell_nodes,
        view::{self as alloc, Alloc},
    },
    events,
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

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    nomad_name: Option<String>,
    namespace: String,
    #[serde(rename = "type")]
    type_: JobType,
    state: State,
    reason: String,
    message: String,
    version: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    running_version: Option<i64>,
    desired: u32,
    ready: u32,
    completed: u32,
    failed: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<JobResult>,
    created: Option<Timestamp>,
}

/// The condition that is True, if the status is about the present spec.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
enum State {
    Ready,
    Reconciling,
    Stalled,
    Unknown,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Detail {
    #[serde(flatten)]
    row: Row,
    meta: BTreeMap<String, String>,
    deployment: Option<Deployment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    periodic: Option<Periodic>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schedule: Option<Schedule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    parameterized: Option<Parameterized>,
    /// The periodic or parameterized Job that this is a run of.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
    groups: Vec<GroupStatus>,
    problems: Vec<Problem>,
    allocations: Vec<Alloc>,
    runs: Vec<Row>,
    events: Vec<events::Event>,
}

#[derive(Debug, Serialize)]
struct Problem {
    group: Option<String>,
    reason: String,
    message: String,
}

pub async fn run(args: Args, connect: &Connect) -> Result<Exit, Error> {
    if let Some(name) = &args.name {
        let session = &connect.open().await?;
        let detail = detail(session, &names::get(session, name).await?).await?;
        args.output.show(&detail, |detail| draw(detail, session.now()))?;
        return Ok(Exit::Success);
    }
    let (session, namespace) = connect.open_list(args.everywhere).await?;
    let namespace = namespace.as_deref();
    let rows: Vec<_> =
        session.list::<Job>(namespace, &ListParams::default()).await?.iter().map(Row::of).collect();
    args.output.note_if_empty(&rows, "jobs", namespace);
    args.output.show(&rows, |rows| table(rows, session.now(), namespace.is_none()).into())?;
    Ok(Exit::Success)
}

async fn detail(session: &Session, job: &Job) -> Result<Detail, Error> {
    let (namespace, status) = (Some(session.namespace()), job.status.clone().unwrap_or_default());
    let is_own =
        |metadata: &ObjectMeta| Owner::of(metadata).is_some_and(|it| Some(&*it.uid) == job.uid().as_deref());
    let (mut allocations, mut runs) = (Vec::new(), Vec::new());
    if job.spec.periodic.is_some() || job.spec.parameterized.is_some() {
        let is_dispatch = |run: &Job| run.spec.dispatch.as_ref().is_some_and(|it| it.job == job.name_any());
        let all = session.list::<Job>(namespace, &ListParams::default()).await?;
        runs.extend(all.iter().filter(|it| is_own(&it.metadata) || is_dispatch(it)).map(Row::of));
        runs.sort_by_key(|run| run.created);
    } else if let Some(selector) = &status.selector {
        let pods = session.list::<Pod>(namespace, &ListParams::default().labels(selector)).await;
        let pods = session.optional("pods", pods)?.unwrap_or_default();
        let unwell = unwell_nodes(session).await?;
        for alloc in pods.iter().filter(|it| is_own(&it.metadata)).filter_map(Alloc::of) {
            let phase = alloc.node.as_ref().and_then(|node| unwell.get(node)).copied();
            allocations.push(alloc.on(phase));
        }
        allocations.sort_by_cached_key(Alloc::order);
        let versions = session.optional("the Job's versions", history::versions(session, job).await)?;
        mark_versions(&mut allocations, job, versions.unwrap_or_default());
    }
    let dispatched = job.spec.dispatch.as_ref();
    Ok(Detail {
        row: Row::of(job),
        meta: dispatched.map_or(&job.spec.meta, |it| &it.meta).clone(),
        deployment: status.deployment,
        periodic: job.spec.periodic.clone(),
        schedule: status.schedule,
        parameterized: job.spec.parameterized.clone(),
        parent: dispatched
            .map(|it| it.job.clone())
            .or_else(|| Some(Owner::of(&job.metadata)?.job.name.to_string())),
        groups: status.groups,
        problems: problems(job),
        allocations,
        runs,
        events: events::about(session, job).await?,
    })
}

/// A pod records only its template. Of the versions that share that, it counts for the one that runs, or
/// else for the newest.
fn mark_versions(allocations: &mut [Alloc], job: &Job, versions: Vec<Version>) {
    let Some(status) = &job.status else { return };
    let running = status.running_version.or(status.version);
    let mut parsed_specs = Vec::new();
    for Version { version, spec, .. } in versions {
        parsed_specs.extend(spec.and_then(|spec| ParsedSpec::new(spec).ok()).map(|parsed| (version, parsed)));
    }
    parsed_specs.sort_by_key(|(number, _)| Some(*number) != running);
    let is_unpromoted = status
        .deployment
        .as_ref()
        .is_some_and(|deployment| !deployment.promoted && deployment.state != DeploymentState::Successful);
    for alloc in allocations {
        let found = parsed_specs.iter().find_map(|(number, parsed)| {
            let task_group = parsed.group(&alloc.group).filter(|group| group.hash == alloc.template)?;
            Some((*number, task_group))
        });
        let Some((number, task_group)) = found else { continue };
        let group = status.groups.iter().find(|group| group.name == alloc.group);
        let stable = group.and_then(|group| group.stable_template.as_deref());
        alloc.version = Some(number);
        alloc.canary = Some(
            is_unpromoted
                && status.version == Some(number)
                && task_group.spec.update.canary > 0
                && stable.is_some_and(|stable| stable != &*alloc.template),
        );
    }
}

impl Row {
    fn of(job: &Job) -> Self {
        let status = job.status.clone().unwrap_or_default();
        let states =
            [("Ready", State::Ready), ("Stalled", State::Stalled), ("Reconciling", State::Reconciling)];
        let holds = |(type_, state)| Some((state, condition(job, type_).filter(|it| it.status == "True")?));
        let held = states
            .into_iter()
            .find_map(holds)
            .filter(|_| Some(status.observed_generation) == job.metadata.generation);
        let (state, reason, message) = match held {
            _ if job.metadata.deletion_timestamp.is_some() => {
                (State::Reconciling, "Deleting", "it is being deleted".to_owned())
            }
            Some((state, it)) if it.reason == "AwaitingPromotion" => {
                (state, &*it.reason, promotion_hint(job))
            }
            Some((state, it)) => (state, &*it.reason, it.message.clone()),
            None => (State::Unknown, "Pending", "no controller has seen this spec yet".to_owned()),
        };
        Self {
            name: job.name_any(),
            nomad_name: names::nomad_name(job).map(str::to_owned),
            namespace: job.namespace().unwrap_or_default(),
            type_: job.spec.type_,
            state,
            reason: reason.to_owned(),
            message,
            version: status.version,
            running_version: status.running_version,
            desired: status.desired,
            ready: status.ready,
            completed: status.completed,
            failed: status.failed,
            result: status.result,
            created: job.creation_timestamp().map(|it| it.0),
        }
    }

    /// The name that commands take for this Job and no other.
    fn shown_name(&self) -> Line {
        Line::plain(self.nomad_name.as_ref().unwrap_or(&self.name))
    }

    fn status(&self) -> Line {
        let tone = match self.state {
            State::Ready => Tone::Good,
            State::Stalled => Tone::Bad,
            State::Reconciling | State::Unknown => Tone::Warn,
        };
        Line::toned(tone, &self.reason)
    }

    fn versions(&self) -> Line {
        let own = Line::or_dash(self.version);
        self.running_version.map_or(own.clone(), |running| own.and(format!(" (runs {running})")))
    }
}

/// Every reason, where the conditions give only the most pressing.
fn problems(job: &Job) -> Vec<Problem> {
    let mut problems = Vec::new();
    for group in job.status.iter().flat_map(|status| &status.groups) {
        let failure =
            group.outcomes.as_ref().and_then(|it| it.last_failure.as_ref()).filter(|_| group.failed > 0);
        let waits = group.waiting.iter().map(|it| (it.reason.to_string(), &it.message));
        for (reason, message) in waits.chain(failure.map(|it| ("Failed".to_owned(), it))) {
            problems.push(Problem { group: Some(group.name.clone()), reason, message: message.clone() });
        }
    }
    let asides = ["Exposed", "Rendered"].into_iter().filter_map(|type_| condition(job, type_));
    for it in asides.filter(|it| it.status == "False") {
        problems.push(Problem { group: None, reason: it.reason.clone(), message: it.message.clone() });
    }
    problems
}

fn table(rows: &[Row], now: Timestamp, with_namespace: bool) -> Table {
    let skipped = usize::from(!with_namespace);
    let header = ["NAMESPACE", "NAME", "TYPE", "STATUS", "INSTANCES", "VERSION", "AGE", "MESSAGE"];
    let mut table = Table::new(header.into_iter().skip(skipped));
    for row in rows {
        let instances = match (row.version, row.type_.is_batch()) {
            (None, _) => "-".to_owned(),
            (_, true) => format!("{}/{} completed", row.completed, row.desired),
            (_, false) => format!("{}/{} ready", row.ready, row.desired),
        };
        let is_news = row.state != State::Ready || row.reason == "Scheduled";
        let cells = [
            Line::plain(&row.namespace),
            row.shown_name(),
            format!("{:?}", row.type_).into(),
            row.status(),
            instances.into(),
            row.versions(),
            Line::or_dash(row.created.map(|it| output::age(now, it))),
            Line::plain(if is_news { &row.message } else { "" }),
        ];
        table.row(cells.into_iter().skip(skipped));
    }
    table
}

fn draw(detail: &Detail, now: Timestamp) -> Page {
    let Detail { row, meta, deployment, periodic, schedule, parameterized, parent, .. } = detail;
    let list = |items: &[String]| Some(items.join(", ")).filter(|it| !it.is_empty());
    let deployment = deployment.as_ref().map(|it| {
        let failure = it.failure.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        format!("{:?}{failure}", it.state)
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
            periodic
                .as_ref()
                .map(|it| format!("{} ({})", it.crons.join("; "), it.time_zone.as_deref().unwrap_or("UTC"))),
        ),
        ("Last run", schedule.as_ref().and_then(|it| Some(output::ago(now, it.last.as_ref()?.0)))),
        ("Payload", parameterized.as_ref().map(|it| format!("{:?}", it.payload))),
        ("Required meta", parameterized.as_ref().and_then(|it| list(&it.meta_required))),
        ("Optional meta", parameterized.as_ref().and_then(|it| list(&it.meta_optional))),
        ("Meta", list(&meta.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>())),
    ];
    let fields = [
        ("Name", row.shown_name()),
        ("Namespace", Line::plain(&row.namespace)),
        ("Type", format!("{:?}", row.type_).into()),
        ("Status", row.status().and(format!(": {}", row.message))),
        ("Created", Line::or_dash(row.created.map(|it| output::ago(now, it)))),
        ("Version", row.versions()),
    ];
    let mut problems = Table::new(["GROUP", "REASON", "MESSAGE"]);
    for it in &detail.problems {
        problems.row([
            Line::or_dash(it.group.as_ref()),
            Line::toned(Tone::Warn, &it.reason),
            Line::plain(&it.message),
        ]);
    }
    let mut page = Page::default();
    page.fields(
        fields.into_iter().chain(optional.into_iter().filter_map(|(name, it)| Some((name, it?.into())))),
    )
    .section("Groups", groups(&detail.groups, row.type_.is_batch()))
    .section("Homes", homes(&detail.groups))
    .section("Problems", problems)
    .section("Allocations", alloc::table(&detail.allocations, now, false))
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
    for it in groups {
        let counts =
            if is_batch { [it.ready, it.completed, it.failed] } else { [it.replicas, it.ready, it.updated] };
        table
            .row([Line::plain(&it.name), Line::plain(it.desired)].into_iter().chain(counts.map(Line::plain)));
    }
    table
}

#[cfg(test)]
mod tests {
    use drover_core::object::Key;
    use drover_sim::Scene;
    use drover_testkit::job;

    use super::*;

    #[test]
    fn a_row_gives_the_reason_for_a_wait_and_never_passes_an_old_status_off_as_current() {
        let mut scene = Scene::new(0);
        scene.apply(job("web", 2, "{}"));
        let mut web = (**scene.store.get::<Job>(&Key::new("default", "web")).unwrap()).clone();
        let listed = |job: &Job| Page::from(table(&[Row::of(job)], Timestamp::UNIX_EPOCH, false)).to_string();
        assert!(listed(&web).contains("Unplaceable   0/2 ready"), "{}", listed(&web));
        assert!(listed(&web).contains("group app: instance 0 and 1 more: "));
        web.metadata.generation = Some(9);
        assert!(listed(&web).contains("no controller has seen this spec yet"));
    }
}
