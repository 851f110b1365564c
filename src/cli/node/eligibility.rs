//! `drover node eligibility`.

use drover_ops::{Session, node};

use crate::cli::{Error, Exit, output};

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("choice").required(true))]
pub struct Args {
    /// The node's name
    node: String,

    /// Let the node take new work
    #[arg(long, group = "choice")]
    enable: bool,

    /// Keep new work off the node; what runs there stays
    #[arg(long, group = "choice")]
    disable: bool,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let name = &args.node;
    let node = node::set_eligible(session, name, args.enable).await?;
    output::print(if !args.enable {
        format!("Node {name} is ineligible: it takes no new work.")
    } else if node.spec.drain.is_some() {
        format!("Node {name} is eligible, but takes no work until `drover node drain --disable {name}`.")
    } else {
        format!("Node {name} is eligible.")
    })?;
    Ok(Exit::Success)
}
