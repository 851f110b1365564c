//! `drover job rebalance`: shows the moves that restore a Job's spreads and affinities, and makes them.

use drover_core::preview::Move;
use drover_ops::{
    Session,
    job::{self, MOST_MOVES, RunOptions},
};

use super::wait::Wait;
use crate::cli::{
    Error, Exit,
    output::{self, Line, Page, Table, count},
    placement::ControllerFlags,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_name = "JOB")]
    name: String,

    /// Show the moves, and make none
    #[arg(long)]
    dry_run: bool,

    /// Call off the moves that have not been made yet
    #[arg(long, conflicts_with = "dry_run")]
    cancel: bool,

    #[command(flatten)]
    controller: ControllerFlags,

    #[command(flatten)]
    wait: Wait,
}

pub async fn run(
    Args { name, dry_run, cancel, controller, wait }: Args,
    session: &Session,
) -> Result<Exit, Error> {
    if cancel {
        let submitted = job::rebalance(session, &name, &[]).await?;
        output::announce(format!("{name}: moves called off"));
        return wait.follow(session, &[submitted]).await;
    }
    let mut moves =
        job::plan_rebalance(session, &name, &controller.into_options(RunOptions::default())).await?;
    if moves.is_empty() {
        output::print(format!("{name} is as balanced as it can be: nothing moves."))?;
        return Ok(Exit::Success);
    }
    if moves.len() > MOST_MOVES {
        output::note(format!(
            "These are the first {MOST_MOVES} of {} moves. Run this again for the rest.",
            moves.len()
        ));
        moves.truncate(MOST_MOVES);
    }
    output::print(table(&moves))?;
    if dry_run {
        return Ok(Exit::Success);
    }
    let submitted = job::rebalance(session, &name, &moves).await?;
    output::announce(format!("{name}: {} requested", count(moves.len(), "move")));
    wait.follow(session, &[submitted]).await
}

fn table(moves: &[Move]) -> Page {
    let mut table = Table::new(["GROUP", "INDEX", "ALLOCATION", "FROM", "TO"]);
    for Move { group, index, pod, from, to } in moves {
        table.row([
            Line::plain(group),
            Line::plain(index),
            Line::plain(pod),
            Line::plain(from),
            Line::plain(to),
        ]);
    }
    table.into()
}
