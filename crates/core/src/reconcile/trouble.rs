//! Says what keeps an instance's pod from starting or from staying up.

use std::time::Duration;

use drover_api::WaitReason;

use super::{Attempt, InstanceView, Wait};
use crate::{
    object::TemplateHash,
    world::{Stage, Subject, problem::Reason},
};

/// Most images are pulled, and most volumes mounted, in less.
const USUAL_START: Duration = Duration::from_secs(60);
/// How long Kubernetes' quota controller gets to stop counting a pod that is gone. It usually takes milliseconds.
const QUOTA_LAG: Duration = Duration::from_secs(10);

pub fn of(instance: &InstanceView, head: Attempt) -> Option<Wait> {
    let pod = head.pod;
    if let Some(why) = missing_file(instance, head) {
        return Some(Wait::new(WaitReason::FileMissing, why));
    }
    match (pod.stage, &pod.trouble) {
        // A refusal stays on show while its pod is being tried again.
        (Stage::Assumed, _) => instance.refusal(&head.instance.template),
        (Stage::Starting | Stage::Unready, Some(trouble)) => {
            Some(Wait::new(WaitReason::ContainerFailing, format!("{head}: {trouble}")))
        }
        (Stage::Starting, None) if pod.running.is_empty() && is_slow(instance, head) => {
            let state =
                if pod.bound { "has started no container" } else { "has not been bound by its scheduler" };
            Some(Wait::new(WaitReason::SlowStart, format!("{head} {state}: its Events may say why")))
        }
        _ => None,
    }
}

pub fn unschedulable(head: Attempt) -> Wait {
    let why = head.pod.trouble.as_deref().unwrap_or("no reason given");
    Wait::new(WaitReason::Unschedulable, format!("{head}: {why}"))
}

fn missing_file<'a>(instance: &InstanceView<'a>, head: Attempt) -> Option<&'a str> {
    if head.pod.stage != Stage::Starting || !head.instance.files {
        return None;
    }
    let Some(checked) = instance.cx.problems.get(&Subject::Files(head.pod.meta.key.clone())) else {
        return instance.group.stored_wait(WaitReason::FileMissing);
    };
    let problem = checked.as_ref().err()?;
    matches!(problem.reason, Reason::FileMissing | Reason::SecretsNotGranted).then_some(&problem.message)
}

fn is_slow(instance: &InstanceView, head: Attempt) -> bool {
    let stored = instance.group.stored_wait(WaitReason::SlowStart);
    // Pods that were created together become slow together, in one write of the status.
    let deadline = (head.pod.since + USUAL_START).rounded_up_to_a_second();
    instance.cx.now.poll_deadline(deadline)
        || stored.is_some_and(|message| message.starts_with(&head.to_string()))
}

impl InstanceView<'_> {
    /// Why it waits, if the API server has refused a pod of this template.
    pub fn refusal(&self, template: &TemplateHash) -> Option<Wait> {
        let first = self.cx.refusals.of_template(self.group.name, template).next()?;
        if self.awaits_quota(template) {
            return Some(Wait::new(WaitReason::Stopping, "a quota still counts its old pod"));
        }
        Some(Wait::new(WaitReason::PodRefused, first.message()))
    }

    /// Whether a quota has yet to notice that its old pod has stopped.
    pub fn awaits_quota(&self, template: &TemplateHash) -> bool {
        let (cx, group, index) = (self.cx, self.group, self.id.index);
        if !self.is_still_down
            || !cx
                .refusals
                .of_template(group.name, template)
                .next()
                .is_some_and(|first| first.is_over_quota())
        {
            return false;
        }
        // The old pod's object outlasts its containers by a moment.
        let old = self
            .record
            .next_attempt
            .checked_sub(1)
            .and_then(|last| cx.world.pods.get(&group.pod_key(index, last)));
        let stopped = old.map(|old| old.since).or(group.departure(index).map(|gone| gone.at));
        stopped.is_some_and(|stopped| !cx.now.poll_deadline(stopped + QUOTA_LAG))
    }
}
