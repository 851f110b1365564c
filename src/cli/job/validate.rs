//! `drover job validate`: what can be said of a file without a cluster.

use super::files::Files;
use crate::cli::{
    Connect, Error, Exit,
    output::{self, Page},
};

pub const LIMITS: &str = "\
This checks syntax, field names, types and limits, and placement rules, cron lines and file templates.
Only the API server checks the rules that tie one field to another (such as that a service names one of
its group's ports), what may change in an existing Job, and whether the pods are valid and allowed.
`drover job plan` asks manifest, and writes nothing.";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
}

pub fn run(args: &Args, connect: &Connect) -> Result<Exit, Error> {
    let manifests = args.files.check(connect)?;
    output::print(Page::from_iter(
        manifests.iter().map(|manifest| format!("{}: passes the offline checks", manifest.name())),
    ))?;
    Ok(Exit::Success)
}
