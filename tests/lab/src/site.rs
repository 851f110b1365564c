//! The ground that a lab stands on: its directory, its process group and its background tasks.
//!
//! Every process of a lab joins one process group. A janitor outside that group waits on a pipe from
//! us, and clears the site when the pipe closes. The kernel closes it however we end, so a normal
//! exit, a panic, Ctrl-C and SIGKILL all take the same path.

use std::{
    env,
    ffi::OsStr,
    fs::{self, DirBuilder, File},
    io::Write,
    os::unix::{fs::DirBuilderExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
};

use anyhow::{Context, Result, ensure};
use tokio::{
    io::AsyncWriteExt,
    runtime::{Handle, Runtime},
};

use crate::{
    checkout,
    network::Network,
    pki::random_hex,
    process::Process,
    tools::{Tools, search_path},
    wait::{retry, secs},
};

/// Settings of the caller's that would lead a lab's programs to another cluster.
const FOREIGN_VARIABLES: &[&str] = &[
    "KUBECONFIG",
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "http_proxy",
    "https_proxy",
];

/// Owns a site. Dropping it clears the site, and waits until that is done.
pub(crate) struct Janitor {
    dir: PathBuf,
    script: Child,
    /// Leads the process group, so that its id is not reused, and holds a real lab's network namespace.
    anchor: Option<Child>,
    /// The lab's own, so that nodes keep renewing while a test blocks its thread.
    runtime: Option<Runtime>,
    /// False once another site has the logs to print and keep.
    shows_logs: bool,
}

pub(crate) struct Site {
    pub name: String,
    pub dir: PathBuf,
    pub tools: Tools,
    pub network: Network,
    pub runtime: Handle,
    group: i32,
}

impl Site {
    /// An `isolated` site has a network namespace of its own, with no route out.
    pub async fn open(tools: Tools, isolated: bool) -> Result<(Self, Janitor)> {
        let name = format!("drover-lab-{}", random_hex(4));
        let dir = env::temp_dir().canonicalize()?.join(&name);
        DirBuilder::new()
            .mode(0o700)
            .create(&dir)
            .with_context(|| format!("cannot create {}", dir.display()))?;
        let script = silent("sh")
            .args(["-c", include_str!("janitor.sh"), "janitor"])
            .arg(&dir)
            .stdin(Stdio::piped())
            .spawn()?;
        let mut janitor = Janitor { dir: dir.clone(), script, anchor: None, runtime: None, shows_logs: true };
        fs::create_dir(dir.join("logs"))?;

        let mut anchor = if isolated { silent(tools.path("unshare")) } else { silent("sleep") };
        if isolated {
            anchor.args(["--net", "sleep"]);
        }
        let group = janitor.anchor.insert(anchor.arg("2147483647").spawn()?).id();
        writeln!(janitor.script.stdin.as_ref().context("the janitor has no input")?, "{group}")?;

        let network = if isolated {
            retry("a new network namespace", secs(10), async || Network::held_by(group)).await?
        } else {
            Network::of_host()?
        };
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("lab")
            .enable_all()
            .build()?;
        let runtime = janitor.runtime.insert(runtime).handle().clone();
        Ok((Self { name, dir, tools, network, runtime, group: group.try_into()? }, janitor))
    }

    /// Writes a file at a path below the lab's directory, and returns its full path.
    pub fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&self.dir))?;
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// A command that runs on the host's network, and ends with the lab.
    pub fn host_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.process_group(self.group).stdin(Stdio::null());
        command.env("PATH", env::join_paths(search_path()).unwrap_or_default());
        // Trades some memory for less time in Go's garbage collector, which dominates start-up.
        command.env("GOGC", "400");
        for variable in FOREIGN_VARIABLES {
            command.env_remove(variable);
        }
        command
    }

    /// A command that runs on the lab's network, and ends with the lab.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        if !self.network.is_isolated() {
            return self.host_command(program);
        }
        let mut command = self.host_command(self.tools.path("nsenter"));
        command.args(["--net", "--target", &self.group.to_string(), "--"]).arg(program);
        command
    }

    pub fn log_path(&self, name: &str) -> PathBuf {
        self.dir.join("logs").join(format!("{name}.log"))
    }

    /// Starts a command, with its output added to the log of this name.
    pub fn spawn(&self, name: &str, mut command: Command) -> Result<Process> {
        let path = self.log_path(name);
        let log = File::options().create(true).append(true).open(&path)?;
        let child = command.stdout(log.try_clone()?).stderr(log).spawn();
        Ok(Process::new(child.with_context(|| format!("cannot run {command:?}"))?, path))
    }
}

/// Runs a command to its end. Returns its standard output, or an error that quotes its standard error.
pub(crate) async fn output(command: Command, input: &str) -> Result<String> {
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let program =
        Path::new(command.as_std().get_program()).file_name().unwrap_or_default().display().to_string();
    let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
    let mut stdin = child.stdin.take().context("no standard input")?;
    // A command that fails before it has read everything says why itself.
    let (_, output) =
        tokio::join!(async move { stdin.write_all(input.as_bytes()).await }, child.wait_with_output());
    let output = output?;
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let complaint = if output.stderr.is_empty() {
        stdout.as_str().into()
    } else {
        String::from_utf8_lossy(&output.stderr)
    };
    ensure!(output.status.success(), "{program} failed ({}): {}", output.status, complaint.trim());
    Ok(stdout)
}

/// A command in a new process group, out of the reach of the terminal's Ctrl-C.
fn silent(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

impl Janitor {
    /// Prints the end of each log: more of the programs under test, less of the cluster's.
    pub fn print_logs(&self) {
        for path in self.logs() {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            let length = if name.starts_with("cluster-") { 8 } else { 60 };
            let text = String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
            let lines: Vec<_> = text.lines().collect();
            eprintln!("--- the end of {name}.log ---");
            for line in &lines[lines.len().saturating_sub(length)..] {
                eprintln!("{line:.400}");
            }
        }
    }

    /// Empties the logs, and makes what is written to them from now on part of another site's.
    pub fn hand_logs_to(&mut self, site: &Site) -> Result<()> {
        self.shows_logs = false;
        for path in self.logs() {
            File::create(&path)?;
            fs::hard_link(&path, site.dir.join("logs").join(path.file_name().unwrap_or_default()))?;
        }
        Ok(())
    }

    fn logs(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.dir.join("logs")).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }

    /// Only their place is printed, so that one test's logs do not bury the next one's failure.
    fn keep_logs(&self, parent: Option<PathBuf>) -> Result<()> {
        let parent = parent.map_or_else(|| checkout::target_dir("lab-logs"), Ok)?;
        // The test runner names each thread after its test.
        let test = thread::current().name().unwrap_or_default().replace("::", ".");
        let target = parent.join(test).join(self.dir.file_name().unwrap_or_default());
        fs::create_dir_all(&target)?;
        for path in self.logs() {
            fs::copy(&path, target.join(path.file_name().unwrap_or_default()))?;
        }
        eprintln!("The lab's logs are in {}", target.display());
        Ok(())
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
        let chosen = env::var_os("DROVER_LAB_LOGS");
        if self.shows_logs
            && (thread::panicking() || chosen.is_some())
            && let Err(error) = self.keep_logs(chosen.map(PathBuf::from))
        {
            eprintln!("cannot keep the lab's logs: {error:#}");
        }
        // Waiting closes the pipe first.
        let _ = self.script.wait();
        if let Some(anchor) = &mut self.anchor {
            let _ = anchor.kill();
            let _ = anchor.wait();
        }
    }
}
