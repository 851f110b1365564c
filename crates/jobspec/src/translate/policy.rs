//! `update`, `migrate`, `reschedule`, `restart` and `disconnect`. A group's fields override its job's one by
//! one, and what is then Drover's default is not written.

use std::time::Duration;

use drover_api::{
    DelayFunction, Disconnect, GoDuration, Group, JobType, Migrate, Reschedule, Restart, Update, UpdateOrder,
    build,
};

use super::{
    reader::{Reader, Spanned},
    report::Report,
    volumes,
};
use crate::source::Span;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const MOST_RESTARTS: u8 = 16;
const DELAY_FUNCTIONS: [(&str, DelayFunction); 3] = [
    ("constant", DelayFunction::Constant),
    ("exponential", DelayFunction::Exponential),
    ("fibonacci", DelayFunction::Fibonacci),
];

const fn seconds(count: u64) -> GoDuration {
    GoDuration(Duration::from_secs(count))
}

fn unless<T: PartialEq>(given: Option<T>, default: T) -> Option<T> {
    given.filter(|value| *value != default)
}

fn set<T>(field: &mut Option<T>, given: Option<Spanned<T>>) {
    *field = given.map(|given| given.value).or(field.take());
}

/// The policies that a job can set for its groups, as they are written.
#[derive(Clone, Default)]
pub struct Policies {
    update: Option<Spanned<Update>>,
    migrate: Option<Spanned<Migrate>>,
    reschedule: Option<Spanned<Reschedule>>,
}

impl Policies {
    pub fn read(job: &mut Reader, type_: JobType) -> Self {
        Self::default().overridden(job, type_)
    }

    pub fn overridden(mut self, block: &mut Reader, type_: JobType) -> Self {
        if type_.is_batch() {
            block.leave_out(&["update", "migrate"], "a batch job runs to its end", "remove it");
        }
        if type_.is_per_node() {
            block.leave_out(&["reschedule", "migrate"], "this job stays on its nodes", "remove it");
        }
        merge(&mut self.update, block.block("update"), read_update);
        merge(&mut self.migrate, block.block("migrate"), |migrate, block| {
            set(&mut migrate.max_parallel, block.number("max_parallel", 1..=u16::MAX));
            set(&mut migrate.min_healthy_time, block.duration("min_healthy_time"));
            set(&mut migrate.healthy_deadline, block.duration("healthy_deadline"));
            health_check(block);
        });
        merge(&mut self.reschedule, block.block("reschedule"), |reschedule, block| {
            set(&mut reschedule.attempts, block.number("attempts", 0..=u16::MAX));
            set(&mut reschedule.interval, block.duration("interval"));
            set(&mut reschedule.unlimited, block.flag("unlimited"));
            set(&mut reschedule.delay, block.duration("delay"));
            set(&mut reschedule.delay_function, block.choice("delay_function", &DELAY_FUNCTIONS));
            set(&mut reschedule.max_delay, block.duration("max_delay"));
        });
        self
    }

    /// The group's `disconnect` must be set already.
    pub fn apply(self, report: &Report, type_: JobType, group: &mut Group) {
        if let Some(Spanned { value, span }) = self.update {
            group.update = update(report, &span, value, type_, group);
        }
        // A System Job never has two pods on a node, and a batch Job has no updates.
        if type_ == JobType::Service {
            group.update.order = UpdateOrder::StopFirst;
        }
        if let Some(Spanned { value, span }) = self.migrate {
            let (min_healthy_time, healthy_deadline) =
                health_times(report, &span, value.min_healthy_time, value.healthy_deadline);
            group.migrate = build!(Migrate {
                max_parallel: unless(value.max_parallel, 1),
                min_healthy_time,
                healthy_deadline
            });
        }
        if let Some(Spanned { value, span }) = self.reschedule {
            group.reschedule = reschedule(report, &span, value, type_.is_batch());
        }
    }
}

fn merge<T: Default>(
    policy: &mut Option<Spanned<T>>,
    block: Option<Reader>,
    read: impl FnOnce(&mut T, &mut Reader),
) {
    if let Some(mut block) = block {
        let mut value = policy.take().map(|inherited| inherited.value).unwrap_or_default();
        read(&mut value, &mut block);
        *policy = Some(Spanned::new(value, block.span));
    }
}

fn health_check(block: &mut Reader) {
    let kinds = ["checks", "task_states", "manual"].map(|kind| (kind, kind));
    let Some(kind) = block.choice("health_check", &kinds) else { return };
    let rule = "a pod is healthy when its tasks run and its checks pass";
    match kind.value {
        "task_states" => block.report.warn(&kind.span, rule, "remove any check that must not count"),
        "manual" => {
            let message = "a rollout cannot wait for a pod to be marked healthy by hand";
            block.report.refuse_waivable(
                "health_check",
                &kind.span,
                message,
                "hold it with a `canary`",
                rule,
            );
        }
        _ => {}
    }
}

fn read_update(update: &mut Update, block: &mut Reader) {
    set(&mut update.max_parallel, block.number("max_parallel", 0..=u16::MAX));
    set(&mut update.min_healthy_time, block.duration("min_healthy_time"));
    set(&mut update.healthy_deadline, block.duration("healthy_deadline"));
    set(&mut update.progress_deadline, block.duration("progress_deadline"));
    update.canary = block.number("canary", 0..=u16::MAX).map_or(update.canary, |canary| canary.value);
    update.auto_promote = block.flag("auto_promote").map_or(update.auto_promote, |flag| flag.value);
    update.auto_revert = block.flag("auto_revert").map_or(update.auto_revert, |flag| flag.value);
    health_check(block);
    if let Some(stagger) = block.duration("stagger").filter(|stagger| stagger.value != seconds(30)) {
        let advice = "set the pace with `min_healthy_time`";
        block.report.warn(
            &stagger.span,
            "`stagger` is left out: an update goes on once a pod is healthy",
            advice,
        );
    }
}

fn health_times(
    report: &Report,
    span: &Span,
    least: Option<GoDuration>,
    deadline: Option<GoDuration>,
) -> (Option<GoDuration>, Option<GoDuration>) {
    let defaults = (seconds(10), seconds(5 * MINUTE));
    if least.unwrap_or(defaults.0) >= deadline.unwrap_or(defaults.1) {
        report.refuse(span, "`min_healthy_time` is not below `healthy_deadline`", "lengthen the deadline");
    }
    (unless(least, defaults.0), unless(deadline, defaults.1))
}

fn update(report: &Report, span: &Span, mut update: Update, type_: JobType, group: &Group) -> Update {
    (update.min_healthy_time, update.healthy_deadline) =
        health_times(report, span, update.min_healthy_time, update.healthy_deadline);
    update.max_parallel = unless(update.max_parallel, 1);
    update.progress_deadline = unless(update.progress_deadline, seconds(10 * MINUTE));
    let progress = update.progress_deadline.unwrap_or(seconds(10 * MINUTE));
    if progress != seconds(0) && progress <= update.healthy_deadline.unwrap_or(seconds(5 * MINUTE)) {
        report.refuse(
            span,
            "`healthy_deadline` is not below `progress_deadline`",
            "lengthen `progress_deadline`",
        );
    }
    if update.canary > 0 && type_.is_per_node() && update.auto_promote {
        // Nobody is asked, and the first nodes' health decides either way.
        let message = "`canary` is left out: a system job is updated `max_parallel` nodes at a time, while they get healthy";
        report.warn(span, message, "remove it and `auto_promote`");
        update.canary = 0;
    } else if update.canary > 0 && (type_.is_per_node() || group.disconnect.replace == Some(false)) {
        report.refuse_waivable(
            "canary",
            span,
            "a canary runs beside the old pod, which is not possible in a system job, an at-most-one group or \
             a group that writes to a single-writer volume",
            "remove `canary` and set `auto_revert`, so that a bad version is undone",
            "a new version replaces the pods without waiting for promotion",
        );
        update.canary = 0;
    } else if let Some(path) = volumes::local_data(group).filter(|_| update.canary > 0) {
        report.refuse_waivable(
            "canary",
            span,
            &format!("a canary runs beside the old pod, and both would write to {}", path.display()),
            &format!("remove `canary`; or {}", volumes::SHARED_PATH_ADVICE),
            "a new version replaces the pods without waiting for promotion",
        );
        update.canary = 0;
    } else if update.auto_promote && update.canary == 0 {
        report.warn(span, "`auto_promote` is left out: there is no canary", "remove it, or set `canary`");
    }
    update.auto_promote &= update.canary > 0;
    update
}

fn reschedule(report: &Report, span: &Span, given: Reschedule, is_batch: bool) -> Reschedule {
    let attempts = given.attempts.unwrap_or(is_batch.into());
    let unlimited = given.unlimited.unwrap_or(!is_batch && attempts == 0);
    if !unlimited && attempts == 0 {
        return build!(Reschedule { attempts: Some(0) });
    }
    let (delay, function) = if is_batch {
        (seconds(5), DelayFunction::Constant)
    } else {
        (seconds(30), DelayFunction::Exponential)
    };
    let grows = given.delay_function.unwrap_or(function) != DelayFunction::Constant;
    let interval = unless(given.interval, seconds(24 * HOUR)).filter(|_| !unlimited);
    let max_delay = unless(given.max_delay, seconds(HOUR)).filter(|&most| grows && most != seconds(0));
    if unlimited && given.attempts.is_some_and(|attempts| attempts > 0) {
        report.warn(
            span,
            "`attempts` is left out, since rescheduling is unlimited",
            "set `unlimited = false`",
        );
    }
    let first = given.delay.unwrap_or(delay);
    if first < seconds(5)
        || interval.is_some_and(|interval| interval < seconds(15))
        || max_delay.is_some_and(|most| most < first)
    {
        let advice = "write a `delay` of 5s or more and within `max_delay`, and an `interval` of 15s or more";
        report.refuse(span, "these times are too short", advice);
    }
    build!(Reschedule {
        attempts: Some(attempts).filter(|_| !unlimited && (!is_batch || attempts != 1 || interval.is_some())),
        interval,
        unlimited: (unlimited && is_batch).then_some(true),
        delay: unless(given.delay, delay),
        delay_function: unless(given.delay_function, function),
        max_delay,
    })
}

/// The `restart` of a group, or of a task over its group's.
pub fn restart(parent: &mut Reader, type_: JobType, inherited: &Restart) -> Restart {
    if type_ == JobType::System {
        parent.leave_out(
            &["restart"],
            "the kubelet restarts a system job's tasks without limit",
            "remove it",
        );
    }
    let Some(mut block) = parent.block("restart") else { return inherited.clone() };
    let (report, mut restart) = (block.report, inherited.clone());
    let (attempts, interval) = if type_.is_batch() { (3, 24 * HOUR) } else { (2, 30 * MINUTE) };
    if let Some(given) = block.number("attempts", 0..=u32::MAX) {
        let kept = u8::try_from(given.value).unwrap_or(u8::MAX).min(MOST_RESTARTS);
        if given.value > kept.into() {
            report.warn(
                &given.span,
                format!("`attempts` is cut to {kept}, the most there can be"),
                "shorten `interval`",
            );
        }
        restart.attempts = unless(Some(kept), attempts);
    }
    if let Some(given) = block.duration("interval") {
        if given.value < seconds(5) {
            report.refuse(&given.span, "`interval` is under 5s", "lengthen it");
        }
        restart.interval = unless(Some(given.value), seconds(interval));
    }
    if let Some(delay) = block.duration("delay").filter(|delay| delay.value != seconds(15)) {
        report.warn(
            &delay.span,
            "`delay` is left out: the kubelet waits 10s, and then ever longer",
            "remove it",
        );
    }
    if let Some(mode) = block.choice("mode", &[("fail", false), ("delay", true)]).filter(|mode| mode.value) {
        let message = "a pod that has used up its restarts fails and is rescheduled, as with mode \"fail\"";
        report.warn(&mode.span, message, "raise `attempts`, or let `reschedule` be unlimited");
    }
    block.leave_out(&["render_templates"], "files are always kept current", "remove it");
    restart
}

/// A pod has one policy, which is that of the task that may restart most.
pub fn shared_restart(report: &Report, span: &Span, type_: JobType, each: &[&Restart]) -> Restart {
    let default = if type_.is_batch() { 3 } else { 2 };
    let chosen = each
        .iter()
        .max_by_key(|restart| restart.attempts.unwrap_or(default))
        .map(|restart| (*restart).clone())
        .unwrap_or_default();
    if type_.is_batch()
        && chosen.attempts != Some(0)
        && each.iter().any(|restart| restart.attempts == Some(0))
    {
        let message = "a pod has one `restart`, so a task that must not run twice would be restarted";
        let advice = "set attempts = 0 for the whole group";
        report.refuse_waivable("restart", span, message, advice, "all get the policy with the most attempts");
    } else if each.iter().any(|restart| **restart != chosen) {
        let message = "the tasks differ in `restart`, and all get the policy with the most attempts";
        report.warn(span, message, "move `restart` to the group");
    }
    chosen
}

/// With the fields of the group that the block has replaced. A `single_writer` is never replaced on a guess.
pub fn disconnect(group: &mut Reader, type_: JobType, single_writer: bool) -> Disconnect {
    const CUT_OFF: (&str, &str) = (
        "a kubelet that is cut off keeps its pods running",
        "set `replace = false` in `disconnect`, so that no second copy starts",
    );
    if type_.is_per_node() {
        let keys = ["disconnect", "max_client_disconnect", "prevent_reschedule_on_lost"];
        group.leave_out(&keys, "this job stays on its nodes", "remove it");
    }
    let mut lost_after = group.duration("max_client_disconnect");
    let mut at_most_one = group.on("prevent_reschedule_on_lost").is_some();
    group.refuse_key("stop_after_client_disconnect", CUT_OFF.0, CUT_OFF.1);
    let mut spares = None;
    if let Some(mut block) = group.block("disconnect") {
        // This key is Drover's own.
        spares = block.flag("spares");
        lost_after = block.duration("lost_after").or(lost_after);
        at_most_one = block.flag("replace").map_or(at_most_one, |replace| !replace.value);
        block.refuse_key("stop_on_client_after", CUT_OFF.0, CUT_OFF.1);
        if let Some(rule) = block.text("reconcile").filter(|rule| rule.value != "best_score") {
            let message = "`reconcile` is left out: the original stays if its node returns before the replacement is ready";
            group.report.warn(&rule.span, message, "remove it");
        }
    }
    at_most_one |= single_writer && !type_.is_per_node();
    let mut lost_after = lost_after.filter(|time| time.value != seconds(0));
    if let Some(given) = lost_after.take_if(|_| at_most_one) {
        let message =
            "this time is left out: an at-most-one instance waits until its pod is known to have stopped";
        group.report.warn(&given.span, message, "declare a dead node with `drover node down`");
    }
    if let Some(given) = spares.take_if(|given| given.value && at_most_one) {
        group.report.refuse(
            &given.span,
            "a spare is a second copy of an instance that must be alone",
            "remove it",
        );
    }
    build!(Disconnect {
        spares: spares.map(|given| given.value),
        replace: at_most_one.then_some(false),
        lost_after: lost_after.map(|time| time.value)
    })
}
