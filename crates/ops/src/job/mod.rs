//! Jobs: run one from its file, look at it, and change it.
//!
//! An operation that changes a Job returns once the change is stored. [`wait`] then follows the
//! [`Submitted`] Jobs to their outcome.

mod deployment;
mod diff;
mod dispatch;
mod error;
mod goal;
mod history;
mod import;
mod manifest;
mod merge;
mod names;
mod outline;
mod plan;
mod raw;
mod release;
mod restart;
mod run;
mod scale;
mod snapshot;
mod status;
mod stop;
mod stored_names;
mod wait;

use drover_api::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

pub(crate) use self::names::find;
pub use self::{
    deployment::{promote, revert},
    diff::{Difference, diff},
    dispatch::{DispatchOptions, dispatch},
    error::{Error, Objection},
    goal::{JobWaitEnd, WaitResult},
    history::{Version, history},
    import::{check_spec, import, is_nomad_file},
    manifest::{FileError, Manifest, check_unique, validate, validate_imported},
    merge::RunOptions,
    names::{display_name, suggested_command},
    plan::{Plan, PlanOptions, plan},
    release::{Release, release},
    restart::{cancel_restart, restart},
    run::{Applied, run},
    scale::scale,
    status::{Detail, Problem, State, Summary, list, problems, status},
    stop::{purge, stop},
    wait::{Awaited, Submitted, wait},
};

fn condition<'a>(job: &'a Job, type_: &str) -> Option<&'a Condition> {
    drover_core::condition::find(&job.status.as_ref()?.conditions, type_)
}
