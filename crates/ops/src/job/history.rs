//! A Job's versions, from its ControllerRevisions and its status.

use std::collections::BTreeMap;

use drover_api::{Deployment, DeploymentState, Job, JobSpec, JobStatus, labels};
use drover_core::object::Owner;
use k8s_openapi::{api::apps::v1::ControllerRevision, jiff::Timestamp};
use kube::{ResourceExt, api::ListParams};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Error, Objection, Submission,
    diff::{self, Difference},
    names,
};
use crate::{Session, session};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    pub version: i64,
    /// When it was first stored. A spec that is applied again keeps that time, and takes a new number.
    pub created: Option<Timestamp>,
    pub running: bool,
    /// It is the last that was healthy on every instance.
    pub stable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment: Option<DeploymentState>,
    /// Why its rollout failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// The Job's spec is another version.
    pub superseded: bool,
    /// From the version before it, if both are stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<Difference>>,
    /// `None` once its revision has been collected.
    pub spec: Option<JobSpec>,
    /// The same with the counts that it first had.
    #[serde(skip)]
    pub stored_spec: Option<JobSpec>,
    #[serde(skip)]
    pub submission: Option<Submission>,
}

/// The versions, the newest first, or only that of `number`.
pub async fn history(session: &Session, name: &str, number: Option<i64>) -> Result<Vec<Version>, Error> {
    let mut versions = versions(session, &names::get(session, name).await?).await?;
    if let Some(number) = number {
        versions.retain(|version| version.version == number);
        if versions.is_empty() {
            return Err(Error::rejected(name, Objection::NoVersion(number)));
        }
    }
    Ok(versions)
}

/// The newest first.
pub async fn versions(session: &Session, job: &Job) -> Result<Vec<Version>, session::Error> {
    let selector = job.status.as_ref().and_then(|status| status.selector.as_deref()).unwrap_or(labels::JOB);
    let revisions = session.list(job.namespace().as_deref(), &ListParams::default().labels(selector)).await?;
    Ok(view(job, revisions))
}

/// The number that a version's spec has now. A spec that is run again gets a new one.
pub fn current_number(status: &JobStatus, number: i64) -> i64 {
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
    revisions.retain(|revision| {
        Owner::of(&revision.metadata).is_some_and(|owner| Some(&*owner.uid) == job.uid().as_deref())
    });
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
        let stored_spec = data.and_then(|data| JobSpec::deserialize(&data.0).ok());
        let spec = stored_spec.as_ref().map(JobSpec::versioned);
        // The Job has the latest, if the same spec was submitted in other words.
        let annotations =
            [Some(job.annotations()), revision.map(ResourceExt::annotations)].into_iter().flatten();
        let mut submissions = annotations.filter_map(|all| all.get(labels::SUBMISSION));
        let submission = submissions.find_map(|text| Submission::decode(text, spec.as_ref()?));
        let comparable = spec.as_ref().map(|spec| json!({ "spec": spec }));
        let deployment = deployments.get(&number);
        versions.push(Version {
            version: number,
            created: revision.and_then(ResourceExt::creation_timestamp).map(|time| time.0),
            running: status.running_version.or(status.version) == Some(number) && !job.spec.suspend,
            stable: status.stable_revision == Some(name) && current_number(&status, number) == number,
            deployment: deployment.map(|deployment| deployment.state),
            failure: deployment.and_then(|deployment| deployment.failure.clone()),
            superseded: status.version != Some(number),
            changes: previous.as_ref().zip(comparable.as_ref()).map(|(old, new)| diff::diff(old, new)),
            spec,
            stored_spec,
            submission,
        });
        previous = comparable;
    }
    versions.reverse();
    versions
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
        let revision = |name: &str, number: i64| {
            let owner = "{apiVersion: drover.dev/v1alpha1, kind: Job, name: web, uid: u, controller: true}";
            let metadata = format!("{{name: {name}, ownerReferences: [{owner}]}}");
            yaml(&format!("{{metadata: {metadata}, revision: {number}, data: {{meta: {{k: {name}}}}}}}"))
        };
        let versions = view(&web, vec![revision("good", 5), revision("slow", 4), revision("bad", 3)]);
        let mut rows = Vec::new();
        for Version { version, running, stable, deployment, superseded, changes, spec, .. } in &versions {
            let fields: Vec<_> = changes.iter().flatten().map(|change| &change.field).collect();
            rows.push(json!([version, running, stable, deployment, superseded, fields, spec.is_some()]));
        }
        let expected: Vec<serde_json::Value> = yaml(
            "[[5, true, true, Successful, false, [spec.meta.k], true],
              [4, false, false, AwaitingPromotion, true, [spec.meta.k], true],
              [3, false, false, Reverted, true, [spec.meta.k], true],
              [2, false, false, Successful, true, [], true],
              [1, false, false, Successful, true, [], false]]",
        );
        assert_eq!(rows, expected);
        assert_eq!(versions[2].failure.as_deref(), Some("exited with code 7"));
    }
}
