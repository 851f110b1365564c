//! `drover job history`: a Job's versions, from its ControllerRevisions and its status.

use std::collections::BTreeMap;

use drover_api::{Deployment, DeploymentState, Job, JobSpec, JobStatus, labels};
use drover_core::object::Owner;
use k8s_openapi::{api::apps::v1::ControllerRevision, jiff::Timestamp};
use kube::{ResourceExt, api::ListParams};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    diff::{self, Difference},
    names,
};
use crate::cli::{
    Error, Exit, Session,
    output::{self, Line, Output, Page, Table},
};

/// How many changed fields a row names.
const NAMED_CHANGES: usize = 3;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_name = "JOB")]
    name: String,

    /// Show how each version differs from the one before it
    #[arg(short = 'p', long)]
    diff: bool,

    /// Show only this version
    #[arg(long, value_name = "NUMBER")]
    version: Option<i64>,

    #[command(flatten)]
    output: Output,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    pub version: i64,
    /// When it was first stored. A spec that is applied again keeps that time, and takes a new number.
    created: Option<Timestamp>,
    running: bool,
    /// It is the last that was healthy on every instance.
    stable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    deployment: Option<DeploymentState>,
    /// Why its rollout failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<String>,
    /// The Job's spec is another version.
    superseded: bool,
    /// From the version before it, if both are stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    changes: Option<Vec<Difference>>,
    /// `None` once its revision has been collected.
    pub spec: Option<JobSpec>,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let job = names::get(session, &args.name).await?;
    let mut versions = versions(session, &job).await?;
    versions.retain(|it| args.version.is_none_or(|number| it.version == number));
    if let Some(number) = args.version.filter(|_| versions.is_empty()) {
        return Err(Error::new(format!("job {} has no version {number}", args.name)));
    }
    if versions.is_empty() && args.output.output.is_none() {
        output::note(format!(
            "Job {} has no stored versions: only a Job that runs pods itself has any.",
            args.name
        ));
    }
    args.output.show(&versions, |versions| draw(versions, args.diff, session.now()))?;
    Ok(Exit::Success)
}

/// The newest first.
pub async fn versions(session: &Session, job: &Job) -> Result<Vec<Version>, Error> {
    let selector = job.status.as_ref().and_then(|it| it.selector.as_deref()).unwrap_or(labels::JOB);
    let revisions = session.list(job.namespace().as_deref(), &ListParams::default().labels(selector)).await?;
    Ok(view(job, revisions))
}

/// The number that a version's spec has now. A spec that is run again gets a new one.
pub fn present_number(status: &JobStatus, number: i64) -> i64 {
    let deployments = deployments(status);
    let Some(asked) = deployments.get(&number) else { return number };
    let latest = deployments.iter().rfind(|(_, deployment)| deployment.revision == asked.revision);
    latest.map_or(number, |(&latest, _)| latest)
}

/// By version, the rollouts that the status records.
fn deployments(status: &JobStatus) -> BTreeMap<i64, &Deployment> {
    let past = status.history.iter().map(|past| (past.version, &past.deployment));
    past.chain(status.version.zip(status.deployment.as_ref())).collect()
}

fn view(job: &Job, mut revisions: Vec<ControllerRevision>) -> Vec<Version> {
    let status = job.status.clone().unwrap_or_default();
    revisions
        .retain(|it| Owner::of(&it.metadata).is_some_and(|owner| Some(&*owner.uid) == job.uid().as_deref()));
    let deployments = deployments(&status);
    // The status knows of versions whose revision is gone or renumbered, and a batch Job has no rollouts.
    let mut revision_names: BTreeMap<_, _> =
        revisions.iter().map(|revision| (revision.revision, revision.name_any())).collect();
    revision_names.extend(deployments.iter().map(|(&number, rollout)| (number, rollout.revision.clone())));

    let mut versions = Vec::new();
    let mut previous = None;
    for (number, name) in revision_names {
        let revision = revisions.iter().find(|revision| revision.name_any() == name);
        let data = revision.and_then(|revision| revision.data.as_ref());
        let spec = data.and_then(|data| JobSpec::deserialize(&data.0).ok()).map(|spec| spec.versioned());
        let comparable = spec.as_ref().map(|spec| json!({ "spec": spec }));
        let deployment = deployments.get(&number);
        versions.push(Version {
            version: number,
            created: revision.and_then(ResourceExt::creation_timestamp).map(|time| time.0),
            running: status.running_version.or(status.version) == Some(number) && !job.spec.suspend,
            stable: status.stable_revision == Some(name) && present_number(&status, number) == number,
            deployment: deployment.map(|deployment| deployment.state),
            failure: deployment.and_then(|deployment| deployment.failure.clone()),
            superseded: status.version != Some(number),
            changes: previous.as_ref().zip(comparable.as_ref()).map(|(old, new)| diff::diff(old, new)),
            spec,
        });
        previous = comparable;
    }
    versions.reverse();
    versions
}

fn draw(versions: &[Version], with_diffs: bool, now: Timestamp) -> Page {
    let mut table = Table::new(["VERSION", "RUNNING", "STABLE", "DEPLOYMENT", "AGE", "CHANGES"]);
    let mut failures = Page::default();
    for version in versions {
        let mark = |holds: bool| Line::or_dash(holds.then_some("yes"));
        let outcome = match version.deployment {
            Some(DeploymentState::Running | DeploymentState::AwaitingPromotion) if version.superseded => {
                Line::plain("Superseded")
            }
            state => Line::or_dash(state.map(|state| format!("{state:?}"))),
        };
        let changes = match version.spec {
            Some(_) => Line::or_dash(version.changes.as_deref().map(summary)),
            None => Line::plain("(no longer stored)"),
        };
        let age = Line::or_dash(version.created.map(|time| output::age(now, time)));
        table.row([
            Line::plain(version.version),
            mark(version.running),
            mark(version.stable),
            outcome,
            age,
            changes,
        ]);
        if let Some(cause) = &version.failure {
            failures.line(format!("Version {}: {cause}", version.version));
        }
    }
    let mut page = Page::from(table);
    page.section("Failures", failures);
    for it in versions.iter().filter(|_| with_diffs) {
        page.section(
            &format!("Version {}", it.version),
            diff::draw(it.changes.as_deref().unwrap_or_default()),
        );
    }
    page
}

/// The last two steps of each field are enough to know it by.
fn summary(changes: &[Difference]) -> String {
    let short = |it: &Difference| {
        let start = it.field.rmatch_indices('.').nth(1).map_or(0, |(position, _)| position + 1);
        it.field[start..].to_owned()
    };
    let named = changes.iter().take(NAMED_CHANGES).map(short).collect::<Vec<_>>().join(", ");
    match changes.len().saturating_sub(NAMED_CHANGES) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::{job, yaml};

    use super::*;

    #[test]
    fn every_number_keeps_its_outcome_when_its_revision_is_renumbered_or_collected() {
        let mut web = job("web", 1, "{}");
        web.metadata.uid = Some("u".to_owned());
        web.status = Some(yaml(
            "{version: 5, stableRevision: good, deployment: {revision: good, state: Successful}, history: [
               {version: 4, revision: slow, state: AwaitingPromotion},
               {version: 3, revision: bad, state: Reverted, failure: exited with code 7},
               {version: 2, revision: good, state: Successful},
               {version: 1, revision: gone, state: Successful}]}",
        ));
        let revision = |(name, number): (&str, i64)| {
            let owner = "{apiVersion: drover.dev/v1alpha1, kind: Job, name: web, uid: u, controller: true}";
            let metadata = format!("{{name: {name}, ownerReferences: [{owner}]}}");
            yaml(&format!("{{metadata: {metadata}, revision: {number}, data: {{meta: {{k: {name}}}}}}}"))
        };
        let versions = view(&web, [("good", 5), ("slow", 4), ("bad", 3)].map(revision).into());
        let lines = draw(&versions, false, Timestamp::UNIX_EPOCH).words();
        let expected = [
            "5 yes yes Successful - meta.k",
            "4 - - Superseded - meta.k",
            "3 - - Reverted - meta.k",
            "2 - - Successful - -",
            "1 - - Successful - (no longer stored)",
        ];
        assert_eq!(lines[1..6], expected);
        assert_eq!(lines.last().unwrap(), "Version 3: exited with code 7");
    }
}
