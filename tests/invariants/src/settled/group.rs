//! Works out which instances a group should have, and compares them with its pods.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use drover_api::{DeploymentState, Group, GroupStatus, Job, JobSpec, JobStatus, JobType};

use super::{
    DryRuns,
    answer::{Answer, Unknown},
    fit::Fit,
    instance::{Instance, Problem},
};
use crate::{
    Cluster, Invariant, Violation,
    cluster::PodInfo,
    objects::{needs_restart, status_of, uid},
    template,
};

pub struct GroupCheck<'a> {
    pub cluster: &'a Cluster,
    pub job: &'a Job,
    /// As the version that should run has it.
    pub group: &'a Group,
    pub status: &'a JobStatus,
    pub reported: &'a GroupStatus,
    pub dry_runs: &'a DryRuns,
    /// Whether the API server refuses the template's pods.
    pub is_refused: Answer,
    pub fit: Fit<'a>,
    /// The hash of the template.
    pub template: String,
    expected: template::Expected,
    unknown: RefCell<BTreeSet<Unknown>>,
}

impl<'a> GroupCheck<'a> {
    pub fn new(
        cluster: &'a Cluster,
        job: &'a Job,
        spec: &'a JobSpec,
        group: &'a Group,
        dry_runs: &'a DryRuns,
    ) -> Result<Self, Violation> {
        let Some((status, reported)) = job.status.as_ref().zip(status_of(job, group)) else {
            let detail = format!("group {} has no status", group.name);
            return Err(Violation { invariant: Invariant::StatusIsTrue, detail });
        };
        let job_uid = uid(&job.metadata);
        // A dry run is of the spec's template, which is not the one that runs after a revert.
        let dry_run = dry_runs.templates.get(&(job_uid.to_owned(), group.name.clone()));
        let dry_run = dry_run.filter(|_| status.running_version.is_none());
        Ok(Self {
            cluster,
            job,
            group,
            status,
            reported,
            dry_runs,
            is_refused: dry_run.map_or(Answer::Unknown(Unknown::Admission), |reply| reply.is_none().into()),
            fit: Fit { cluster, job: job_uid, spec, group, admitted: dry_run.and_then(Option::as_ref) },
            template: template::hash(spec, group),
            expected: template::Expected::of(group),
            unknown: RefCell::default(),
        })
    }

    pub fn run(self, pods_of_job: &[&'a PodInfo]) -> Result<BTreeSet<Unknown>, Violation> {
        let mut pods = BTreeMap::<_, Vec<_>>::new();
        for &pod in pods_of_job.iter().filter(|pod| pod.group == self.group.name) {
            pods.entry(pod.instance(self.job).to_owned()).or_default().push(pod);
        }
        if self.job.spec.type_.is_per_node() {
            for node in self.cluster.machines.keys() {
                pods.entry(node.clone()).or_default();
            }
        } else {
            for index in 0..self.count() {
                pods.entry(index.to_string()).or_default();
            }
        }

        let mut instances = Vec::new();
        for (name, mut pods) in pods {
            pods.sort_by_key(|pod| pod.record.attempt);
            let live = pods.iter().copied().filter(|pod| self.cluster.is_live(pod)).collect();
            let mut instance = Instance { name, pods, live, problem: None };
            if self.may_run(&instance.name) != Answer::No {
                instance.problem = self.problem(&instance)?;
            } else if instance.live.is_empty() {
                continue;
            } else {
                instance.problem = Some(Problem::Unwanted);
            }
            instances.push(instance);
        }

        let is_canary = |instance: &&Instance| instance.live.len() > 1 && self.has_canary(instance);
        let canaries = instances.iter().filter(is_canary).count();
        require!(NoSurplusPods, canaries <= self.group.update.canary.into(), "it has {canaries} canaries");
        self.check_waiting(&instances)?;
        let wanted = instances.iter().filter(|instance| instance.problem != Some(Problem::Unwanted));
        let ready = wanted.filter(|instance| instance.live.iter().any(|pod| pod.is_ready())).count();
        let reported = self.reported.ready;
        require!(StatusIsTrue, reported as usize == ready, "it reports {reported} ready, not {ready}");
        Ok(self.unknown.take())
    }

    /// Notes the answer if it is unknown.
    pub fn record(&self, answer: Answer) {
        if let Answer::Unknown(unknown) = answer {
            self.unknown.borrow_mut().insert(unknown);
        }
    }

    /// A revert brings back a version's pods, not the count that it had then.
    fn count(&self) -> u16 {
        let present = self.job.spec.groups.iter().find(|group| group.name == self.group.name);
        present.map_or(self.fit.spec.count_of(self.group), |group| self.job.spec.count_of(group))
    }

    fn has_finished(&self, instance: &str) -> bool {
        let Some(outcomes) = &self.reported.outcomes else { return false };
        if self.job.spec.type_.is_per_node() {
            return outcomes.completed_on.iter().chain(&outcomes.failed_on).any(|node| node == instance);
        }
        instance
            .parse()
            .is_ok_and(|index| outcomes.completed.contains(index) || outcomes.failed.contains(index))
    }

    /// Whether the instance may have a live pod.
    fn may_run(&self, instance: &str) -> Answer {
        if self.has_finished(instance) {
            return Answer::No;
        }
        if !self.job.spec.type_.is_per_node() {
            return instance.parse().is_ok_and(|index: u16| index < self.count()).into();
        }
        // System pods are the last to leave a draining node.
        let is_per_node =
            |job: &str| self.cluster.jobs.get(job).is_some_and(|job| job.spec.type_.is_per_node());
        let is_evacuated = self.job.spec.type_ == JobType::System
            && self.cluster.drain(instance).is_some_and(|drain| !drain.ignore_system_jobs)
            && self.cluster.pods_on(instance).all(|pod| pod.job.is_empty() || is_per_node(&pod.job));
        let suits = self.fit.suits(instance);
        self.record(suits);
        suits.and(!is_evacuated)
    }

    /// Whether the instance must have a live pod, given that it may.
    fn must_run(&self, instance: &Instance) -> bool {
        if !self.job.spec.type_.is_per_node() {
            // After a first version has failed, instances that have never run wait for a healthy pod of it.
            let is_held =
                self.has_failed() && self.reported.stable_template.is_none() && !self.has_had_a_pod(instance);
            return !is_held;
        }
        let has_dry_run = !matches!(self.is_refused, Answer::Unknown(_));
        let answer =
            self.fit.accepts(&instance.name).and(Answer::unknown_if(!has_dry_run, Unknown::Admission));
        self.record(answer);
        answer == Answer::Yes && !(self.has_failed() && self.reported.stable_template.is_none())
    }

    pub fn has_had_a_pod(&self, instance: &Instance) -> bool {
        let is_recorded =
            |index| self.reported.attempts.iter().any(|attempts| attempts.instances.contains(index));
        !instance.pods.is_empty()
            || self.reported.taken_down.nodes.contains(&instance.name)
            || (!self.job.spec.type_.is_per_node() && instance.name.parse().is_ok_and(is_recorded))
    }

    fn problem(&self, instance: &Instance) -> Result<Option<Problem>, Violation> {
        for pod in instance.live.iter().filter(|pod| pod.record.template == self.template) {
            let difference = self.expected.missing_from(&pod.pod);
            require!(
                PodsAreCurrent,
                difference.is_none(),
                "{} lacks the template's {difference:?}",
                pod.name()
            );
        }
        // A canary, or a pod of the version that has failed, may stay beside the one that it would replace.
        let mut live = instance.live.clone();
        let is_on_trial = |pod: &PodInfo| {
            self.is_held() && self.reported.stable_template.as_ref() != Some(&pod.record.template)
        };
        if live.len() > 1 {
            live.pop_if(|pod| is_on_trial(pod) && (self.has_failed() || pod.is_ready()));
        }
        let Some(&pod) = live.last() else { return Ok(self.must_run(instance).then_some(Problem::Missing)) };
        let is_outdated = (pod.record.template != self.template && !self.is_held())
            || needs_restart(&pod.pod, self.job, self.group);
        Ok(if !(pod.is_ready() || (self.has_failed() && is_on_trial(pod))) {
            Some(Problem::Unready)
        } else if live.len() > 1 {
            Some(Problem::Overlapping)
        } else if is_outdated {
            Some(Problem::Outdated)
        } else if self.is_displaced(instance, pod) {
            Some(Problem::Displaced)
        } else {
            None
        })
    }

    /// An older pod answers to the constraints of its own version.
    fn is_displaced(&self, instance: &Instance, pod: &PodInfo) -> bool {
        if self.job.spec.type_ != JobType::Service {
            return false;
        }
        let mut belongs = Answer::from(self.cluster.drain(pod.node()).is_none());
        if pod.record.template == self.template {
            belongs = belongs.and(self.fit.meets_constraints(pod.node()));
            if instance.live.len() == 1 {
                belongs = belongs.and(self.fit.stays_distinct(pod.node(), Some(pod)));
            }
        }
        self.record(belongs);
        belongs == Answer::No
    }

    fn deployment_is(&self, state: DeploymentState) -> bool {
        self.status.running_version.is_none()
            && self.status.deployment.as_ref().is_some_and(|deployment| deployment.state == state)
    }

    pub fn has_failed(&self) -> bool {
        self.deployment_is(DeploymentState::Failed)
    }

    /// Only canaries may run the template yet.
    pub fn is_unpromoted(&self) -> bool {
        self.group.update.canary > 0
            && self.status.running_version.is_none()
            && self.reported.stable_template.as_ref().is_some_and(|stable| *stable != self.template)
            && self.status.deployment.as_ref().is_some_and(|deployment| !deployment.promoted)
    }

    /// The template must not spread until a person acts.
    fn is_held(&self) -> bool {
        self.has_failed() || (self.is_unpromoted() && self.deployment_is(DeploymentState::AwaitingPromotion))
    }

    fn has_canary(&self, instance: &Instance) -> bool {
        self.is_unpromoted() && instance.live.iter().any(|pod| pod.record.template == self.template)
    }
}
