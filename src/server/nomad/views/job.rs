//! A Job as Nomad's job. One that was submitted through the API is shown as it came. Any other is described from its spec.

use std::collections::BTreeMap;

use drover_api::{Group, Job, JobSpec, JobType};
use drover_core::object::{CPU, MEMORY};
use drover_jobspec::NomadJob;
use drover_ops::{
    fleet::{Fleet, JobRecord, Scope, group_name, task_name},
    job::{Submission, Summary, modify_index},
};
use k8s_openapi::{api::core::v1::Container, jiff::Timestamp};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Indexes, Resources, nanoseconds};
use crate::server::{call::Listed, nomad::ids::nomad_version};

/// The driver of a task that is described from a spec. Such a job says too little to be run from.
pub const DESCRIBED: &str = "pod";
const PRIORITY: u8 = 50;

/// What Nomad's server says of a job, as opposed to its author.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct StoredState {
    #[serde(rename = "ID")]
    id: String,
    #[serde(rename = "ParentID")]
    parent_id: String,
    namespace: String,
    stop: bool,
    status: &'static str,
    status_description: String,
    pub version: i64,
    pub stable: bool,
    pub submit_time: i64,
    dispatched: bool,
    job_modify_index: u64,
    #[serde(flatten)]
    indexes: Indexes,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct JobStub {
    #[serde(flatten)]
    state: StoredState,
    name: String,
    type_: &'static str,
    priority: Value,
    datacenters: Value,
    node_pool: Value,
    periodic: bool,
    parameterized_job: bool,
    job_summary: JobSummary,
    #[serde(skip_serializing_if = "Option::is_none")]
    meta: Option<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct JobSummary {
    #[serde(rename = "JobID")]
    job_id: String,
    namespace: String,
    summary: BTreeMap<String, GroupSummary>,
    children: Children,
    #[serde(flatten)]
    indexes: Indexes,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct GroupSummary {
    queued: u32,
    starting: u32,
    running: u32,
    complete: u32,
    failed: u32,
    lost: u32,
    unknown: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Children {
    pending: usize,
    running: usize,
    dead: usize,
}

pub fn indexes(fleet: &Fleet, record: &JobRecord) -> Indexes {
    let create_index = record.job.creation_timestamp().map_or(0, |time| time.0.as_second().unsigned_abs());
    let modify_index = fleet.index(&Scope::Job(record.key.clone()));
    // Clients only compare creation indexes with each other.
    Indexes { create_index, modify_index }
}

/// When its current version was stored.
pub fn submitted(fleet: &Fleet, record: &JobRecord, version: Option<i64>) -> Option<Timestamp> {
    let revision = fleet.revisions_of(record).find(|revision| Some(revision.number) == version);
    revision.and_then(|revision| revision.created).or(record.job.creation_timestamp().map(|time| time.0))
}

pub fn type_name(type_: JobType) -> &'static str {
    match type_ {
        JobType::System => "system",
        JobType::Batch => "batch",
        JobType::SysBatch => "sysbatch",
        _ => "service",
    }
}

/// What Nomad calls the group that has this name here.
pub fn nomad_group<'a>(spec: &'a JobSpec, name: &'a str) -> &'a str {
    spec.groups.iter().find(|group| group.name == name).map_or(name, group_name)
}

fn status(job: &Job) -> &'static str {
    match &job.status {
        _ if job.spec.suspend => "dead",
        Some(status) if status.result.is_some() => "dead",
        Some(status) if status.replicas > 0 => "running",
        // It wants no pod until its turn has come.
        _ if job.spec.dispatch.is_some() => "pending",
        Some(status) if status.desired == 0 && status.observed_generation > 0 => "running",
        _ => "pending",
    }
}

impl StoredState {
    pub fn of(fleet: &Fleet, record: &JobRecord) -> Self {
        let (job, summary) = (&record.job, Summary::of(&record.job));
        let stable = job.status.as_ref().and_then(|status| status.stable_revision.as_ref());
        Self {
            id: fleet.nomad_id(record),
            parent_id: fleet.parent_id(record).unwrap_or_default(),
            namespace: summary.namespace,
            stop: job.spec.suspend,
            status: status(job),
            status_description: format!("{}: {}", summary.reason, summary.message),
            version: summary.version.map_or(0, nomad_version),
            stable: fleet
                .revisions_of(record)
                .any(|own| Some(&own.name) == stable && Some(own.number) == summary.version),
            submit_time: nanoseconds(submitted(fleet, record, summary.version)),
            dispatched: job.spec.dispatch.is_some(),
            job_modify_index: modify_index(job),
            indexes: indexes(fleet, record),
        }
    }
}

/// The whole job, as it stands.
pub fn current(fleet: &Fleet, record: &JobRecord) -> NomadJob {
    let spec = fleet.spec_of(record);
    let of_parent =
        || fleet.job(&record.parent()?).filter(|parent| parent.job.spec.groups == spec.groups)?.submission();
    let mut job = whole(spec, record.submission().or_else(of_parent), StoredState::of(fleet, record));
    if record.parent().is_some() {
        job.0.insert("Periodic".to_owned(), Value::Null);
        job.0.insert("Name".to_owned(), job.get("ID").clone());
    }
    if let Some(dispatch) = &record.job.spec.dispatch {
        let mut meta = job.get("Meta").as_object().cloned().unwrap_or_default();
        meta.extend(dispatch.meta.iter().map(|(key, value)| (key.clone(), value.as_str().into())));
        job.0.insert("Meta".to_owned(), meta.into());
        job.0.insert("DispatchIdempotencyToken".to_owned(), dispatch.idempotency_key.clone().into());
    }
    job
}

pub fn whole(spec: &JobSpec, submission: Option<Submission>, state: StoredState) -> NomadJob {
    let mut job = submission.map_or_else(|| described(spec), |submission| submission.job).canonical();
    if job.get("Name").is_null() {
        job.0.insert("Name".to_owned(), state.id.as_str().into());
    }
    for group in job.0.get_mut("TaskGroups").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(own) = spec.groups.iter().find(|own| group["Name"] == group_name(own)) {
            group["Count"] = spec.count_of(own).into();
        }
    }
    job.0.extend(
        serde_json::to_value(state).ok().and_then(|fields| fields.as_object().cloned()).unwrap_or_default(),
    );
    job
}

fn described(spec: &JobSpec) -> NomadJob {
    let periodic = spec.periodic.as_ref().map(|periodic| {
        json!({"Specs": periodic.crons, "TimeZone": periodic.time_zone, "ProhibitOverlap": periodic.prohibit_overlap})
    });
    let parameterized = spec.parameterized.as_ref().map(|parameters| {
        let payload = format!("{:?}", parameters.payload).to_lowercase();
        json!({"Payload": payload, "MetaRequired": parameters.meta_required, "MetaOptional": parameters.meta_optional})
    });
    let job = json!({
        "Type": type_name(spec.type_),
        "Meta": spec.meta,
        "Periodic": periodic,
        "ParameterizedJob": parameterized,
        "TaskGroups": Vec::from_iter(spec.groups.iter().map(|group| described_group(spec, group))),
    });
    NomadJob(job.as_object().cloned().unwrap_or_default())
}

fn described_group(spec: &JobSpec, group: &Group) -> Value {
    let services = group.services.iter().map(|service| {
        json!({
            "Name": service.name, "PortLabel": service.port, "Provider": "nomad",
            "Tags": service.tags, "CanaryTags": service.canary_tags,
        })
    });
    let task = |container: &Container, lifecycle: Option<Value>| {
        let requests = container.resources.as_ref().and_then(|resources| resources.requests.as_ref());
        let requests = drover_core::object::Resources::parse(requests);
        json!({
            "Name": task_name(container), "Driver": DESCRIBED, "Config": {"image": container.image},
            "Lifecycle": lifecycle, "Resources": Resources::new(requests.get(CPU), requests.get(MEMORY)),
        })
    };
    let pod = &group.template.spec;
    let prestart = |init: &Container| {
        task(init, Some(json!({"Hook": "prestart", "Sidecar": init.restart_policy.is_some()})))
    };
    let tasks = pod
        .init_containers
        .iter()
        .flatten()
        .map(prestart)
        .chain(pod.containers.iter().map(|main| task(main, None)));
    json!({
        "Name": group_name(group),
        // Traefik keeps the route of a group with a count of 0 only if the group can be scaled.
        "Scaling": {"Enabled": !spec.type_.is_per_node()},
        "Services": Vec::from_iter(services),
        "Tasks": Vec::from_iter(tasks),
    })
}

impl JobStub {
    pub fn of(fleet: &Fleet, record: &JobRecord, with_meta: bool) -> Self {
        let (spec, state) = (&record.job.spec, StoredState::of(fleet, record));
        let given = record.outline.as_ref();
        let or = |key, default: Value| {
            given.map(|job| job.get(key).clone()).filter(|value| !value.is_null()).unwrap_or(default)
        };
        Self {
            name: or("Name", Value::Null).as_str().unwrap_or(&state.id).to_owned(),
            type_: type_name(spec.type_),
            priority: or("Priority", PRIORITY.into()),
            datacenters: or("Datacenters", json!(["*"])),
            node_pool: or("NodePool", "default".into()),
            periodic: spec.periodic.is_some(),
            parameterized_job: spec.parameterized.is_some(),
            job_summary: JobSummary::of(fleet, record),
            meta: with_meta.then(|| or("Meta", json!(spec.meta))),
            state,
        }
    }
}

impl Listed for JobStub {
    fn id(&self) -> &str {
        &self.state.id
    }

    fn namespace(&self) -> Option<&str> {
        Some(&self.state.namespace)
    }

    /// As in Nomad, a filter is about the whole job.
    fn document(&self, fleet: Option<&Fleet>) -> Value {
        let whole =
            |fleet: &Fleet| Some(current(fleet, fleet.job_named(&self.state.namespace, self.id())?).0);
        fleet.and_then(whole).into()
    }
}

impl JobSummary {
    pub fn of(fleet: &Fleet, record: &JobRecord) -> Self {
        let spec = fleet.spec_of(record);
        let mut summary: BTreeMap<_, _> =
            spec.groups.iter().map(|group| (group_name(group).to_owned(), GroupSummary::default())).collect();
        for group in record.job.status.iter().flat_map(|status| &status.groups) {
            let counts = GroupSummary {
                queued: group.desired.saturating_sub(group.replicas + group.completed + group.failed),
                starting: group.replicas.saturating_sub(group.ready),
                running: group.ready,
                complete: group.completed,
                failed: group.failed,
                ..GroupSummary::default()
            };
            summary.insert(nomad_group(spec, &group.name).to_owned(), counts);
        }
        let runs = |wanted| fleet.runs_of(&record.key).filter(|run| status(&run.job) == wanted).count();
        Self {
            job_id: fleet.nomad_id(record),
            namespace: record.key.namespace().to_string(),
            summary,
            children: Children { pending: runs("pending"), running: runs("running"), dead: runs("dead") },
            indexes: indexes(fleet, record),
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;

    #[test]
    fn a_dispatch_that_waits_for_its_turn_is_pending_but_a_job_scaled_to_zero_is_not() {
        let idle = |spec| Job { status: Some(yaml("observedGeneration: 1")), ..Job::new("task", yaml(spec)) };
        assert_eq!(status(&idle("{type: Batch, dispatch: {job: report}}")), "pending");
        assert_eq!(status(&idle("count: 0")), "running");
    }
}
