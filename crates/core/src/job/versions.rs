//! Stores a Job's versions as ControllerRevisions, and deletes the old ones that nothing needs.

use std::{cell::LazyCell, collections::BTreeSet};

use drover_api::{JobSpec, labels};
use k8s_openapi::{api::apps::v1::ControllerRevision, apimachinery::pkg::runtime::RawExtension};

use crate::{
    object::{Key, Kind, Target, names},
    reconcile::JobContext,
    spec::TaskGroup,
    world::{JobView, RevisionView},
    writes::{Action, Confirm, Lane, Note, Write},
};

/// How many versions are kept, besides those that pods still run.
const HISTORY: usize = 6;

/// Makes the spec the newest version, unless it is.
pub fn store(cx: &JobContext, hidden: &[Target]) -> Option<Action> {
    let (job, number) = (&cx.job.meta, cx.versions.number(cx.parsed));
    let write = match cx.versions.holding(cx.parsed) {
        Some(stored) if stored.number == number => return None,
        Some(stored) => Write::ReplaceRevision(Box::new(stored.renumbered(number))),
        None => {
            let target =
                Target { kind: Kind::Revision, key: job.key.sibling(&cx.versions.name(job, cx.parsed)) };
            let new = revision(cx.job, &target.key, &cx.parsed.spec, number);
            if hidden.contains(&target) {
                return Some(Action::new(
                    Lane::Bulk,
                    Write::Relabel(target, job.uid.clone(), new.metadata.labels.unwrap_or_default()),
                ));
            }
            Write::CreateRevision(Box::new(new))
        }
    };
    let note = Note::normal(Kind::Job, job, "NewVersion", &format!("The spec is version {number}."));
    // A first version cannot pass for a later one, however late it is stored.
    let unchanged = (job.generation > 1 || number > 1).then(|| Confirm::JobUnchanged(job.clone()));
    Some(Action::new(Lane::Urgent, write).confirming(unchanged).noting([note]))
}

pub fn collect(cx: &JobContext) -> Vec<Action> {
    let in_use = LazyCell::new(|| {
        let pods =
            cx.world.pods_of(&cx.owner).filter(|pod| !pod.is_kept()).filter_map(|pod| pod.instance.as_ref());
        let stable = cx
            .status
            .groups
            .iter()
            .filter_map(|group| Some((&*group.name, group.stable_template.as_deref()?)));
        pods.map(|instance| (&*instance.group, &*instance.template)).chain(stable).collect::<BTreeSet<_>>()
    });
    let is_newest_in_use = |template: &TaskGroup| {
        let newest = cx.versions.task_group(&template.spec.name, &template.hash);
        newest.is_some_and(|newest| std::ptr::eq(newest, template))
            && in_use.contains(&(&*template.spec.name, &*template.hash))
    };
    let is_needed = |revision: &RevisionView| {
        cx.status.stable_revision.as_deref() == Some(&revision.meta.key.name)
            || revision.parsed.as_ref().is_some_and(|stored| {
                stored.version == cx.deployment.running.version || stored.groups.iter().any(is_newest_in_use)
            })
    };
    let is_stored =
        cx.versions.holding(cx.parsed).is_some_and(|own| own.number == cx.versions.number(cx.parsed));
    let expired = cx
        .versions
        .stored
        .iter()
        .skip(HISTORY)
        .filter(|old| is_stored && !old.meta.deleting && !is_needed(old));
    let delete = |old: &&RevisionView| Action::new(Lane::Bulk, Write::DeleteRevision(old.meta.clone()));
    expired.map(|old| delete(old).confirming([Confirm::JobUnchanged(cx.job.meta.clone())])).collect()
}

pub fn revision(job: &JobView, key: &Key, spec: &JobSpec, number: i64) -> ControllerRevision {
    let mut metadata = key.to_metadata();
    metadata.labels = Some([(labels::JOB.to_owned(), names::job_label(&job.meta.key.name))].into());
    let annotations = metadata.annotations.insert([(labels::CONFINED.to_owned(), "true".to_owned())].into());
    annotations.extend(job.submission.clone().map(|submission| (labels::SUBMISSION.to_owned(), submission)));
    metadata.owner_references = Some(vec![job.meta.as_owner().to_reference()]);
    let data = serde_json::to_value(spec).ok().map(RawExtension);
    ControllerRevision { metadata, data, revision: number }
}
