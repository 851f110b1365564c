//! Sums up all that each of a Job's instances and pods reads, beyond what is its own.
//!
//! Whoever makes a decision read something new of the Job adds it here. The simulation's audit fails otherwise.

use std::hash::{DefaultHasher, Hash, Hasher};

use drover_api::WaitReason;

use super::Input;
use crate::{
    reconcile::{GroupContext, JobContext},
    world::{JobView, Versions},
};

pub fn of_job(input: &Input, job: Option<&JobView>, versions: &Versions) -> u64 {
    let mut hasher = DefaultHasher::new();
    job.map(|job| (job.meta.generation, job.meta.deleting, &job.release)).hash(&mut hasher);
    for version in versions.readable() {
        (version.name, version.number).hash(&mut hasher);
    }
    input.refusals.is_over_quota.hash(&mut hasher);
    hasher.finish()
}

pub fn of_running_job(input: &Input, cx: &JobContext, groups: &[GroupContext]) -> u64 {
    let (hasher, deployment) = (&mut DefaultHasher::new(), &cx.deployment);
    of_job(input, Some(cx.job), &cx.versions).hash(hasher);
    (&deployment.running.version, deployment.holds_canaries, deployment.has_failed, deployment.is_only_late)
        .hash(hasher);
    (deployment.is_paused, deployment.is_pause_asked, deployment.is_failure_asked).hash(hasher);
    (deployment.failed_before.len(), cx.bad_request.is_some(), cx.status.observed_generation).hash(hasher);
    if let Some(started) = &cx.status.started {
        started.0.hash(hasher);
        cx.status
            .groups
            .iter()
            .flat_map(|group| &group.outcomes)
            .for_each(|outcomes| outcomes.template.hash(hasher));
    }
    for refusal in &cx.refusals.of_pods {
        (&refusal.target.key, refusal.message(), refusal.until.0).hash(hasher);
    }
    // A refused eviction is a reason for waiting until it is forgotten, which no write announces.
    for refusal in cx.refusals.others().filter(|refusal| refusal.is_over_budget()) {
        refusal.target.key.hash(hasher);
    }
    for group in groups {
        (group.name, group.status.is_some(), &group.stable, group.watched_since().map(|since| since.0))
            .hash(hasher);
        (group.has_failed_instances(), group.target.is_some_and(|target| group.has_finished(target)))
            .hash(hasher);
        [WaitReason::SlowStart, WaitReason::FileMissing].map(|reason| group.stored_wait(reason)).hash(hasher);
        for (template, known) in cx.world.admissions(&cx.owner, group.name) {
            (template, known.changes).hash(hasher);
        }
        let stored = cx.versions.readable().filter_map(|version| version.parsed.group(group.name));
        for claim in stored.chain(group.target).flat_map(|template| template.volume_claims(&cx.owner.job)) {
            cx.world.volume_claims.get(&claim).map(|claim| claim.shared).hash(hasher);
        }
    }
    hasher.finish()
}
