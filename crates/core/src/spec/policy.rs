//! A group's policies, with the defaults of its Job's type filled in. The defaults are Nomad's.

use std::time::Duration;

use drover_api::{DelayFunction, GoDuration, Group, JobType};

use crate::time::doubled;

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub update: Pace,
    pub migrate: Pace,
    /// Zero fails a deployment at its first failed pod.
    pub progress_deadline: Duration,
    /// How many restarts in place are allowed within how long. `None` leaves it all to the kubelet.
    pub restarts: Option<(usize, Duration)>,
    /// How many replacements are allowed within how long. `None` is no limit.
    pub reschedules: Option<(u32, Duration)>,
    delay: Duration,
    delay_function: DelayFunction,
    max_delay: Duration,
    pub shutdown_delay: Duration,
}

/// How fast instances are replaced.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub max_parallel: usize,
    pub min_healthy_time: Duration,
    pub healthy_deadline: Duration,
}

pub fn or_seconds(given: Option<GoDuration>, default: u64) -> Duration {
    given.map_or(Duration::from_secs(default), |given| given.0)
}

impl Pace {
    fn new(max_parallel: Option<u16>, min_healthy: Option<GoDuration>, deadline: Option<GoDuration>) -> Self {
        Self {
            max_parallel: Some(max_parallel.unwrap_or(1).into())
                .filter(|&limit| limit > 0)
                .unwrap_or(usize::MAX),
            min_healthy_time: or_seconds(min_healthy, 10),
            healthy_deadline: or_seconds(deadline, 5 * MINUTE),
        }
    }
}

impl Policy {
    pub fn new(type_: JobType, group: &Group) -> Self {
        let Group { update, migrate, restart, reschedule, .. } = group;
        let batch = type_.is_batch();
        let restarts = (
            restart.attempts.unwrap_or(if batch { 3 } else { 2 }).into(),
            or_seconds(restart.interval, if batch { 24 * HOUR } else { 30 * MINUTE }),
        );
        let attempts = match type_ {
            JobType::SysBatch => Some(0),
            JobType::Batch if reschedule.unlimited != Some(true) => reschedule.attempts.or(Some(1)),
            _ => reschedule.attempts,
        };
        let delay = or_seconds(reschedule.delay, if batch { 5 } else { 30 });
        let growth = if batch { DelayFunction::Constant } else { DelayFunction::Exponential };
        Self {
            // Batch work serves nobody, so all of it moves to a new template at once.
            update: Pace::new(
                update.max_parallel.or(batch.then_some(0)),
                update.min_healthy_time,
                update.healthy_deadline,
            ),
            migrate: Pace::new(migrate.max_parallel, migrate.min_healthy_time, migrate.healthy_deadline),
            progress_deadline: or_seconds(update.progress_deadline, 10 * MINUTE),
            restarts: (type_ != JobType::System).then_some(restarts),
            reschedules: attempts
                .map(|attempts| (attempts.into(), or_seconds(reschedule.interval, 24 * HOUR))),
            delay,
            delay_function: reschedule.delay_function.unwrap_or(growth),
            max_delay: reschedule.max_delay.map_or(delay.max(Duration::from_secs(HOUR)), |given| given.0),
            shutdown_delay: or_seconds(group.shutdown_delay, 0),
        }
    }

    /// The wait before replacing a pod that failed after `earlier` others in a row.
    pub fn reschedule_delay(&self, earlier: u32) -> Duration {
        match self.delay_function {
            DelayFunction::Constant => self.delay.min(self.max_delay),
            DelayFunction::Fibonacci => {
                // The factor is saturated long before the 64th term.
                let (factor, _) =
                    (0..earlier.min(64)).fold((1u32, 1u32), |(a, b), _| (b, a.saturating_add(b)));
                self.delay.saturating_mul(factor).min(self.max_delay)
            }
            _ => doubled(self.delay, earlier, self.max_delay),
        }
    }
}
