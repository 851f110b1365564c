//! `drover credential-plugin`, which is hidden: runs a kubeconfig's credential plugin under a deadline.
//!
//! kube runs a plugin whenever it needs a token, waits for it without limit and cannot end it. So the
//! configuration that it is given names this command, with the plugin's own as its arguments.

use std::{
    env,
    io::{self, IsTerminal},
    process::Stdio,
};

use drover_api::GoDuration;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;

use super::{Error, Exit, output};

const EXEC_INFO: &str = "KUBERNETES_EXEC_INFO";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(long)]
    deadline: GoDuration,

    /// Someone is at the terminal, so the plugin stays in the foreground
    #[arg(long)]
    attended: bool,

    /// The plugin may read standard input, if that is a terminal
    #[arg(long)]
    interactive: bool,

    program: String,
    arguments: Vec<String>,
}

pub async fn run(args: Args) -> Result<Exit, Error> {
    let failure = |problem: String| Error::new(format!("the credential plugin {} {problem}", args.program));
    // Other input is a manifest or a payload, and what the plugin read of it would be lost.
    let is_interactive = args.interactive && io::stdin().is_terminal();
    let mut command = tokio::process::Command::new(&args.program);
    command.args(&args.arguments).stdout(Stdio::piped()).kill_on_drop(true);
    if !is_interactive {
        command.stdin(Stdio::null());
    }
    if !args.attended {
        command.process_group(0);
    }
    let mut info: Value = serde_json::from_str(&env::var(EXEC_INFO).unwrap_or_default())?;
    if let Some(interactive) = info.pointer_mut("/spec/interactive") {
        *interactive = is_interactive.into();
    }
    let child = command.env(EXEC_INFO, info.to_string()).spawn();
    let child = child.map_err(|error| failure(format!("cannot be started: {error}")))?;
    let group = child.id().filter(|_| !args.attended).and_then(|id| Pid::from_raw(id.try_into().ok()?));
    match tokio::time::timeout(args.deadline.0, child.wait_with_output()).await {
        Ok(Ok(ended)) if ended.status.success() => output::write(&ended.stdout).map(|()| Exit::Success),
        Ok(Ok(ended)) => Err(failure(format!("failed ({})", ended.status))),
        Ok(Err(error)) => Err(failure(format!("cannot be read: {error}"))),
        Err(_) => {
            // A script's children would keep standard error open, and whoever reads that waiting.
            if let Some(group) = group {
                let _ = kill_process_group(group, Signal::KILL);
            }
            Err(failure(format!("gave no answer within {}, and was ended", args.deadline)))
        }
    }
}
