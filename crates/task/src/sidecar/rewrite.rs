//! Decides what the sidecar must do so that a task restarts with a file that has been rewritten.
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
    /// How long the kubelet gets for a restart, once the task has its turn.
    pub patience: Duration,
    /// The task's credentials have expired and the controller is away, so it is stopped at once.
    pub is_urgent: bool,
}

/// Where a task's present run stands with the controller.
#[derive(Clone, Copy, Debug)]
pub enum Turn {
    /// The pod heard at this time of a turn that is to end the run.
    Granted(Uptime),
    NotGranted,
    /// The controller cannot be asked for one.
    Unobtainable,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Followup {
    Done,
    Wait,
    AskForTurn,
    /// The kubelet starts it again. Without a turn, the controller takes that for a crash.
    Stop,
}

impl Rewrite {
    /// `run` is `None` while no listener answers for the task.
    pub fn followup(self, run: Option<Run>, turn: Turn, now: Uptime) -> Followup {
        let Some(run) = run else {
            return if now < self.at + LONGEST_LISTENER_DELAY { Followup::Wait } else { Followup::Done };
        };
        if run.started > self.at {
            return Followup::Done;
        }
        match turn {
            _ if self.is_urgent => Followup::Stop,
            Turn::Granted(since) if now < since.max(self.at) + self.patience => Followup::Wait,
            Turn::Granted(_) => Followup::Stop,
            _ if now < self.at + TURN_DELAY => Followup::Wait,
            Turn::NotGranted => Followup::AskForTurn,
            Turn::Unobtainable => Followup::Stop,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secs(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn followup(started: Option<u64>, turn: Turn, now: u64) -> Followup {
        let run = started.map(|started| Run { pid: 1, started: secs(started) });
        Rewrite { at: secs(100), patience: secs(35), is_urgent: false }.followup(run, turn, secs(now))
    }

    #[test]
    fn a_task_that_started_before_the_rewrite_asks_for_a_turn_though_its_listener_came_after() {
        assert_eq!(followup(None, Turn::NotGranted, 102), Followup::Wait);
        assert_eq!(followup(Some(99), Turn::NotGranted, 100), Followup::Wait);
        assert_eq!(followup(Some(99), Turn::NotGranted, 103), Followup::AskForTurn);
        assert_eq!(followup(Some(99), Turn::NotGranted, 9000), Followup::AskForTurn);
    }

    #[test]
    fn a_task_is_stopped_out_of_turn_only_if_the_controller_is_away() {
        assert_eq!(followup(Some(99), Turn::Unobtainable, 103), Followup::Stop);
    }

    #[test]
    fn a_task_whose_credentials_have_expired_waits_for_no_turn() {
        let rewrite = Rewrite { at: secs(100), patience: secs(35), is_urgent: true };
        let run = Run { pid: 1, started: secs(1) };
        assert_eq!(rewrite.followup(Some(run), Turn::NotGranted, secs(100)), Followup::Stop);
    }

    #[test]
    fn a_task_that_started_after_the_rewrite_is_left_alone() {
        assert_eq!(followup(Some(101), Turn::NotGranted, 200), Followup::Done);
        assert_eq!(followup(None, Turn::NotGranted, 200), Followup::Done);
    }

    #[test]
    fn a_task_in_its_turn_is_left_to_the_kubelet_for_as_long_as_that_may_take() {
        assert_eq!(followup(Some(1), Turn::Granted(secs(95)), 134), Followup::Wait);
        assert_eq!(followup(Some(1), Turn::Granted(secs(95)), 135), Followup::Stop);
        assert_eq!(followup(Some(1), Turn::Granted(secs(500)), 534), Followup::Wait);
    }
}
