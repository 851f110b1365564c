//! Decides when to ask the API server, in a dry run, what it would make of a template's pods.
//!
//! A template is asked about once, before its first pod is placed. After that each new pod brings the
//! answer up to date, so a dry run is repeated only for an instance that the last answer leaves with no node.

use std::time::Duration;

use k8s_openapi::api::core::v1 as core;

use super::{
    Blueprint, Context, Input, Recipe, Versions,
    deployment::Course,
    group::GroupPlanner,
    pod,
    report::{State, Summary},
    slot::Attempt,
};
use crate::{
    api::{JobStatus, NodeSpec, WaitReason},
    plan::{
        action::{Action, Lane, PodAttempt, Refusal, Write},
        condition, names,
        placement::{self, Placement, Placer, Request, Welcome},
        world::{Admission, AdmittedPod, Instance, JobView, Link, Machine, Stage},
    },
};

/// How long an answer may keep an instance off every node. A refused pod is tried again as often.
const RECHECK_AFTER: Duration = Duration::from_secs(30);
/// How long the other pods of a template wait for the first, whose reply says what they will need.
const FIRST_POD_PATIENCE: Duration = Duration::from_secs(3);
/// A dry run stands for no instance, so its refusal holds back no failover.
const NO_INSTANCE: u16 = u16::MAX;
/// The reason of a periodic or parameterized Job until the API server has judged its templates.
const VALIDATING: &str = "Validating";

impl Context<'_> {
    fn admission(&self, blueprint: &Blueprint) -> Option<&Admission> {
        self.world.admission(&self.owner, &blueprint.group.name, &blueprint.hash)
    }

    /// What the template's pods are expected to be once admitted. Until a reply has shown that, as under a
    /// full quota, the best guide is an earlier template that asked for the same.
    pub(super) fn admitted(&self, blueprint: &Blueprint) -> Option<&AdmittedPod> {
        if let Some(pod) = self.admission(blueprint).and_then(|known| known.pod.as_ref()) {
            return Some(pod);
        }
        let group = &blueprint.group.name;
        let alike = self.world.admissions(&self.owner, group).filter(|(hash, known)| {
            let other = self.versions.blueprint(group, hash);
            known.pod.is_some() && other.is_some_and(|other| asks_the_same(other, blueprint))
        });
        alike.max_by_key(|(_, known)| known.checked)?.1.pod.as_ref()
    }

    fn dry_run_refusal(&self, blueprint: &Blueprint) -> Option<&Refusal> {
        let attempt = dry_run_attempt(blueprint);
        self.refusals.iter().find(|refusal| refusal.attempt.as_ref() == Some(&attempt))
    }

    /// `None` while the last dry run's refusal is too recent for another.
    fn dry_run(&self, blueprint: &Blueprint) -> Option<Action> {
        if self.dry_run_refusal(blueprint).is_some_and(|refusal| !self.now.reached(refusal.until)) {
            return None;
        }
        let write = Write::DryRunPod(Box::new(self.sample_pod(blueprint)));
        Some(Action { attempt: Some(dry_run_attempt(blueprint)), ..Action::new(Lane::Bulk, write) })
    }

    /// A pod of the template that is complete but for its node.
    fn sample_pod(&self, blueprint: &Blueprint) -> core::Pod {
        let (machine, settings) = (&Machine::new(core::Node::default()), &NodeSpec::default());
        let ports = placement::sample_ports(blueprint, self.settings);
        let instance = Instance {
            group: blueprint.group.name.clone(),
            template: blueprint.hash.clone(),
            ports: ports.clone(),
            ..Instance::default()
        };
        let nowhere = Placement { node: machine.meta.key.node_name(), machine, settings, ports };
        let mut pod = pod::render(self, blueprint, &instance, &nowhere);
        pod.metadata.name = Some(names::dry_run(&self.owner, &instance.group, &instance.template));
        if let Some(spec) = &mut pod.spec {
            spec.node_name.clone_from(&blueprint.group.template.spec.node_name);
            spec.affinity.clone_from(&blueprint.group.template.spec.affinity);
        }
        pod
    }
}

fn dry_run_attempt(blueprint: &Blueprint) -> PodAttempt {
    PodAttempt { group: blueprint.group.name.clone(), index: NO_INSTANCE, template: blueprint.hash.clone() }
}

fn asks_the_same(one: &Blueprint, other: &Blueprint) -> bool {
    let (a, b) = (&one.group.template.spec, &other.group.template.spec);
    one.needs == other.needs
        && a.runtime_class_name == b.runtime_class_name
        && a.priority_class_name == b.priority_class_name
        && a.node_selector == b.node_selector
        && a.tolerations == b.tolerations
        && a.affinity == b.affinity
        && a.topology_spread_constraints == b.topology_spread_constraints
}

impl<'a> GroupPlanner<'a, '_> {
    /// Asks about a template of which nothing is known, and returns whether its pods must wait for the
    /// answer. Meanwhile the plan counts as truncated, so that no lower priority takes their room.
    pub fn ask_about_new_template(&mut self, index: u16, blueprint: &Blueprint) -> bool {
        if !self.cx.world.answers_dry_runs || self.cx.admission(blueprint).is_some() {
            return false;
        }
        self.send_dry_run(blueprint);
        self.draft.truncated = true;
        // A new leader takes the last one's word until it has an answer of its own.
        if self.cx.status.observed_generation == self.cx.job.meta.generation
            && let Some(message) = self.stored_message(WaitReason::Unplaceable)
        {
            self.waiting.add(WaitReason::Unplaceable, index, || message.to_owned());
        }
        true
    }

    /// Whether this pod must let another of its template go first. Admission may have changed since the last
    /// answer, and one real pod shows that before a whole scale-up is placed by it.
    pub fn waits_for_first_pod(&mut self, blueprint: &Blueprint) -> bool {
        let cx = self.cx;
        let Some(known) = cx.admission(blueprint).filter(|_| cx.world.answers_dry_runs) else { return false };
        let in_doubt_since = if known.pod.is_some() { known.edited } else { Some(known.checked) };
        if in_doubt_since.is_none_or(|since| cx.now.reached(since + FIRST_POD_PATIENCE)) {
            return false;
        }
        let is_first_on_its_way = self.launcher.booked.contains(&blueprint.hash)
            || cx.world.pods.linked(Link::Owner(cx.owner.clone())).any(|pod| {
                let is_ours =
                    |instance: &Instance| instance.group == self.name && instance.template == blueprint.hash;
                pod.stage == Stage::Assumed && pod.instance.as_ref().is_some_and(is_ours)
            });
        if is_first_on_its_way {
            self.launcher.booked.insert(blueprint.hash.clone());
            self.draft.truncated = true;
        }
        is_first_on_its_way
    }

    /// For an instance that fits nowhere, and so makes no pod that could correct the last answer. Asks
    /// again after an edit of the Job, and from time to time if that answer is all that is in the way.
    pub fn recheck_admission(&mut self, blueprint: &'a Blueprint, request: Request) {
        let cx = self.cx;
        if !self.launcher.rechecked.insert(blueprint.hash.clone()) {
            return;
        }
        let fits_as_written = || {
            let mut placer = Placer::new(cx.world, cx.settings, &cx.owner, (blueprint, self.count), None);
            placer.choose(&self.draft.ledger, request).is_ok()
        };
        let is_due = cx.admission(blueprint).is_none_or(|known| {
            known.edited.is_some()
                || (cx.now.reached(known.checked + RECHECK_AFTER)
                    && (known.pod.is_none() || fits_as_written()))
        });
        if is_due {
            self.send_dry_run(blueprint);
        }
    }

    /// Admission's tolerations and selectors decide which nodes have an instance of a System or SysBatch
    /// Job, so such a Job asks even if its template alone would give it none.
    pub fn ask_about_nodes(&mut self, blueprint: &'a Blueprint, pods: &[Attempt]) {
        let cx = self.cx;
        if !cx.world.answers_dry_runs || cx.suspended || self.has_finished(blueprint) {
            return;
        }
        if cx.admission(blueprint).is_some() {
            if !pods.iter().any(|pod| pod.runs(&blueprint.hash))
                && self.placer(blueprint).open_nodes().next().is_none()
            {
                self.recheck_admission(blueprint, Request::default());
            }
            return;
        }
        let placer = self.placer(blueprint);
        let mut nodes = cx.world.machines.iter().map(|machine| machine.meta.key.node_name());
        if nodes.all(|node| placer.welcome(&node) == Welcome::Unsuited) {
            return;
        }
        self.send_dry_run(blueprint);
        match cx.dry_run_refusal(blueprint) {
            Some(refusal) => self.waiting.add(WaitReason::PodRefused, 0, || refusal.message.clone()),
            None => self.draft.awaits_instances = true,
        }
    }

    fn send_dry_run(&mut self, blueprint: &Blueprint) {
        if self.cx.world.answers_dry_runs && self.launcher.asked.insert(blueprint.hash.clone()) {
            self.draft.actions.extend(self.cx.dry_run(blueprint));
        }
    }
}

/// What the API server thinks of the templates of a Job that has no pods of its own to show that.
#[derive(Default)]
pub struct Validation {
    pub dry_runs: Vec<Action>,
    /// What to say of the Job, unless every template is known to be valid.
    pub problem: Option<Summary>,
}

/// For a periodic or parameterized Job. The verdict is kept in its status, so a new leader asks nothing.
pub fn validate(input: &Input, job: &JobView, status: &JobStatus, recipe: &Recipe) -> Validation {
    if recipe.spec.suspend {
        return Validation::default();
    }
    with_context(input, job, status, recipe, validate_templates)
}

/// The dry run of each of the Job's templates, for a caller that makes them before it plans.
pub fn dry_runs(input: &Input, job: &JobView) -> Vec<Action> {
    let (Ok(recipe), Some(status)) = (&job.recipe, &job.status) else { return Vec::new() };
    with_context(input, job, status, recipe, |cx| {
        recipe.groups.iter().filter_map(|blueprint| cx.dry_run(blueprint)).collect()
    })
}

/// Making a pod takes a context, even if no group is planned.
fn with_context<T>(
    input: &Input,
    job: &JobView,
    status: &JobStatus,
    recipe: &Recipe,
    work: impl FnOnce(&Context) -> T,
) -> T {
    let versions = &Versions::new(input.world, &job.meta.as_owner(), Some(recipe));
    let course = &Course::new(job, status, recipe, versions, input.hearing_since);
    let cx = Context::new(input, job, status, recipe, course, versions);
    work(&cx)
}

fn validate_templates(cx: &Context) -> Validation {
    let &Context { world, now, job, recipe, status, .. } = cx;
    let mut validation = Validation::default();
    let refused = WaitReason::PodRefused.to_string();
    let is_current = status.observed_generation == job.meta.generation;
    let stored = condition::find(&status.conditions, "Ready");
    let was_refused = stored.filter(|ready| ready.reason == refused);
    let was_valid =
        is_current && was_refused.is_none() && stored.is_some_and(|ready| ready.reason != VALIDATING);
    // A policy can come after the template. It then shows first in a run.
    let runs = world.jobs.linked(Link::Owner(cx.owner.clone()));
    let has_refused_run = runs.chain(world.jobs.linked(Link::Template(job.meta.key.clone()))).any(|run| {
        let ready = run.status.as_ref().and_then(|status| condition::find(&status.conditions, "Ready"));
        ready.is_some_and(|ready| ready.reason == refused)
    });

    let mut is_undecided = false;
    for blueprint in &recipe.groups {
        let refusal = cx.dry_run_refusal(blueprint);
        let known = cx.admission(blueprint).filter(|known| !known.was_lost);
        let is_valid = !world.answers_dry_runs
            || was_valid
            || known.is_some_and(|known| known.edited.is_none() || was_refused.is_none());
        let is_suspect =
            has_refused_run && known.is_none_or(|known| now.reached(known.checked + RECHECK_AFTER));
        if world.answers_dry_runs && (refusal.is_some() || !is_valid || is_suspect) {
            validation.dry_runs.extend(cx.dry_run(blueprint));
        }
        is_undecided |= !is_valid;
        if let Some(refusal) = refusal {
            let message = format!("group {}: {}", blueprint.group.name, refusal.message);
            validation.problem.get_or_insert(State::Stalled.because(&refused, message));
        }
    }
    if is_undecided && validation.problem.is_none() {
        validation.problem = Some(match was_refused.filter(|_| is_current) {
            Some(ready) => State::Stalled.because(&refused, &ready.message),
            None => {
                State::Reconciling.because(VALIDATING, "the API server is checking its pods in a dry run")
            }
        });
    }
    validation
}
