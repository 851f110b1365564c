//! What must be true of a cluster that Drover runs. The simulation and the live scenarios share these
//! checks. They read plain API objects and use none of the planner's code, so they cannot share its bugs.
//!
//! | check | needs | holds |
//! | --- | --- | --- |
//! | [`state`] | One moment | Whatever faults are under way |
//! | [`change`] | Two moments | Whatever faults are under way |
//! | [`undisturbed`] | Two moments | While only the control plane is in trouble |
//! | [`History`] | Every moment in turn, with its time | Whatever faults are under way |
//! | [`settled`] | One moment | Once faults have stopped and Drover has had time to act |

macro_rules! require {
    ($invariant:ident, $holds:expr, $($detail:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            let invariant = $crate::Invariant::$invariant;
            return Err($crate::Violation { invariant, detail: format!($($detail)+) });
        }
    };
}

mod change;
mod cluster;
mod data;
mod history;
mod objects;
mod room;
mod settled;
mod snapshot;
mod state;
mod template;
mod violation;

pub use self::{
    change::{Disturbance, change, undisturbed},
    cluster::Cluster,
    history::{Clock, History},
    objects::{has_ended, is_halted, is_kept, is_passing, is_ready, is_spare, node_of, phase},
    settled::{DryRuns, Unknown, settled},
    snapshot::{Object, Snapshot},
    state::state,
    violation::{Invariant, Violation},
};

/// Tests put this label on objects that Drover must leave alone.
pub const FOREIGN: &str = "test.drover.dev/foreign";
/// Tests put this label on a pod before they delete it themselves.
pub const DELETED_BY_HAND: &str = "test.drover.dev/deleted-by-hand";

/// Checks a change, and the state that it leads to.
pub fn always(before: &Snapshot, after: &Snapshot) -> Result<(), Violation> {
    change(before, after)?;
    state(after)
}
