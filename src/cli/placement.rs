//! The controller's flags that bear on where pods go. A command that foresees placement must be given the same.

use std::path::PathBuf;

use drover_api::Ranges;
use drover_core::DEFAULT_DYNAMIC_PORTS;
use drover_ops::job::{PlanOptions, RunOptions};

use super::controller::absolute_path;

#[derive(Debug, clap::Args)]
pub struct ControllerFlags {
    /// The controller's --dynamic-ports, if it has been given any
    #[arg(long, value_name = "RANGES", default_value_t = DEFAULT_DYNAMIC_PORTS.collect())]
    dynamic_ports: Ranges,

    /// Each --shared-path that the controller has been given
    #[arg(long = "shared-path", value_name = "PATH", value_parser = absolute_path)]
    shared_paths: Vec<PathBuf>,

    /// The controller has been given --preemption
    #[arg(long)]
    preemption: bool,
}

impl ControllerFlags {
    pub fn into_options(self, run: RunOptions) -> PlanOptions {
        let Self { dynamic_ports, shared_paths, preemption } = self;
        PlanOptions { run, dynamic_ports, shared_paths, preemption }
    }
}
