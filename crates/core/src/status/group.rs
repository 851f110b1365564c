//! Adds the reports of a group's instances up to its status.

use std::collections::BTreeMap;

use drover_api::{GoDuration, GroupStatus, JobType, Outcomes, Preemption, WaitReason, Waiting, build};

use super::{
    InstanceReport,
    deadlines::{self, Missed},
    deployment::{Canaries, Progress},
    job::Activity,
};
use crate::{
    condition::bounded,
    reconcile::{
        GroupContext, InstanceId, InstanceView, Membership, Outcome, Records, Wait, availability::Change,
    },
    schedule::{
        admission,
        placement::{Placers, Request, Suitability},
    },
    spec::TaskGroup,
};

pub struct GroupSummary<'s, 'a> {
    pub group: &'a GroupContext<'a>,
    pub reports: &'s BTreeMap<InstanceId, InstanceReport>,
    pub stored: &'s Records,
}

impl<'a> GroupSummary<'_, 'a> {
    /// `None` once a group has left the spec and nothing remains of it. What a status does not show goes to `activity`.
    pub fn status(&self, placers: &mut Placers, activity: &mut Activity) -> Option<GroupStatus> {
        let group = self.group;
        let mut status = build!(GroupStatus { name: group.name.to_owned() });
        let mut records = self.stored.carried_over(group);
        let mut waits = Vec::new();
        for (id, report) in self.reports {
            records.set(id, &report.record);
            count(report, &mut status, activity);
        }
        records.write(
            self.reports.keys().next_back().map_or(0, |last| last.index.saturating_add(1)),
            &mut status,
        );
        if let Some(target) = group.target {
            self.add_rollout(target, &mut status, activity);
            if target.type_.is_batch() {
                self.add_outcomes(target, &records, &mut status, activity);
            }
            if target.type_.is_per_node() && !group.cx.is_suspended {
                waits = self.look_for_nodes(target, &status, placers, activity);
            }
        } else if self.reports.is_empty()
            && status.homes.is_empty()
            && !group.cx.releases.name_group(group.name)
        {
            return None;
        }
        status.preemptions = self.preemptions(placers, activity);
        status.waiting = self.waiting(waits, &status.preemptions, placers);
        Some(status)
    }

    fn with(&self, membership: Membership) -> impl Iterator<Item = &InstanceReport> + Clone {
        self.reports.values().filter(move |report| report.membership == membership)
    }

    fn is_empty(&self) -> bool {
        self.with(Membership::Wanted).chain(self.with(Membership::Idle)).next().is_none()
    }

    pub(super) fn read(&self, id: &InstanceId, report: &InstanceReport) -> InstanceView<'a> {
        InstanceView::read(
            self.group,
            id.clone(),
            report.membership,
            self.stored.get(id),
            &Default::default(),
        )
    }

    fn add_rollout(&self, target: &TaskGroup, status: &mut GroupStatus, activity: &mut Activity) {
        let (group, deployment) = (self.group, &self.group.cx.deployment);
        let canaries = match group.canaries {
            0 => Canaries::NotNeeded,
            wanted if self.with(Membership::Wanted).filter(|report| report.is_updated).count() < wanted => {
                Canaries::Pending
            }
            _ if target.spec.update.auto_promote => Canaries::Promotable,
            _ => Canaries::AwaitingPromotion,
        };
        let is_proven = group.stable.as_ref() == Some(&target.hash) || self.proves(target);
        let may_fail = !is_proven && matches!(canaries, Canaries::NotNeeded | Canaries::Pending);
        let failure = may_fail.then(|| self.failure(target, activity)).flatten();
        let failed_before = self.stored.select(|record| record.is_failed_on);
        let counted = self
            .reports
            .values()
            .filter(|report| matches!(report.membership, Membership::Wanted | Membership::Idle));
        // Scaling to zero is no way past a failure or a promotion.
        let is_held = match group.fallback {
            Some(_) => deployment.has_failed || (deployment.holds_canaries && target.spec.update.canary > 0),
            None => group.has_failed_instances(),
        };
        let progress = Progress {
            is_complete: is_proven || (self.is_empty() && !is_held),
            is_proven,
            canaries,
            failed_on: failed_before.indexes.len() + failed_before.nodes.len(),
            recovered: counted.filter(|report| report.record.is_failed_on && report.is_updated).count(),
            reverts: target.spec.update.auto_revert,
            failure,
        };
        status.stable_template =
            if is_proven { Some(target.hash.to_string()) } else { group.stable.clone().map(String::from) };
        status.failed_on = failed_before;
        if progress.failure.is_some() || (deployment.is_only_late && !is_proven) {
            let unhealthy = self
                .reports
                .iter()
                .filter(|(_, report)| report.is_watched() && report.has_tried_target && !report.is_updated);
            status.failed_on.indexes =
                unhealthy.clone().filter(|(id, _)| id.node.is_none()).map(|(id, _)| id.index).collect();
            status.failed_on.nodes =
                unhealthy.filter_map(|(id, _)| id.node.as_deref().map(str::to_owned)).collect();
            status.failed_on.nodes.sort_unstable();
        }
        activity.progress.push(progress);
    }

    /// The target becomes the stable template once it is all that runs, and all of it is healthy.
    fn proves(&self, target: &TaskGroup) -> bool {
        let (group, wanted) = (self.group, self.with(Membership::Wanted));
        // Scaling away the instances that a version failed on does not prove it.
        if target.type_.is_batch()
            || group.canaries > 0
            || (group.fallback.is_some() && group.has_failed_instances())
        {
            return false;
        }
        let is_under_way = wanted.clone().any(|report| report.has_outdated_pod);
        let is_awaited = |report: &InstanceReport| {
            report.is_refilling
                || (is_under_way && !report.has_live_pod && report.budget.is_replacing(Change::Update))
        };
        wanted.clone().all(|report| report.proves_target && !is_awaited(report))
            && wanted.clone().any(|report| report.has_live_pod)
            && !self.reports.values().any(|report| report.is_held_up)
    }

    /// Why the rollout has failed, if it has just done so.
    fn failure(&self, target: &TaskGroup, activity: &mut Activity) -> Option<String> {
        let (group, since) = (self.group, self.group.watched_since()?);
        let mut watched = self.reports.iter().filter(|(_, report)| report.is_watched());
        let missed = match watched.clone().find(|(_, report)| report.has_missed_deadline) {
            Some((id, report)) => deadlines::missed(&self.read(id, report), target, since)?,
            None => {
                let deadline = target.policy.progress_deadline;
                let at = watched.clone().map(|(_, report)| report.progressed).max()?.max(since) + deadline;
                if deadline.is_zero() || !group.cx.now.poll_deadline(at) {
                    return None;
                }
                let unhealthy = watched.find(|(_, report)| report.has_tried_target && !report.is_updated);
                let pod = unhealthy.and_then(|(id, report)| self.read(id, report).latest());
                let about = pod.map(|pod| format!("; {pod}")).unwrap_or_default();
                Missed { what: format!("no pod became healthy for {}{about}", GoDuration(deadline)), at, pod }
            }
        };
        let mut stopping = self
            .reports
            .values()
            .flat_map(|report| &report.outstanding)
            .flat_map(|outstanding| &outstanding.stopping);
        let is_stopping = missed.pod.is_some_and(|pod| stopping.any(|key| *key == pod.pod.meta.key));
        let Some(inquiry) = missed.inquiry(group, is_stopping) else {
            return Some(missed.describe(group.name));
        };
        activity.actions.push(inquiry);
        None
    }

    fn add_outcomes(
        &self,
        target: &TaskGroup,
        records: &Records,
        status: &mut GroupStatus,
        activity: &mut Activity,
    ) {
        let group = self.group;
        let [completed, failed] = [Outcome::Completed, Outcome::Failed]
            .map(|outcome| records.select(|record| record.outcome == Some(outcome)));
        [status.completed, status.failed] = [&completed, &failed].map(|instances| {
            let total = instances.indexes.iter().take_while(|&index| index < group.count).count()
                + instances.nodes.len();
            u32::try_from(total).unwrap_or(u32::MAX)
        });
        let newest =
            self.reports.values().rev().find_map(|report| report.outstanding.as_ref()?.failure.clone());
        let stored = group
            .status
            .and_then(|status| status.outcomes.as_ref())
            .filter(|stored| stored.template == *target.hash);
        status.outcomes = Some(build!(Outcomes {
            template: target.hash.to_string(),
            completed: completed.indexes,
            failed: failed.indexes,
            completed_on: completed.nodes,
            failed_on: failed.nodes,
            last_failure: newest.or_else(|| stored?.last_failure.clone()),
        }));
        let finished = status.completed + status.failed;
        status.desired += finished;
        activity.has_work_left |= if target.type_.is_per_node() {
            finished == 0
                || self.with(Membership::Wanted).next().is_some()
                || self.with(Membership::Idle).any(|report| report.has_pods)
                || (group.cx.is_suspended && !group.has_finished(target))
        } else {
            finished < group.count.into()
        };
    }

    /// For a System or SysBatch group: says why it has no instance, and asks what admission makes of its template.
    /// That decides which nodes have an instance, so it asks even if the template alone would give it none.
    fn look_for_nodes(
        &self,
        target: &'a TaskGroup,
        status: &GroupStatus,
        placers: &mut Placers,
        activity: &mut Activity,
    ) -> Vec<Wait> {
        let (group, cx) = (self.group, self.group.cx);
        let search = placers.search(group, target);
        let mut waits = Vec::new();
        if target.type_ == JobType::System && self.is_empty() {
            activity.remark = Some(format!("group {}: {}", group.name, search.closed_nodes()));
        } else if target.type_.is_batch()
            && status.desired == 0
            && !self.with(Membership::Idle).any(|report| report.has_pods)
        {
            waits.push(Wait::new(WaitReason::Unplaceable, search.closed_nodes().to_string()));
        }
        if !cx.world.answers_dry_runs || group.has_finished(target) {
            return waits;
        }
        let mut nodes =
            cx.world.machines.iter().map(|machine| search.suitability(&machine.meta.key.node_name()));
        if cx.admission(target).is_some() {
            let is_shut_out = !self.reports.values().any(|report| report.has_tried_target)
                && nodes.all(|node| node != Suitability::Open);
            drop(nodes);
            if is_shut_out && admission::is_recheck_due(group, target, placers, &Request::default()) {
                activity.actions.extend(admission::dry_run(cx, target));
            }
        } else if nodes.any(|node| node != Suitability::Unsuited) {
            activity.actions.extend(admission::dry_run(cx, target));
            match admission::dry_run_refusal(cx, target) {
                Some(refusal) => waits.push(Wait::new(WaitReason::PodRefused, refusal.message())),
                None => activity.awaits_instances = true,
            }
        }
        waits
    }

    /// One bounded entry for each reason, however many instances share it, with the message of the lowest index.
    fn waiting(
        &self,
        of_group: Vec<Wait>,
        preemptions: &[Preemption],
        placers: &mut Placers,
    ) -> Vec<Waiting> {
        let mut by_reason = BTreeMap::<WaitReason, (String, Vec<u16>)>::new();
        let mut add = |index, reason, message: &mut dyn FnMut() -> String| {
            by_reason.entry(reason).or_insert_with(|| (message(), Vec::new())).1.push(index);
        };
        for wait in of_group {
            add(0, wait.reason, &mut || wait.message.clone());
        }
        for (id, report) in self.reports {
            let Some(outstanding) = &report.outstanding else { continue };
            for wait in &outstanding.waits {
                add(id.index, wait.reason, &mut || wait.message.clone());
            }
            if let Some(preemption) = id.preemption_among(preemptions).filter(|_| report.is_unplaced()) {
                let has_victims = preemptions.iter().any(|any| !any.victims.is_empty());
                let reason = if has_victims { WaitReason::Preempting } else { WaitReason::Stopping };
                add(id.index, reason, &mut || super::preemptions::describe(preemption));
            } else if let Some((hash, request)) = &outstanding.unplaced
                && let Some(template) = self.group.template(hash)
                && !outstanding.waits.iter().any(|wait| wait.reason == WaitReason::WaitingForNode)
            {
                add(id.index, WaitReason::Unplaceable, &mut || {
                    placers.search(self.group, template).explain(request).to_string()
                });
            }
        }
        let mut waiting = Vec::new();
        for (reason, (message, mut indexes)) in by_reason {
            indexes.dedup();
            let message = match indexes[..] {
                // How many a refusal holds back depends on which is being retried, and it names its pod.
                [index] if reason != WaitReason::PodRefused => format!("instance {index}: {message}"),
                [index, ..] if reason != WaitReason::PodRefused => {
                    format!("instance {index} and {} more: {message}", indexes.len() - 1)
                }
                _ => message,
            };
            waiting.push(build!(Waiting { reason, message: bounded(&message) }));
        }
        waiting
    }
}

fn count(report: &InstanceReport, status: &mut GroupStatus, activity: &mut Activity) {
    // A pod that stays on a node that takes no new one still counts.
    let is_counted = report.membership == Membership::Wanted
        || (report.membership == Membership::Idle && report.is_replica);
    if is_counted {
        status.desired += 1;
        status.ready += u32::from(report.is_ready);
        status.updated += u32::from(report.is_replica && report.is_current);
        status.restarting += u32::from(report.must_restart);
        activity.is_migrating |= report.must_move;
        activity.is_refreshing |= report.has_stale_files;
    }
    status.spares += u32::from(report.has_spare);
    status.replicas +=
        u32::from(report.is_replica && (is_counted || report.membership == Membership::Surplus));
    if let Some(outstanding) = &report.outstanding {
        activity.is_busy |= outstanding.has_writes || !outstanding.stopping.is_empty();
        activity.awaits_record |= outstanding.awaits_record;
        activity.is_explaining |= outstanding.unplaced.is_some();
        activity.confirms.extend_from_slice(&outstanding.confirms);
    }
}
