//! `drover alloc logs`.

use std::io::{self, IsTerminal};

use drover_api::GoDuration;
use drover_ops::{
    Session,
    alloc::{self, LogOptions},
};

use super::{FilterFlags, NAMING, find, terminal};
use crate::cli::{
    Error, Exit,
    output::{self, Line},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(help = NAMING)]
    alloc: String,

    /// The task, if there is more than one main task
    #[arg(value_name = "TASK", conflicts_with = "task")]
    named_task: Option<String>,

    /// The same as [TASK]
    #[arg(long, value_name = "TASK")]
    task: Option<String>,

    #[command(flatten)]
    filter: FilterFlags,

    /// Go on printing as the task writes
    #[arg(short, long)]
    follow: bool,

    /// Start with the last so many lines
    #[arg(long, value_name = "LINES")]
    tail: Option<u32>,

    /// Start this long ago
    #[arg(long, value_name = "DURATION")]
    since: Option<GoDuration>,

    /// Print the log of the task's run before its last restart
    #[arg(short, long)]
    previous: bool,

    /// Put the time before each line
    #[arg(long)]
    timestamps: bool,

    /// Let control characters, such as colours, through to a terminal
    #[arg(long)]
    raw: bool,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let task = args.task.or(args.named_task);
    let found = find(session, args.filter.selector(args.alloc), task.as_deref()).await?;
    // A file or a pipe gets the task's own bytes.
    let escape = !args.raw && io::stdout().is_terminal();
    let options = LogOptions {
        task,
        follow: args.follow,
        tail: args.tail,
        since: args.since.map(|since| since.0),
        previous: args.previous,
        timestamps: args.timestamps,
        by_line: escape,
    };
    let log = alloc::logs(session, &found, options).await?;
    if let Some(cause) = &found.alloc.message
        && found.alloc.status.has_ended()
    {
        output::note(format!("Allocation {} failed: {cause}", found.alloc.name));
    }
    let encode = |piece: Vec<u8>| if escape { escaped(&piece).into_bytes() } else { piece };
    terminal::print_output(|output| log.read(output), encode).await?;
    Ok(Exit::Success)
}

/// Tabs and the line's end are layout, and stay.
fn escaped(line: &[u8]) -> String {
    let text = String::from_utf8_lossy(line);
    let (text, end) = match text.strip_suffix('\n') {
        Some(text) => (text.strip_suffix('\r').unwrap_or(text), "\n"),
        None => (&*text, ""),
    };
    text.split('\t').map(|cell| Line::plain(cell).to_string()).collect::<Vec<_>>().join("\t") + end
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_cannot_drive_the_terminal() {
        assert_eq!(escaped(b"a\tb\x1b]0;x\x07\rc\xff\r\n"), "a\tb\\u{1b}]0;x\\u{7}\\rc\u{fffd}\n");
    }
}
