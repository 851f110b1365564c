//! `drover job stop`: suspends Jobs, and with `--purge` then deletes them.

use drover_ops::{
    Session,
    job::{self, Submitted, display_name},
};

use super::wait::Wait;
use crate::cli::{Error, Exit, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(required = true, value_name = "JOB")]
    names: Vec<String>,

    /// Also delete the Job, with its versions and its pods' logs. Runs that are in progress finish
    #[arg(long)]
    purge: bool,

    #[command(flatten)]
    wait: Wait,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let submitted =
        job::stop(session, &args.names, |name| output::announce(format!("{name}: stopping"))).await?;
    let exit = args.wait.follow(session, &submitted).await?;
    if !args.purge {
        return Ok(exit);
    }
    for Submitted { job, .. } in submitted {
        let on_spared =
            |run: &str| output::announce(format!("{run}: this run is in progress, and is left to finish"));
        job::purge(session, &job, on_spared).await?;
        let name = display_name(&job);
        output::announce(format!("{name}: purged"));
        for group in job.status.iter().flat_map(|status| &status.groups) {
            for home in &group.homes {
                let (group, node) = (&group.name, &home.node);
                output::announce(format!("{name}: the data of group {group} is left behind on node {node}"));
            }
        }
    }
    Ok(Exit::Success)
}
