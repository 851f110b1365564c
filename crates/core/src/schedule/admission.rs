//! Decides when to ask the API server, in a dry run, what it would make of a template's pods.
//!
//! A template is asked about once, before its first pod is placed. After that each new pod brings the
//! answer up to date, so a dry run is repeated only for an instance that the last answer leaves with no node.

use std::time::Duration;

use drover_api::NodeSpec;
use k8s_openapi::api::core::v1 as core;

use super::{
    account,
    placement::{self, Placement, Placers, Request},
    pod,
};
use crate::{
    object::{Instance, Machine, names},
    reconcile::{GroupContext, JobContext},
    spec::TaskGroup,
    world::{Admission, AdmissionNews, Link},
    writes::{Action, Lane, PodAttempt, Refusal, Write},
};

/// How long an answer may keep an instance off every node. A refused pod is tried again as often.
pub const RECHECK_AFTER: Duration = Duration::from_secs(30);
/// How long the other pods of a template wait for the first, whose reply says what they will need.
const FIRST_POD_PATIENCE: Duration = Duration::from_secs(3);
/// How long a dry run vouches for a preemption. Other Jobs may use up a quota meanwhile, so it is short.
const FRESH_FOR: Duration = Duration::from_secs(2);
/// A dry run stands for no instance, so its refusal holds back no failover.
const NO_INSTANCE: u16 = u16::MAX;

pub fn dry_run_refusal<'a>(cx: &JobContext<'a>, template: &TaskGroup) -> Option<&'a Refusal> {
    cx.refusals
        .of_template(&template.spec.name, &template.hash)
        .find(|refusal| refusal.index() == Some(NO_INSTANCE))
}

/// `None` while the last dry run's refusal is too recent for another.
pub fn dry_run(cx: &JobContext, template: &TaskGroup) -> Option<Action> {
    if dry_run_refusal(cx, template).is_some_and(|refusal| !cx.now.poll_deadline(refusal.until)) {
        return None;
    }
    let attempt =
        PodAttempt { group: template.spec.name.clone(), index: NO_INSTANCE, template: template.hash.clone() };
    Some(Action {
        attempt: Some(attempt),
        account: account::of(cx, template),
        ..Action::new(Lane::Bulk, Write::DryRunPod(Box::new(sample_pod(cx, template))))
    })
}

/// Whether the last answer showed no pod, or came before an edit of the Job, and a reply may yet put that right.
pub fn is_in_doubt(cx: &JobContext, template: &TaskGroup) -> bool {
    let Some(known) = cx.admission(template).filter(|_| cx.world.answers_dry_runs) else { return false };
    let since = if known.pod.is_some() { known.edited } else { Some(known.checked) };
    since.is_some_and(|since| !cx.now.poll_deadline(since + FIRST_POD_PATIENCE))
}

/// Whether a dry run has admitted the template a moment ago, and no pod of it has used up more of a quota since.
pub fn has_just_been_admitted(cx: &JobContext, template: &TaskGroup) -> bool {
    let is_fresh = |known: &Admission| {
        known.news == AdmissionNews::DryRunAdmitted && cx.now.moment.since(known.checked) < FRESH_FOR
    };
    let mut unanswered = cx.world.pods.linked(Link::Assumed);
    cx.admission(template).is_some_and(is_fresh)
        && unanswered.all(|pod| pod.owner.as_ref() != Some(&cx.owner))
}

/// Whether a full quota has refused the last dry run, and it is too early for another.
pub fn is_over_quota(cx: &JobContext, template: &TaskGroup) -> bool {
    cx.admission(template).is_some_and(|known| {
        known.news == AdmissionNews::DryRunOverQuota && !cx.now.poll_deadline(known.checked + RECHECK_AFTER)
    })
}

/// For an instance that fits nowhere, and so makes no pod that could correct the last answer. It asks again
/// after an edit of the Job, and from time to time if that answer is all that is in the way.
pub fn is_recheck_due(
    group: &GroupContext,
    template: &TaskGroup,
    placers: &mut Placers,
    request: &Request,
) -> bool {
    let cx = group.cx;
    cx.world.answers_dry_runs
        && cx.admission(template).is_none_or(|known| {
            known.edited.is_some()
                || (cx.now.poll_deadline(known.checked + RECHECK_AFTER)
                    && (known.pod.is_none()
                        || placers.search_as_written(group, template).choose(request).is_some()))
        })
}

/// A pod of the template that is complete but for its node.
fn sample_pod(cx: &JobContext, template: &TaskGroup) -> core::Pod {
    let (machine, settings) = (&Machine::new(core::Node::default()), &NodeSpec::default());
    let ports = placement::sample_ports(template, cx.settings);
    let instance = Instance {
        group: template.spec.name.clone(),
        template: template.hash.clone(),
        ports: ports.clone().into_iter().collect(),
        ..Instance::default()
    };
    let nowhere = Placement { node: machine.meta.key.node_name(), machine, settings, ports };
    let mut pod = pod::render(cx, template, &instance, &nowhere);
    pod.metadata.name = Some(names::dry_run(&cx.owner, &instance.group, &instance.template));
    if let Some(spec) = &mut pod.spec {
        spec.node_name.clone_from(&template.spec.template.spec.node_name);
        spec.affinity.clone_from(&template.spec.template.spec.affinity);
    }
    pod
}
