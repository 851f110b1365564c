//! `drover job plan`: what `run` would do. Its only requests that are not reads are dry runs.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::PathBuf,
};

use drover_api::{Job, Ranges};
use drover_core::{
    Binding, Settings,
    preview::{Change, Preview, Step},
};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    diff::{self, Difference},
    manifest::Manifest,
    merge::{self, LAST_APPLIED},
    names,
    run::apply,
    source::Files,
    stored::{Mode, Stored},
    survey::{Survey, is_denied},
    verdict::Ending,
};
use crate::cli::{
    Connect, Error, Exit, Session,
    controller::absolute_path,
    output::{Line, Output, Page, Table, Tone},
};

pub const EXIT_CODES: &str = "\
Exit codes:
  0  nothing stands in the way        3  the Job would be stalled
  1  an error, such as a refused file  5  some allocation would be blocked
  2  a mistake in the arguments        8  with --exit-code, something would change";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: merge::Options,

    /// Exit with 8 if the Job or its allocations would change
    #[arg(long)]
    exit_code: bool,

    /// The controller's --dynamic-ports, if it has been given any
    #[arg(long, value_name = "RANGES", default_value = "20000-29999")]
    dynamic_ports: Ranges,

    /// Each --shared-path that the controller has been given
    #[arg(long = "shared-path", value_name = "PATH", value_parser = absolute_path)]
    shared_paths: Vec<PathBuf>,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    files: Files,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Forecast {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    nomad_name: Option<String>,
    namespace: String,
    is_new: bool,
    diff: Vec<Difference>,
    /// `None` if the user may not see enough of the cluster.
    rollout: Option<Preview>,
    /// What could not be checked.
    caveats: Vec<String>,
}

pub async fn run(args: Args, connect: &Connect) -> Result<Exit, Error> {
    let (manifests, session) = args.files.open(connect).await?;
    let settings = Settings {
        shared_paths: args.shared_paths,
        dynamic_ports: args.dynamic_ports,
        // None of these changes where a pod goes.
        binding: Binding::Direct,
        max_silence: std::time::Duration::MAX,
        terminating_retention: std::time::Duration::MAX,
    };
    let (mut surveys, mut forecasts) = (BTreeMap::new(), Vec::new());
    for manifest in &manifests {
        let mut caveats = Vec::new();
        let (before, after) = rehearse(&session, manifest, args.options, &mut caveats).await?;
        let survey = match surveys.entry(manifest.namespace()) {
            Entry::Occupied(taken) => taken.into_mut(),
            Entry::Vacant(free) => free.insert(Survey::take(&session, manifest.namespace()).await?),
        };
        let rollout = survey.foresee(&session, (&after, &settings), &mut caveats).await?;
        if manifests.len() > 1 && rollout.as_ref().is_some_and(|it| !it.steps.is_empty()) {
            caveats.push("this Job is planned alone, and the others may take some of its room".to_owned());
        }
        forecasts.push(Forecast {
            name: manifest.name().to_owned(),
            nomad_name: names::nomad_name(&after).map(str::to_owned),
            namespace: manifest.namespace().to_owned(),
            is_new: before.is_none(),
            diff: diff::diff(&before.as_ref().map(comparable).unwrap_or_default(), &comparable(&after)),
            rollout,
            caveats,
        });
    }
    args.output.show(&forecasts, |all| draw_all(all))?;

    let rollouts = || forecasts.iter().filter_map(|it| it.rollout.as_ref());
    let changes = forecasts.iter().any(|it| !it.diff.is_empty()) || rollouts().any(|it| !it.steps.is_empty());
    Ok(if rollouts().any(|it| !it.blocked.is_empty()) {
        Ending::Blocked.into()
    } else if rollouts().any(|it| it.stalled) {
        Exit::Failed
    } else if changes && args.exit_code {
        Exit::Code(8)
    } else {
        Exit::Success
    })
}

/// The Job as it is and as it would be. A dry run takes the right to write, which a reviewer may not have.
async fn rehearse(
    session: &Session,
    manifest: &Manifest,
    options: merge::Options,
    caveats: &mut Vec<String>,
) -> Result<(Option<Job>, Job), Error> {
    let (before, after) = match apply(session, manifest, options, Mode::DryRun).await {
        Err(error) if is_denied(&error) => {
            caveats.push("you may not write this Job, so the API server has not checked it".to_owned());
            let name = manifest.job.metadata.name.as_deref().unwrap_or_default();
            let live = Stored::find(session, manifest.namespace(), name).await?;
            let mut wanted = merge::merge(manifest, live.as_ref(), options);
            if live.is_none() {
                wanted.0["metadata"]["name"] = manifest.name().into();
                wanted.0["metadata"]["uid"] = "unassigned".into();
            }
            (live, wanted)
        }
        result => result?,
    };
    Ok((before.as_ref().map(Stored::job).transpose()?, after.job()?))
}

/// Through the types, so that a default that is spelt out, or a duration that is respelt, is no change.
fn comparable(job: &Job) -> Value {
    let mut annotations = job.annotations().clone();
    annotations.remove(LAST_APPLIED);
    let given = |map: BTreeMap<String, String>| Some(map).filter(|it| !it.is_empty());
    let metadata = json!({
        "labels": given(job.labels().clone()),
        "annotations": given(annotations),
        "finalizers": job.metadata.finalizers,
        "ownerReferences": job.metadata.owner_references,
    });
    let has_metadata = metadata.as_object().is_some_and(|it| it.values().any(|it| !it.is_null()));
    json!({ "metadata": has_metadata.then_some(metadata), "spec": job.spec })
}

fn draw_all(forecasts: &[Forecast]) -> Page {
    let mut page = Page::default();
    for (position, forecast) in forecasts.iter().enumerate() {
        if position > 0 {
            page.line("");
        }
        page.append(draw(forecast));
    }
    page
}

fn draw(forecast: &Forecast) -> Page {
    let Forecast { name, nomad_name, namespace, is_new, diff, rollout, caveats } = forecast;
    let name = nomad_name.as_ref().unwrap_or(name);
    let change = match (is_new, diff.is_empty()) {
        (true, _) => "would be created",
        (_, true) => "is unchanged",
        (_, false) => "would be updated",
    };
    let mut page =
        Page::from(Line::toned(Tone::Strong, format!("Job {name} in namespace {namespace} {change}")));
    page.append(diff::draw(diff));
    if let Some(preview) = rollout {
        let blocked = preview.blocked.iter().map(|it| {
            Line::from(format!("group {}: ", it.group))
                .and(Line::toned(Tone::Bad, it.reason))
                .and(format!(": {}", it.message))
        });
        page.section(
            if preview.is_one_run { "Allocations of one run, if it started now" } else { "Allocations" },
            steps(&preview.steps),
        );
        page.section("Blocked", Page::from_iter(blocked)).line("").append(summary(preview));
    }
    page.append(Page::from_iter(caveats.iter().map(|it| Line::toned(Tone::Warn, "Note: ").and(it))));
    page
}

fn steps(steps: &[Step]) -> Table {
    let mut table = Table::new(["CHANGE", "GROUP", "INDEX", "NODE", "STOPS", "NOTE"]);
    for step in steps {
        let change = match step.change {
            Change::Create => Line::toned(Tone::Good, "create"),
            Change::Replace => Line::toned(Tone::Warn, "replace"),
            Change::Stop => Line::toned(Tone::Bad, "stop"),
        };
        let mut nodes: Vec<_> = step.from.iter().chain(&step.to).map(|it| &**it).collect();
        nodes.dedup();
        let note = step.canary.then_some("canary").or(step.stops_first.then_some("the old pod stops first"));
        let (index, stops) = (Line::plain(step.index), Line::or_dash(step.pod.as_ref()));
        table.row([
            change,
            Line::plain(&step.group),
            index,
            nodes.join(" -> ").into(),
            stops,
            note.unwrap_or_default().into(),
        ]);
    }
    table
}

fn summary(preview: &Preview) -> Page {
    let [created, replaced, stopped] = [Change::Create, Change::Replace, Change::Stop]
        .map(|change| preview.steps.iter().filter(|it| it.change == change).count());
    let kept = preview.kept;
    let mut page = Page::from(format!(
        "{created} to create, {replaced} to replace, {stopped} to stop, {kept} left as they are."
    ));
    for group in &preview.queued {
        page.line(format!("The other instances of group {group} would start as these finish."));
    }
    if preview.needs_promotion {
        page.line("After the canaries, the update would wait for `drover job promote`.");
    }
    if preview.truncated {
        page.line("The rollout is too long to follow: these are only its first steps.");
    } else if preview.blocked.is_empty() && preview.queued.is_empty() {
        page.line(format!(
            "If new pods are healthy, the Job is then {}: {}",
            preview.reason, preview.message
        ));
    }
    page
}
