//! `drover job release`: lets instances leave the node that holds their data.

use drover_ops::{
    Session,
    job::{self, Release},
};

use crate::cli::{Error, Exit, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_name = "JOB")]
    name: String,

    /// The instances' group; may be left out if only one has data on nodes
    #[arg(long, value_name = "GROUP")]
    group: Option<String>,

    /// An instance that is to start again without its data; may be repeated
    #[arg(long = "index", value_name = "NUMBER", required = true)]
    indexes: Vec<u16>,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let Release { group, left_behind, .. } =
        job::release(session, &args.name, args.group.as_deref(), &args.indexes).await?;
    for (index, node) in left_behind {
        output::print(format!(
            "{}: instance {index} of group {group} is released; its data is left behind on node {node}",
            args.name
        ))?;
    }
    Ok(Exit::Success)
}
