//! Works out what a group needs of `drover-task`, and so whether its pods have that sidecar at all.
//!
//! To stand in front of a container's command takes knowing that command, which may mean asking a registry. So that
//! is done only where nothing less will do.

use std::path::Path;

use drover_api::{
    Driver, Group, Hook, OnChange, OnNewToken, SpecError, Task, build,
    sidecar::{self, Launch, Mounts, RestartPolicy},
};
use k8s_openapi::{
    api::core::v1::{Container, PodSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};

use super::file::{FileTemplate, containers, reaches};
use crate::object::{CPU, MEMORY, is_sidecar, names::Digest};

#[derive(Debug)]
pub struct Sidecar {
    /// It runs on beside the tasks. Otherwise it is an init container.
    pub stays: bool,
    /// It may have something to ask of the controller.
    pub reports: bool,
    /// The containers that it serves, in the order of the template.
    pub tasks: Vec<ServedTask>,
}

#[derive(Debug)]
pub struct ServedTask {
    pub task: Task,
    pub launch: Launch,
    /// `drover-task` stands in front of its command.
    pub is_wrapped: bool,
    /// The sidecar needs its variables, to render or download for it.
    pub lends_variables: bool,
}

impl Sidecar {
    /// `field` is the group's path in the Job.
    pub fn of(
        group: &Group,
        files: &[FileTemplate],
        restart_policy: RestartPolicy,
        field: &str,
    ) -> Result<Option<Self>, SpecError> {
        check(group, files, field)?;
        let tasks: Vec<_> = containers(&group.template.spec)
            .filter_map(|container| ServedTask::of(group, files, restart_policy, container))
            .collect();
        let uses_vault = group.tasks.iter().any(|task| task.vault.is_some());
        let may_need_turn = |file: &FileTemplate| file.is_kept_current() && file.stops_task();
        let reports = uses_vault || files.iter().any(|file| file.is_rendered_in_pod() || may_need_turn(file));
        let stays = reports || files.iter().any(FileTemplate::is_kept_current);
        Ok((!tasks.is_empty()).then_some(Self { stays, reports, tasks }))
    }

    /// The main tasks whose files are asked for by an init container of ours, once the template's have run.
    pub fn late_tasks(&self) -> Vec<&str> {
        let late =
            self.tasks.iter().filter(|served| served.launch.asks_for_files && served.task.hook.is_none());
        late.map(|served| served.task.name.as_str()).collect()
    }
}

impl ServedTask {
    fn of(
        group: &Group,
        files: &[FileTemplate],
        restart_policy: RestartPolicy,
        container: &Container,
    ) -> Option<Self> {
        let spec = &group.template.spec;
        let given = group.tasks.iter().find(|task| task.name == container.name);
        let files: Vec<_> =
            files.iter().filter(|file| file.is_for_sidecar() && reaches(&file.file, container)).collect();
        let mut checks = group.services.iter().flat_map(|service| &service.checks);
        let runs_checks = checks.any(|check| check.container.as_ref() == Some(&container.name));
        let has_hook = |hook| group.tasks.iter().any(|task| task.hook == Some(hook));
        let main_tasks = main_tasks(group);
        let is_awaited =
            main_tasks.contains(&container.name) && (has_hook(Hook::Poststart) || has_hook(Hook::Poststop));
        if given.is_none() && files.is_empty() && !runs_checks && !is_awaited {
            return None;
        }
        let task = given.cloned().unwrap_or_else(|| build!(Task { name: container.name.clone() }));

        // Kubernetes gives an init container no hooks, and it is over before anything can change.
        let is_init = is_init(spec, container);
        let follows_token = task.vault.as_ref().is_some_and(|vault| vault.on_change != OnNewToken::Update);
        let is_told = follows_token || files.iter().any(|file| file.acts_on_task());
        let has_listener =
            !is_init && (runs_checks || is_awaited || (is_told && !runs_once(group, container)));
        let own_hooks = container.lifecycle.clone().unwrap_or_default();
        let shares_processes = spec.host_pid == Some(true) || spec.share_process_namespace == Some(true);
        let needs_parent_to_stop = task.kill_timeout.is_some()
            || task.kill_signal.is_some_and(|signal| {
                !signal.can_be_caught() || own_hooks.pre_stop.is_some() || shares_processes || is_init
            });
        let is_supervised = task.driver.is_some()
            || needs_parent_to_stop
            || (task.hook.is_some() && !is_sidecar(container))
            // Only its parent learns whether it has succeeded, or that it has ended before its listener began.
            || (is_awaited && (has_hook(Hook::Poststop) || restart_policy != RestartPolicy::Always));
        let gets_variables =
            task.vault.as_ref().is_some_and(|vault| vault.env) || files.iter().any(|file| file.file.env);
        let is_wrapped = is_supervised
            || gets_variables
            || task.user.is_some()
            || task.hook.is_some()
            || (has_listener && (shares_processes || own_hooks.post_start.is_some()));
        // What the pod renders may need what an earlier task has made.
        let renders = files.iter().any(|file| file.is_rendered_in_pod()) || task.vault.is_some();
        let is_main = main_tasks.contains(&container.name);
        let has_earlier = spec.init_containers.iter().flatten().next().is_some();
        Some(Self {
            launch: Launch {
                asks_for_files: renders && (task.hook.is_some() || (is_main && has_earlier)),
                is_supervised,
                has_listener,
                main_tasks: if task.hook.is_some() { main_tasks } else { Vec::new() },
                restart_policy,
                is_sidecar: is_sidecar(container),
            },
            is_wrapped,
            lends_variables: !task.artifacts.is_empty() || files.iter().any(|file| file.is_rendered_in_pod()),
            task,
        })
    }
}

fn main_tasks(group: &Group) -> Vec<String> {
    let has_hook = |name: &String| group.tasks.iter().any(|task| task.name == *name && task.hook.is_some());
    let names = group.template.spec.containers.iter().map(|container| container.name.clone());
    names.filter(|name| !has_hook(name)).collect()
}

/// Whether it runs to its end before the pod's containers start.
pub fn is_init(spec: &PodSpec, container: &Container) -> bool {
    !is_sidecar(container) && spec.init_containers.iter().flatten().any(|init| init.name == container.name)
}

/// Whether it runs only once, so that nothing may restart it or needs to tell it of a change.
pub fn runs_once(group: &Group, container: &Container) -> bool {
    let has_hook = group.tasks.iter().any(|task| task.name == container.name && task.hook.is_some());
    is_init(&group.template.spec, container) || (has_hook && !is_sidecar(container))
}

fn check(group: &Group, files: &[FileTemplate], field: &str) -> Result<(), SpecError> {
    let spec = &group.template.spec;
    let find = |name: &str| containers(spec).find(|container| container.name == name);
    for (position, task) in group.tasks.iter().enumerate() {
        let problem = match find(&task.name) {
            Some(container) => task_problem(group, task, container),
            None => Some(("name", format!("the template has no container {}", task.name))),
        };
        if let Some((name, problem)) = problem {
            return Err(SpecError::new(&format!("{field}.tasks[{position}].{name}"), problem));
        }
    }
    for (position, file) in files.iter().enumerate() {
        let first = file.container(spec).map(|container| &container.name);
        let has_login = group.tasks.iter().any(|task| Some(&task.name) == first && task.vault.is_some());
        if file.template.reads_vault() && !has_login {
            let problem = "it reads Vault, so its first container needs `vault` in the group's tasks";
            return Err(SpecError::new(&format!("{field}.files[{position}].template"), problem.to_owned()));
        }
    }
    for (position, service) in group.services.iter().enumerate() {
        let mut named = service.checks.iter().filter_map(|check| check.container.as_deref());
        if let Some(name) = named.find(|name| find(name).is_none_or(|container| is_init(spec, container))) {
            let problem = format!("the template has no container {name} that keeps running");
            return Err(SpecError::new(&format!("{field}.services[{position}].checks"), problem));
        }
    }
    let mut own_volumes = spec.volumes.iter().flatten();
    if let Some(volume) = own_volumes.find(|own| group.host_volumes.iter().any(|host| host.name == own.name))
    {
        let problem = format!("the template has a volume {} already", volume.name);
        return Err(SpecError::new(&format!("{field}.hostVolumes"), problem));
    }
    Ok(())
}

/// The field that is wrong, and how.
fn task_problem(group: &Group, task: &Task, container: &Container) -> Option<(&'static str, String)> {
    let spec = &group.template.spec;
    let mounts = Mounts::of(spec, container);
    let is_astray = |path: &&String| mounts.place(Path::new(path)).is_none();
    let astray = |path| format!("{path} is in no emptyDir that container {} mounts", task.name);
    if let Some(path) = task.artifacts.iter().map(|artifact| &artifact.path).find(is_astray) {
        return Some(("artifacts", astray(path)));
    }
    if let Some(path) = task.vault.iter().flat_map(|vault| &vault.token_path).find(is_astray) {
        return Some(("vault.tokenPath", astray(path)));
    }
    let (name, problem) = if task.driver.is_some()
        && (container.image.is_some() || container.command.is_none())
    {
        ("driver", "its container needs a command, and no image")
    } else if task.hook.is_some() && main_tasks(group).is_empty() {
        ("hook", "the template needs a container with no hook")
    } else if task.hook.is_some() && is_init(spec, container) {
        ("hook", "an init container runs before the main ones")
    } else if task.hook == Some(Hook::Poststop) && is_sidecar(container) {
        ("hook", "a sidecar cannot be Poststop: list it among the containers")
    } else if task.vault.is_some() && (spec.service_account_name.is_some() || spec.service_account.is_some())
    {
        ("vault", "Vault knows a Job by an account that Drover makes for it: leave out serviceAccountName")
    } else {
        return None;
    };
    Some((name, problem.to_owned()))
}

/// Whether the kubelet can be made to restart the container in its pod. See [`crate::reconcile`]'s `restarts`.
pub fn can_restart(group: &Group, container: &Container, restart_policy: RestartPolicy) -> bool {
    let has_memory = container.resources.iter().any(|resources| {
        resources.requests.iter().chain(&resources.limits).any(|amounts| amounts.contains_key(MEMORY))
    });
    has_memory && restart_policy != RestartPolicy::Never && !runs_once(group, container)
}

/// The containers that new content or a new token may restart in place.
pub fn restarted_containers<'a>(group: &'a Group, files: &[FileTemplate]) -> Vec<&'a Container> {
    let is_restarted = |container: &&Container| {
        let mut logins =
            group.tasks.iter().filter(|task| task.name == container.name).flat_map(|task| &task.vault);
        logins.any(|vault| vault.on_change == OnNewToken::RestartTask)
            || files
                .iter()
                .any(|file| file.on_change == OnChange::RestartTask && reaches(&file.file, container))
    };
    containers(&group.template.spec).filter(is_restarted).collect()
}

/// Starts the name of each container that carries one of this service's checks.
pub fn check_prefix(service: &str) -> String {
    format!("{}{}-", sidecar::CHECK_CONTAINER, Digest::of(&[service]).hex(4))
}

/// What each of Drover's own containers asks for. It keeps to what the pod's own do, since a quota may demand a
/// limit, and a pod is Guaranteed only if all of its containers are.
pub fn resources(spec: &PodSpec) -> ResourceRequirements {
    let limits = |container: &Container, name| {
        container.resources.iter().flat_map(|resources| &resources.limits).any(|all| all.contains_key(name))
    };
    let amounts = |pairs: &[(&str, &str)]| {
        Some(pairs.iter().map(|&(name, amount)| (name.to_owned(), Quantity(amount.to_owned()))).collect())
    };
    let (requests, limits) = if containers(spec).all(|container| limits(container, CPU)) {
        let both = amounts(&[(CPU, "100m"), (MEMORY, "128Mi")]);
        (both.clone(), both)
    } else {
        (amounts(&[(CPU, "5m"), (MEMORY, "8Mi")]), amounts(&[(MEMORY, "256Mi")]))
    };
    ResourceRequirements { requests, limits, claims: None }
}

/// The template with stand-ins for Drover's own containers, from which a pod's needs can be added up.
pub fn with_own_containers(group: &Group, sidecar: Option<&Sidecar>) -> PodSpec {
    let mut spec = group.template.spec.clone();
    let own = Container { resources: Some(resources(&spec)), ..Container::default() };
    let checks = group.services.iter().flat_map(|service| &service.checks);
    spec.containers.extend(checks.map(|_| own.clone()));
    if let Some(sidecar) = sidecar {
        let restart_policy = sidecar.stays.then(|| "Always".to_owned());
        let init = spec.init_containers.get_or_insert_default();
        init.extend(sidecar.late_tasks().first().map(|_| own.clone()));
        init.insert(0, Container { restart_policy, ..own });
    }
    spec
}

pub fn runs_raw(group: &Group) -> bool {
    group.tasks.iter().any(|task| task.driver == Some(Driver::RawExec))
}
