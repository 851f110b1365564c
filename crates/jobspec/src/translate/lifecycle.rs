//! When each task starts and how it stops, as far as a pod can say it.

use std::time::Duration;

use drover_api::{GoDuration, Group, JobType, Signal, build};
use k8s_openapi::api::core::v1::ContainerResizePolicy;

use super::{
    driver::Driver,
    reader::{Reader, Spanned},
    report::Report,
    task::Task,
};
use crate::source::Span;

/// Nomad's `kill_timeout`, and Kubernetes' grace period.
const NOMAD_GRACE_SECONDS: u64 = 5;
const DEFAULT_GRACE_SECONDS: u64 = 30;

/// What a `poststop` task gets when its pod is stopped. Nomad sets no limit, and a pod must have one.
const POSTSTOP_SECONDS: u64 = 300;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Hook {
    Prestart,
    Poststart,
    Poststop,
}

/// In the order of starting.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Role {
    /// Starts first, runs beside the others, and stops last.
    Sidecar,
    /// Runs to its end before the main tasks start.
    Init,
    Main,
    /// The kubelet starts a pod's containers in their order.
    Poststart,
    Poststop,
}

pub struct Lifecycle {
    pub role: Role,
    hook: Option<Spanned<Hook>>,
    is_sidecar: bool,
    leads: Option<Span>,
    kill_timeout: Option<GoDuration>,
    kill_signal: Option<Signal>,
}

impl Lifecycle {
    pub fn read(task: &mut Reader, driver: Driver) -> Self {
        let (mut hook, mut is_sidecar) = (None, false);
        if let Some(mut block) = task.block("lifecycle") {
            let hooks =
                [("prestart", Hook::Prestart), ("poststart", Hook::Poststart), ("poststop", Hook::Poststop)];
            (hook, is_sidecar) = (block.choice("hook", &hooks), block.on("sidecar").is_some());
        }
        // Docker sends the image's signal, and the drivers that run a process themselves send SIGINT.
        let signal = task.signal("kill_signal").map(|signal| signal.value);
        Self {
            role: Role::Main,
            hook,
            is_sidecar,
            leads: task.on("leader"),
            kill_timeout: task.duration("kill_timeout").map(|timeout| timeout.value),
            kill_signal: signal.or((!driver.is_container()).then_some(Signal::INT)),
        }
    }
}

pub fn assign_roles(report: &Report, group: &Span, type_: JobType, tasks: &mut [Task]) {
    let has_leader = tasks.iter().any(|task| task.lifecycle.leads.is_some() && task.lifecycle.hook.is_none());
    let has_several = tasks.len() > 1;
    for Task { lifecycle, own, label, .. } in tasks.iter_mut() {
        if let Some(span) = &lifecycle.leads
            && has_several
            && !(type_.is_batch() && has_leader)
        {
            let message = "`leader` is left out: a task that ends is restarted alone, and all stop together";
            report.warn(span, message, "make the other tasks prestart sidecars, so that they stop last");
        }
        (lifecycle.role, own.hook) = match lifecycle.hook.as_ref().map(|hook| hook.value) {
            None if has_leader && lifecycle.leads.is_none() && type_.is_batch() => {
                let message = "this task becomes a sidecar, which stops with the leader but is restarted if it ends sooner";
                report.warn(&label.span, message, "if it is to run once, make it a prestart task");
                (Role::Sidecar, None)
            }
            None => (Role::Main, None),
            Some(Hook::Prestart) if lifecycle.is_sidecar => (Role::Sidecar, None),
            Some(Hook::Prestart) => (Role::Init, None),
            // One that lasts as long as the main tasks do is a container like them, and only comes later in the list.
            Some(Hook::Poststart) if lifecycle.is_sidecar != type_.is_batch() => (Role::Poststart, None),
            Some(Hook::Poststart) if lifecycle.is_sidecar => {
                (Role::Sidecar, Some(drover_api::Hook::Poststart))
            }
            Some(Hook::Poststart) => (Role::Poststart, Some(drover_api::Hook::Poststart)),
            Some(Hook::Poststop) => (Role::Poststop, Some(drover_api::Hook::Poststop)),
        };
    }
    if !tasks.iter().any(|task| task.lifecycle.role == Role::Main) {
        report.refuse(group, "the group has no main task that can run", "add a `task` without `lifecycle`");
    }
    tasks.sort_by_key(|task| task.lifecycle.role);
}

/// Puts the tasks, which are in the order of their roles, into the group. Its `restart` must be set already.
pub fn assemble(tasks: Vec<Task>, type_: JobType, group: &mut Group) {
    let seconds = |task: &Task| {
        task.lifecycle.kill_timeout.map_or(NOMAD_GRACE_SECONDS, |timeout| whole_seconds(timeout).into())
    };
    let has_poststop = tasks.iter().any(|task| task.lifecycle.role == Role::Poststop);
    let grace =
        tasks.iter().map(seconds).max().map(|most| most + if has_poststop { POSTSTOP_SECONDS } else { 0 });
    let pod = &mut group.template.spec;
    pod.termination_grace_period_seconds =
        grace.filter(|&seconds| seconds != DEFAULT_GRACE_SECONDS).and_then(|seconds| seconds.try_into().ok());
    if pod.host_pid == Some(true) {
        // The node's own init then reaps orphans.
        pod.share_process_namespace = None;
    }
    let is_never_restarted = type_.is_batch() && group.restart.attempts == Some(0);
    let mut first = Vec::new();
    for task in tasks {
        let kill_timeout = GoDuration(Duration::from_secs(seconds(&task)));
        let Task { mut container, mut own, lifecycle, .. } = task;
        // For a task that ends before the others start, that is not worth having to know its image's command.
        own.kill_signal =
            lifecycle.kill_signal.filter(|_| lifecycle.role != Role::Init || container.command.is_some());
        own.kill_timeout =
            (has_poststop && matches!(lifecycle.role, Role::Main | Role::Poststart)).then_some(kill_timeout);
        if own != drover_api::Task::default() {
            group.tasks.push(build!(drover_api::Task { name: container.name.clone(), ..own }));
        }
        if lifecycle.role != Role::Init && !is_never_restarted {
            // This is what lets `drover alloc restart` restart it in place.
            let (resource_name, restart_policy) = ("memory".to_owned(), "RestartContainer".to_owned());
            container.resize_policy = Some(vec![ContainerResizePolicy { resource_name, restart_policy }]);
        }
        container.restart_policy = (lifecycle.role == Role::Sidecar).then(|| "Always".to_owned());
        if lifecycle.role < Role::Main { first.push(container) } else { pod.containers.push(container) }
    }
    pod.init_containers = Some(first).filter(|containers| !containers.is_empty());
}

/// Rounded up, and at most what a probe's fields can hold.
pub fn whole_seconds(duration: GoDuration) -> u32 {
    u32::try_from(duration.0.as_millis().div_ceil(1000)).unwrap_or(u32::MAX).min(i32::MAX.cast_unsigned())
}
