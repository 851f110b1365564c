//! The life of a pretended pod: its containers start, exit, restart and stop.

use std::{net::IpAddr, time::Duration};

use k8s_openapi::{
    api::core::v1::{self as core, Pod},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::ResourceExt;
use tokio::time::Instant;

use super::admission::{Claim, Failure, is_sidecar};
use crate::secs;

/// How long a container that is bound to exit runs first.
const SHORT_LIFE: Duration = Duration::from_millis(500);

/// A kubelet's back-off grows to minutes. This one stays short, for the sake of tests.
const RESTART_DELAY: Duration = secs(1);

/// The exit code that a runtime reports for a container that vanished.
const VANISHED: i32 = 255;
const KILLED: i32 = 137;

pub(super) struct Workload {
    pub namespace: String,
    pub name: String,
    pub admitted: Instant,
    pub start_time: Time,
    pub address: IpAddr,
    pub claim: Claim,
    /// The sidecars, and then the main containers.
    pub containers: Vec<Container>,
    pub failure: Option<Failure>,
    /// Nothing restarts any more.
    pub ending: bool,
    /// The resourceVersion that our last write replaced. There is no use in writing over it again.
    pub overwritten: Option<String>,
    restart_policy: String,
    /// The node lost power, and its kubelet has not been through this pod since.
    interrupted: bool,
}

pub(super) struct Container {
    pub name: String,
    pub image: String,
    pub is_sidecar: bool,
    pub passes_probe: bool,
    /// The code that it exits with, soon after each start.
    pub exits_with: Option<i32>,
    /// It stays down, whatever the restart policy.
    pub held_down: bool,
    pub restarts: i32,
    /// The present or latest run. `None` if it never started.
    pub run: Option<Run>,
    pub previous: Option<Run>,
    /// When it next exits, if it runs, or starts, if it does not.
    pub due: Option<Instant>,
}

#[derive(Clone)]
pub(super) struct Run {
    pub started: Time,
    pub exit: Option<(i32, Time)>,
}

/// The time, cut to the whole seconds that the API server keeps.
pub(super) fn now() -> Time {
    Time(Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default())
}

impl Workload {
    pub fn new(pod: &Pod, address: IpAddr) -> Self {
        let spec = pod.spec.clone().unwrap_or_default();
        let sidecars = spec.init_containers.iter().flatten().filter(|container| is_sidecar(container));
        let sidecars = sidecars.map(|container| Container::new(container, true));
        Self {
            namespace: pod.namespace().unwrap_or_default(),
            name: pod.name_any(),
            admitted: Instant::now(),
            start_time: now(),
            address,
            claim: Claim::of(&spec),
            containers: sidecars
                .chain(spec.containers.iter().map(|main| Container::new(main, false)))
                .collect(),
            failure: None,
            ending: false,
            overwritten: None,
            restart_policy: spec.restart_policy.unwrap_or_default(),
            interrupted: false,
        }
    }

    pub fn start(&mut self) {
        let pulled = self.containers.iter_mut().filter(|container| !container.image.contains("missing"));
        pulled.for_each(Container::start);
    }

    /// Ends every container now, and for good.
    pub fn finish(&mut self, code: i32) {
        self.ending = true;
        self.containers.iter_mut().for_each(|container| container.exit(code));
    }

    /// Begins a graceful deletion.
    pub fn terminate(&mut self, grace: Duration) {
        if std::mem::replace(&mut self.ending, true) {
            return;
        }
        for container in &mut self.containers {
            if container.is_running() && container.image.contains("slow-stop") {
                container.exits_with = Some(KILLED);
                container.due = Some(Instant::now() + grace);
            } else {
                container.exit(0);
            }
        }
    }

    pub fn lose_power(&mut self) {
        self.interrupted = true;
        self.containers.iter_mut().for_each(|container| container.exit(VANISHED));
    }

    /// The kubelet has heard that the pod is still wanted, so what a reboot ended may restart.
    pub fn confirm(&mut self) {
        self.interrupted = false;
    }

    /// Lets time pass, and returns when something next happens by itself.
    pub fn advance(&mut self) -> Option<Instant> {
        if self.interrupted {
            return None;
        }
        let now = Instant::now();
        for index in 0..self.containers.len() {
            let container = &mut self.containers[index];
            if container.due.is_some_and(|due| due <= now) {
                match container.exits_with {
                    Some(code) if container.is_running() => container.exit(code),
                    _ => container.start(),
                }
            }
            if self.will_restart(&self.containers[index]) && !self.containers[index].held_down {
                self.containers[index].due.get_or_insert(now + RESTART_DELAY);
            }
        }
        let is_over =
            |container: &Container| container.exit_code().is_some() && !self.will_restart(container);
        if !self.ending && self.main_containers().all(is_over) {
            self.finish(0);
        }
        self.containers.iter().filter_map(|container| container.due).min()
    }

    pub fn will_restart(&self, container: &Container) -> bool {
        let policy = if container.is_sidecar { "Always" } else { &self.restart_policy };
        let wanted = |code| policy == "Always" || (policy == "OnFailure" && code != 0);
        !self.ending && container.exit_code().is_some_and(wanted)
    }

    pub fn is_terminal(&self) -> bool {
        self.ending && !self.containers.iter().any(Container::is_running)
    }

    pub fn phase(&self) -> &'static str {
        if self.is_terminal() {
            let clean =
                self.failure.is_none() && self.main_containers().all(|main| main.exit_code() == Some(0));
            if clean { "Succeeded" } else { "Failed" }
        } else if self.containers.iter().any(|container| container.run.is_none()) {
            "Pending"
        } else {
            "Running"
        }
    }

    fn main_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().filter(|container| !container.is_sidecar)
    }
}

impl Container {
    fn new(spec: &core::Container, is_sidecar: bool) -> Self {
        let image = spec.image.clone().unwrap_or_default();
        let code = |(_, rest): (&str, &str)| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        Self {
            name: spec.name.clone(),
            is_sidecar,
            passes_probe: !image.contains("never-ready"),
            exits_with: image
                .split_once("exit-")
                .and_then(code)
                .or(image.contains("crash-loop").then_some(1)),
            held_down: false,
            restarts: 0,
            run: None,
            previous: None,
            due: None,
            image,
        }
    }

    pub fn is_running(&self) -> bool {
        self.run.as_ref().is_some_and(|run| run.exit.is_none())
    }

    pub fn is_ready(&self) -> bool {
        self.is_running() && self.passes_probe
    }

    pub fn exit_code(&self) -> Option<i32> {
        Some(self.run.as_ref()?.exit.as_ref()?.0)
    }

    /// Exits now if it runs, and either way drops what was due.
    pub fn exit(&mut self, code: i32) {
        self.due = None;
        if let Some(run) = &mut self.run {
            run.exit.get_or_insert((code, now()));
        }
    }

    fn start(&mut self) {
        self.previous = self.run.replace(Run { started: now(), exit: None });
        self.restarts += i32::from(self.previous.is_some());
        self.due = self.exits_with.map(|_| Instant::now() + SHORT_LIFE);
        // A container that is about to crash is not ready in between.
        self.passes_probe &= self.exits_with.is_none_or(|code| code == 0);
    }
}
