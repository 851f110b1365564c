//! `drover job`: run a Job from a file, look at it, and change it.

mod deployment;
mod diff;
mod dispatch;
mod files;
mod history;
mod inspect;
mod launch;
mod plan;
mod rebalance;
mod release;
mod restart;
mod run;
mod scale;
mod status;
mod stop;
mod validate;
pub mod wait;

use super::{Connect, Error, Exit, import};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Create or update the Jobs in manifests or Nomad job files, and wait for the outcome
    #[command(after_help = wait::EXIT_CODES)]
    Run(run::Args),
    /// Show what `run` would change, create, replace and stop, and change nothing
    #[command(after_help = plan::EXIT_CODES)]
    Plan(plan::Args),
    /// Check manifests or Nomad job files, without a cluster
    #[command(after_help = validate::LIMITS)]
    Validate(validate::Args),
    /// Translate a Nomad job file to a manifest, without a cluster
    Import(import::Args),
    /// List the Jobs, or show one with its allocations and why it waits or has failed
    Status(status::Args),
    /// Stop a Job's allocations and keep the Job, or with --purge delete it
    #[command(after_help = wait::EXIT_CODES)]
    Stop(stop::Args),
    /// Let a stopped Job run again
    #[command(after_help = wait::EXIT_CODES)]
    Start(launch::Args),
    /// Print a Job's manifest, or the file that it was submitted as
    Inspect(inspect::Args),
    /// Steer a periodic Job
    #[command(subcommand)]
    Periodic(launch::Periodic),
    /// Set the count of a Job's group
    #[command(after_help = wait::EXIT_CODES, allow_missing_positional = true)]
    Scale(scale::Args),
    /// Replace a Job's allocations, each once the last is healthy
    #[command(after_help = wait::EXIT_CODES)]
    Restart(restart::Args),
    /// Move allocations to restore a Job's spreads and affinities, and leave the rest alone
    #[command(after_help = wait::EXIT_CODES)]
    Rebalance(rebalance::Args),
    /// Let instances leave the node that holds their data, and start again without it
    Release(release::Args),
    /// List a Job's versions, and how the rollout of each ended
    History(history::Args),
    /// Run an earlier version, until the Job's spec changes or its file is run again
    #[command(after_help = wait::EXIT_CODES)]
    Revert(deployment::Revert),
    /// Promote healthy canaries, so that the update goes on
    #[command(after_help = wait::EXIT_CODES)]
    Promote(deployment::Promote),
    /// Start one run of a parameterized Job
    #[command(after_help = wait::EXIT_CODES)]
    Dispatch(dispatch::Args),
}

pub async fn run(args: Args, connect: &Connect) -> Result<Exit, Error> {
    match args.command {
        Command::Run(args) => run::run(args, connect).await,
        Command::Plan(args) => plan::run(args, connect).await,
        Command::Validate(args) => validate::run(&args, connect),
        Command::Import(args) => import::run(&args, connect).map(|()| Exit::Success),
        Command::Status(args) => status::run(args, connect).await,
        Command::Stop(args) => stop::run(args, &connect.open().await?).await,
        Command::Start(args) => launch::start(args, &connect.open().await?).await,
        Command::Inspect(args) => inspect::run(args, &connect.open().await?).await,
        Command::Periodic(launch::Periodic::Force(args)) => launch::force(args, &connect.open().await?).await,
        Command::Scale(args) => scale::run(args, &connect.open().await?).await,
        Command::Restart(args) => restart::run(args, &connect.open().await?).await,
        Command::Rebalance(args) => rebalance::run(args, &connect.open().await?).await,
        Command::Release(args) => release::run(args, &connect.open().await?).await,
        Command::History(args) => history::run(args, &connect.open().await?).await,
        Command::Revert(args) => deployment::revert(args, &connect.open().await?).await,
        Command::Promote(args) => deployment::promote(args, &connect.open().await?).await,
        Command::Dispatch(args) => dispatch::run(args, &connect.open().await?).await,
    }
}
