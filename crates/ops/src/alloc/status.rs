//! One allocation, with its tasks, what they use, its ports and its Events.

use std::{collections::BTreeMap, net::SocketAddr};

use drover_api::{Hook, Protocol};
use drover_core::{time::Moment, world::PodView};
use k8s_openapi::{
    api::core::v1::{Container, ContainerStateTerminated, ContainerStatus, Pod},
    jiff::Timestamp,
};
use serde::Serialize;

use super::{
    Alloc, AllocPod, Error, State,
    usage::{self, Amounts, Usage},
};
use crate::{
    Session,
    event::{self, Event},
};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Detail {
    #[serde(flatten)]
    pub alloc: Alloc,
    pub ports: BTreeMap<String, Port>,
    pub tasks: Vec<Task>,
    /// Why the tasks have no `usage`.
    pub usage_error: Option<String>,
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Port {
    pub address: Option<SocketAddr>,
    pub to: u16,
    pub protocol: Protocol,
    #[serde(rename = "alsoUDP", skip_serializing_if = "std::ops::Not::not")]
    pub also_udp: bool,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    pub name: String,
    pub role: Role,
    pub image: Option<String>,
    pub state: String,
    pub ready: bool,
    pub restarts: i32,
    pub last_exit: Option<String>,
    /// Of its present run, or of its last if it has exited.
    pub started: Option<Timestamp>,
    pub finished: Option<Timestamp>,
    pub exit_code: Option<i32>,
    pub usage: Amounts,
    pub requests: Amounts,
    pub limits: Amounts,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Main,
    Init,
    Sidecar,
    /// The container of a hook runs for as long as the main ones do, whether or not its command does.
    Poststart,
    Poststop,
}

pub async fn status(session: &Session, found: AllocPod) -> Result<Detail, Error> {
    let usage = async {
        if found.alloc.status.has_ended() { Ok(Usage::new()) } else { usage::read(session, &found).await }
    };
    let (usage, events) = tokio::join!(usage, event::about(session, &found.pod));
    Ok(Detail::of(found, usage, events?))
}

impl Detail {
    pub(crate) fn without_usage(alloc: Alloc, pod: Pod) -> Self {
        Self::of(AllocPod { alloc, pod }, Ok(Usage::new()), Vec::new())
    }

    fn of(found: AllocPod, usage: Result<Usage, Error>, events: Vec<Event>) -> Self {
        let role = |main: &Container| match found.hook(&main.name) {
            Some(Hook::Poststart) => Role::Poststart,
            Some(_) => Role::Poststop,
            None => Role::Main,
        };
        let roles: Vec<_> = found.pod.spec.iter().flat_map(|spec| &spec.containers).map(role).collect();
        let AllocPod { alloc, pod } = found;
        let view = PodView::new(pod.clone(), Moment::default());
        let mut ports = BTreeMap::new();
        for (name, port) in view.instance.into_iter().flat_map(|instance| instance.ports) {
            let ip = if port.host.is_some() { port.host_ip.or(view.host_address) } else { view.address };
            let address = ip.map(|ip| SocketAddr::new(ip, port.host.unwrap_or(port.to)));
            let also_udp = port.protocols().count() > 1;
            ports.insert(name, Port { address, to: port.to, protocol: port.protocol, also_udp });
        }
        let (spec, status) = (pod.spec.unwrap_or_default(), pod.status.unwrap_or_default());
        let statuses = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
        let inits = spec.init_containers.iter().flatten();
        let inits =
            inits.map(|init| (init, if init.restart_policy.is_some() { Role::Sidecar } else { Role::Init }));
        let tasks = inits.chain(spec.containers.iter().zip(roles)).map(|(container, role)| {
            let status = statuses.clone().find(|status| status.name == container.name);
            let usage = usage.as_ref().ok().and_then(|usage| usage.get(&container.name)).cloned();
            Task::of(container, role, status, usage.unwrap_or_default(), alloc.status == State::Lost)
        });
        let tasks = tasks.collect();
        Self { alloc, ports, tasks, usage_error: usage.err().map(|error| error.to_string()), events }
    }
}

const RUNNING: &str = "Running";

impl Task {
    pub fn is_running(&self) -> bool {
        self.state == RUNNING
    }

    pub fn is_running_unready(&self) -> bool {
        self.state == RUNNING && !self.ready
    }

    fn of(
        container: &Container,
        role: Role,
        status: Option<&ContainerStatus>,
        usage: Amounts,
        is_lost: bool,
    ) -> Self {
        let state = status.and_then(|status| status.state.clone()).unwrap_or_default();
        let earlier = status.and_then(|status| status.last_state.as_ref()?.terminated.as_ref());
        let (resources, end) = (container.resources.as_ref(), state.terminated.as_ref());
        Self {
            name: container.name.clone(),
            role,
            image: container.image.clone(),
            started: state
                .running
                .as_ref()
                .and_then(|run| run.started_at.as_ref())
                .or(end.and_then(|end| end.started_at.as_ref()))
                .map(|time| time.0),
            finished: end.and_then(|end| end.finished_at.as_ref()).map(|time| time.0),
            exit_code: end.map(|end| end.exit_code),
            last_exit: state.terminated.as_ref().or(earlier).map(exit),
            state: match (state.terminated, state.running) {
                (Some(_), _) => "Exited".to_owned(),
                _ if is_lost => "Unknown".to_owned(),
                (_, Some(_)) => RUNNING.to_owned(),
                _ => state.waiting.and_then(|waiting| waiting.reason).unwrap_or_else(|| "Waiting".to_owned()),
            },
            ready: !is_lost && status.is_some_and(|status| status.ready),
            restarts: status.map_or(0, |status| status.restart_count),
            usage,
            requests: Amounts::of(resources.and_then(|resources| resources.requests.as_ref())),
            limits: Amounts::of(resources.and_then(|resources| resources.limits.as_ref())),
        }
    }
}

fn exit(end: &ContainerStateTerminated) -> String {
    match end.reason.as_deref().filter(|reason| !["Error", "Completed"].contains(reason)) {
        Some(reason) => format!("{} ({reason})", end.exit_code),
        None => end.exit_code.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use drover_api::NodePhase;

    use super::*;
    use crate::fixtures::pod;

    fn detail(phase: NodePhase, usage: Result<Usage, Error>) -> Detail {
        let pod = pod("web", 0, "aa11", "n1", "Running");
        let found = AllocPod { alloc: Alloc::of(&pod).unwrap().on(Some(phase)), pod };
        Detail::of(found, usage, Vec::new())
    }

    #[test]
    fn use_stands_beside_what_was_requested() {
        let usage = [("main".to_owned(), Amounts { cpu: Some("7m".into()), memory: Some("5Mi".into()) })];
        let Detail { tasks, ports, .. } = detail(NodePhase::Ready, Ok(usage.into()));
        let [setup, main] = &tasks[..] else { panic!("{tasks:?}") };
        assert_eq!(
            (setup.role, &*setup.state, setup.last_exit.as_deref()),
            (Role::Init, "Exited", Some("0"))
        );
        assert_eq!((main.usage.cpu.as_deref(), main.requests.cpu.as_deref()), (Some("7m"), Some("100m")));
        assert_eq!(ports["http"].address, "10.0.0.1:20001".parse().ok());
    }

    #[test]
    fn nothing_on_a_down_node_is_said_to_run() {
        let Detail { alloc, tasks, usage_error, .. } = detail(NodePhase::Down, Err(Error::Unmeasured));
        assert!(tasks.iter().all(|task| task.state != RUNNING), "{tasks:?}");
        assert_eq!((alloc.status, alloc.message.as_deref()), (State::Lost, Some("node n1 is Down")));
        assert_eq!(usage_error, Some(Error::Unmeasured.to_string()));
    }
}
