//! Which allocation, and which of its tasks, a user means.

use std::{cmp::Reverse, collections::BTreeMap};

use drover_api::{
    Hook, Node, NodePhase, labels,
    sidecar::{self, paths},
};
use drover_core::spec::file::containers;
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::{ResourceExt, api::ListParams};

use super::{Alloc, Error, State};
use crate::{
    NotFound, Session,
    fleet::task_name,
    job::{self, suggested_command},
    session::{self, permitted},
};

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub group: Option<String>,
    /// Keeps only the failed allocations. Where one is wanted, it is the last that failed.
    pub failed: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Selector {
    /// A pod's name, a Job's name, `JOB.GROUP[INDEX]`, or the start of an allocation's id.
    pub name: String,
    /// Reads the name only as a Job's.
    pub job_only: bool,
    pub filter: Filter,
}

#[derive(Debug)]
pub struct Match {
    pub found: AllocPod,
    /// How many allocations the selector fits.
    pub among: usize,
    /// This allocation has not failed, and another of its Job has.
    pub hides_failure: bool,
}

/// What to do with a name that fits several allocations.
#[derive(Clone, Copy)]
pub(super) enum Choice<'a> {
    /// Any of a Job's will do, though one that has this task is better.
    Best(Option<&'a str>),
    /// The operation changes something, so it does not guess.
    Only,
}

#[derive(Debug)]
pub struct AllocPod {
    pub alloc: Alloc,
    pub(super) pod: Pod,
}

/// The nodes that are not Ready. A user who may not read Nodes knows of none.
pub(crate) async fn unready_nodes(session: &Session) -> Result<BTreeMap<String, NodePhase>, session::Error> {
    let filter = ListParams::default().fields("status.phase!=Ready");
    let nodes = permitted(session.list::<Node>(None, &filter).await)?.unwrap_or_default();
    Ok(nodes.into_iter().filter_map(|node| Some((node.name_any(), node.status?.phase?))).collect())
}

/// The allocations of a namespace, or with `None` of all.
pub async fn list(session: &Session, namespace: Option<&str>, filter: &Filter) -> Result<Vec<Alloc>, Error> {
    let mut allocs: Vec<_> = all(session, namespace).await?.into_iter().map(|found| found.alloc).collect();
    allocs.retain(|alloc| filter.group.as_ref().is_none_or(|group| alloc.group == *group));
    allocs.retain(|alloc| !filter.failed || alloc.status == State::Failed);
    Ok(allocs)
}

async fn all(session: &Session, namespace: Option<&str>) -> Result<Vec<AllocPod>, Error> {
    let pods = session.list(namespace, &ListParams::default().labels(labels::JOB)).await?;
    let unready = unready_nodes(session).await?;
    let mut all: Vec<_> = pods.into_iter().filter_map(|pod| AllocPod::of(pod, &unready)).collect();
    all.sort_by_cached_key(|found| found.alloc.order());
    Ok(all)
}

/// The allocation that the selector names. Of a Job's, it takes one that runs, and that has `task`.
pub async fn find(session: &Session, selector: &Selector, task: Option<&str>) -> Result<Match, Error> {
    select(session, selector, Choice::Best(task)).await
}

pub(super) async fn select(
    session: &Session,
    selector: &Selector,
    choice: Choice<'_>,
) -> Result<Match, Error> {
    let (namespace, name) = (session.namespace(), selector.name.as_str());
    let pod = if selector.job_only { None } else { session.find::<Pod>(namespace, name).await? };
    let is_foreign = pod.as_ref().is_some_and(|pod| Alloc::of(pod).is_none());
    let all = match pod.filter(|_| !is_foreign) {
        Some(pod) => Vec::from_iter(AllocPod::of(pod, &unready_nodes(session).await?)),
        None => all(session, Some(namespace)).await?,
    };
    let is_pod = all.iter().any(|found| found.alloc.name == name) && !selector.job_only;
    let stored_name = if is_pod { name.to_owned() } else { stored_name(session, name, &all).await? };
    let known: Vec<_> =
        all.iter().flat_map(|found| [found.alloc.job.clone(), found.alloc.name.clone()]).collect();
    let has_failed = |found: &AllocPod| found.alloc.job == stored_name && found.alloc.has_failed();
    let has_failures = all.iter().any(has_failed);
    match choose(all, &stored_name, selector, choice)? {
        Some((found, among)) => {
            Ok(Match { hides_failure: has_failures && !found.alloc.has_failed(), found, among })
        }
        None if is_foreign => Err(Error::NotDrovers(name.to_owned())),
        None => Err(Error::Session(NotFound::new("allocation or job", name, Some(namespace), known).into())),
    }
}

/// The name of a Job or an instance as pods know it, which is by the Job's Kubernetes name.
async fn stored_name(session: &Session, name: &str, all: &[AllocPod]) -> Result<String, Error> {
    let group_start = name.rfind('.').filter(|_| name.ends_with(']'));
    let (job_name, instance) = name.split_at(group_start.unwrap_or(name.len()));
    let job = match job::find(session, job_name).await {
        Err(job::Error::Session(error)) if error.is_forbidden() => None,
        result => result?,
    };
    let Some(job) = job else { return Ok(name.to_owned()) };
    // The name of a Job that has no pods must not be read as the start of another's id.
    if all.iter().all(|found| found.alloc.job != job.name_any()) {
        let command = suggested_command("job status", &job);
        return Err(Error::NoAllocations { job: job_name.to_owned(), command });
    }
    Ok(format!("{}{instance}", job.name_any()))
}

/// The allocation, and how many the name fits.
fn choose(
    mut all: Vec<AllocPod>,
    name: &str,
    selector: &Selector,
    choice: Choice,
) -> Result<Option<(AllocPod, usize)>, Error> {
    let by_pod = |alloc: &Alloc| !selector.job_only && alloc.name == name;
    let by_job = |alloc: &Alloc| alloc.job == name || !selector.job_only && alloc.instance() == name;
    let by_id = |alloc: &Alloc| {
        !selector.job_only && name.len() >= 2 && alloc.id.as_ref().is_some_and(|id| id.starts_with(name))
    };
    let is_job = all.iter().any(|found| by_job(&found.alloc));
    if all.iter().any(|found| by_pod(&found.alloc)) {
        all.retain(|found| by_pod(&found.alloc));
    } else {
        // A Job called `db` must not turn into someone else's id on the day that one starts that way.
        all.retain(|found| if is_job { by_job(&found.alloc) } else { by_id(&found.alloc) });
    }
    if let Some(group) = selector.filter.group.as_ref().filter(|_| !all.is_empty()) {
        if all.iter().all(|found| found.alloc.group != *group) {
            let groups = all.iter().map(|found| &found.alloc.group);
            return Err(Error::Session(NotFound::new("allocation in group", group, None, groups).into()));
        }
        all.retain(|found| found.alloc.group == *group);
    }
    if selector.filter.failed && !all.is_empty() {
        all.retain(|found| found.alloc.has_failed());
        if all.is_empty() {
            return Err(Error::NoneFailed(name.to_owned()));
        }
    }
    let is_live = |found: &AllocPod| found.alloc.status < State::Stopping;
    if matches!(choice, Choice::Only) && is_job && all.iter().any(is_live) {
        all.retain(is_live);
    }
    let among = all.len();
    let task = match choice {
        Choice::Best(task) if is_job => task,
        _ if among <= 1 => None,
        _ => {
            let matches = all.into_iter().map(|found| found.alloc.name).collect();
            return Err(Error::Ambiguous { name: name.to_owned(), matches });
        }
    };
    let best = all.into_iter().min_by_key(|found| {
        let Alloc { status, message, index, attempt, .. } = &found.alloc;
        let lacks_task = task.is_some_and(|task| found.tasks().all(|name| name != task));
        // Of those that have ended, the last attempt is the news, however it ended.
        let status = if status.has_ended() { State::Failed } else { *status };
        let recency = Reverse(found.alloc.created.filter(|_| selector.filter.failed));
        (lacks_task, recency, status, message.is_some() && !status.has_ended(), *index, u32::MAX - attempt)
    });
    Ok(best.map(|found| (found, among)))
}

impl AllocPod {
    fn of(pod: Pod, unready: &BTreeMap<String, NodePhase>) -> Option<Self> {
        let alloc = Alloc::of(&pod)?;
        let phase = alloc.node.as_ref().and_then(|node| unready.get(node)).copied();
        Some(Self { alloc: alloc.on(phase), pod })
    }

    fn tasks(&self) -> impl Iterator<Item = &str> {
        self.pod.spec.iter().flat_map(containers).map(|container| &*container.name)
    }

    pub(super) fn container(&self, task: &str) -> Option<&Container> {
        self.pod.spec.iter().flat_map(containers).find(|container| container.name == task)
    }

    /// Whether `drover-task` stands in front of the task's command.
    pub(super) fn is_wrapped(&self, task: &str) -> bool {
        let program = self.container(task).and_then(|container| container.command.as_ref()?.first());
        program.is_some_and(|program| program == paths::PROGRAM)
    }

    pub(super) fn hook(&self, task: &str) -> Option<Hook> {
        let mut variables = self.container(sidecar::CONTAINER)?.env.iter().flatten();
        let json = variables.find(|variable| variable.name == sidecar::PLAN_VARIABLE)?.value.as_ref()?;
        let plan: sidecar::Plan = serde_json::from_str(json).ok()?;
        plan.tasks.into_iter().find(|planned| planned.task.name == task)?.task.hook
    }

    /// The task of this name here or in Nomad, or else the only main one, or else the one that kubectl would take.
    pub(super) fn task(&self, name: Option<&str>) -> Result<&str, Error> {
        let all = || self.pod.spec.iter().flat_map(containers);
        let main =
            self.pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| container.name.as_str());
        let main: Vec<_> = main
            .filter(|name| self.hook(name).is_none() && !name.starts_with(sidecar::CHECK_CONTAINER))
            .collect();
        let only = main.first().copied().filter(|_| main.len() == 1);
        let in_nomad = |name| {
            all().find(|container| task_name(container) == name).map(|container| container.name.as_str())
        };
        let name = name.map(|name| in_nomad(name).unwrap_or(name));
        let wanted = name.or(only).or(self.pod.annotations().get(DEFAULT_CONTAINER).map(String::as_str));
        self.tasks().find(|&task| Some(task) == wanted).ok_or_else(|| {
            let (alloc, tasks) = (self.alloc.name.clone(), self.tasks().map(str::to_owned).collect());
            match name {
                Some(name) => Error::NoTask { alloc, name: name.to_owned(), tasks },
                None => Error::SeveralTasks { alloc, tasks },
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::pod;

    fn fleet() -> Vec<AllocPod> {
        let pods = [
            pod("web", 0, "aa11", "n1", "Running"),
            pod("web", 1, "db22", "n2", "Running"),
            pod("db", 0, "aa33", "n2", "Running"),
            pod("db", 1, "cc44", "n2", "Failed"),
        ];
        let unready = [("n1".to_owned(), NodePhase::Down)].into();
        pods.into_iter().map(|pod| AllocPod::of(pod, &unready).unwrap()).collect()
    }

    fn chosen(name: &str, choice: Choice) -> String {
        match choose(fleet(), name, &Selector::default(), choice) {
            Ok(found) => found.map_or("nothing".to_owned(), |(chosen, _)| chosen.alloc.name),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_name_is_a_pod_an_instance_a_job_or_the_start_of_an_id() {
        let cases =
            [("web-0", "web-0"), ("web.app[0]", "web-0"), ("db", "db-0"), ("db2", "web-1"), ("c", "nothing")];
        for (name, expected) in cases {
            assert_eq!(chosen(name, Choice::Best(None)), expected, "{name}");
        }
    }

    #[test]
    fn a_job_stands_for_an_allocation_that_can_answer() {
        assert_eq!(chosen("web", Choice::Best(None)), "web-1");
    }

    #[test]
    fn a_kept_pod_is_found_by_its_job_and_gives_the_recorded_cause() {
        let kept = |index: u16, time| {
            let mut pod = pod("web", index, "ff", "n2", "Failed");
            pod.metadata.creation_timestamp = drover_testkit::yaml(time);
            pod.annotations_mut().insert(labels::FAILURE.to_owned(), "exited with code 7".to_owned());
            AllocPod::of(pod, &BTreeMap::new()).unwrap()
        };
        let mut all = fleet();
        all.extend([kept(2, "2026-01-01T00:00:00Z"), kept(3, "2026-01-02T00:00:00Z")]);
        let failed = Selector { filter: Filter { failed: true, group: None }, ..Selector::default() };
        let (AllocPod { alloc, .. }, _) = choose(all, "web", &failed, Choice::Best(None)).unwrap().unwrap();
        assert_eq!((alloc.name.as_str(), alloc.message.as_deref()), ("web-3", Some("exited with code 7")));
        assert!(choose(fleet(), "web", &failed, Choice::Best(None)).is_err());
    }

    #[test]
    fn an_id_is_never_guessed_at_and_nothing_is_when_stopping() {
        assert_eq!(chosen("aa", Choice::Best(None)), "\"aa\" fits 2 allocations; name one: web-0, db-0");
        assert_eq!(chosen("db", Choice::Only), "db-0");
        let pods = [pod("web", 0, "aa", "n1", "Running"), pod("web", 1, "bb", "n1", "Running")];
        let both = pods.into_iter().filter_map(|pod| AllocPod::of(pod, &BTreeMap::new())).collect();
        assert!(choose(both, "web", &Selector::default(), Choice::Only).is_err());
    }

    #[test]
    fn a_label_does_not_make_a_pod_an_allocation() {
        let mut stray = pod("web", 0, "aa", "n1", "Running");
        stray.metadata.owner_references = None;
        assert!(Alloc::of(&stray).is_none());
    }

    #[test]
    fn a_task_needs_naming_only_among_several_main_ones() {
        let mut found = fleet().remove(0);
        assert_eq!(found.task(None).unwrap(), "main");
        assert_eq!(found.task(Some("setup")).unwrap(), "setup");
        assert!(found.task(Some("x")).unwrap_err().to_string().ends_with("it has main, setup"));
        found.pod.spec.as_mut().unwrap().containers.push(drover_testkit::yaml("name: other"));
        assert!(found.task(None).unwrap_err().to_string().ends_with("--task: main, other, setup"));
    }
}
