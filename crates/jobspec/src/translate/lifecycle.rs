//! When each task starts and how it stops, as far as a pod can say it.

use drover_api::{GoDuration, JobType};
use k8s_openapi::api::core::v1::{self as core, Container, ExecAction, LifecycleHandler, PodSpec};

use super::{
    driver::Driver,
    names,
    reader::{Reader, Spanned},
    report::Report,
    task::Task,
};
use crate::source::Span;

/// Linux's, without their `SIG`.
const SIGNALS: &str = "ABRT ALRM BUS CHLD CONT FPE HUP ILL INT IO IOT KILL PIPE PROF PWR QUIT SEGV STOP SYS TERM \
                       TRAP TSTP TTIN TTOU URG USR1 USR2 VTALRM WINCH XCPU XFSZ";

/// Nomad's `kill_timeout`, and Kubernetes' grace period.
const NOMAD_GRACE_SECONDS: u64 = 5;
const DEFAULT_GRACE_SECONDS: u64 = 30;

/// The kubelet restarts whatever ends in a Service's pod, so a task that is to run once stays on, idle.
const RUN_ONCE: &str = r#""$@" || exit; trap exit TERM INT; while :; do sleep 3600 & wait; done"#;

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
    /// A container that must not be the pod's first.
    Poststart,
}

pub struct Lifecycle {
    pub role: Role,
    hook: Option<Spanned<Hook>>,
    is_sidecar: bool,
    leads: Option<Span>,
    kill_timeout: Option<GoDuration>,
    kill_signal: Option<Spanned<String>>,
    /// The file names no signal, and `kill_signal` is the driver's.
    is_default_signal: bool,
}

impl Lifecycle {
    pub fn read(task: &mut Reader, driver: Driver) -> Self {
        let (mut hook, mut is_sidecar) = (None, false);
        if let Some(mut block) = task.block("lifecycle") {
            let hooks =
                [("prestart", Hook::Prestart), ("poststart", Hook::Poststart), ("poststop", Hook::Poststop)];
            (hook, is_sidecar) = (block.choice("hook", &hooks), block.on("sidecar").is_some());
        }
        let signal = task.parsed("kill_signal", "a signal such as SIGINT", |text| {
            let name = text.to_uppercase().strip_prefix("SIG")?.to_owned();
            SIGNALS.split(' ').any(|known| known == name).then_some(name)
        });
        // Docker sends SIGTERM, and the drivers that run a process themselves send SIGINT.
        let is_default_signal = signal.is_none();
        let signal = if is_default_signal && !driver.is_container() {
            Some(Spanned::new("INT".to_owned(), task.span))
        } else {
            signal
        };
        Self {
            is_default_signal,
            role: Role::Main,
            hook,
            is_sidecar,
            leads: task.on("leader"),
            kill_timeout: task.duration("kill_timeout").map(|timeout| timeout.value),
            kill_signal: signal.filter(|signal| signal.value != "TERM"),
        }
    }
}

/// Gives each task its role, and removes those that can have none.
pub fn assign_roles(report: &Report, group: &Span, type_: JobType, tasks: &mut Vec<Task>) {
    let has_leader = tasks.iter().any(|task| task.lifecycle.leads.is_some() && task.lifecycle.hook.is_none());
    let has_several = tasks.len() > 1;
    for mut task in std::mem::take(tasks) {
        let Task { lifecycle, container, label, .. } = &mut task;
        if let Some(span) = &lifecycle.leads
            && has_several
            && !(type_.is_batch() && has_leader)
        {
            let message = "`leader` is left out: a task that ends is restarted alone, and all stop together";
            report.warn(span, message, "make the other tasks prestart sidecars, so that they stop last");
        }
        let role = match &lifecycle.hook {
            None if has_leader && lifecycle.leads.is_none() && type_.is_batch() => {
                let message = "this task becomes a sidecar, which stops with the leader but is restarted if it ends sooner";
                report.warn(&label.span, message, "if it is to run once, make it a prestart task");
                Some(Role::Sidecar)
            }
            None => Some(Role::Main),
            Some(hook) => role_of_hook(report, hook, lifecycle.is_sidecar, type_, container),
        };
        if let Some(role) = role {
            lifecycle.role = role;
            tasks.push(task);
        }
    }
    if !tasks.iter().any(|task| task.lifecycle.role == Role::Main) {
        report.refuse(group, "the group has no main task that can run", "add a `task` without `lifecycle`");
    }
    tasks.sort_by_key(|task| task.lifecycle.role);
}

fn role_of_hook(
    report: &Report,
    hook: &Spanned<Hook>,
    is_sidecar: bool,
    type_: JobType,
    container: &mut Container,
) -> Option<Role> {
    let early = |when: &str| {
        let message = format!("this task starts {when} the main tasks, not after them");
        report.warn(&hook.span, message, "let it wait for them, or fail until they answer");
    };
    match hook.value {
        Hook::Prestart if is_sidecar => Some(Role::Sidecar),
        Hook::Prestart => Some(Role::Init),
        Hook::Poststart if is_sidecar && type_.is_batch() => {
            early("before");
            Some(Role::Sidecar)
        }
        Hook::Poststart if is_sidecar || type_.is_batch() => {
            early("together with");
            Some(Role::Poststart)
        }
        Hook::Poststart => {
            let line: Vec<_> =
                container.command.take().into_iter().chain(container.args.take()).flatten().collect();
            if line.first().is_none_or(|program| program.starts_with('-')) {
                let message =
                    "a task that runs once beside a service needs a command to wrap, and this has none";
                let advice = "write the image's entrypoint in `entrypoint`";
                report.refuse_waivable("poststart", &hook.span, message, advice, "the task is left out");
                return None;
            }
            report.warn(
                &hook.span,
                "this task starts with the main tasks, under /bin/sh in place of the image's entrypoint, and then idles",
                "see that the image has a shell, and that `entrypoint` or `command` names the program",
            );
            container.command = Some(["/bin/sh", "-c", RUN_ONCE, "once"].map(str::to_owned).into());
            container.args = Some(line);
            Some(Role::Poststart)
        }
        Hook::Poststop => {
            let advice = "do this work in the main task as it ends, or in a Job of its own";
            report.refuse_waivable(
                "poststop",
                &hook.span,
                "a pod runs nothing after its tasks",
                advice,
                "the task is left out",
            );
            None
        }
    }
}

/// Puts the tasks, which are in the order of their roles, into the pod.
pub fn assemble(report: &Report, tasks: Vec<Task>, pod: &mut PodSpec) {
    let seconds = |task: &Task| {
        task.lifecycle.kill_timeout.map_or(NOMAD_GRACE_SECONDS, |timeout| whole_seconds(timeout).into())
    };
    let grace = tasks.iter().map(seconds).max().filter(|&seconds| seconds != DEFAULT_GRACE_SECONDS);
    pod.termination_grace_period_seconds = grace.and_then(|seconds| seconds.try_into().ok());
    if pod.host_pid == Some(true) {
        // The node's own init then reaps orphans.
        pod.share_process_namespace = None;
    }
    let (mut fetchers, mut first) = (Vec::new(), Vec::new());
    for Task { mut container, fetcher, lifecycle, .. } in tasks {
        fetchers.extend(fetcher);
        let is_pid_one = pod.host_pid.is_none() && pod.share_process_namespace.is_none();
        stop_with(report, &lifecycle, is_pid_one, &mut container);
        container.restart_policy = (lifecycle.role == Role::Sidecar).then(|| "Always".to_owned());
        if lifecycle.role < Role::Main { first.push(container) } else { pod.containers.push(container) }
    }
    fetchers.extend(first);
    pod.init_containers = Some(fetchers).filter(|containers| !containers.is_empty());
}

/// The name for the container that downloads a task's artifacts.
pub fn fetcher_name(task: &str) -> String {
    format!("{}-artifacts", names::shortened(task, names::LABEL - 10))
}

/// Rounded up, and at most what a probe's fields can hold.
pub fn whole_seconds(duration: GoDuration) -> u32 {
    u32::try_from(duration.0.as_millis().div_ceil(1000)).unwrap_or(u32::MAX).min(i32::MAX.cast_unsigned())
}

/// Kubernetes' own `stopSignal` is behind a feature gate, without which it is dropped unannounced.
fn stop_with(report: &Report, lifecycle: &Lifecycle, is_pid_one: bool, container: &mut Container) {
    let Some(signal) = &lifecycle.kill_signal else { return };
    let advice = "set STOPSIGNAL in the image instead";
    // An init container has no hooks. The kernel withholds these two signals from a container's first process,
    // when another of its own sends them.
    if lifecycle.role == Role::Init || ["KILL", "STOP"].contains(&signal.as_str()) {
        if !lifecycle.is_default_signal {
            report.warn(
                &signal.span,
                "`kill_signal` is left out: the task gets the image's stop signal",
                advice,
            );
        }
        return;
    }
    if !is_pid_one {
        let message =
            format!("SIG{} cannot reach a task whose pod has `init` or the node's processes", signal.value);
        report.refuse_waivable(
            "kill_signal",
            &signal.span,
            &message,
            advice,
            "the task gets the image's stop signal",
        );
        return;
    }
    if !lifecycle.is_default_signal {
        report.warn(
            &signal.span,
            "a preStop hook sends this signal, which needs /bin/sh in the image",
            advice,
        );
    }
    let script = format!("kill -s {} 1 && while kill -0 1; do sleep 1; done", signal.value);
    let exec = Some(ExecAction { command: Some(vec!["/bin/sh".to_owned(), "-c".to_owned(), script]) });
    let pre_stop = Some(LifecycleHandler { exec, ..LifecycleHandler::default() });
    container.lifecycle = Some(core::Lifecycle { pre_stop, ..core::Lifecycle::default() });
}
