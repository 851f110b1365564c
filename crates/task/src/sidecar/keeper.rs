//! Keeps a set of files current, and does to their tasks what each file's `onChange` says.
//!
//! Content that restarts a task is written in the pod's turn. The controller sends its own only then. What the pod
//! renders is held back here, until the controller has granted a turn for it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use drover_api::{
    File, OnChange, OnNewToken, Script, Signal, build,
    sidecar::{FilePlan, POD_ADDRESS_VARIABLE, Plan, Restarts, TaskPlan, paths},
};
use sha2::{Digest, Sha256};

use super::{
    TICK, owned_by,
    renderer::{Renderer, Rendering, Sources},
    reports::Status,
    rewrite::{Followup, Rewrite, Turn},
    variables_of,
    vault::Vault,
    volumes::{self, Attributes},
};
use crate::{
    expand::Variables,
    order::{Order, Run},
    task_directory::{TaskDirectory, VARIABLES},
    uptime::{Uptime, uptime},
};

const SCRIPT_TIMEOUT: Duration = Duration::from_secs(5);
/// A task's listener starts just after the task, which may have read the old file by then.
const LISTENER_DELAY: Duration = Duration::from_secs(2);
const TOKEN_NAME: &str = "the Vault token";

pub struct Keeper<'a> {
    plan: &'a Plan,
    files: Vec<Kept>,
    /// Set for the files that the pod renders, which are all of one task.
    own: Option<OwnSources<'a>>,
    /// The turns that the pod had had at the last step.
    turns: u32,
    /// The runs that the last turn is to end. All that changes until they do is covered by that turn.
    in_turn: BTreeMap<String, Run>,
    /// When the pod heard of that turn.
    turn_began: Uptime,
    /// The kubelet's last delivery, if all of that is written. It points a link at each new one.
    settled_on: Option<PathBuf>,
    /// The tasks that may have yet to restart for content that is written.
    outdated: BTreeMap<String, Rewrite>,
}

struct OwnSources<'a> {
    task: &'a TaskPlan,
    variables: Variables,
    vault: Option<Vault>,
}

struct Kept {
    plan: FilePlan,
    source: Source,
    /// Sets it apart from the pod's other files, and orders those that hold variables.
    id: String,
    /// The digest of what was last written. It is stored too, or a new start of the sidecar would undo a task's edits.
    written: Option<String>,
}

enum Source {
    Controller,
    Template(Box<Renderer>),
    Token,
}

/// What is to be done to one task. Several files that change together do each thing once.
#[derive(Default)]
struct Effects {
    signals: BTreeSet<Signal>,
    scripts: Vec<Script>,
    restart: Option<Rewrite>,
}

impl<'a> Keeper<'a> {
    /// One for all that the controller renders, and one for each task that the pod renders for.
    pub fn all(plan: &'a Plan) -> Result<Vec<Self>> {
        fs::create_dir_all(written_directory())?;
        let new = |files: Vec<Kept>, own| Self {
            plan,
            outdated: last_rewrites(&files, plan),
            files,
            own,
            turns: restarts().turns,
            in_turn: BTreeMap::new(),
            turn_began: Uptime::ZERO,
            settled_on: None,
        };
        let kept = |wanted: &dyn Fn(&FilePlan) -> bool, source: fn() -> Source| -> Vec<_> {
            let files = plan.files.iter().enumerate().filter(|(_, file)| wanted(file));
            files
                .map(|(position, file)| Kept::new(file.clone(), source(), format!("{position:03}")))
                .collect()
        };
        let mut keepers = vec![new(kept(&|file| !file.is_rendered_in_pod, || Source::Controller), None)];
        for (position, task) in plan.tasks.iter().enumerate() {
            let is_own = |file: &FilePlan| {
                file.is_rendered_in_pod && file.file.containers.first() == Some(&task.task.name)
            };
            let mut files = kept(&is_own, || Source::Template(Box::default()));
            files.extend(token_files(task));
            let vault =
                task.task.vault.as_ref().and_then(|login| Vault::new(&task.task.name, login, &plan.services));
            if vault.is_some() || !files.is_empty() {
                keepers.push(new(files, Some(OwnSources { task, variables: variables_of(position), vault })));
            }
        }
        Ok(keepers)
    }

    /// The pod's start does not wait for the files of a task that asks for them itself.
    pub fn step(&mut self, is_controller_away: bool) -> Status {
        let late = self.own.as_ref().map(|own| own.task).filter(|task| task.launch.asks_for_files);
        let Some(directory) = late.map(|task| TaskDirectory::of(&task.task.name)) else {
            return self.keep(is_controller_away);
        };
        if !directory.request_mark().exists() {
            return Status::default();
        }
        let mut status = self.keep(is_controller_away);
        if status.waiting_for.take().is_none() && !directory.files_mark().exists() {
            // The task may have put a link there.
            let marked = fs::File::create_new(directory.files_mark());
            status.report.problem = marked.err().map(|error| format!("cannot let the task start: {error}"));
        }
        status
    }

    fn keep(&mut self, is_controller_away: bool) -> Status {
        let mut status = Status::default();
        let delivery = fs::read_link(Path::new(paths::DELIVERY).join("..data")).ok();
        let is_settled = self.own.is_none() && delivery.is_some() && delivery == self.settled_on;
        if is_settled && self.outdated.is_empty() {
            return status;
        }
        let restarts = restarts();
        if std::mem::replace(&mut self.turns, restarts.turns) != restarts.turns {
            let runs = restarts.current.keys().filter_map(|task| Some((task.clone(), run_of(task)?)));
            (self.in_turn, self.turn_began) = (runs.collect(), uptime());
        }
        self.in_turn.retain(|task, _| restarts.current.contains_key(task));
        status.report.turns = restarts.turns;
        status.report.restarts = self.follow_up_rewrites(is_controller_away);
        if is_settled {
            return status;
        }
        if let Some(vault) = self.own.as_mut().and_then(|own| own.vault.as_mut()) {
            vault.keep_token();
        }
        let contents = self.contents(&mut status);
        let vault = self.own.as_ref().and_then(|own| own.vault.as_ref());
        // Credentials that no longer work are worse than a restart out of turn.
        let cannot_wait = is_controller_away && vault.is_some_and(Vault::has_replaced_expired);
        let mut effects: BTreeMap<String, Effects> = BTreeMap::new();
        for (file, content) in self.files.iter_mut().zip(contents) {
            if let Some(content) = content.filter(|content| file.is_news(content)) {
                let is_first = file.written.is_none();
                let tasks = &file.plan.file.containers;
                let has_turn = tasks
                    .iter()
                    .any(|task| self.in_turn.get(task).is_some_and(|run| run_of(task) == Some(*run)));
                let needs_turn =
                    self.own.is_some() && !is_first && file.plan.file.on_change == OnChange::RestartTask;
                let running: Vec<_> =
                    tasks.iter().filter(|task| needs_turn && run_of(task).is_some()).collect();
                if !running.is_empty() && !has_turn && !cannot_wait {
                    status.report.restarts.extend(running.into_iter().cloned());
                } else if let Err(error) = file.write(&content, self.plan) {
                    status.report.problem.get_or_insert(format!("{}: {error:#}", file.name()));
                } else if !is_first {
                    let patience = self.plan.restart_patience;
                    file.note_effects(
                        &mut effects,
                        Rewrite { at: uptime(), patience, is_urgent: cannot_wait },
                    );
                }
            }
            if file.written.is_none() {
                status.waiting_for.get_or_insert_with(|| file.name());
            }
        }
        for (task, effects) in effects {
            self.carry_out(&task, effects);
        }
        self.review_vault(&mut status);
        self.settled_on =
            delivery.filter(|_| status.waiting_for.is_none() && status.report.problem.is_none());
        status
    }

    /// What each file is to hold, as far as that is known.
    fn contents(&mut self, status: &mut Status) -> Vec<Option<String>> {
        let mut contents = Vec::new();
        for file in &mut self.files {
            let (name, spec) = (file.name(), &file.plan.file);
            let delivered =
                || fs::read_to_string(Path::new(paths::DELIVERY).join("files").join(&spec.name)).ok();
            let rendering = match (&mut file.source, &mut self.own) {
                (Source::Template(renderer), Some(OwnSources { task, variables, vault })) => {
                    let mut sources = Sources { task, variables, vault: vault.as_mut() };
                    delivered().map(|delivery| renderer.render(spec, delivery, &mut sources))
                }
                (Source::Token, Some(OwnSources { vault: Some(vault), .. })) => {
                    vault.token().ok().map(|token| Rendering::Content(token_content(token, vault, spec.env)))
                }
                _ => delivered().map(Rendering::Content),
            };
            contents.push(match rendering {
                Some(Rendering::Content(content)) => Some(content),
                Some(Rendering::Asking(queries)) => {
                    status.report.queries.insert(spec.name.clone(), queries).and(None)
                }
                Some(Rendering::Failed(why)) => {
                    status.report.problem.get_or_insert(format!("{name}: {why}"));
                    None
                }
                None => None,
            });
        }
        contents
    }

    fn review_vault(&mut self, status: &mut Status) {
        let Some(vault) = self.own.as_mut().and_then(|own| own.vault.as_mut()) else { return };
        let asks = |file: &Kept, query| matches!(&file.source, Source::Template(renderer) if renderer.asked().any(|asked| *asked == query));
        vault.keep_only(|query| self.files.iter().any(|file| asks(file, query.clone())));
        if status.report.restarts.is_empty() {
            vault.forget_replaced();
        }
        vault.save();
        if vault.token().is_err() {
            status.waiting_for = Some(TOKEN_NAME.to_owned());
        }
        // That explains whatever else is wrong.
        status.report.problem = vault.problem().or(status.report.problem.take());
    }

    fn carry_out(&mut self, task: &str, effects: Effects) {
        self.outdated.extend(effects.restart.map(|rewrite| (task.to_owned(), rewrite)));
        for signal in effects.signals {
            order(task, &Order::Signal(signal), &format!("send it {signal}"));
        }
        for Script { command, timeout, fail_on_error, .. } in effects.scripts {
            let timeout = timeout.map_or(SCRIPT_TIMEOUT, |timeout| timeout.0);
            if !order(task, &Order::Run { command, timeout }, "run its script") && fail_on_error {
                order(task, &Order::Stop, "stop it");
            }
        }
    }

    /// Returns the tasks that need a turn.
    fn follow_up_rewrites(&mut self, is_controller_away: bool) -> BTreeSet<String> {
        let mut asking = BTreeSet::new();
        self.outdated.retain(|task, rewrite| {
            let run = run_of(task);
            let turn = if run.is_some() && self.in_turn.get(task) == run.as_ref() {
                Turn::Granted(self.turn_began)
            } else if is_controller_away {
                Turn::Unobtainable
            } else {
                Turn::NotGranted
            };
            match rewrite.followup(run, turn, uptime()) {
                Followup::Done => return false,
                Followup::Stop => {
                    order(task, &Order::Stop, "stop it, so that it restarts with its new files");
                    return false;
                }
                Followup::AskForTurn => _ = asking.insert(task.clone()),
                Followup::Wait => {}
            }
            true
        });
        asking
    }
}

impl Kept {
    fn new(plan: FilePlan, source: Source, id: String) -> Self {
        let written = fs::read_to_string(written_directory().join(&id)).ok();
        Self { plan, source, id, written }
    }

    fn name(&self) -> String {
        if let Source::Token = self.source {
            TOKEN_NAME.to_owned()
        } else {
            format!("file {}", self.plan.file.name)
        }
    }

    fn is_news(&self, content: &str) -> bool {
        // Variables are read only when the task starts.
        let is_frozen = self.plan.file.on_change == OnChange::Ignore && !self.plan.file.env;
        self.written.as_ref().is_none_or(|written| !is_frozen && *written != digest(content))
    }

    fn write(&mut self, content: &str, pod: &Plan) -> Result<()> {
        let FilePlan { file, place, is_mounted, .. } = &self.plan;
        if let Some(place) = place {
            let first = pod.tasks.iter().find(|task| Some(&task.task.name) == file.containers.first());
            let usual = first.map(owned_by).unwrap_or_default();
            let attributes = Attributes {
                mode: file.mode.map_or(usual.mode, u32::from),
                uid: file.uid.or(usual.uid),
                gid: file.gid.or(usual.gid),
            };
            let write = if *is_mounted { volumes::overwrite } else { volumes::replace };
            write(&volumes::root_of(place), &place.path, content.as_bytes(), attributes)
                .context("cannot write it")?;
        } else if file.hosts {
            write_hosts(&self.id, content)?;
        } else {
            let variables =
                serde_json::to_vec(&drover_template::variables(content).map_err(anyhow::Error::msg)?)?;
            let path = Path::new(VARIABLES).join(&self.id).with_extension("json");
            for task in &file.containers {
                volumes::replace(TaskDirectory::of(task).path(), &path, &variables, Attributes::default())?;
            }
        }
        if self.written.is_some() {
            fs::write(self.rewrite_record(), serde_json::to_vec(&uptime())?)?;
        }
        let written = self.written.insert(digest(content));
        Ok(fs::write(written_directory().join(&self.id), written)?)
    }

    /// Holds the time of its last rewrite.
    fn rewrite_record(&self) -> PathBuf {
        written_directory().join(format!("{}.rewritten", self.id))
    }

    fn note_effects(&self, effects: &mut BTreeMap<String, Effects>, rewrite: Rewrite) {
        let file = &self.plan.file;
        eprintln!("{} has new content", self.name());
        for task in &file.containers {
            let effects = effects.entry(task.clone()).or_default();
            match file.on_change {
                OnChange::RestartTask => effects.restart = Some(rewrite),
                OnChange::Signal => effects.signals.extend(file.signal),
                OnChange::Script => {
                    effects.scripts.extend(file.script.clone().filter(|own| !effects.scripts.contains(own)))
                }
                _ => {}
            }
        }
    }
}

/// By task. An earlier run of the sidecar may have ended before each had restarted for them.
fn last_rewrites(files: &[Kept], pod: &Plan) -> BTreeMap<String, Rewrite> {
    let mut rewrites = BTreeMap::new();
    for file in files.iter().filter(|file| file.plan.file.on_change == OnChange::RestartTask) {
        let record = fs::read(file.rewrite_record()).unwrap_or_default();
        let Ok(at) = serde_json::from_slice(&record) else { continue };
        for task in &file.plan.file.containers {
            let rewrite = Rewrite { at, patience: pod.restart_patience, is_urgent: false };
            let last = rewrites.entry(task.clone()).or_insert(rewrite);
            last.at = last.at.max(at);
        }
    }
    rewrites
}

/// The token as a file and as variables, as far as the task wants those.
fn token_files(task: &TaskPlan) -> Vec<Kept> {
    let Some(login) = &task.task.vault else { return Vec::new() };
    let on_change = match login.on_change {
        OnNewToken::RestartTask => OnChange::RestartTask,
        OnNewToken::Signal => OnChange::Signal,
        _ => OnChange::Update,
    };
    let file = build!(File { on_change, signal: login.signal, containers: vec![task.task.name.clone()] });
    let mut files = Vec::new();
    if login.env {
        let plan = FilePlan { file: build!(File { env: true, ..file.clone() }), ..FilePlan::default() };
        files.push(Kept::new(plan, Source::Token, format!("token-variables-{}", task.task.name)));
    }
    if let Some(path) = &login.token_path {
        let plan = FilePlan { file, place: task.mounts.place(Path::new(path)), ..FilePlan::default() };
        files.push(Kept::new(plan, Source::Token, format!("token-file-{}", task.task.name)));
    }
    files
}

fn token_content(token: &str, vault: &Vault, as_variables: bool) -> String {
    if !as_variables {
        return token.to_owned();
    }
    let variables = vault.variables().chain([("VAULT_TOKEN", token.to_owned())]);
    variables.map(|(name, value)| format!("{name}={}\n", serde_json::Value::from(value))).collect()
}

/// The tasks' hosts file is the one that the kubelet has made for the pod, and then each file's lines.
fn write_hosts(id: &str, content: &str) -> Result<()> {
    let parts = Path::new(paths::RUN).join("hosts");
    fs::create_dir_all(&parts)?;
    fs::write(parts.join(id), content)?;
    let mut whole = fs::read_to_string("/etc/hosts").unwrap_or_default();
    for part in fs::read_dir(&parts)?.map(|entry| Ok(entry?.path())).collect::<Result<BTreeSet<_>>>()? {
        whole.extend(["\n", &fs::read_to_string(part)?]);
    }
    Ok(volumes::overwrite(
        Path::new(paths::BIN),
        Path::new("hosts"),
        whole.as_bytes(),
        Attributes::default(),
    )?)
}

/// A pod that gets a new address has had all its containers started anew, and gets new files too.
fn written_directory() -> PathBuf {
    Path::new(paths::RUN).join("written").join(std::env::var(POD_ADDRESS_VARIABLE).unwrap_or_default())
}

fn digest(content: &str) -> String {
    hex::encode(Sha256::digest(content))
}

/// The kubelet keeps this copy of the pod's annotation current.
fn restarts() -> Restarts {
    let json = fs::read(Path::new(paths::DELIVERY).join("restarts")).unwrap_or_default();
    serde_json::from_slice(&json).unwrap_or_default()
}

/// `None` if the task is not running.
fn run_of(task: &str) -> Option<Run> {
    Order::Identify.send(&TaskDirectory::of(task)).ok().flatten()
}

/// Returns false if the order has failed. A task that is not running reads its files when it starts.
fn order(task: &str, order: &Order, what: &str) -> bool {
    let (directory, start) = (TaskDirectory::of(task), Instant::now());
    loop {
        match order.send(&directory) {
            Ok(None) if start.elapsed() < LISTENER_DELAY => sleep(TICK),
            Ok(None) => return true,
            Ok(Some(_)) => {
                eprintln!("task {task}: did {what}");
                return true;
            }
            Err(error) => {
                eprintln!("task {task}: cannot {what}: {error:#}");
                return false;
            }
        }
    }
}
