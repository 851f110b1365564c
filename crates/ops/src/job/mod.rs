//! Jobs: run one from its file, look at it, and change it.
//!
//! An operation that changes a Job returns once the change is stored. [`wait`] then follows the
//! [`Submitted`] Jobs to their outcome.

mod deployment;
mod diff;
mod dispatch;
mod draft;
mod error;
mod goal;
mod history;
mod import;
mod manifest;
mod merge;
mod names;
mod outline;
mod periodic;
mod plan;
mod raw;
mod rebalance;
mod release;
mod restart;
mod rollout;
mod run;
mod scale;
mod snapshot;
mod status;
mod stop;
mod stored_names;
mod submission;
mod wait;

use drover_api::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

pub use self::{
    deployment::{fail, pause, promote, restore, revert},
    diff::{Difference, diff},
    dispatch::{DispatchOptions, dispatch, dispatched_with},
    draft::{Draft, Remark, draft, source},
    error::{Error, Objection},
    goal::{Elapsed, JobWaitEnd, WaitResult, check_settled},
    history::{Version, history},
    import::{Translated, check_spec, import, is_nomad_file, translate},
    manifest::{FileError, Manifest, check_unique, validate, validate_imported},
    merge::{RunOptions, modify_index},
    names::{display_name, get, suggested_command},
    periodic::force,
    plan::{Plan, PlanOptions, plan},
    rebalance::{MOST_MOVES, plan_rebalance, rebalance},
    release::{Release, release},
    restart::{cancel_restart, restart},
    rollout::{Rollout, rollout, rollouts},
    run::{Applied, resubmit, run},
    scale::{Scaling, ScalingNote, scale},
    status::{Detail, Problem, State, Summary, list, problems, status},
    stop::{find_stopped, purge, start, stop},
    submission::{MOST_VALUES, Source, Submission, has_too_many_values},
    wait::{Awaited, Submitted, wait},
};
pub(crate) use self::{
    goal::has_moved, history::current_number, merge::LAST_APPLIED, names::find, status::mark_version,
};

fn condition<'a>(job: &'a Job, type_: &str) -> Option<&'a Condition> {
    drover_core::condition::find(&job.status.as_ref()?.conditions, type_)
}
