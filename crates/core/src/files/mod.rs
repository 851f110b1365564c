//! Plans one pod's rendered files: stores each in an object that the pod owns, keeps that current, and
//! marks the pod when new content calls for its replacement. The Job's planner does the replacing.
//!
//! A failure writes nothing, so the last good content stays.

mod answers;
mod confinement;
mod cycle;
mod layout;
mod peers;
mod queue;
mod render;
mod sharing;
mod sync;
mod variables;

use std::{collections::BTreeSet, sync::Arc};

use drover_api::OnChange;
use drover_template::{Facts, Query};

use self::{
    answers::View,
    queue::{PodRenders, Urgency},
    render::{RenderState, Work},
    sync::{FileStatus, FileSync, KUBELET_LAG},
    variables::Variables,
};
pub use self::{
    confinement::confines_runs,
    layout::mount,
    queue::RenderQueue,
    render::{Done, Task},
};
use crate::{
    condition::bounded,
    object::{FileMarks, Instance, Key, Kind, Namespace, Target, names},
    spec::{
        FileTemplate, TaskGroup,
        rules::{Attribute, Site},
    },
    task_env,
    time::Now,
    world::{
        Access, JobView, Link, PodView, RestartPhase, Stage, Versions, World,
        problem::{Problem, Reason},
    },
    writes::{Action, Confirm, Lane, Plan, Refusal, Write},
};

pub type Report = drover_api::sidecar::Report<Query>;

pub struct Input<'a> {
    pub world: &'a World,
    pub refusals: &'a [Refusal],
    /// Objects that we cannot create, since they exist, and cannot see, since they lack our label.
    pub hidden: &'a [Target],
    pub now: &'a Now,
}

/// A pod that reads rendered files, with all that its templates may ask about.
#[derive(Clone, Copy)]
struct Reader<'a> {
    job: &'a JobView,
    pod: &'a PodView,
    instance: &'a Instance,
    task_group: &'a TaskGroup,
    site: Site<'a>,
}

impl<'a> Reader<'a> {
    fn of(world: &'a World, pod: &'a PodView) -> Option<Self> {
        let (owner, instance) = (pod.owner.as_ref()?, pod.instance.as_ref()?);
        let job = world.job(owner).filter(|_| has_current_files(world, pod))?;
        let task_group = Versions::new(world, owner, job.parsed.as_deref().ok())
            .task_group(&instance.group, &instance.template)?;
        Some(Self { job, pod, instance, task_group, site: world.site(pod.node.as_ref()?)? })
    }

    /// Its instance has had a pod before, so a failover may be waiting for it.
    fn is_replacement(self) -> bool {
        self.instance.attempt > 0
    }

    /// The answers to the queries that the file's next pass is known to ask.
    fn facts(
        self,
        world: &World,
        renders: &mut RenderQueue,
        template: &FileTemplate,
        state: &RenderState,
    ) -> Facts {
        let reads_env = state.wanted.iter().any(|query| matches!(query, Query::Env(_)));
        let variables = if reads_env { self.variables(template) } else { None };
        let view = if template.stops_task() { View::Committed } else { View::Current };
        let mut facts = Facts::new();
        for query in &state.wanted {
            let answer = match (query, &variables) {
                (Query::Env(name), Some(variables)) => Arc::new(variables.answer(name)),
                _ => renders.answers.get(world, &self.pod.meta.key, query, view),
            };
            let answer = confinement::confine(world, self, template, query, answer);
            facts.insert(query.clone(), peers::with_peers(world, self, template, query, answer));
        }
        facts
    }

    fn variables(self, template: &FileTemplate) -> Option<Variables<'a>> {
        let spec = &self.task_group.spec.template.spec;
        let container = template.container(spec)?;
        let shared = task_env::shared(self.job, self.task_group, self.instance, self.site);
        let env = task_env::of(container, shared);
        Some(Variables::new(self.pod, self.site, container, env, spec.host_network == Some(true)))
    }
}

/// Whether the pod has files and may still read them.
pub fn has_current_files(world: &World, pod: &PodView) -> bool {
    let is_live = pod.stage != Stage::Assumed && !pod.is_leaving() && !pod.has_ended();
    is_live
        && pod.instance.as_ref().is_some_and(|instance| instance.files)
        && world.down_node_of(pod).is_none()
}

pub fn not_granted(namespace: &Namespace) -> Problem {
    Reason::SecretsNotGranted.because(format!(
        "its files need Secrets, and Drover has not been granted those of the namespace {namespace}: add it to \
         the chart's rbac.secretNamespaces"
    ))
}

pub fn plan(input: &Input, renders: &mut RenderQueue, key: &Key) -> Plan {
    let world = input.world;
    let mut plan = Plan { actions: sweep(world, key), ..Plan::default() };
    let known = renders.pods.remove(key);
    let Some(reader) = world.pods.get(key).and_then(|pod| Reader::of(world, pod)) else { return plan };
    let pod = reader.pod;
    let known = known.filter(|known| known.uid == pod.meta.uid);
    let (mut files, report) = known.map(|known| (known.files, known.report)).unwrap_or_default();
    let mut statuses = Vec::new();
    for template in &reader.task_group.files {
        let state = files.entry(template.file.name.clone()).or_default();
        let target =
            Target { kind: template.kind_for(&pod.labels), key: names::file(key, &template.file.name) };
        let status = match world.secret_access(&key.namespace()) {
            // A key that is not in a ConfigMap may yet turn out to be in a Secret.
            None if template.may_read_secrets() => FileStatus::Unknown,
            Some(Access::Denied) if target.kind == Kind::Secret => {
                FileStatus::Failed(not_granted(&key.namespace()))
            }
            _ => {
                let actions = &mut plan.actions;
                let sync = FileSync { input, renders, reader, template, target: target.clone(), actions };
                let status = sync.plan(state);
                if template.is_rendered_in_pod() {
                    state.wanted = queries_of_pod(world, template, &target, report.as_ref());
                }
                queue_pass(world, renders, reader, template, &target, state);
                status
            }
        };
        statuses.push((template, status));
    }

    let marks = marks(input, pod, &statuses, report.as_ref());
    if marks != pod.marks {
        plan.actions.push(Action::new(Lane::Bulk, Write::MarkPod(pod.meta.clone(), marks)));
    }
    let reported = report.as_ref().and_then(|report| report.problem.as_deref()).map(|why| {
        let reason = if pod.stage == Stage::Starting { Reason::FileMissing } else { Reason::RenderFailed };
        reason.because(bounded(why)).in_group(&reader.instance.group)
    });
    renders.pods.insert(key.clone(), PodRenders { uid: pod.meta.uid.clone(), files, report });
    if let Some(problem) = statuses.iter().filter_map(|(_, status)| status.problem()).chain(&reported).min() {
        plan.checked = Some(Err(problem.clone()));
    } else if statuses.iter().all(|(_, status)| *status != FileStatus::Unknown) {
        plan.checked = Some(Ok(()));
    }
    plan.wake = input.now.take_alarm();
    plan
}

/// Queues a pass over the template, if its answers have changed.
fn queue_pass(
    world: &World,
    renders: &mut RenderQueue,
    reader: Reader,
    template: &FileTemplate,
    target: &Target,
    state: &mut RenderState,
) {
    let facts = reader.facts(world, renders, template, state);
    if !state.needs_pass(&facts) {
        return;
    }
    state.is_queued = true;
    let urgency = match (world.meta(target), &state.latest) {
        (None, _) if reader.is_replacement() => Urgency::Replacement,
        (None, _) => Urgency::Missing,
        (Some(_), None) => Urgency::Unverified,
        (Some(_), Some(_)) => Urgency::Refresh,
    };
    let task = Task {
        pod: reader.pod.meta.key.clone(),
        uid: reader.pod.meta.uid.clone(),
        file: template.file.name.clone(),
        work: match template.template.clone() {
            _ if template.is_rendered_in_pod() => Work::Delivery(template.file.template.clone()),
            parsed if template.file.env => Work::Variables(parsed),
            parsed => Work::Text(parsed),
        },
        facts,
        catalog: world.catalog_version,
    };
    renders.push(urgency, task);
}

/// What a file that the pod renders asks of the cluster. The node's attributes that it names are sent unasked.
fn queries_of_pod(
    world: &World,
    template: &FileTemplate,
    target: &Target,
    report: Option<&Report>,
) -> BTreeSet<Query> {
    let reported = report.and_then(|report| report.queries.get(&template.file.name));
    let stored = || Some(&world.documents(target.kind).get(&target.key)?.file()?.stamp.as_ref()?.queries);
    let attributes = template.variable_names().flatten().filter(|name| name.parse::<Attribute>().is_ok());
    reported.or_else(stored).into_iter().flatten().cloned().chain(attributes.map(Query::Env)).collect()
}

fn marks(
    input: &Input,
    pod: &PodView,
    statuses: &[(&FileTemplate, FileStatus)],
    report: Option<&Report>,
) -> FileMarks {
    let mut stale = stale_files(pod, statuses);
    let turns = pod.restarts.as_ref().map_or(0, |restarts| restarts.record.turns);
    match report {
        // A turn since then has answered it.
        Some(report) if report.turns != turns => {}
        Some(report) => {
            // A mark for a task that is about to restart would hold up that very restart.
            let is_in_turn = |task: &str| {
                let phase = pod.restarts.as_ref().and_then(|restarts| restarts.phase_of(task));
                phase.is_some_and(|phase| phase < RestartPhase::Starting)
            };
            let tasks = report.restarts.iter().filter(|task| !is_in_turn(task));
            stale.extend(tasks.map(|task| FileMarks::of_task(task)));
        }
        None if pod.restart_phase() == Some(RestartPhase::Preparing) => {}
        None => {
            stale.extend(pod.marks.stale.iter().filter(|mark| FileMarks::task_of(mark).is_some()).cloned())
        }
    }
    FileMarks { stale, updates: update_count(input, pod, statuses) }
}

/// The files whose new content calls for the pod's replacement, or for a restart of its tasks.
fn stale_files(pod: &PodView, statuses: &[(&FileTemplate, FileStatus)]) -> BTreeSet<String> {
    let mut stale = BTreeSet::new();
    for (template, status) in statuses {
        let name = &template.file.name;
        let is_stale = match status {
            // A pod must not be given up for one that could not start.
            FileStatus::Failed(_) => return BTreeSet::new(),
            FileStatus::Stale => true,
            FileStatus::Unknown => pod.marks.stale.contains(name),
            FileStatus::Current | FileStatus::Held(_) => false,
        };
        if is_stale {
            stale.insert(name.clone());
        }
    }
    stale
}

/// How often the pod's files have been rewritten. A new count on the pod makes its kubelet read them again.
fn update_count(input: &Input, pod: &PodView, statuses: &[(&FileTemplate, FileStatus)]) -> u32 {
    let mut updates = 0u32;
    for (template, _) in statuses {
        if !template.file.env && !template.is_for_sidecar() && template.on_change != OnChange::Update {
            continue;
        }
        let documents = input.world.documents(template.kind_for(&pod.labels));
        let document = documents.get(&names::file(&pod.meta.key, &template.file.name));
        let Some(file) = document.and_then(|document| document.file()) else { continue };
        let Some(stamp) = &file.stamp else { continue };
        if stamp.updates > 0 && !input.now.poll_deadline(file.since + KUBELET_LAG) {
            return pod.marks.updates;
        }
        updates = updates.saturating_add(stamp.updates);
    }
    let is_incomplete =
        statuses.iter().any(|(_, status)| matches!(status, FileStatus::Unknown | FileStatus::Failed(_)));
    if is_incomplete { updates.max(pod.marks.updates) } else { updates }
}

/// Deletes the files of a pod that is gone. The garbage collector would too, but its name may be needed.
fn sweep(world: &World, pod: &Key) -> Vec<Action> {
    let current = world.pods.get(pod).map(|pod| &pod.meta.uid);
    let mut actions = Vec::new();
    for kind in [Kind::ConfigMap, Kind::Secret] {
        for document in world.documents(kind).linked(Link::Pod(pod.clone())) {
            if let Some(file) = document.file()
                && !document.meta.deleting
                && Some(&file.pod_uid) != current
            {
                let gone = Confirm::Gone(Kind::Pod, pod.clone(), file.pod_uid.clone());
                let delete = Write::DeleteFile(kind, document.meta.clone());
                actions.push(Action::new(Lane::Bulk, delete).confirming([gone]));
            }
        }
    }
    actions
}
