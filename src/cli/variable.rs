//! `drover var`: the variables that templates read with `nomadVar`.

use std::{collections::BTreeMap, path::Path};

use drover_ops::variable::{self, Variable};

use super::{
    Connect, Error, Everywhere, Exit, input,
    output::{self, Line, Output, Page, Table},
};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Create a variable, or with --force or --check-index replace all of its items
    Put {
        path: String,
        /// A value that starts with @ is read from that file, and - from standard input
        #[arg(required = true, value_name = "KEY=VALUE")]
        items: Vec<String>,
        /// Replace the variable if it exists
        #[arg(long, conflicts_with = "check_index")]
        force: bool,
        /// Replace it only if it still has this index, which `var get` shows
        #[arg(long, value_name = "INDEX")]
        check_index: Option<u64>,
    },
    /// Show a variable with its values
    Get {
        path: String,
        /// Print only this item's value, as it is
        #[arg(long, value_name = "KEY")]
        item: Option<String>,
        #[command(flatten)]
        output: Output,
    },
    /// List the variables' paths, without their values
    List {
        #[arg(default_value = "")]
        prefix: String,
        #[command(flatten)]
        everywhere: Everywhere,
        #[command(flatten)]
        output: Output,
    },
    /// Delete a variable
    Purge {
        path: String,
        /// Only if it still has this index
        #[arg(long, value_name = "INDEX")]
        check_index: Option<u64>,
    },
}

pub async fn run(command: Command, connect: &Connect) -> Result<Exit, Error> {
    match command {
        Command::Put { path, items, force, check_index } => {
            let (items, expected) = (read_items(&items)?, check_index.or((!force).then_some(0)));
            match variable::put(&connect.open().await?, &path, &items, expected).await {
                Err(variable::Error::Conflict { .. }) if check_index.is_none() => {
                    return Err(Error::new(format!(
                        "variable {path} exists: --force replaces all of its items"
                    )));
                }
                stored => output::announce(format!("{path}: stored, with the index {}", stored?.index)),
            }
        }
        Command::Get { path, item, output } => {
            let variable = variable::get(&connect.open().await?, &path).await?;
            match item.map(|key| variable.items.get(&key).ok_or(key)) {
                Some(Ok(value)) => output::write(value.as_bytes())?,
                Some(Err(key)) => return Err(Error::new(format!("variable {path} has no item {key}"))),
                None => output.show(&variable, draw)?,
            }
        }
        Command::List { prefix, everywhere, output } => {
            let (session, namespace) = connect.open_list(everywhere).await?;
            let mut all = variable::list(&session, namespace.as_deref(), &prefix).await?;
            all.iter_mut().for_each(|variable| variable.items.clear());
            output.show(&all[..], |all| list(all).into())?;
            output.note_if_empty(&all, "variables", namespace.as_deref());
        }
        Command::Purge { path, check_index } => {
            variable::purge(&connect.open().await?, &path, check_index).await?;
            output::announce(format!("{path}: purged"));
        }
    }
    Ok(Exit::Success)
}

/// No message quotes an argument, which may be a password.
fn read_items(arguments: &[String]) -> Result<BTreeMap<String, String>, Error> {
    let mut items = BTreeMap::new();
    for argument in arguments {
        let (key, value) =
            argument.split_once('=').ok_or_else(|| Error::new("each item must be KEY=VALUE"))?;
        let value = match value.strip_prefix('@').or((value == "-").then_some(value)) {
            Some(file) => String::from_utf8(input::read(Path::new(file))?)
                .map_err(|_| Error::new(format!("the value of {key} is not UTF-8 text")))?,
            None => value.to_owned(),
        };
        items.insert(key.to_owned(), value);
    }
    Ok(items)
}

fn list(all: &[Variable]) -> Table {
    let mut table = Table::new(["NAMESPACE", "PATH", "INDEX"]);
    for variable in all {
        table.row([
            Line::plain(&variable.namespace),
            Line::plain(&variable.path),
            Line::plain(variable.index),
        ]);
    }
    table
}

fn draw(variable: &Variable) -> Page {
    let (mut page, mut items) = (Page::default(), Page::default());
    items.fields(variable.items.iter().map(|(key, value)| (key.as_str(), Line::plain(value))));
    page.fields([
        ("Path", Line::plain(&variable.path)),
        ("Namespace", Line::plain(&variable.namespace)),
        ("Index", Line::plain(variable.index)),
    ]);
    page.section("Items", items);
    page
}
