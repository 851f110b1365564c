//! Decides whether the sidecar itself must stop a task, so that it restarts with a file that has been rewritten.
//!
//! The kubelet restarts a task in its turn. This is for one that had no turn, since the controller took it for not
//! started yet, and for one that the kubelet has missed or has restarted a moment too soon.

use std::time::Duration;

use crate::{order::Run, uptime::Uptime};

/// The pod may hear of a turn this much later than of the content that it is for.
const TURN_DELAY: Duration = Duration::from_secs(1);
/// A task's listener may start this much later than the task, on a node that is starved.
const LONGEST_LISTENER_DELAY: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub struct Rewrite {
    pub at: Uptime,
    /// How long the kubelet gets for a restart.
    pub patience: Duration,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Verdict {
    Current,
    Wait,
    Stop,
}

impl Rewrite {
    /// `run` is `None` while no listener answers for the task.
    pub fn judge(self, run: Option<Run>, has_turn: bool, now: Uptime) -> Verdict {
        let age = now.saturating_sub(self.at);
        match run {
            None if age < LONGEST_LISTENER_DELAY => Verdict::Wait,
            None => Verdict::Current,
            Some(run) if run.started > self.at => Verdict::Current,
            Some(_) if age < self.patience && (has_turn || age < TURN_DELAY) => Verdict::Wait,
            Some(_) => Verdict::Stop,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(started: Option<u64>, has_turn: bool, now: u64) -> Verdict {
        let secs = Duration::from_secs;
        let run = started.map(|started| Run { pid: 1, started: secs(started) });
        Rewrite { at: secs(100), patience: secs(35) }.judge(run, has_turn, secs(now))
    }

    #[test]
    fn a_task_that_started_before_the_rewrite_is_stopped_though_its_listener_came_after() {
        assert_eq!(judge(None, false, 102), Verdict::Wait);
        assert_eq!(judge(Some(99), false, 103), Verdict::Stop);
    }

    #[test]
    fn a_task_that_started_after_the_rewrite_is_left_alone() {
        assert_eq!(judge(Some(101), false, 200), Verdict::Current);
        assert_eq!(judge(None, false, 200), Verdict::Current);
    }

    #[test]
    fn a_task_in_its_turn_is_left_to_the_kubelet_for_as_long_as_that_may_take() {
        assert_eq!(judge(Some(1), false, 100), Verdict::Wait);
        assert_eq!(judge(Some(1), true, 134), Verdict::Wait);
        assert_eq!(judge(Some(1), true, 135), Verdict::Stop);
    }
}
