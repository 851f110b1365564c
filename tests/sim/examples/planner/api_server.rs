//! Answers the engine's writes as an API server does that refuses nothing.
//!
//! Its memory counts as the engine's, so it keeps only the objects that a later write will change: Jobs, Nodes,
//! registrations that have no health yet, and the pods of the few nodes that can be lost.

use std::{collections::BTreeMap, net::Ipv4Addr};

use drover_api::{Job, NodePhase, ServiceRegistration};
use drover_core::{
    object::{Key, Kind, Meta, Target, Version},
    observe::{cache::Update, decode::decode},
    time::Moment,
    world::{Object, PodView, RegistrationView, SliceView},
    writes::{Outcome, Write},
};
use k8s_openapi::{
    api::core::v1::{ContainerState, ContainerStateRunning, ContainerStatus, Pod, PodCondition, PodStatus},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
    jiff::Timestamp,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{fleet, placements::node_of};

pub struct ApiServer {
    version: u64,
    /// As JSON, which is the most compact form.
    kept: BTreeMap<Target, Box<str>>,
    /// The nodes that can be lost.
    pub mortal_nodes: Vec<usize>,
    pub down_nodes: Vec<usize>,
    /// How many registrations have their health.
    pub registered: usize,
    /// How many endpoints each EndpointSlice has.
    endpoints: BTreeMap<Key, usize>,
}

/// What the engine is told of a write.
pub enum Answer {
    Reply(Outcome),
    /// The reply to a deletion has no object, so the watch brings the news.
    Gone(Box<Update>),
}

impl ApiServer {
    pub fn new(mortal_nodes: Vec<usize>) -> Self {
        let (kept, endpoints) = (BTreeMap::new(), BTreeMap::new());
        Self { version: 0, kept, mortal_nodes, down_nodes: Vec::new(), registered: 0, endpoints }
    }

    pub fn version(&self) -> Version {
        Version(self.version)
    }

    pub fn endpoints(&self) -> usize {
        self.endpoints.values().sum()
    }

    pub fn jobs(&self) -> impl Iterator<Item = Job> {
        let jobs = self.kept.iter().filter(|(target, _)| target.kind == Kind::Job);
        jobs.map(|(_, json)| serde_json::from_str(json).unwrap())
    }

    pub fn answer(&mut self, write: Write, now: Moment) -> Answer {
        let target = write.target();
        let stored = match write {
            Write::DryRunPod(pod) => return Answer::Reply(Outcome::of_dry_run(&pod, Ok((*pod).clone()))),
            Write::CreatePod(pod) => self.put_pod(*pod, now),
            Write::CreateRevision(revision) => self.put(target.kind, json!(revision), now),
            Write::CreateRegistration(mut registration) => {
                self.advance(&mut registration.metadata);
                self.keep(target, &registration);
                Object::Registration(RegistrationView::new(
                    registration.metadata,
                    Some(registration.spec),
                    Default::default(),
                    now,
                ))
            }
            Write::CreateService(service) | Write::ReplaceService(service) => {
                self.put(target.kind, json!(service), now)
            }
            Write::CreateSlice(mut slice) | Write::ReplaceSlice(mut slice) => {
                self.advance(&mut slice.metadata);
                self.endpoints.insert(target.key, slice.endpoints.len());
                Object::Slice(SliceView::new(*slice))
            }
            Write::SetJobStatus(_, status) => self.set_status(&target, json!(status), now),
            Write::SetNodeStatus(_, status) => {
                if status.phase == Some(NodePhase::Down) {
                    self.down_nodes.push(fleet::number_in(&target.key.name));
                }
                self.set_status(&target, json!(status), now)
            }
            Write::SetHealth(_, status) => {
                self.registered += 1;
                let ServiceRegistration { mut metadata, spec, .. } = self.take(&target);
                self.advance(&mut metadata);
                Object::Registration(RegistrationView::new(metadata, Some(spec), status, now))
            }
            Write::DeletePod { force, .. } => {
                let mut pod: Pod = self.take(&target);
                pod.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH + now.0));
                pod.metadata.deletion_grace_period_seconds = Some(if force { 0 } else { 30 });
                let last_state = self.put_pod(pod, now);
                if force {
                    return Answer::Gone(Box::new(Update::Deleted(last_state)));
                }
                last_state
            }
            Write::DeleteRegistration(meta) => {
                self.registered -= 1;
                return self.delete(target.kind, &meta, now);
            }
            Write::DeleteSlice(meta) => {
                self.endpoints.remove(&meta.key);
                return self.delete(target.kind, &meta, now);
            }
            unexpected => panic!("nothing in the benchmark calls for {unexpected:?}"),
        };
        Answer::Reply(succeeded(vec![stored]))
    }

    /// Stores a new object, or a new state of one.
    pub fn put(&mut self, kind: Kind, mut object: Value, now: Moment) -> Object {
        let mut metadata = serde_json::from_value(object["metadata"].take()).unwrap();
        self.advance(&mut metadata);
        object["metadata"] = json!(metadata);
        let json = object.to_string();
        let view = decode(kind, &json, now).unwrap();
        if matches!(kind, Kind::Job | Kind::Node) {
            self.kept.insert(view.target(), json.into());
        }
        view
    }

    /// Stores what a kubelet reports of a pod that has started and is ready.
    pub fn start(&mut self, mut pod: Pod, uid: &str, now: Moment) -> Object {
        let running = Some(ContainerStateRunning::default());
        let state = Some(ContainerState { running, ..ContainerState::default() });
        let container = ContainerStatus { name: "main".into(), ready: true, state, ..Default::default() };
        let ready =
            PodCondition { type_: "ContainersReady".into(), status: "True".into(), ..Default::default() };
        pod.status = Some(PodStatus {
            phase: Some("Running".into()),
            conditions: Some(vec![ready]),
            container_statuses: Some(vec![container]),
            pod_ip: Some(Ipv4Addr::from_bits((10 << 24) + self.version as u32).to_string()),
            host_ip: Some(Ipv4Addr::from_bits((172 << 24) + (16 << 16) + node_of(&pod) as u32).to_string()),
            ..PodStatus::default()
        });
        pod.metadata.uid = Some(uid.to_owned());
        self.put_pod(pod, now)
    }

    fn put_pod(&mut self, mut pod: Pod, now: Moment) -> Object {
        self.advance(&mut pod.metadata);
        if self.mortal_nodes.contains(&node_of(&pod)) {
            let target = Target { kind: Kind::Pod, key: Key::of(&pod.metadata) };
            self.keep(target, &pod);
        }
        Object::Pod(PodView::new(pod, now))
    }

    fn set_status(&mut self, target: &Target, status: Value, now: Moment) -> Object {
        let mut object: Value = self.take(target);
        object["status"] = status;
        self.put(target.kind, object, now)
    }

    fn delete(&mut self, kind: Kind, meta: &Meta, now: Moment) -> Answer {
        let mut metadata = meta.to_precondition();
        self.advance(&mut metadata);
        let last_state = decode(kind, &json!({"metadata": metadata}).to_string(), now).unwrap();
        Answer::Gone(Box::new(Update::Deleted(last_state)))
    }

    fn keep(&mut self, target: Target, object: &impl Serialize) {
        self.kept.insert(target, serde_json::to_string(object).unwrap().into());
    }

    fn take<T: DeserializeOwned>(&mut self, target: &Target) -> T {
        let json = self.kept.remove(target).unwrap_or_else(|| panic!("nothing should change {target:?}"));
        serde_json::from_str(&json).unwrap()
    }

    /// Gives an object the next version and, if it is new, a UID as long as a real one.
    fn advance(&mut self, metadata: &mut ObjectMeta) {
        self.version += 1;
        metadata.resource_version = Some(self.version.to_string());
        let scrambled = self.version.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        metadata.uid.get_or_insert_with(|| format!("{scrambled:016x}-0000-0000-000000000"));
    }
}

pub fn succeeded(seen: Vec<Object>) -> Outcome {
    Outcome { result: Ok(()), seen, dry_run: None }
}
