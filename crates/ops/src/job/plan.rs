//! What [`run`](super::run()) would do. The only requests that are not reads are dry runs.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    path::PathBuf,
    time::Duration,
};

use drover_api::{Job, JobSpec, Ranges, WaitReason, build, labels};
use drover_core::{Binding, Settings, TaskSettings, preview::Preview};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Error, Manifest,
    diff::{self, Difference},
    merge::{self, LAST_APPLIED, RunOptions},
    names,
    raw::{Mode, RawJob},
    run::apply,
    snapshot::Snapshot,
    stored_names,
};
use crate::{Session, cluster::failure::is_access_denied, session};

#[derive(Clone, Debug)]
pub struct PlanOptions {
    pub run: RunOptions,
    /// These three must be the controller's.
    pub dynamic_ports: Ranges,
    pub shared_paths: Vec<PathBuf>,
    pub preemption: bool,
}

impl PlanOptions {
    pub(super) fn settings(&self) -> Settings {
        Settings {
            shared_paths: self.shared_paths.clone(),
            dynamic_ports: self.dynamic_ports.clone(),
            preemption: self.preemption,
            // None of these changes where a pod goes.
            binding: Binding::Direct,
            max_silence: Duration::MAX,
            terminating_retention: Duration::MAX,
            node_links: false,
            replica: None,
            tasks: TaskSettings::stand_in(),
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nomad_name: Option<String>,
    pub namespace: String,
    pub is_new: bool,
    /// What `--check-index` takes, so that the run fails if the Job has changed since.
    pub check_index: u64,
    /// The Job as it would be stored.
    #[serde(skip)]
    pub job: Job,
    pub diff: Vec<Difference>,
    /// `None` if the user may not see enough of the cluster.
    pub rollout: Option<Preview>,
    /// What could not be checked.
    pub caveats: Vec<String>,
}

impl Plan {
    pub fn changes_anything(&self) -> bool {
        !self.diff.is_empty() || self.rollout.as_ref().is_some_and(|rollout| !rollout.steps.is_empty())
    }
}

/// Plans each Job alone, against the cluster as it is.
pub async fn plan(
    session: &Session,
    mut manifests: Vec<Manifest>,
    options: PlanOptions,
) -> Result<Vec<Plan>, Error> {
    stored_names::assign(session, &mut manifests).await?;
    let settings = options.settings();
    let (mut snapshots, mut plans) = (BTreeMap::new(), Vec::new());
    for manifest in &manifests {
        let mut caveats = Vec::new();
        let (before, after) = dry_run(session, manifest, options.run, &mut caveats).await?;
        let snapshot = match snapshots.entry(manifest.namespace()) {
            Entry::Occupied(taken) => taken.into_mut(),
            Entry::Vacant(free) => {
                free.insert(Snapshot::read(session, manifest.namespace(), &settings).await?)
            }
        };
        let rollout = snapshot.preview(session, &after, &settings, &mut caveats).await?;
        let has_class =
            after.spec.groups.iter().any(|group| group.template.spec.priority_class_name.is_some());
        let mut blocked = rollout.iter().flat_map(|rollout| &rollout.blocked);
        if has_class
            && !options.preemption
            && blocked.any(|blocked| blocked.reason == WaitReason::Unplaceable)
        {
            caveats.push(
                "if the controller has --preemption, give that flag here too, to see what would make room"
                    .to_owned(),
            );
        }
        if manifests.len() > 1 && rollout.as_ref().is_some_and(|rollout| !rollout.steps.is_empty()) {
            caveats.push("this Job is planned alone, and the others may take some of its room".to_owned());
        }
        plans.push(Plan {
            name: manifest.name().to_owned(),
            nomad_name: names::nomad_name(&after).map(str::to_owned),
            namespace: manifest.namespace().to_owned(),
            is_new: before.is_none(),
            check_index: before.as_ref().map_or(0, merge::modify_index),
            diff: diff::diff(&before.as_ref().map(comparable).unwrap_or_default(), &comparable(&after)),
            rollout,
            caveats,
            job: after,
        });
    }
    Ok(plans)
}

/// The Job as it is and as it would be. A dry run takes the right to write, which a reviewer may not have.
async fn dry_run(
    session: &Session,
    manifest: &Manifest,
    options: RunOptions,
    caveats: &mut Vec<String>,
) -> Result<(Option<Job>, Job), Error> {
    let (before, after) = match apply(session, manifest, options, Mode::DryRun).await {
        Err(Error::Session(session::Error::Api(status))) if is_access_denied(&status) => {
            caveats.push("you may not write this Job, so the API server has not checked it".to_owned());
            let name = manifest.job.metadata.name.as_deref().unwrap_or_default();
            let live = RawJob::find(session, manifest.namespace(), name).await?;
            let mut wanted = merge::merge(manifest, live.as_ref(), options);
            if live.is_none() {
                wanted.0["metadata"]["name"] = manifest.name().into();
                wanted.0["metadata"]["uid"] = "unassigned".into();
            }
            (live, wanted)
        }
        result => result?,
    };
    Ok((before.as_ref().map(RawJob::job).transpose()?, after.job()?))
}

/// Through the types, so that a default that is spelt out, or a duration that is respelt, is no change.
fn comparable(job: &Job) -> Value {
    let mut annotations = job.annotations().clone();
    annotations.remove(LAST_APPLIED);
    annotations.remove(labels::SUBMISSION);
    let given = |map: BTreeMap<String, String>| Some(map).filter(|map| !map.is_empty());
    let metadata = json!({
        "labels": given(job.labels().clone()),
        "annotations": given(annotations),
        "finalizers": job.metadata.finalizers,
        "ownerReferences": job.metadata.owner_references,
    });
    let has_metadata = metadata.as_object().is_some_and(|fields| !fields.values().all(Value::is_null));
    json!({ "metadata": has_metadata.then_some(metadata), "spec": build!(JobSpec { moves: BTreeMap::new(), ..job.spec.clone() }) })
}
