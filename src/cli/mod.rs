//! The commands. A failure is reported once, here, as one line.
//!
//! A command parses its arguments, calls an operation of [`drover_ops`], and hands the result to [`output`].

mod alloc;
mod catalog;
mod completion;
mod connect;
mod controller;
mod crds;
mod credential_plugin;
mod dashes;
mod deployment;
mod doctor;
mod events;
mod import;
mod input;
mod job;
mod node;
mod outcome;
mod output;
mod placement;
mod proxy;
mod service;
mod status;
mod tasks;
#[cfg(test)]
mod tests;
mod variable;

use std::{env, path::Path, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};

use self::{
    connect::{Connect, Everywhere},
    outcome::{Error, Exit},
};

/// The commands that do not take the connection flags. The controller has a few of its own.
const UNCONNECTED: [&str; 5] = ["controller", "crds", "completion", "credential-plugin", "reach"];

/// Runs Nomad-style jobs on Kubernetes, and replaces a dead node's work in seconds
#[derive(Parser)]
#[command(name = "drover", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    connect: Connect,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Show the leader, the nodes, and what is blocked or suspect
    Status(status::Args),
    /// Run, plan, look at and steer Jobs
    Job(Box<job::Args>),
    /// Look at, drain and declare dead the nodes
    #[command(subcommand)]
    Node(node::Command),
    /// Look at, enter and stop the pods of Jobs
    #[command(subcommand)]
    Alloc(alloc::Command),
    /// Look at the service catalog
    #[command(subcommand)]
    Service(service::Command),
    /// Look at, promote, pause and fail the rollouts of Jobs
    #[command(subcommand)]
    Deployment(deployment::Command),
    /// Read and write the variables that templates find with nomadVar
    #[command(subcommand)]
    Var(variable::Command),
    /// Serve Nomad's API on this machine, with your own credentials
    Proxy(proxy::Args),
    /// Check a cluster, before Drover is installed on it or after
    #[command(after_help = doctor::EXIT_CODES)]
    Doctor(doctor::Args),
    /// Print a completion script for a shell
    Completion(completion::Args),
    /// Run the controller
    Controller(Box<controller::Args>),
    /// Print the CustomResourceDefinitions
    Crds(crds::Args),
    #[command(hide = true)]
    CredentialPlugin(credential_plugin::Args),
    #[command(name = drover_ops::doctor::REACH_COMMAND, hide = true)]
    Reach(doctor::Reach),
}

/// Runs the command in the process's arguments.
pub fn main() -> ExitCode {
    let cli = parse(grammar(), env::args_os()).unwrap_or_else(|error| error.exit());
    output::set_verbose(cli.connect.verbose);
    match run(cli.command, &cli.connect) {
        Ok(exit) => exit.into(),
        Err(Error::Closed) => ExitCode::SUCCESS,
        Err(error) => {
            let message = error.to_string();
            let lines: Vec<_> = message.split('\n').map(str::trim).filter(|line| !line.is_empty()).collect();
            output::note(format!("drover: {}", lines.join(" ")));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, connect: &Connect) -> Result<Exit, Error> {
    match command {
        Command::Status(args) => block_on(status::run(args, connect)),
        Command::Job(args) => block_on(job::run(*args, connect)),
        Command::Node(command) => block_on(node::run(command, connect)),
        Command::Alloc(command) => block_on(alloc::run(command, connect)),
        Command::Service(command) => block_on(service::run(command, connect)),
        Command::Deployment(command) => block_on(deployment::run(command, connect)),
        Command::Var(command) => block_on(variable::run(command, connect)),
        Command::Doctor(args) => block_on(doctor::run(args, connect)),
        Command::Reach(args) => block_on(doctor::reach(args)),
        Command::Proxy(args) => block_on(proxy::run(args, connect)),
        Command::CredentialPlugin(args) => block_on(credential_plugin::run(args)),
        Command::Completion(args) => completion::run(&args, grammar()),
        Command::Controller(args) => controller::run(*args).map(|()| Exit::Success).map_err(Error::new),
        Command::Crds(args) => crds::run(&args).map(|()| Exit::Success).map_err(Error::new),
    }
}

fn block_on(command: impl Future<Output = Result<Exit, Error>>) -> Result<Exit, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::new(format!("cannot start the runtime: {error}")))?;
    let result = runtime.block_on(command);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// The connection flags are global within each command that takes them, and so nowhere else. clap hands
/// their values up to the top, which has them under the same ids.
fn grammar() -> clap::Command {
    let top = Cli::command();
    let flags: Vec<_> = top.get_arguments().map(|flag| flag.clone().global(true)).collect();
    let top = top.mut_subcommands(|command| {
        if UNCONNECTED.contains(&command.get_name()) { command } else { command.args(&flags) }
    });
    let program = env::args_os().next().unwrap_or_default();
    if Path::new(&program).file_stem().is_some_and(|stem| stem == "kubectl-drover") {
        top.bin_name("kubectl drover")
    } else {
        top
    }
}

fn parse(
    mut grammar: clap::Command,
    args: impl IntoIterator<Item = impl Into<std::ffi::OsString> + Clone>,
) -> Result<Cli, clap::Error> {
    let args = dashes::double(&grammar, args.into_iter().map(Into::into));
    let matches = grammar.try_get_matches_from_mut(args)?;
    let cli = Cli::from_arg_matches(&matches)?;
    match matches.subcommand_name() {
        Some(name) if UNCONNECTED.contains(&name) && cli.connect != Connect::default() => {
            Err(grammar
                .error(ErrorKind::ArgumentConflict, format!("'{name}' takes no flags before its name")))
        }
        _ => Ok(cli),
    }
}
