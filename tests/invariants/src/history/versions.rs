//! Follows how far the spec's version has spread while it has failed, or is not promoted.

use std::{collections::BTreeSet, time::Duration};

use drover_api::DeploymentState;

use super::GroupChange;
use crate::{Violation, objects::status_of};

#[derive(Debug, Default)]
pub struct Spread {
    revision: String,
    /// The instances that have had a pod of it.
    reached: BTreeSet<String>,
    has_been_ready: bool,
    /// Why it must not spread.
    hold: Option<Hold>,
    held_since: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Hold {
    Failed,
    NotPromoted,
}

impl Spread {
    pub fn check(&mut self, change: &GroupChange) -> Result<(), Violation> {
        let GroupChange { job, group, clock, .. } = *change;
        let status =
            job.status.as_ref().filter(|status| Some(status.observed_generation) == job.metadata.generation);
        let Some(deployment) = status.and_then(|status| status.deployment.as_ref()) else { return Ok(()) };
        let Some(stable) = status_of(job, group).and_then(|status| status.stable_template.as_ref()) else {
            return Ok(());
        };
        if self.revision != deployment.revision {
            *self = Self { revision: deployment.revision.clone(), ..Self::default() };
        }
        let hold = match deployment.state {
            DeploymentState::Failed | DeploymentState::Reverted => Some(Hold::Failed),
            DeploymentState::Successful => None,
            _ => (group.update.canary > 0 && !deployment.promoted).then_some(Hold::NotPromoted),
        };
        let pods = change.pods.iter().filter(|pod| change.runs_the_spec(pod));
        self.has_been_ready |= pods.clone().any(|pod| pod.is_ready());
        require!(
            HeldVersion,
            self.hold != Some(Hold::Failed) || hold == self.hold || self.has_been_ready,
            "its failed deployment is now {:?}, although no new pod has been ready",
            deployment.state
        );
        if hold != self.hold {
            (self.hold, self.held_since) = (hold, clock.now);
        }

        let binding = hold.filter(|_| clock.now > self.held_since + change.late_writes);
        let live = pods.clone().filter(|pod| change.cluster.is_live(pod));
        let canaries = usize::from(group.update.canary);
        for pod in pods {
            if self.reached.contains(pod.instance(job)) {
                continue;
            }
            self.reached.insert(pod.instance(job).to_owned());
            let is_allowed = match binding {
                // One that has failed with no pod to show for it, for want of room say, is tried one at a time.
                Some(Hold::Failed) => {
                    let failure = deployment.failure.as_deref().unwrap_or_default();
                    let is_untried = failure.contains("no pod became healthy") && !failure.contains("; pod");
                    is_untried && live.clone().filter(|pod| !pod.is_ready()).count() <= canaries.max(1)
                }
                Some(Hold::NotPromoted) => live.clone().count() <= canaries,
                None => true,
            };
            require!(
                HeldVersion,
                is_allowed || pod.record.template == *stable,
                "{} spreads a version that is {binding:?}",
                pod.name()
            );
        }
        Ok(())
    }
}
