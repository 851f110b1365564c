//! The pod's own agent. It prepares what the tasks need before they start, and then keeps their files current.
//!
//! It ends with an error for what only a new try or a new Job can mend, such as a download. It waits for what mends
//! by itself, such as a Vault that is away, and says why it waits.

mod archive;
mod artifacts;
mod git;
mod keeper;
mod node_etc;
mod registry;
mod renderer;
mod reports;
mod rewrite;
mod vault;
mod volumes;

use std::{
    env,
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process, thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use drover_api::{
    Driver,
    sidecar::{PLAN_VARIABLE, Plan, TaskPlan, paths, variable_prefix},
};

use self::{keeper::Keeper, reports::Reports, volumes::Attributes};
use crate::{
    expand::Variables,
    task_directory::{SETTINGS, Settings, TaskDirectory, VARIABLES},
};

/// How often files are looked at. Looking costs a few system calls.
const TICK: Duration = Duration::from_millis(100);
/// Files in [`paths::RUN`], which outlasts a restart of this container.
const PREPARED: &str = "prepared";
const READY: &str = "ready";
const WAITING_FOR: &str = "waiting-for";

pub fn run() -> Result<()> {
    let plan: &Plan = &serde_json::from_str(&env::var(PLAN_VARIABLE).context("there is no plan")?)?;
    let code = i32::from(!plan.stays);
    thread::spawn(move || crate::until_terminated().map(|()| process::exit(code)));
    let run = Path::new(paths::RUN);
    // The program is on disk, so unlike `PREPARED` it outlasts a reboot.
    let has_run_before = Path::new(paths::PROGRAM).exists();
    if !run.join(PREPARED).exists() {
        prepare(plan)?;
        File::create(run.join(PREPARED))?;
    }
    let keepers = Keeper::all(plan)?;
    let reports = &Reports::new(keepers.len());
    thread::scope(|scope| {
        if let Some(controller) = plan.services.controller.as_ref().filter(|_| plan.stays) {
            scope.spawn(move || reports.send_to(controller, &plan.services, has_run_before));
        }
        for (position, mut keeper) in keepers.into_iter().enumerate() {
            // A Vault that hangs holds up only the files of the task that waits for it.
            scope.spawn(move || {
                while plan.stays || !reports.is_ready() {
                    let is_away = plan.services.controller.is_none() || reports.is_controller_away();
                    reports.set(position, keeper.step(is_away));
                    thread::sleep(TICK);
                }
            });
        }
        let announced = until_ready(reports, run);
        // The threads of a sidecar that stays never end.
        if let Err(error) = &announced {
            eprintln!("drover-task: {error:#}");
            process::exit(1);
        }
    });
    Ok(())
}

fn until_ready(reports: &Reports, run: &Path) -> Result<()> {
    while !reports.is_ready() {
        fs::write(run.join(WAITING_FOR), reports.waiting_for())?;
        thread::sleep(TICK / 5);
    }
    Ok(File::create(run.join(READY)).map(drop)?)
}

/// For the sidecar's startup probe, which holds back the tasks. What it prints becomes an Event of the pod.
pub fn ready() -> Result<()> {
    let run = Path::new(paths::RUN);
    if !run.join(READY).exists() {
        bail!(
            "{}",
            fs::read_to_string(run.join(WAITING_FOR)).unwrap_or_else(|_| "it is still preparing".to_owned())
        );
    }
    Ok(())
}

fn prepare(plan: &Plan) -> Result<()> {
    let program = Path::new(paths::PROGRAM);
    // After a reboot it is there already.
    let _ = fs::remove_file(program);
    fs::copy(env::current_exe()?, program).context("cannot copy the program for the tasks")?;
    fs::set_permissions(program, Permissions::from_mode(0o755))?;
    // A task that has been moved to its own user must not be able to change what the root before it reads.
    open_directory(&Path::new(paths::BIN).join("progress"), 0o1777)?;
    for task in &plan.tasks {
        let directory = TaskDirectory::of(&task.task.name);
        open_directory(directory.path(), 0o1777)?;
        open_directory(&directory.path().join(VARIABLES), 0o755)?;
        let image =
            task.image.as_deref().map(|image| registry::command_of(image, &plan.services)).transpose();
        let image = image.with_context(|| {
            format!(
                "name the entrypoint of task {} in the job, since its image's cannot be read",
                task.task.name
            )
        })?;
        let settings =
            serde_json::to_vec(&Settings { task: task.task.clone(), launch: task.launch.clone(), image })?;
        volumes::replace(directory.path(), Path::new(SETTINGS), &settings, Attributes::default())?;
    }
    if plan.tasks.iter().any(|task| task.task.driver == Some(Driver::Exec)) {
        node_etc::copy(Path::new(paths::NODE_ETC), Path::new(paths::ETC))
            .context("cannot copy the node's /etc")?;
    }
    for (position, task) in plan.tasks.iter().enumerate() {
        for (artifact, number) in task.task.artifacts.iter().zip(1..) {
            artifacts::fetch(artifact, task, &variables_of(position), &plan.services)
                .with_context(|| format!("artifact {number} of task {}", task.task.name))?;
        }
    }
    Ok(())
}

fn open_directory(path: &Path, mode: u32) -> Result<()> {
    fs::create_dir_all(path)?;
    Ok(fs::set_permissions(path, Permissions::from_mode(mode))?)
}

/// The variables of the task at this position in the plan.
fn variables_of(position: usize) -> Variables {
    let prefix = variable_prefix(position);
    let own =
        env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    own.filter_map(|(name, value)| Some((name.strip_prefix(&prefix)?.to_owned(), value))).collect()
}

/// What a task's files get unless they say otherwise.
fn owned_by(task: &TaskPlan) -> Attributes {
    Attributes { uid: task.uid, gid: task.gid, ..Attributes::default() }
}
