//! The one clock that all of a pod's containers share, and that never jumps.

use std::{fs, time::Duration};

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};

/// The time since the node booted.
pub type Uptime = Duration;

/// The unit of the times in `/proc`, on every architecture that Kubernetes runs on.
const CLOCK_TICK_MILLIS: u64 = 10;
/// Where a process's `stat` has its start, counted from the field after its name.
const START_FIELD: usize = 19;

pub fn uptime() -> Uptime {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

/// When this container's first process started.
pub fn container_start() -> Result<Uptime> {
    let stat = fs::read("/proc/1/stat").context("cannot read /proc/1/stat")?;
    start_in(&String::from_utf8_lossy(&stat)).context("/proc/1/stat has no start time")
}

fn start_in(stat: &str) -> Option<Uptime> {
    // The name may hold spaces and brackets.
    let ticks: u64 = stat.rsplit_once(')')?.1.split_whitespace().nth(START_FIELD)?.parse().ok()?;
    Some(Duration::from_millis(ticks.saturating_mul(CLOCK_TICK_MILLIS)))
}

#[cfg(test)]
mod tests {
    use std::{process::Command, thread::sleep};

    use super::*;

    #[test]
    fn a_process_starts_on_the_same_clock_as_the_uptime() {
        let before = uptime();
        sleep(Duration::from_millis(2 * CLOCK_TICK_MILLIS));
        let stat =
            String::from_utf8(Command::new("cat").arg("/proc/self/stat").output().unwrap().stdout).unwrap();
        let start = start_in(&stat.replace("(cat)", "(a (cat) too)")).unwrap();
        assert!((before..=uptime()).contains(&start), "{start:?}");
    }
}
