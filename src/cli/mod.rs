//! The commands. A failure is reported once, here, as one line.

mod catalog;
mod controller;
mod crds;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs Nomad-style jobs on Kubernetes, and replaces a dead node's work in seconds
#[derive(Debug, Parser)]
#[command(name = "drover", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run the controller
    Controller(Box<controller::Args>),
    /// Print the CustomResourceDefinitions
    Crds(crds::Args),
}

/// Runs the command in the process's arguments.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Controller(args) => controller::run(*args).map_err(|error| error.to_string()),
        Command::Crds(args) => crds::run(&args).map_err(|error| error.to_string()),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("drover: {}", message.split_whitespace().collect::<Vec<_>>().join(" "));
            ExitCode::FAILURE
        }
    }
}
