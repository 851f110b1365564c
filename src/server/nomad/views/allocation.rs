//! A Job's pod as Nomad's allocation.

use std::collections::BTreeMap;

use drover_api::quantity::Amount;
use drover_jobspec::NomadJob;
use drover_ops::{
    alloc::{Alloc, State, Task},
    fleet::{AllocRecord, Fleet, JobRecord},
};
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Indexes, Reserved, Resources, job, nanoseconds};
use crate::server::{
    call::Listed,
    nomad::ids::{Subject, ViewId, node_id, nomad_version},
};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct AllocationStub {
    #[serde(rename = "ID")]
    id: String,
    #[serde(rename = "EvalID")]
    eval_id: String,
    name: String,
    namespace: String,
    #[serde(rename = "NodeID")]
    node_id: String,
    node_name: String,
    #[serde(rename = "JobID")]
    job_id: String,
    job_type: &'static str,
    pub job_version: i64,
    task_group: String,
    desired_status: &'static str,
    client_status: &'static str,
    client_description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    task_states: Option<BTreeMap<String, TaskState>>,
    deployment_status: Option<DeploymentStatus>,
    next_allocation: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    allocated_resources: Option<Allocated>,
    #[serde(flatten)]
    indexes: Indexes,
    create_time: i64,
    modify_time: i64,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Allocation {
    #[serde(flatten)]
    stub: AllocationStub,
    job: NomadJob,
    resources: Resources,
    task_resources: BTreeMap<String, Resources>,
    #[serde(rename = "DeploymentID")]
    deployment_id: String,
    /// Nomad's account of a placement, which `alloc status -verbose` reads without looking.
    metrics: BTreeMap<String, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct TaskState {
    state: &'static str,
    failed: bool,
    restarts: i32,
    started_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
    events: Vec<TaskEvent>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct TaskEvent {
    type_: &'static str,
    time: i64,
    display_message: String,
    exit_code: i32,
    details: BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct DeploymentStatus {
    healthy: Option<bool>,
    canary: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Allocated {
    tasks: BTreeMap<String, Reserved>,
    shared: Shared,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Shared {
    ports: Vec<Port>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Port {
    label: String,
    value: u16,
    to: u16,
    #[serde(rename = "HostIP")]
    host_ip: String,
}

/// What a list shows of each allocation besides the usual.
#[derive(Clone, Copy)]
pub struct Extras {
    pub task_states: bool,
    pub resources: bool,
}

impl Extras {
    pub const USUAL: Self = Self { task_states: true, resources: false };
}

/// What all allocations of one Job have in common, worked out once.
pub struct OfJob<'a> {
    fleet: &'a Fleet,
    record: &'a JobRecord,
    id: String,
    evaluation: String,
    indexes: Indexes,
    /// The ID of each attempt, by group, index and number.
    attempts: BTreeMap<(&'a str, u16, u32), &'a str>,
}

impl<'a> OfJob<'a> {
    pub fn new(fleet: &'a Fleet, record: &'a JobRecord) -> Self {
        let attempt = |own: &'a AllocRecord| {
            let Alloc { group, index, attempt, .. } = &own.detail.alloc;
            ((group.as_str(), *index, *attempt), own.id())
        };
        Self {
            fleet,
            record,
            id: fleet.nomad_id(record),
            evaluation: ViewId::evaluation(&record.job, Subject::Run).to_string(),
            indexes: job::indexes(fleet, record),
            attempts: fleet.allocs_of(record).map(attempt).collect(),
        }
    }

    /// The newest first, as Nomad lists them.
    pub fn stubs(&self, extras: Extras) -> Vec<AllocationStub> {
        let mut stubs: Vec<_> =
            self.fleet.allocs_of(self.record).map(|alloc| self.stub(alloc, extras)).collect();
        stubs.sort_by_key(|stub| std::cmp::Reverse(stub.create_time));
        stubs
    }

    pub fn stub(&self, record: &AllocRecord, extras: Extras) -> AllocationStub {
        let alloc = self.fleet.summary(self.record, record);
        let is_over = record.gone.is_some()
            || record.is_asked_to_stop
            || matches!(alloc.status, State::Stopping | State::Lost);
        let mut later = self.attempts.range((&*alloc.group, alloc.index, alloc.attempt.saturating_add(1))..);
        let next =
            later.next().filter(|((group, index, _), _)| (*group, *index) == (&*alloc.group, alloc.index));
        let healthy = match alloc.status {
            State::Running => Some(true),
            _ => alloc.has_failed().then_some(false),
        };
        let changes = record.detail.tasks.iter().flat_map(|task| [task.started, task.finished]);
        let state = |(name, task): (&String, &Task)| (name.clone(), TaskState::of(task, &alloc, record));
        AllocationStub {
            id: record.id().to_owned(),
            eval_id: self.evaluation.clone(),
            name: format!("{}.{}[{}]", self.id, record.group_name, alloc.index),
            namespace: alloc.namespace.clone(),
            node_id: alloc.node.as_deref().map(node_id).unwrap_or_default(),
            node_name: alloc.node.clone().unwrap_or_default(),
            job_id: self.id.clone(),
            job_type: job::type_name(self.record.job.spec.type_),
            job_version: alloc.version.map_or(0, nomad_version),
            task_group: record.group_name.clone(),
            desired_status: if is_over { "stop" } else { "run" },
            client_status: match alloc.status {
                State::Pending => "pending",
                State::Running | State::Unready | State::Stopping => "running",
                State::Failed => "failed",
                State::Complete => "complete",
                State::Lost => "lost",
            },
            client_description: alloc.message.clone().unwrap_or_default(),
            task_states: extras.task_states.then(|| tasks(record).map(state).collect()),
            deployment_status: (!self.record.job.spec.type_.is_batch())
                .then(|| DeploymentStatus { healthy, canary: alloc.canary == Some(true) }),
            next_allocation: next.map(|(_, id)| (*id).to_owned()).unwrap_or_default(),
            allocated_resources: extras.resources.then(|| Allocated::of(record)),
            // Clients sort by it, and a pod's first resourceVersion is not kept.
            indexes: Indexes {
                create_index: alloc.created.map_or(0, |time| time.as_second().unsigned_abs()),
                ..self.indexes
            },
            create_time: nanoseconds(alloc.created),
            modify_time: nanoseconds(changes.chain([alloc.created]).max().flatten()),
        }
    }

    pub fn whole(&self, record: &AllocRecord) -> Allocation {
        let stub = self.stub(record, Extras { task_states: true, resources: true });
        let task_resources: BTreeMap<_, _> =
            tasks(record).map(|(name, task)| (name.clone(), requests(task))).collect();
        let mut job = job::current(self.fleet, self.record);
        job.0.insert("Version".to_owned(), stub.job_version.into());
        // Clients look its group and its tasks up in the job, which may no longer have them.
        if let Some(groups) = job.0.get_mut("TaskGroups").and_then(Value::as_array_mut) {
            let has_task = |group: &Value, name: &String| {
                group["Tasks"].as_array().is_some_and(|all| all.iter().any(|task| task["Name"] == *name))
            };
            if !groups.iter().any(|group| {
                group["Name"] == stub.task_group && task_resources.keys().all(|name| has_task(group, name))
            }) {
                let tasks = Vec::from_iter(
                    task_resources.keys().map(|name| json!({"Name": name, "Driver": job::DESCRIBED})),
                );
                groups.retain(|group| group["Name"] != stub.task_group);
                groups.push(json!({"Name": stub.task_group, "Count": 0, "Tasks": tasks}));
            }
        }
        let deployment = ViewId::deployment(&self.record.job, stub.job_version + 1);
        Allocation {
            job,
            resources: task_resources.values().copied().fold(Resources::default(), Resources::plus),
            task_resources,
            deployment_id: stub
                .deployment_status
                .as_ref()
                .map(|_| deployment.to_string())
                .unwrap_or_default(),
            metrics: BTreeMap::new(),
            stub,
        }
    }
}

/// By their names in Nomad, and without Drover's own containers.
fn tasks(record: &AllocRecord) -> impl Iterator<Item = (&String, &Task)> {
    record.tasks().filter_map(|task| Some((record.task_names.get(&task.name)?, task)))
}

fn requests(task: &Task) -> Resources {
    let amount = |text: &Option<String>| {
        text.as_deref().and_then(|text| text.parse::<Amount>().ok()).unwrap_or_default()
    };
    Resources::new(amount(&task.requests.cpu), amount(&task.requests.memory))
}

impl TaskState {
    fn of(task: &Task, alloc: &Alloc, record: &AllocRecord) -> Self {
        let event = |type_, time, message: String| TaskEvent {
            type_,
            time: nanoseconds(time),
            display_message: message,
            exit_code: 0,
            details: BTreeMap::new(),
        };
        let mut events = vec![event("Received", alloc.created, "Task received by client".to_owned())];
        events.extend(
            task.started.map(|time| event("Started", Some(time), "Task started by client".to_owned())),
        );
        if let Some(exit_code) = task.exit_code {
            let message = format!("Exit Code: {}", task.last_exit.as_deref().unwrap_or_default());
            let details = [("exit_code", exit_code.to_string())].into();
            events.push(TaskEvent { exit_code, details, ..event("Terminated", task.finished, message) });
        } else if let Some(message) = alloc.message.clone().filter(|_| !task.is_running()) {
            events.push(event("Task Setup", alloc.created, message));
        }
        let is_over = record.gone.is_some() || alloc.status.has_ended();
        Self {
            state: match task.exit_code {
                _ if is_over => "dead",
                Some(0) => "dead",
                _ if task.is_running() => "running",
                _ => "pending",
            },
            failed: alloc.status == State::Failed && task.exit_code != Some(0),
            restarts: task.restarts,
            started_at: task.started,
            finished_at: task.finished,
            events,
        }
    }
}

impl Allocated {
    fn of(record: &AllocRecord) -> Self {
        let ports = record.detail.ports.iter().filter_map(|(label, port)| {
            let address = port.address?;
            Some(Port {
                label: label.clone(),
                value: address.port(),
                to: port.to,
                host_ip: address.ip().to_string(),
            })
        });
        let tasks = tasks(record).map(|(name, task)| (name.clone(), requests(task).as_reserved()));
        Self { tasks: tasks.collect(), shared: Shared { ports: ports.collect() } }
    }
}

impl AllocationStub {
    pub fn is_wanted(&self) -> bool {
        self.desired_status == "run"
    }
}

impl Listed for AllocationStub {
    fn id(&self) -> &str {
        &self.id
    }

    fn namespace(&self) -> Option<&str> {
        Some(&self.namespace)
    }
}
