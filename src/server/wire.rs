//! The JSON that Nomad's clients read.

use std::{borrow::Cow, collections::BTreeSet, net::IpAddr};

use drover_api::{Health, JobType};
use serde::Serialize;

use crate::catalog::{Item, JobOutline, VersionedEntry};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct NamespaceServices<'a> {
    pub namespace: &'a str,
    pub services: Vec<ServiceSummary<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct ServiceSummary<'a> {
    pub service_name: &'a str,
    pub tags: BTreeSet<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Registration<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
    service_name: &'a str,
    namespace: &'a str,
    #[serde(rename = "NodeID")]
    node_id: String,
    datacenter: &'a str,
    #[serde(rename = "JobID")]
    job_id: &'a str,
    #[serde(rename = "AllocID")]
    alloc_id: &'a str,
    tags: Cow<'a, [String]>,
    address: IpAddr,
    port: u16,
    /// Not one of Nomad's fields.
    health: Health,
    create_index: u64,
    modify_index: u64,
}

impl<'a> Registration<'a> {
    pub fn of(instance: &'a VersionedEntry) -> Self {
        let entry = &instance.entry;
        Self {
            id: &instance.id,
            service_name: &entry.service,
            namespace: instance.namespace(),
            node_id: entry.node_id(),
            datacenter: &entry.datacenter,
            job_id: entry.job.as_deref().unwrap_or_default(),
            alloc_id: &entry.alloc_id,
            tags: Cow::Borrowed(&entry.tags),
            address: entry.address,
            port: entry.port,
            health: if entry.is_passing { Health::Passing } else { Health::Critical },
            create_index: instance.created.0,
            modify_index: instance.modified.0,
        }
    }

    /// A Traefik with `stale` and no token asks just what Prometheus asks. Of two tags, it obeys the last.
    pub fn keep_traefik_away(&mut self) {
        if self.health == Health::Critical {
            self.tags.to_mut().push("traefik.enable=false".to_owned());
        }
    }
}

/// One line of the event stream.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Events<'a> {
    pub index: u64,
    pub events: Vec<Event<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum EventType {
    ServiceRegistration,
    ServiceDeregistration,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Event<'a> {
    topic: &'static str,
    type_: EventType,
    key: &'a str,
    namespace: &'a str,
    filter_keys: [&'a str; 2],
    index: u64,
    payload: Payload<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Payload<'a> {
    service: Registration<'a>,
}

impl<'a> Event<'a> {
    pub fn new(type_: EventType, instance: &'a VersionedEntry, index: u64) -> Self {
        let service = Registration::of(instance);
        Self {
            topic: "Service",
            type_,
            key: service.id,
            namespace: service.namespace,
            filter_keys: [service.job_id, service.service_name],
            index,
            payload: Payload { service },
        }
    }
}

/// An entry of `/v1/jobs`.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct JobSummary<'a> {
    #[serde(rename = "ID")]
    id: &'a str,
    name: &'a str,
    namespace: &'a str,
    type_: &'static str,
    stop: bool,
    status: &'static str,
    modify_index: u64,
    /// Nomad's command crashes without these, before it gets as far as a refusal.
    region: &'static str,
    priority: u8,
    submit_time: u8,
    job_summary: Home<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Home<'a> {
    namespace: &'a str,
}

impl<'a> JobSummary<'a> {
    pub fn of(job: &'a Item<JobOutline>) -> Self {
        Self {
            id: &job.name,
            name: &job.name,
            namespace: &job.namespace,
            type_: match job.value.type_ {
                JobType::System => "system",
                JobType::Batch => "batch",
                JobType::SysBatch => "sysbatch",
                _ => "service",
            },
            stop: job.value.is_suspended,
            status: if job.value.is_suspended || job.value.has_ended { "dead" } else { "running" },
            modify_index: job.index.0,
            region: "global",
            priority: 50,
            submit_time: 0,
            job_summary: Home { namespace: &job.namespace },
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub struct Job<'a> {
    #[serde(flatten)]
    summary: JobSummary<'a>,
    task_groups: Vec<TaskGroup<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct TaskGroup<'a> {
    name: &'a str,
    count: u16,
    /// Traefik keeps the route of a group with a count of 0 only if the group can be scaled.
    scaling: Scaling,
    services: Vec<DeclaredService<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Scaling {
    enabled: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct DeclaredService<'a> {
    name: &'a str,
    port_label: &'a str,
    provider: &'static str,
    tags: &'a [String],
    canary_tags: &'a [String],
}

impl<'a> Job<'a> {
    pub fn of(job: &'a Item<JobOutline>) -> Self {
        let groups = job.value.groups.iter().map(|group| {
            let services = group.services.iter().map(|service| DeclaredService {
                name: &service.name,
                port_label: &service.port,
                provider: "nomad",
                tags: &service.tags,
                canary_tags: &service.canary_tags,
            });
            let scaling = Scaling { enabled: !job.value.type_.is_per_node() };
            TaskGroup { name: &group.name, count: group.count, scaling, services: services.collect() }
        });
        Self { summary: JobSummary::of(job), task_groups: groups.collect() }
    }
}
