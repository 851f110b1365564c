//! Verifies a group's reasons for waiting, and that they explain each instance that is not as wanted.

use drover_api::{WaitReason, Waiting};

use super::{
    answer::{Answer, Unknown},
    fit::{Fit, has_claims},
    group::GroupCheck,
    instance::{Instance, Problem},
    stored_spec,
};
use crate::{
    Violation,
    cluster::PodInfo,
    data,
    objects::{container_statuses, is_running, label, name, node_of, pod_condition, pod_phase},
};

/// One entry of the status, held against the cluster.
struct Reason<'a> {
    waiting: &'a Waiting,
    /// For how many instances it is given. Some reasons are given for the group as a whole.
    count: Option<usize>,
    /// For each instance, whether it is true of that.
    answers: Vec<Answer>,
}

impl GroupCheck<'_> {
    pub fn check_waiting(&self, instances: &[Instance]) -> Result<(), Violation> {
        let mut reasons = Vec::new();
        for waiting in &self.reported.waiting {
            let answers =
                instances.iter().map(|instance| self.is_true_of(waiting.reason, instance)).collect();
            let reason = Reason { waiting, count: stated_count(waiting), answers };
            self.verify(&reason)?;
            reasons.push(reason);
        }

        // Instances that serve need no reason while they wait their turn, and each that has a reason may hold one.
        let is_busy = |instance: &&Instance| {
            matches!(instance.problem, Some(Problem::Missing | Problem::Unready | Problem::Overlapping))
                && self.has_had_a_pod(instance)
        };
        let held_up =
            instances.iter().filter(|instance| instance.problem.is_none() && self.holds_up_others(instance));
        let busy = instances.iter().filter(is_busy).count() + held_up.count();
        let mut due_explained = 0;
        let mut explained = Vec::new();
        let mut unexplained = Vec::new();
        for (position, instance) in
            instances.iter().enumerate().filter(|(_, instance)| instance.problem.is_some())
        {
            let explains = |&reason: &usize| {
                reasons[reason].answers[position] != Answer::No
                    && reasons[reason].waiting.reason != WaitReason::RegistrationRefused
            };
            let own: Vec<_> = (0..reasons.len()).filter(explains).collect();
            if own.is_empty() {
                unexplained.push(instance);
            } else if instance.is_due() {
                due_explained += 1;
            } else {
                explained.push((instance, own));
            }
        }
        let stated = reasons.iter().map(|reason| reason.count.unwrap_or(instances.len())).sum::<usize>();
        for (number, (instance, _)) in explained.iter().enumerate() {
            if number >= stated {
                return Err(unexcused(instance, "is one more than the status says are waiting"));
            }
        }
        for (number, reason) in reasons.iter().enumerate() {
            let mut with_no_other = explained.iter().filter(|(_, own)| *own == [number]);
            if let Some((instance, _)) = reason.count.and_then(|count| with_no_other.nth(count)) {
                return Err(unexcused(
                    instance,
                    &format!("is one more than {:?} is given for", reason.waiting),
                ));
            }
        }
        let due_stated = due_explained.min(stated - explained.len());
        for instance in &unexplained {
            if !instance.is_due() || busy + due_stated < self.limit_for(instance) {
                return Err(unexcused(instance, "has no reason to wait"));
            }
        }
        if let Some(instance) =
            instances.iter().find(|instance| instance.is_due()).filter(|_| due_stated < due_explained)
            && busy + due_stated < self.limit_for(instance)
        {
            return Err(unexcused(instance, "is one more than the status says are waiting"));
        }
        Ok(())
    }

    fn verify(&self, reason: &Reason) -> Result<(), Violation> {
        let mut answers = reason.answers.clone();
        answers.sort_unstable_by(|one, other| other.cmp(one));
        let of_instances = answers.get(reason.count.unwrap_or(1) - 1).copied().unwrap_or(Answer::No);
        // A System or SysBatch Job can wait before it knows which instances it has.
        let of_group = match reason.waiting.reason {
            _ if !self.job.spec.type_.is_per_node() => Answer::No,
            WaitReason::PodRefused => self.is_refused,
            WaitReason::Unplaceable => {
                !self.cluster.machines.keys().fold(Answer::No, |any, node| any.or(self.fit.accepts(node)))
            }
            _ => Answer::No,
        };
        let answer = of_instances.or(of_group);
        self.record(answer);
        require!(WaitingIsTrue, answer != Answer::No, "the cluster does not bear out {:?}", reason.waiting);
        Ok(())
    }

    /// How many instances may be mid-replacement or down before this one must wait its turn.
    fn limit_for(&self, instance: &Instance) -> usize {
        if instance.problem == Some(Problem::Displaced) {
            return self.group.migrate.max_parallel.unwrap_or(1).into();
        }
        match self.group.update.max_parallel.unwrap_or(1) {
            _ if self.is_unpromoted() => self.group.update.canary.into(),
            0 => usize::MAX,
            limit => limit.into(),
        }
    }

    /// Whether it is a System instance that is not healthy since its turn came, on a node that takes no new pod.
    fn holds_up_others(&self, instance: &Instance) -> bool {
        let node = &instance.name;
        let is_healthy = self.cluster.is_steady(node) && instance.live.iter().any(|pod| pod.is_ready());
        self.job.spec.type_.is_per_node()
            && !is_healthy
            && self.fit.accepts(node) != Answer::Yes
            && (self.reported.taken_down.nodes.contains(node)
                || instance.pods.last().is_some_and(|pod| pod.record.template == self.template))
    }

    fn is_true_of(&self, reason: WaitReason, instance: &Instance) -> Answer {
        if instance.problem == Some(Problem::Unwanted) && reason != WaitReason::DisruptionBudget {
            return Answer::No;
        }
        let cluster = self.cluster;
        let newest = instance.newest_live();
        let unready = newest.filter(|pod| !pod.is_ready());
        let is_pending = unready.is_some_and(|pod| pod_phase(&pod.pod) == "Pending");
        let has_failed = instance.pods.last().is_some_and(|pod| has_failed(pod));
        // Once a crashed pod is gone, only the controller remembers that it crashed.
        let may_have_failed =
            Answer::Unknown(Unknown::Timer).and(newest.is_none() && self.has_had_a_pod(instance));
        match reason {
            WaitReason::PodRefused => self.is_refused.and(self.needs_a_pod(instance)),
            WaitReason::Unplaceable if self.needs_a_pod(instance) => self.fits_nowhere(instance),
            WaitReason::Unplaceable => Answer::No,
            WaitReason::AtMostOne => self.may_still_run(instance),
            WaitReason::WaitingForNode => self.waits_for_its_node(instance),
            WaitReason::WaitingForVolume => Answer::Unknown(Unknown::Volume)
                .and(has_claims(&self.group.template.spec) && instance.problem.is_some()),
            WaitReason::Unschedulable => {
                unready.is_some_and(|pod| pod_condition(&pod.pod, "PodScheduled") == Some("False")).into()
            }
            WaitReason::DisruptionBudget => {
                let leaving =
                    instance.live.iter().filter(|pod| pod.is_ready() && cluster.drain(pod.node()).is_some());
                leaving.fold(Answer::No, |any, pod| match self.dry_runs.evictions.get(pod.uid()) {
                    Some(is_allowed) => any.or(!is_allowed),
                    None => any.or(Answer::Unknown(Unknown::Eviction)),
                })
            }
            WaitReason::RescheduleLimit => {
                let is_limited = self.group.reschedule.attempts.is_some() || self.job.spec.type_.is_batch();
                may_have_failed.or(has_failed).and(is_limited).and(Answer::Unknown(Unknown::Timer))
            }
            WaitReason::BackingOff => may_have_failed.or(has_failed),
            WaitReason::FileMissing => {
                Answer::Unknown(Unknown::File).and(is_pending && !self.group.files.is_empty())
            }
            WaitReason::ContainerFailing => unready.is_some_and(has_failing_container).into(),
            WaitReason::SlowStart => (is_pending
                && unready.is_some_and(|pod| !container_statuses(&pod.pod).any(is_running)))
            .into(),
            // A quota may go on counting a pod that has stopped.
            WaitReason::Stopping => {
                let is_stopping = instance
                    .pods
                    .iter()
                    .any(|pod| pod.is_leaving && !pod.has_ended && !cluster.is_down(pod.node()));
                self.is_refused.and(newest.is_none()).or(is_stopping)
            }
            WaitReason::RegistrationRefused => Answer::Unknown(Unknown::Registration)
                .and(newest.is_some() && !self.group.services.is_empty()),
            _ => Answer::Unknown(Unknown::WaitReason),
        }
    }

    fn needs_a_pod(&self, instance: &Instance) -> bool {
        let has_untried_pod = instance.live.iter().any(|pod| pod.record.template != self.template);
        instance.problem.is_some() || (self.has_failed() && has_untried_pod)
    }

    /// The one node on which the instance can run, if it is tied to one.
    fn own_node<'i>(&'i self, instance: &'i Instance) -> Option<&'i str> {
        if self.job.spec.type_.is_per_node() {
            return Some(&instance.name);
        }
        let claim = self.reported.claims.iter().find(|claim| claim.instance.to_string() == instance.name);
        let claimed = claim.filter(|_| instance.live.is_empty()).map(|claim| claim.node.as_str());
        data::home(self.job, self.group, &instance.name).or(claimed)
    }

    /// While an update is under way, the instance may be waiting for a pod of either version.
    fn fits_nowhere(&self, instance: &Instance) -> Answer {
        let is_canary = self.is_unpromoted() && !instance.live.is_empty();
        let replacing = instance.newest_live().filter(|_| !is_canary);
        let fits_nowhere = |fit: &Fit| match self.own_node(instance) {
            Some(node) => !fit.fits(node, replacing),
            None => {
                !self.cluster.machines.keys().fold(Answer::No, |any, node| any.or(fit.fits(node, replacing)))
            }
        };
        let mut answer = fits_nowhere(&self.fit).or(is_canary && data::keeps_data(self.group));
        if answer != Answer::Yes
            && self.reported.stable_template.as_ref().is_some_and(|stable| *stable != self.template)
            && let Some(revision) = &self.status.stable_revision
            && let Some(spec) =
                stored_spec(self.cluster, self.job, |stored| name(&stored.metadata) == revision)
            && let Some(group) = spec.groups.iter().find(|group| group.name == self.group.name)
        {
            answer = answer.or(fits_nowhere(&Fit { spec: &spec, group, admitted: None, ..self.fit }));
        }
        answer
    }

    fn waits_for_its_node(&self, instance: &Instance) -> Answer {
        // A kubelet that is not heard from would not stop the old pod.
        let cannot_stop = instance.newest_live().is_some_and(|pod| !self.cluster.is_steady(pod.node()));
        let mut answer = Answer::from(cannot_stop && self.needs_a_pod(instance));
        if self.job.spec.type_.is_per_node() {
            answer = answer.or((!self.fit.accepts(&instance.name)).and(self.has_had_a_pod(instance)));
        } else if let Some(home) = data::home(self.job, self.group, &instance.name) {
            let is_blocked =
                (!self.fit.fits(home, instance.newest_live())).or(self.waits_for_vanished_pod(instance));
            answer = answer.or(is_blocked.and(self.needs_a_pod(instance)));
        }
        answer
    }

    /// Whether nothing proves that the instance's last pod has stopped, where that matters.
    fn may_still_run(&self, instance: &Instance) -> Answer {
        let group = self.group;
        let must_not_overlap =
            Answer::Unknown(Unknown::Volume).and(has_claims(&group.template.spec)).or(group
                .disconnect
                .replace
                == Some(false)
                || data::keeps_data(group)
                || self.job.spec.type_.is_batch());
        // By name, which also covers the pods of a Job that was deleted and made again.
        let has_rival = self.cluster.pods.values().any(|pod| {
            let is_confirmed_dead = self
                .cluster
                .nodes
                .get(pod.node())
                .and_then(|node| node.status.as_ref())
                .is_some_and(|status| status.confirmed_dead);
            pod.pod.metadata.namespace == self.job.metadata.namespace
                && label(&pod.pod, drover_api::labels::JOB) == name(&self.job.metadata)
                && pod.group == group.name
                && pod.instance(self.job) == instance.name
                && instance.newest_live().is_none_or(|own| own.uid() != pod.uid())
                && !pod.has_ended
                && !is_confirmed_dead
        });
        must_not_overlap
            .and(instance.problem.is_some())
            .and(self.waits_for_vanished_pod(instance).or(has_rival))
    }

    /// A pod that has vanished may run on until its node has been steadily Ready for a while.
    fn waits_for_vanished_pod(&self, instance: &Instance) -> Answer {
        if !instance.live.is_empty() {
            return Answer::No;
        }
        if self.job.spec.type_.is_per_node() {
            return Answer::Unknown(Unknown::Timer);
        }
        let Some(claim) =
            self.reported.claims.iter().find(|claim| claim.instance.to_string() == instance.name)
        else {
            return Answer::No;
        };
        let status = self.cluster.nodes.get(&claim.node).and_then(|node| node.status.as_ref());
        Answer::Unknown(Unknown::Timer)
            .or(!self.fit.fits(&claim.node, None))
            .and(!status.is_some_and(|status| status.confirmed_dead))
    }
}

fn unexcused(instance: &Instance, why: &str) -> Violation {
    let problem = instance.problem.expect("only an instance with a problem needs an excuse");
    Violation {
        invariant: problem.invariant(),
        detail: format!("{} is {problem:?} and {why}", instance.describe()),
    }
}

/// A message starts with `instance 3: ` or `instance 3 and 2 more: `, unless it is about the whole group.
fn stated_count(waiting: &Waiting) -> Option<usize> {
    let (subject, _) = waiting.message.strip_prefix("instance ")?.split_once(": ")?;
    let Some((_, more)) = subject.split_once(" and ") else { return Some(1) };
    more.strip_suffix(" more")?.parse().ok().map(|more: usize| more + 1)
}

/// It has ended, crashed or been refused by a scheduler.
fn has_failed(pod: &PodInfo) -> bool {
    let is_unschedulable =
        node_of(&pod.pod).is_empty() && pod_condition(&pod.pod, "PodScheduled") == Some("False");
    pod.has_ended || is_unschedulable || has_failing_container(pod)
}

fn has_failing_container(pod: &PodInfo) -> bool {
    container_statuses(&pod.pod).any(|container| {
        let has_stopped = container.last_state.as_ref().is_some_and(|state| state.terminated.is_some());
        !is_running(container) || has_stopped || container.restart_count > 0
    })
}
