//! What must be true of each Job, by its type and its policies.

use std::collections::BTreeSet;

use drover_api::{DeploymentState, Group, GroupStatus, Job, JobStatus, JobType, NodePhase, Operator, labels};
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube_core::ResourceExt;

use super::{Snapshot, Verdict, is_ready, label, node_of, owner, phase};

/// An instance that was seen to finish stays finished, for as long as its template is the same.
pub fn finished_work_stays_finished(old: &GroupStatus, new: &GroupStatus) -> Verdict {
    let Some((old, new)) =
        old.outcomes.as_ref().zip(new.outcomes.as_ref()).filter(|(a, b)| a.template == b.template)
    else {
        return Ok(());
    };
    let kept = old.completed.iter().all(|index| new.completed.contains(index))
        && old.failed.iter().all(|index| new.failed.contains(index))
        && old.completed_on.iter().all(|node| new.completed_on.contains(node));
    require!(kept, "finished work was forgotten: {old:?} became {new:?}");
    Ok(())
}

/// Of the dispatches of one Job that share a key, only one has pods.
pub fn a_key_is_dispatched_once(now: &Snapshot) -> Verdict {
    let mut keys = BTreeSet::new();
    for job in
        now.jobs.iter().filter(|job| job.status.as_ref().is_some_and(|status| !status.groups.is_empty()))
    {
        let key = job
            .spec
            .dispatch
            .as_ref()
            .and_then(|it| Some((job.namespace(), &it.job, it.idempotency_key.as_ref()?)));
        require!(key.clone().is_none_or(|key| keys.insert(key)), "{key:?} was dispatched twice");
    }
    Ok(())
}

pub fn runs_what_is_wanted(now: &Snapshot, job: &Job) -> Verdict {
    let status = job.status.as_ref().ok_or("it has no status")?;
    require!(Some(status.observed_generation) == job.metadata.generation, "its status is out of date");
    let is_own = |pod: &&Pod| owner(&pod.metadata).map(|it| &it.uid) == job.metadata.uid.as_ref();
    let live: Vec<_> =
        now.pods.iter().map(AsRef::as_ref).filter(|pod| is_own(pod) && now.is_live(pod)).collect();
    let is_template = job.spec.periodic.is_some() || job.spec.parameterized.is_some();
    if is_template || job.spec.suspend || status.result.is_some() {
        require!(live.is_empty(), "it should have no pods, and has {}", live.len());
        return Ok(());
    }
    let is_invalid = status.conditions.iter().any(|it| it.reason == "InvalidSpec");
    if is_invalid || job.spec.dispatch.is_some() {
        return Ok(());
    }
    for pod in &live {
        require!(now.group_of(pod).is_some(), "pod {} is of no group", pod.name_any());
    }
    for group in &job.spec.groups {
        let reported =
            status.groups.iter().find(|it| it.name == group.name).ok_or("a group has no status")?;
        let pods = live.iter().copied().filter(|pod| label(pod, labels::GROUP) == group.name).collect();
        let group = Running { now, job, status, group, reported, pods };
        if job.spec.type_.is_per_node() { group.one_on_each_node() } else { group.one_for_each_index() }?;
        group.is_where_it_may_be()?;
    }
    Ok(())
}

struct Running<'a> {
    now: &'a Snapshot,
    job: &'a Job,
    status: &'a JobStatus,
    group: &'a Group,
    reported: &'a GroupStatus,
    pods: Vec<&'a Pod>,
}

impl Running<'_> {
    fn is_current(&self, pod: &Pod) -> bool {
        let images = |spec: &PodSpec| spec.containers.iter().map(|it| it.image.clone()).collect::<Vec<_>>();
        pod.spec.as_ref().map(images) == Some(images(&self.group.template.spec))
    }

    fn deployment_is(&self, state: DeploymentState) -> bool {
        self.status.deployment.as_ref().is_some_and(|it| it.state == state)
    }

    fn has_an_excuse(&self) -> bool {
        !self.reported.waiting.is_empty() || self.deployment_is(DeploymentState::Failed)
    }

    /// Each instance has exactly one pod, ready and of the right template, unless its Job says why not.
    fn one_for_each_index(&self) -> Verdict {
        let (name, count) = (&self.group.name, self.job.spec.count_of(self.group));
        let index_of = |pod: &Pod| label(pod, labels::INDEX).parse().unwrap_or(u16::MAX);
        require!(self.pods.iter().all(|pod| index_of(pod) < count), "{name} has a pod past its count");
        let on_trial = self.group.update.canary > 0
            && (self.deployment_is(DeploymentState::AwaitingPromotion)
                || self.deployment_is(DeploymentState::Failed));
        let (mut ready, mut canaries) = (0, 0);
        for index in 0..count {
            let mut pods: Vec<_> = self.pods.iter().filter(|pod| index_of(pod) == index).collect();
            let names: Vec<_> = pods.iter().map(|pod| pod.name_any()).collect();
            if self
                .reported
                .outcomes
                .as_ref()
                .is_some_and(|it| it.completed.contains(index) || it.failed.contains(index))
            {
                require!(pods.is_empty(), "{name}[{index}] has finished, and runs as {names:?}");
                continue;
            }
            ready += u32::from(pods.iter().any(|pod| is_ready(pod)));
            if let Some(canary) =
                pods.iter().position(|pod| on_trial && pods.len() > 1 && self.is_current(pod))
            {
                pods.remove(canary);
                canaries += 1;
            }
            let is_moving = pods.iter().any(|pod| self.is_draining(node_of(pod))) && self.has_an_excuse();
            require!(
                is_moving || pods.iter().filter(|pod| is_ready(pod)).count() <= 1,
                "{name}[{index}] runs twice: {names:?}"
            );
            let may_be_old = on_trial || self.status.running_version.is_some();
            let as_wanted =
                matches!(pods[..], [pod] if is_ready(pod) && (may_be_old || self.is_current(pod)));
            require!(
                as_wanted || self.has_an_excuse(),
                "{name}[{index}] has {names:?}, and no reason to wait"
            );
        }
        require!(canaries <= self.group.update.canary, "{name} has {canaries} canaries");
        require!(self.reported.ready == ready, "{name} reports {} ready, not {ready}", self.reported.ready);
        Ok(())
    }

    /// Which nodes a group with rules of its own wants is left to the scenarios about those rules.
    fn one_on_each_node(&self) -> Verdict {
        let template = &self.group.template.spec;
        let is_choosy = !(self.job.spec.constraints.is_empty() && self.group.constraints.is_empty())
            || template.node_selector.is_some()
            || template.affinity.is_some();
        for node in &self.now.nodes {
            let name = node.name_any();
            let here = self.pods.iter().filter(|pod| node_of(pod) == name).count();
            require!(here <= 1, "{name} has {here} pods of {}", self.group.name);
            let is_open =
                phase(node) == Some(NodePhase::Ready) && node.spec.eligible && node.spec.drain.is_none();
            let is_owed = is_open && !is_choosy && self.job.spec.type_ == JobType::System;
            let is_counted =
                usize::try_from(self.reported.desired).is_ok_and(|desired| desired <= self.pods.len());
            // A cordon or a taint is on the Kubernetes node, which a snapshot does not hold.
            require!(
                !is_owed || here == 1 || is_counted || self.has_an_excuse(),
                "{name} has no pod of {}",
                self.group.name
            );
        }
        Ok(())
    }

    fn is_draining(&self, node: &str) -> bool {
        self.now.nodes.iter().any(|it| it.name_any() == node && it.spec.drain.is_some())
    }

    /// A service has left draining nodes, and keeps to its `meta` and `distinct_hosts` constraints.
    fn is_where_it_may_be(&self) -> Verdict {
        if self.job.spec.type_ != JobType::Service
            || self.has_an_excuse()
            || self.status.running_version.is_some()
        {
            return Ok(());
        }
        for pod in &self.pods {
            let node = node_of(pod);
            require!(!self.is_draining(node), "{} is still on the draining node {node}", pod.name_any());
            for constraint in self.job.spec.constraints.iter().chain(&self.group.constraints) {
                let key = constraint.attribute.as_deref().and_then(|it| it.strip_prefix("meta."));
                let value = key.and_then(|key| {
                    self.now.nodes.iter().find(|it| it.name_any() == node)?.spec.meta.get(key)
                });
                let holds = match constraint.operator {
                    Operator::DistinctHosts => self.pods.iter().filter(|it| node_of(it) == node).count() == 1,
                    Operator::Equal if key.is_some() => value == constraint.value.as_ref(),
                    Operator::NotEqual if key.is_some() => value != constraint.value.as_ref(),
                    _ => true,
                };
                require!(holds || node.is_empty(), "{} on {node} breaks {constraint:?}", pod.name_any());
            }
        }
        Ok(())
    }
}
