//! Every decision Drover makes, as pure functions of observed state and elapsed time.
//!
//! Nothing here has a client, a clock or a source of entropy. A planner reads a [`world::World`] and
//! returns a [`Plan`]; planning a settled world again returns no action.

pub mod action;
pub mod catalog;
pub mod condition;
mod confirm;
mod drain;
pub mod files;
pub mod finding;
pub mod job;
pub mod liveness;
mod names;
pub mod node;
pub mod pattern;
mod placement;
pub mod preview;
mod quota;
mod refusal;
pub mod spelling;
pub mod template;
pub mod time;
pub mod world;

use std::{path::PathBuf, time::Duration};

pub use self::placement::rules::{Attribute, RuleError, Rules};
use self::{action::Action, finding::Finding, time::Moment};
use crate::api::Ranges;

/// The operator's choices that decisions depend on.
#[derive(Clone, Debug)]
pub struct Settings {
    pub binding: Binding,
    /// How long a host that still answers may leave its lease unrenewed.
    pub max_silence: Duration,
    /// How long a pod stays Terminating on a Down node, holding its host ports and volumes.
    pub terminating_retention: Duration,
    pub dynamic_ports: Ranges,
    /// Host paths that hold the same data on every node.
    pub shared_paths: Vec<PathBuf>,
}

/// How a pod gets onto the node that Drover chose.
#[derive(Clone, Copy, Debug, Eq, PartialEq, clap::ValueEnum)]
pub enum Binding {
    /// Set `nodeName`, unless the pod needs kube-scheduler
    Direct,
    /// Pin every pod with node affinity, and let kube-scheduler bind it
    Scheduler,
}

/// What to write now, and when the same inputs would lead to a different answer.
#[derive(Debug, Default)]
pub struct Plan {
    pub actions: Vec<Action>,
    pub wake: Option<Moment>,
    /// The outcome depends on room or on nodes, so any change to those calls for a new plan.
    pub needs_room: bool,
    /// There was more to create than this plan was allowed.
    pub truncated: bool,
    /// What the Jobs that depend on this subject are to be told. `None` while that is not known.
    pub finding: Option<Finding>,
}
