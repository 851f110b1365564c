//! The command line, run as a user runs it: the real binary, with a kubeconfig.

mod connecting;
pub mod containers;
mod defaults;
mod jobs;
mod operating;
mod proxy;

use std::{
    ffi::OsStr,
    fmt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use drover_lab::eventually;
use serde_json::Value;
use tokio::io::AsyncWriteExt;

use crate::harness::{Cluster, DROVER, PATIENCE};

/// Someone at a shell.
pub struct User<'a> {
    cluster: &'a Cluster,
    kubeconfig: PathBuf,
}

impl Cluster {
    pub fn admin(&self) -> User<'_> {
        self.user(self.kubeconfig())
    }

    /// A user with this kubeconfig, such as a gateway's.
    pub fn user(&self, kubeconfig: &Path) -> User<'_> {
        User { cluster: self, kubeconfig: kubeconfig.to_owned() }
    }
}

impl User<'_> {
    /// Runs `drover` on a line whose arguments hold no spaces.
    pub async fn run(&self, line: &str) -> Ran {
        self.run_with(&line.split_whitespace().collect::<Vec<_>>(), "").await
    }

    pub async fn run_with(&self, args: &[&str], stdin: &str) -> Ran {
        let mut command = self.command(DROVER);
        command.args(args);
        Ran::of(command, stdin).await
    }

    /// What a read prints with `-o json`.
    pub async fn json(&self, line: &str) -> Value {
        let ran = self.run(&format!("{line} -o json")).await;
        serde_json::from_str(&ran.exits(0).stdout).unwrap_or_else(|error| panic!("{error}: {ran}"))
    }

    /// Repeats a read until it succeeds and prints all of these.
    pub async fn until_prints(&self, line: &str, fragments: &[&str]) -> Ran {
        eventually(&format!("`drover {line}` prints {fragments:?}"), PATIENCE, async || {
            let ran = self.run(line).await;
            anyhow::ensure!(ran.code == Some(0) && ran.has(fragments), "{ran}");
            Ok(ran)
        })
        .await
    }

    /// Runs a line of shell, in which `$DROVER` is the binary.
    pub async fn shell(&self, script: &str) -> Ran {
        let mut command = self.command("sh");
        command.args(["-c", script]).env("DROVER", DROVER);
        Ran::of(command, "").await
    }

    /// The same on a terminal of its own, whose screen becomes standard output.
    pub async fn on_terminal(&self, script: &str) -> Ran {
        let mut command = self.command("script");
        command.args(["--quiet", "--return", "--command", script, "/dev/null"]);
        command.env("DROVER", DROVER).env("SHELL", "/bin/sh");
        Ran::until_end(command, None).await
    }

    /// Any program, with this user's kubeconfig.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = if self.cluster.is_real() && self.kubeconfig == self.cluster.kubeconfig() {
            // The administrator's kubeconfig is for the test's own network, where kubectl runs too.
            let mut outside = self.cluster.command(self.cluster.tools().path("nsenter"));
            outside.args(["--net", "--target", &std::process::id().to_string(), "--"]).arg(program);
            outside
        } else {
            self.cluster.command(program)
        };
        command.env("KUBECONFIG", &self.kubeconfig).env_remove("NO_COLOR").env("TERM", "xterm");
        command
    }
}

/// A command that has ended.
pub struct Ran {
    command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Runs the command to its end. It is killed if the future is dropped.
    pub async fn of(command: Command, stdin: &str) -> Self {
        Self::until_end(command, Some(stdin)).await
    }

    /// With no input, standard input stays open and silent, as a keyboard does.
    async fn until_end(command: Command, stdin: Option<&str>) -> Self {
        let line = format!("{:?}", command.get_args().collect::<Vec<_>>());
        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().expect("the command should start");
        let mut input = child.stdin.take().unwrap();
        // A command is free to leave its input unread.
        let feed = async move {
            let _ = input.write_all(stdin.unwrap_or_default().as_bytes()).await;
            stdin.is_none().then_some(input)
        };
        let ended =
            tokio::time::timeout(3 * PATIENCE, async { tokio::join!(feed, child.wait_with_output()).1 });
        let output = ended.await.unwrap_or_else(|_| panic!("{line} hangs")).unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            command: line,
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    /// Standard output has all of these, once each run of spaces in it is made one.
    #[track_caller]
    pub fn prints(&self, fragments: &[&str]) -> &Self {
        assert!(self.has(fragments), "expected {fragments:?} of {self}");
        self
    }

    /// The command exited with 1, and its one line on standard error has all of these.
    #[track_caller]
    pub fn fails(&self, fragments: &[&str]) {
        let says_all = fragments.iter().all(|fragment| self.stderr.contains(fragment));
        assert!(says_all && self.exits(1).stderr.lines().count() == 1, "expected {fragments:?} of {self}");
    }

    fn has(&self, fragments: &[&str]) -> bool {
        let words: Vec<_> = self.stdout.split(' ').filter(|word| !word.is_empty()).collect();
        let text = words.join(" ");
        fragments.iter().all(|fragment| text.contains(fragment))
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, which exited with {:?}:\n{}{}", self.command, self.code, self.stdout, self.stderr)
    }
}
