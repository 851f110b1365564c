//! The cluster at a glance: counts of what is well, and the reason for each thing that is not.

use drover_api::{Job, Node, NodePhase};
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;

use crate::{
    Session,
    leader::{self, Leader},
    node::{self, LinkState, Scheduling, Summary},
    service::{self, Service},
    session::{self, ApiObject, permitted},
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Session(#[from] session::Error),
    #[error("reading Drover's resources is forbidden to you, in the cluster and in namespace {namespace}")]
    Forbidden { namespace: String },
}

/// A part is `None` if the user may not read it.
#[derive(Debug, Serialize)]
pub struct Overview {
    pub server: String,
    pub leader: Leader,
    pub nodes: Option<Nodes>,
    pub jobs: Option<Jobs>,
    pub services: Option<Services>,
}

/// As much as the user may read of one namespace, or with `None` of all.
pub async fn overview(
    session: &Session,
    namespace: Option<&str>,
    lease_name: &str,
) -> Result<Overview, Error> {
    let jobs = permitted(list_widest(session, namespace).await)?;
    let registrations = permitted(list_widest(session, namespace).await)?;
    let nodes = match permitted(session.list::<Node>(None, &ListParams::default()).await)? {
        Some(nodes) => Some(node::summarize(session, &nodes).await?),
        None => None,
    };
    let leader = leader::find(session, lease_name).await?;
    if jobs.is_none()
        && registrations.is_none()
        && nodes.is_none()
        && leader.state == leader::State::Forbidden
    {
        return Err(Error::Forbidden { namespace: session.namespace().to_owned() });
    }
    Ok(Overview {
        server: session.server().to_owned(),
        leader,
        nodes: nodes.map(Nodes::of),
        jobs: jobs.map(|(jobs, namespace)| Jobs::of(&jobs, namespace)),
        services: registrations.map(|(all, namespace)| Services::of(service::summarize(&all), namespace)),
    })
}

/// The objects, and the namespace that they are limited to: the user's own, if the rest is forbidden.
async fn list_widest<K: ApiObject>(
    session: &Session,
    namespace: Option<&str>,
) -> Result<(Vec<K>, Option<String>), session::Error> {
    let all = ListParams::default();
    match session.list(namespace, &all).await {
        Err(error) if error.is_forbidden() && namespace.is_none() => {
            let own = session.namespace();
            Ok((session.list(Some(own), &all).await?, Some(own.to_owned())))
        }
        result => Ok((result?, namespace.map(str::to_owned))),
    }
}

#[derive(Debug, Serialize)]
pub struct Nodes {
    pub ready: usize,
    pub suspect: usize,
    pub down: usize,
    pub unknown: usize,
    /// So many are silent that Drover holds back from declaring them Down.
    pub braked: bool,
    /// Those that Drover has no link to, and whose failover therefore waits for their lease.
    pub unlinked: usize,
    pub attention: Vec<Summary>,
}

impl Nodes {
    pub fn of(mut all: Vec<Summary>) -> Self {
        let count = |phase| all.iter().filter(|node| node.phase == phase).count();
        let (ready, suspect) = (count(Some(NodePhase::Ready)), count(Some(NodePhase::Suspect)));
        let (down, unknown) = (count(Some(NodePhase::Down)), count(None));
        let because = |node: &Summary, reason| node.reason.as_deref() == Some(reason);
        let braked = all.iter().any(|node| because(node, "Braked") || because(node, "MostNodesNotReady"));
        let unlinked = all.iter().filter(|node| node.link == Some(LinkState::Unavailable)).count();
        all.retain(|node| !because(node, "LeaseRenewed") || node.scheduling != Scheduling::Eligible);
        all.sort_by_key(|node| std::cmp::Reverse(node.phase));
        Self { ready, suspect, down, unknown, braked, unlinked, attention: all }
    }
}

#[derive(Debug, Serialize)]
pub struct Jobs {
    /// The one namespace that was looked in.
    pub namespace: Option<String>,
    pub ready: usize,
    pub reconciling: usize,
    pub stalled: usize,
    pub attention: Vec<JobProblem>,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub enum JobState {
    Stalled,
    Reconciling,
    Ready,
}

#[derive(Debug, Serialize)]
pub struct JobProblem {
    pub namespace: String,
    pub name: String,
    pub state: JobState,
    pub reason: String,
    pub message: String,
}

impl Jobs {
    pub fn of(jobs: &[Job], namespace: Option<String>) -> Self {
        let mut attention: Vec<_> = jobs.iter().filter_map(JobProblem::of).collect();
        attention.sort_by_key(|job| job.state);
        let count = |state| attention.iter().filter(|job| job.state == state).count();
        let (reconciling, stalled) = (count(JobState::Reconciling), count(JobState::Stalled));
        Self { namespace, ready: jobs.len() - reconciling - stalled, reconciling, stalled, attention }
    }
}

impl JobProblem {
    fn of(job: &Job) -> Option<Self> {
        let problem = |state, reason: &str, message: &str| Self {
            namespace: job.namespace().unwrap_or_default(),
            name: job.name_any(),
            state,
            reason: reason.to_owned(),
            message: message.to_owned(),
        };
        let Some(status) =
            job.status.as_ref().filter(|status| Some(status.observed_generation) >= job.metadata.generation)
        else {
            return Some(problem(JobState::Reconciling, "Unseen", "no controller has seen this spec yet"));
        };
        let signs = [
            ("Stalled", "True", JobState::Stalled),
            ("Ready", "False", JobState::Reconciling),
            ("Exposed", "False", JobState::Ready),
            ("Rendered", "False", JobState::Ready),
        ];
        signs.into_iter().find_map(|(type_, value, state)| {
            let found = status
                .conditions
                .iter()
                .find(|condition| condition.type_ == type_ && condition.status == value)?;
            Some(problem(state, &found.reason, &found.message))
        })
    }
}

#[derive(Debug, Serialize)]
pub struct Services {
    pub namespace: Option<String>,
    pub passing: usize,
    pub degraded: usize,
    pub critical: usize,
    pub attention: Vec<Service>,
}

impl Services {
    pub fn of(mut all: Vec<Service>, namespace: Option<String>) -> Self {
        let total = all.len();
        all.retain(|service| service.passing < service.total);
        all.sort_by_key(|service| service.passing > 0);
        let critical = all.iter().filter(|service| service.passing == 0).count();
        Self {
            namespace,
            passing: total - all.len(),
            degraded: all.len() - critical,
            critical,
            attention: all,
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;

    fn job(name: &str, seen: u8, conditions: &[(&str, &str)]) -> Job {
        let conditions = conditions.iter().map(|(type_, status)| {
            let rest = "message: m, lastTransitionTime: '1970-01-01T00:00:00Z'";
            format!("{{type: {type_}, status: '{status}', reason: {type_}Reason, {rest}}}")
        });
        let conditions = conditions.collect::<Vec<_>>().join(", ");
        yaml(&format!(
            "metadata: {{namespace: shop, name: {name}, generation: 2}}
spec: {{groups: []}}
status: {{observedGeneration: {seen}, conditions: [{conditions}]}}"
        ))
    }

    #[test]
    fn jobs_that_are_not_well_are_listed_with_the_worst_first() {
        let all = [
            job("fine", 2, &[("Ready", "True")]),
            job("hidden", 2, &[("Ready", "True"), ("Exposed", "False")]),
            job("edited", 1, &[("Ready", "True")]),
            job("stuck", 2, &[("Ready", "False"), ("Stalled", "True")]),
        ];
        let jobs = Jobs::of(&all, None);
        assert_eq!((jobs.ready, jobs.reconciling, jobs.stalled), (2, 1, 1));
        let listed: Vec<_> = jobs.attention.iter().map(|job| (&*job.name, job.state, &*job.reason)).collect();
        let expected = [
            ("stuck", JobState::Stalled, "StalledReason"),
            ("edited", JobState::Reconciling, "Unseen"),
            ("hidden", JobState::Ready, "ExposedReason"),
        ];
        assert_eq!(listed, expected);
    }
}
