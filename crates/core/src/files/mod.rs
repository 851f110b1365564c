//! Plans one pod's rendered files: stores each in an object that the pod owns, keeps that current, and
//! marks the pod when new content calls for its replacement. The Job's planner does the replacing.
//!
//! A failure writes nothing, so the last good content stays.

mod answers;
mod confinement;
mod cycle;
mod layout;
mod sheet;
mod studio;
mod upkeep;
mod variables;

use std::{collections::BTreeMap, sync::Arc};

use drover_api::OnChange;
use drover_template::{Answer, Facts, Query};

pub use self::{
    confinement::confines_runs,
    layout::mount,
    sheet::{Done, Task},
    studio::RenderQueue,
};
use self::{
    sheet::Sheet,
    studio::Line,
    upkeep::{Outlook, Upkeep},
    variables::Variables,
};
use crate::{
    object::{FileMarks, Instance, Key, Kind, Namespace, Target, names},
    spec::{FileTemplate, TaskGroup, rules::Site},
    time::Now,
    world::{
        Access, JobView, Link, PodView, Stage, Versions, World,
        finding::{Problem, Reason},
    },
    writes::{Action, Confirm, Lane, Plan, Refusal, Write},
};

pub struct Input<'a> {
    pub world: &'a World,
    pub refusals: &'a [Refusal],
    /// Objects that we cannot create, since they exist, and cannot see, since they lack our label.
    pub hidden: &'a [Target],
    pub now: &'a Now,
}

/// A pod whose files are kept current.
#[derive(Clone, Copy)]
struct Tenant<'a> {
    job: &'a JobView,
    pod: &'a PodView,
    instance: &'a Instance,
    task_group: &'a TaskGroup,
    site: Site<'a>,
}

impl<'a> Tenant<'a> {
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

    fn facts(self, world: &World, studio: &mut RenderQueue, form: &FileTemplate, sheet: &Sheet) -> Facts {
        let spec = &self.task_group.spec.template.spec;
        let reads_env = sheet.wanted.iter().any(|it| matches!(it, Query::Env(_)));
        let variables = form.container(spec).filter(|_| reads_env).map(|container| {
            let shared = crate::task_env::shared(self.job, self.task_group, self.instance, self.site);
            let env = crate::task_env::of(container, shared);
            Variables::new(self.pod, self.site, container, env, spec.host_network == Some(true))
        });
        let answer = |query: &Query| {
            if let (Query::Env(name), Some(variables)) = (query, &variables) {
                return Arc::new(variables.answer(name));
            }
            let answer = studio.answers.get(world, &self.pod.meta.key, query);
            if let Query::Variable(path) = query
                && let Some(why) = confinement::refusal(world, self, form, path, &answer)
            {
                return Arc::new(Answer::Unavailable(why));
            }
            answer
        };
        sheet.wanted.iter().cloned().zip(sheet.wanted.iter().map(answer)).collect()
    }
}

/// Whether the pod has files and may still read them.
pub fn has_current_files(world: &World, pod: &PodView) -> bool {
    let is_live = pod.stage != Stage::Assumed && !pod.is_leaving() && !pod.has_ended();
    is_live && pod.instance.as_ref().is_some_and(|it| it.files) && world.down_node_of(pod).is_none()
}

pub fn not_granted(namespace: &Namespace) -> Problem {
    Reason::SecretsNotGranted.because(format!(
        "its files need Secrets, and Drover has not been granted those of the namespace {namespace}: add it to \
         the chart's rbac.secretNamespaces"
    ))
}

pub fn plan(input: &Input, studio: &mut RenderQueue, key: &Key) -> Plan {
    let world = input.world;
    let mut plan = Plan { actions: sweep(world, key), ..Plan::default() };
    let known = studio.sheets.remove(key);
    let Some(tenant) = world.pods.get(key).and_then(|pod| Tenant::of(world, pod)) else { return plan };
    let pod = tenant.pod;
    let mut sheets = known.filter(|(uid, _)| *uid == pod.meta.uid).map_or_else(BTreeMap::new, |(_, it)| it);
    let mut outlooks = Vec::new();
    for form in &tenant.task_group.files {
        let sheet = sheets.entry(form.file.name.clone()).or_default();
        let target = Target { kind: form.kind_for(&pod.labels), key: names::file(key, &form.file.name) };
        let outlook = match world.secret_access(&key.namespace()) {
            // A key that is not in a ConfigMap may yet turn out to be in a Secret.
            None if form.may_read_secrets() => Outlook::Unknown,
            Some(Access::Denied) if target.kind == Kind::Secret => {
                Outlook::Failed(not_granted(&key.namespace()))
            }
            _ => {
                let actions = &mut plan.actions;
                let outlook =
                    Upkeep { input, studio, tenant, form, target: target.clone(), actions }.of(sheet);
                order(world, studio, tenant, (form, &target), sheet);
                outlook
            }
        };
        outlooks.push((form, outlook));
    }
    studio.sheets.insert(key.clone(), (pod.meta.uid.clone(), sheets));

    let marks = marks(input, pod, &outlooks);
    if marks != pod.marks {
        plan.actions.push(Action::new(Lane::Bulk, Write::MarkPod(pod.meta.clone(), marks)));
    }
    let problem = outlooks.iter().filter_map(|(_, outlook)| outlook.problem()).min();
    let is_known = outlooks.iter().all(|(_, outlook)| *outlook != Outlook::Unknown);
    plan.finding = problem.cloned().map(Err).or(is_known.then_some(Ok(())));
    plan.wake = input.now.take_alarm();
    plan
}

/// Hands out a pass over the template, if its answers have changed.
fn order(
    world: &World,
    studio: &mut RenderQueue,
    tenant: Tenant,
    (form, target): (&FileTemplate, &Target),
    sheet: &mut Sheet,
) {
    let facts = tenant.facts(world, studio, form, sheet);
    if !sheet.needs_pass(&facts) {
        return;
    }
    sheet.is_out = true;
    let line = match (world.meta(target), &sheet.latest) {
        (None, _) if tenant.is_replacement() => Line::Replacement,
        (None, _) => Line::Missing,
        (Some(_), None) => Line::Survey,
        (Some(_), Some(_)) => Line::Refresh,
    };
    let (pod, uid) = (tenant.pod.meta.key.clone(), tenant.pod.meta.uid.clone());
    let (file, template) = (form.file.name.clone(), form.template.clone());
    studio.queue.push(
        line,
        Task { pod, uid, file, template, is_env: form.file.env, facts, catalog: world.catalog_version },
    );
}

fn marks(input: &Input, pod: &PodView, outlooks: &[(&FileTemplate, Outlook)]) -> FileMarks {
    let is_stale = |(form, outlook): &&(&FileTemplate, Outlook)| {
        *outlook == Outlook::Stale
            || (*outlook == Outlook::Unknown && pod.marks.stale.contains(&form.file.name))
    };
    // A pod must not be given up for one that could not start.
    let is_replaceable = !outlooks.iter().any(|(_, outlook)| matches!(outlook, Outlook::Failed(_)));
    let stale =
        outlooks.iter().filter(is_stale).filter(|_| is_replaceable).map(|(form, _)| form.file.name.clone());

    let mut updates = 0u32;
    for (form, _) in
        outlooks.iter().filter(|(form, _)| form.file.env || form.file.on_change == OnChange::Update)
    {
        let stored = input
            .world
            .documents(form.kind_for(&pod.labels))
            .get(&names::file(&pod.meta.key, &form.file.name));
        let Some((file, stamp)) = stored.and_then(|it| Some((it.file()?, it.file()?.stamp.as_ref()?))) else {
            continue;
        };
        updates = updates.saturating_add(stamp.updates);
        if stamp.updates > 0 && !input.now.poll_deadline(file.since + upkeep::KUBELET_LAG) {
            return FileMarks { stale: stale.collect(), updates: pod.marks.updates };
        }
    }
    let is_complete =
        outlooks.iter().all(|(_, outlook)| !matches!(outlook, Outlook::Unknown | Outlook::Failed(_)));
    FileMarks {
        stale: stale.collect(),
        updates: if is_complete { updates } else { updates.max(pod.marks.updates) },
    }
}

/// Deletes the files of a pod that is gone. The garbage collector would too, but its name may be needed.
fn sweep(world: &World, pod: &Key) -> Vec<Action> {
    let current = world.pods.get(pod).map(|it| &it.meta.uid);
    let mut actions = Vec::new();
    for kind in [Kind::ConfigMap, Kind::Secret] {
        for document in world.documents(kind).linked(Link::Pod(pod.clone())).filter(|it| !it.meta.deleting) {
            actions.extend(document.file().filter(|file| Some(&file.pod_uid) != current).map(|file| {
                let gone = Confirm::Gone(Kind::Pod, pod.clone(), file.pod_uid.clone());
                Action::new(Lane::Bulk, Write::DeleteFile(kind, document.meta.clone())).confirming([gone])
            }));
        }
    }
    actions
}
