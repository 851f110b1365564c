//! `drover alloc exec`.

use std::{
    convert::{Infallible, identity},
    future::pending,
    io::{self, IsTerminal},
};

use drover_ops::{
    Session,
    alloc::{self, ExecOptions, Input},
};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::mpsc::{self, Sender},
};

use super::{
    FilterFlags, NAMING, find,
    terminal::{self, RawMode},
};
use crate::cli::{Error, Exit};

/// As a shell reports a process that SIGTERM ended.
const TERMINATED: u8 = 128 + 15;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(help = NAMING)]
    alloc: String,

    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,

    /// The task, if there is more than one main task
    #[arg(long, value_name = "TASK")]
    task: Option<String>,

    #[command(flatten)]
    filter: FilterFlags,

    /// Pass standard input on [default: true]
    #[arg(short = 'i', long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    stdin: Option<bool>,

    /// Give the command a terminal [default: if standard input and output are one]
    #[arg(short, long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true")]
    tty: Option<bool>,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let stdin = args.stdin.unwrap_or(true);
    let is_typed = stdin && io::stdin().is_terminal();
    let tty = args.tty.unwrap_or(is_typed && io::stdout().is_terminal());
    if tty && !is_typed {
        return Err(Error::new("--tty needs a terminal on standard input"));
    }
    let found = find(session, args.filter.selector(args.alloc), args.task.as_deref()).await?;
    let options = ExecOptions { task: args.task, command: args.command, stdin, tty };
    let process = alloc::exec(session, &found, options).await?;

    let listen = |kind| signal(kind).map_err(|error| Error::new(format!("cannot handle signals: {error}")));
    let (resized, mut terminated) = (listen(SignalKind::window_change())?, listen(SignalKind::terminate())?);
    let _raw = tty.then(RawMode::enter).transpose()?;
    let (sender, input) = mpsc::channel(1);
    let attached = terminal::print_output(|output| process.attach(stdin.then_some(input), output), identity);
    tokio::select! {
        status = attached => Ok(exit(status?)),
        Err(error) = forward_input(sender, tty.then_some(resized)), if stdin => Err(error),
        // Returning, and not dying, gives the user their terminal back.
        _ = terminated.recv() => Ok(Exit::Code(TERMINATED)),
    }
}

/// Passes on standard input, and with `resized` the terminal's size. It returns only an error.
async fn forward_input(input: Sender<Input>, mut resized: Option<Signal>) -> Result<Infallible, Error> {
    let (mut pieces, mut last_size) = (terminal::stdin(), None);
    loop {
        let size = resized.as_ref().and_then(|_| terminal::size());
        let item = if let Some((columns, rows)) = size
            && size != last_size
        {
            last_size = size;
            Input::Resize { columns, rows }
        } else {
            let piece = tokio::select! {
                piece = pieces.recv() => piece,
                Some(()) = async { resized.as_mut()?.recv().await } => continue,
            };
            let Some(piece) = piece else { break };
            Input::Stdin(piece.map_err(|error| Error::new(format!("cannot read standard input: {error}")))?)
        };
        if input.send(item).await.is_err() {
            break;
        }
    }
    drop(input);
    pending().await
}

fn exit(status: i64) -> Exit {
    Exit::Code(status.try_into().unwrap_or(u8::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_that_fits_no_exit_code_is_still_a_failure() {
        assert_eq!([7, 256, -1].map(exit), [7, 255, 255].map(Exit::Code));
    }
}
