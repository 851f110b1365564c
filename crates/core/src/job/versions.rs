//! A Job's versions, kept as ControllerRevisions: older pods are replaced and registered from them.

use drover_api::{GroupStatus, JobSpec, JobStatus, labels};
use k8s_openapi::{api::apps::v1::ControllerRevision, apimachinery::pkg::runtime::RawExtension};

use crate::{
    object::{
        Key, Kind, Target, TemplateHash,
        names::{self},
    },
    spec::ParsedSpec,
    world::{JobView, RevisionView, Versions},
    writes::{Action, Confirm, Lane, Note, Write},
};

/// How many versions are kept, besides those that pods still run.
const HISTORY: usize = 6;

impl Versions<'_> {
    /// Stores `parsed` as the newest version, and drops old ones that are not `in_use`.
    pub fn record(
        &self,
        job: &JobView,
        status: &JobStatus,
        parsed: &ParsedSpec,
        in_use: &[(&str, &TemplateHash)],
        hidden: &[Target],
    ) -> Vec<Action> {
        let number = self.number(parsed);
        let write = match self.holding(parsed) {
            Some(stored) if stored.number == number => None,
            Some(stored) => {
                let renumbered = ControllerRevision { revision: number, ..(*stored.stored).clone() };
                Some(Write::ReplaceRevision(Box::new(renumbered)))
            }
            None => {
                let key = job.meta.key.sibling(&self.name(&job.meta, parsed));
                let new = revision(job, &key, &parsed.spec, number);
                let target = Target { kind: Kind::Revision, key };
                if hidden.contains(&target) {
                    let labels = new.metadata.labels.unwrap_or_default();
                    return vec![Action::new(
                        Lane::Bulk,
                        Write::Relabel(target, job.meta.uid.clone(), labels),
                    )];
                }
                Some(Write::CreateRevision(Box::new(new)))
            }
        };
        let unchanged = || [Confirm::JobUnchanged(job.meta.clone())];
        if let Some(write) = write {
            let note =
                Note::normal(Kind::Job, &job.meta, "NewVersion", &format!("The spec is version {number}."));
            return vec![Action::new(Lane::Urgent, write).confirming(unchanged()).noting([note])];
        }
        let needed = |revision: &RevisionView| {
            let mut groups = revision.parsed.iter().flat_map(|parsed| &parsed.groups);
            let is_stable = status.stable_revision.as_deref() == Some(&revision.meta.key.name);
            is_stable
                || self
                    .current
                    .zip(revision.parsed.as_deref())
                    .is_some_and(|(running, stored)| running.version == stored.version)
                || groups.any(|task_group| {
                    let newest = self.task_group(&task_group.spec.name, &task_group.hash);
                    let is_stable =
                        |it: &&GroupStatus| it.stable_template.as_deref() == Some(&task_group.hash);
                    let is_stable =
                        status.groups.iter().filter(is_stable).any(|it| it.name == task_group.spec.name);
                    (is_stable || in_use.contains(&(&task_group.spec.name, &task_group.hash)))
                        && newest.is_some_and(|newest| std::ptr::eq(newest, task_group))
                })
        };
        let expired = self.stored.iter().skip(HISTORY).filter(|it| !it.meta.deleting && !needed(it));
        expired
            .map(|it| Action::new(Lane::Bulk, Write::DeleteRevision(it.meta.clone())).confirming(unchanged()))
            .collect()
    }
}

pub fn revision(job: &JobView, key: &Key, spec: &JobSpec, number: i64) -> ControllerRevision {
    let mut metadata = key.to_metadata();
    metadata.labels = Some([(labels::JOB.to_owned(), names::job_label(&job.meta.key.name))].into());
    metadata.annotations = Some([(labels::CONFINED.to_owned(), "true".to_owned())].into());
    metadata.owner_references = Some(vec![job.meta.as_owner().to_reference()]);
    let data = serde_json::to_value(spec).ok().map(RawExtension);
    ControllerRevision { metadata, data, revision: number }
}
