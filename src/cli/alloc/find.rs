//! Which allocation, and which of its tasks, a user means.

use std::{cmp::Reverse, collections::BTreeMap};

use drover_api::{Node, NodePhase, labels};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::ListParams};

use super::view::{Alloc, State};
use crate::cli::{Error, Session, job::names, output};

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
const EXAMPLES: usize = 3;

#[derive(Debug, Default, clap::Args)]
pub struct Narrowing {
    /// Read the name only as a Job's
    #[arg(long, requires = "alloc")]
    pub job: bool,

    /// Consider only this group's allocations
    #[arg(long, value_name = "GROUP")]
    pub group: Option<String>,

    /// Consider only failed allocations, and of several take the last
    #[arg(long)]
    pub failed: bool,
}

/// What a command does with a name that fits several allocations.
#[derive(Clone, Copy)]
pub enum Choice<'a> {
    /// Any of a Job's will do, though one that has this task is better.
    Best(Option<&'a str>),
    /// The command changes something, so it does not guess.
    Only,
}

#[derive(Debug)]
pub struct Found {
    pub alloc: Alloc,
    pub pod: Pod,
}

/// The nodes that are not Ready. A user who may not read Nodes knows of none.
pub async fn unwell_nodes(session: &Session) -> Result<BTreeMap<String, NodePhase>, Error> {
    let nodes = match session.list::<Node>(None, &ListParams::default().fields("status.phase!=Ready")).await {
        Err(error) if error.code() == Some(403) => Vec::new(),
        result => result?,
    };
    Ok(nodes.into_iter().filter_map(|node| Some((node.name_any(), node.status?.phase?))).collect())
}

/// The allocations of a namespace, or with `None` of all.
pub async fn all(session: &Session, namespace: Option<&str>) -> Result<Vec<Found>, Error> {
    let pods = session.list(namespace, &ListParams::default().labels(labels::JOB)).await?;
    let unwell = unwell_nodes(session).await?;
    let mut all: Vec<_> = pods.into_iter().filter_map(|pod| Found::of(pod, &unwell)).collect();
    all.sort_by_cached_key(|it| it.alloc.order());
    Ok(all)
}

pub async fn one(
    session: &Session,
    name: &str,
    narrowing: &Narrowing,
    choice: Choice<'_>,
) -> Result<Found, Error> {
    let namespace = session.namespace();
    let pod = if narrowing.job { None } else { session.find::<Pod>(namespace, name).await? };
    let is_foreign = pod.as_ref().is_some_and(|pod| Alloc::of(pod).is_none());
    let all = match pod.filter(|_| !is_foreign) {
        Some(pod) => Vec::from_iter(Found::of(pod, &unwell_nodes(session).await?)),
        None => all(session, Some(namespace)).await?,
    };
    let is_pod = all.iter().any(|found| found.alloc.name == name) && !narrowing.job;
    let stored_name = if is_pod { name.to_owned() } else { stored_name(session, name, &all).await? };
    let known: Vec<_> = all.iter().flat_map(|it| [it.alloc.job.clone(), it.alloc.name.clone()]).collect();
    let has_failed = |found: &Found| found.alloc.job == stored_name && found.alloc.has_failed();
    let has_failures = all.iter().any(has_failed);
    let (found, among) = match choose(all, &stored_name, narrowing, choice)? {
        Some(chosen) => chosen,
        None if is_foreign => return Err(Error::new(format!("pod {name} does not belong to a Drover Job"))),
        None => return Err(Error::unknown("allocation or job", name, Some(namespace), known)),
    };
    if among > 1 {
        let hides_failure = has_failures && !found.alloc.has_failed();
        let hint = if hides_failure { " With --failed, the last that failed is used." } else { "" };
        output::note(format!("Using {}, one of the {among} allocations of {name}.{hint}", found.alloc.name));
    }
    Ok(found)
}

/// The name of a Job or an instance as pods know it, which is by the Job's Kubernetes name.
async fn stored_name(session: &Session, name: &str, all: &[Found]) -> Result<String, Error> {
    let group_start = name.rfind('.').filter(|_| name.ends_with(']'));
    let (job_name, instance) = name.split_at(group_start.unwrap_or(name.len()));
    let job = match names::find(session, job_name).await {
        Err(error) if error.code() == Some(403) => None,
        result => result?,
    };
    let Some(job) = job else { return Ok(name.to_owned()) };
    // The name of a Job that has no pods must not be read as the start of another's id.
    if all.iter().all(|found| found.alloc.job != job.name_any()) {
        let command = names::command("job status", &job);
        return Err(Error::new(format!("job {job_name} has no allocations; see `{command}`")));
    }
    Ok(format!("{}{instance}", job.name_any()))
}

/// The allocation, and how many the name fits.
fn choose(
    mut all: Vec<Found>,
    name: &str,
    narrowing: &Narrowing,
    choice: Choice,
) -> Result<Option<(Found, usize)>, Error> {
    let by_pod = |it: &Alloc| !narrowing.job && it.name == name;
    let by_job = |it: &Alloc| it.job == name || !narrowing.job && it.instance() == name;
    let by_id = |it: &Alloc| {
        !narrowing.job && name.len() >= 2 && it.id.as_ref().is_some_and(|id| id.starts_with(name))
    };
    let is_job = all.iter().any(|it| by_job(&it.alloc));
    if all.iter().any(|it| by_pod(&it.alloc)) {
        all.retain(|it| by_pod(&it.alloc));
    } else {
        // A Job called `db` must not turn into someone else's id on the day that one starts that way.
        all.retain(|it| if is_job { by_job(&it.alloc) } else { by_id(&it.alloc) });
    }
    if let Some(group) = narrowing.group.as_ref().filter(|_| !all.is_empty()) {
        if all.iter().all(|it| it.alloc.group != *group) {
            return Err(Error::unknown(
                "allocation in group",
                group,
                None,
                all.iter().map(|it| &it.alloc.group),
            ));
        }
        all.retain(|it| it.alloc.group == *group);
    }
    if narrowing.failed && !all.is_empty() {
        all.retain(|found| found.alloc.has_failed());
        if all.is_empty() {
            return Err(Error::new(format!("\"{name}\" has no failed allocation")));
        }
    }
    let is_live = |it: &Found| it.alloc.status < State::Stopping;
    if matches!(choice, Choice::Only) && is_job && all.iter().any(is_live) {
        all.retain(is_live);
    }
    let among = all.len();
    let task = match choice {
        Choice::Best(task) if is_job => task,
        _ if among <= 1 => None,
        _ => {
            let named: Vec<_> = all.iter().take(EXAMPLES).map(|it| it.alloc.name.as_str()).collect();
            let more = if among > EXAMPLES { ", ..." } else { "" };
            let named = named.join(", ");
            return Err(Error::new(format!("\"{name}\" fits {among} allocations; name one: {named}{more}")));
        }
    };
    let best = all.into_iter().min_by_key(|it| {
        let Alloc { status, message, index, attempt, .. } = &it.alloc;
        let lacks_task = task.is_some_and(|task| it.tasks().all(|name| name != task));
        // Of those that have ended, the last attempt is the news, however it ended.
        let status = if status.has_ended() { State::Failed } else { *status };
        let recency = Reverse(it.alloc.created.filter(|_| narrowing.failed));
        (lacks_task, recency, status, message.is_some() && !status.has_ended(), *index, u32::MAX - attempt)
    });
    Ok(best.map(|it| (it, among)))
}

impl Found {
    fn of(pod: Pod, unwell: &BTreeMap<String, NodePhase>) -> Option<Self> {
        let alloc = Alloc::of(&pod)?;
        let phase = alloc.node.as_ref().and_then(|node| unwell.get(node)).copied();
        Some(Self { alloc: alloc.on(phase), pod })
    }

    fn tasks(&self) -> impl Iterator<Item = &str> {
        let spec = self.pod.spec.iter();
        spec.flat_map(|it| it.containers.iter().chain(it.init_containers.iter().flatten()))
            .map(|it| &*it.name)
    }

    /// The task of this name, or else the only main one, or else the one that kubectl would take.
    pub fn task(&self, name: Option<&str>) -> Result<&str, Error> {
        let only = match self.pod.spec.as_ref().map(|it| &it.containers[..]) {
            Some([only]) => Some(only.name.as_str()),
            _ => None,
        };
        let wanted = name.or(only).or(self.pod.annotations().get(DEFAULT_CONTAINER).map(String::as_str));
        self.tasks().find(|&it| Some(it) == wanted).ok_or_else(|| {
            let (alloc, tasks) = (&self.alloc.name, self.tasks().collect::<Vec<_>>().join(", "));
            Error::new(match name {
                Some(name) => format!("allocation {alloc} has no task \"{name}\"; it has {tasks}"),
                None => format!("allocation {alloc} has several tasks; choose one with --task: {tasks}"),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::alloc::fixtures::pod;

    fn fleet() -> Vec<Found> {
        let pods = [
            pod("web", 0, "aa11", "n1", "Running"),
            pod("web", 1, "db22", "n2", "Running"),
            pod("db", 0, "aa33", "n2", "Running"),
            pod("db", 1, "cc44", "n2", "Failed"),
        ];
        let unwell = [("n1".to_owned(), NodePhase::Down)].into();
        pods.into_iter().map(|pod| Found::of(pod, &unwell).unwrap()).collect()
    }

    fn chosen(name: &str, choice: Choice) -> String {
        match choose(fleet(), name, &Narrowing::default(), choice) {
            Ok(found) => found.map_or("nothing".to_owned(), |(it, _)| it.alloc.name),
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
            Found::of(pod, &BTreeMap::new()).unwrap()
        };
        let mut all = fleet();
        all.extend([kept(2, "2026-01-01T00:00:00Z"), kept(3, "2026-01-02T00:00:00Z")]);
        let failed = Narrowing { failed: true, ..Narrowing::default() };
        let (Found { alloc, .. }, _) = choose(all, "web", &failed, Choice::Best(None)).unwrap().unwrap();
        assert_eq!((alloc.name.as_str(), alloc.message.as_deref()), ("web-3", Some("exited with code 7")));
        assert!(choose(fleet(), "web", &failed, Choice::Best(None)).is_err());
    }

    #[test]
    fn an_id_is_never_guessed_at_and_nothing_is_when_stopping() {
        assert_eq!(chosen("aa", Choice::Best(None)), "\"aa\" fits 2 allocations; name one: web-0, db-0");
        assert_eq!(chosen("db", Choice::Only), "db-0");
        let pods = [pod("web", 0, "aa", "n1", "Running"), pod("web", 1, "bb", "n1", "Running")];
        let both = pods.into_iter().filter_map(|pod| Found::of(pod, &BTreeMap::new())).collect();
        assert!(choose(both, "web", &Narrowing::default(), Choice::Only).is_err());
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
