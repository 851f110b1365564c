//! Every decision that Drover makes. Nothing here has a client, a clock or a source of entropy.
//!
//! Data goes one way: [`observe`] fills the [`world`], the planners read it, and [`writes`] come out. The
//! [`engine`] runs them all, and planning a settled world again gives no write.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod catalog;
pub mod condition;
pub mod election;
pub mod engine;
pub mod files;
pub mod job;
pub mod liveness;
pub mod object;
pub mod observe;
pub mod placement;
pub mod preview;
pub mod spec;
pub mod task_env;
pub mod time;
pub mod world;
pub mod writes;

use std::{path::PathBuf, time::Duration};

use drover_api::Ranges;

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
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Binding {
    /// Set `nodeName`, unless the pod needs kube-scheduler
    Direct,
    /// Pin every pod with node affinity, and let kube-scheduler bind it
    Scheduler,
}
