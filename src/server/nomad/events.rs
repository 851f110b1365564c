//! The event stream's topics beyond `Service`, from the fleet's journal.

use std::{collections::BTreeMap, time::Duration};

use axum::body::Bytes;
use drover_core::object::Kind;
use drover_ops::fleet::{Change, Fleet, JobRecord, Scope};
use futures::{Stream, stream};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::{
    ids::node_id,
    jobs::WITH_PODS,
    views::{
        allocation::{Extras, OfJob},
        deployment, evaluation, job,
        node::ClientNode,
    },
};
use crate::server::{
    call::{Call, Listed, Readable},
    reply::ApiError,
};

pub const TOPICS: [&str; 5] = ["Job", "Allocation", "Deployment", "Evaluation", "Node"];
const HEARTBEAT: Duration = Duration::from_secs(10);
/// Each line costs a review of its reader's rights.
const PACE: Duration = Duration::from_millis(200);

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Line {
    index: u64,
    events: Vec<Event>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    topic: &'static str,
    type_: &'static str,
    key: String,
    namespace: String,
    filter_keys: Vec<String>,
    index: u64,
    payload: BTreeMap<&'static str, Value>,
}

struct Subscription {
    call: Call,
    /// Each a topic and a key, either of which may be `*`.
    wanted: Vec<(String, String)>,
    /// The index up to which the client has been told.
    told: u64,
}

/// What the subscriber may see now.
struct Rights {
    jobs: Readable,
    nodes: bool,
    machines: bool,
}

/// As in Nomad, it starts with what is remembered from the client's index on.
pub async fn lines(call: Call, wanted: Vec<(String, String)>) -> Result<impl Stream<Item = Bytes>, ApiError> {
    let told = call.params.index.0.saturating_sub(1);
    let mut subscription = Subscription { call, wanted, told };
    let first = subscription.news(true).await?;
    let rest = stream::unfold(subscription, async |mut own| Some((own.next_line().await.ok()?, own)));
    Ok(futures::StreamExt::chain(stream::iter([first.unwrap_or(Bytes::from_static(b"{}\n"))]), rest))
}

impl Subscription {
    fn names(&self, topic: &str) -> bool {
        self.wanted.iter().any(|(own, _)| own == topic)
    }

    async fn rights(&self) -> Result<Rights, ApiError> {
        let call = &self.call;
        let wants_nodes = self.names("Node") || self.names("*");
        let nodes = wants_nodes && call.may_list(&[Kind::Node], None).await?;
        if self.names("Node") && !nodes {
            return Err(ApiError::Denied);
        }
        let jobs = match self.wanted.iter().any(|(topic, _)| topic != "Node") {
            true => call.readable(WITH_PODS, &call.scope()).await?,
            false => Readable::Only(Default::default()),
        };
        Ok(Rights { jobs, nodes, machines: nodes && call.may_list(&[Kind::Machine], None).await? })
    }

    async fn next_line(&mut self) -> Result<Bytes, ApiError> {
        let mut fleet = self.call.mirror().current(&[Kind::Job]).await?;
        let next = async {
            loop {
                sleep(PACE).await;
                let (told, scope) = (self.told, self.call.scope());
                let has_news = |fleet: &Fleet| fleet.index(&scope).max(fleet.index(&Scope::Nodes)) > told;
                fleet.wait_for(has_news).await.map(drop).map_err(|_| ApiError::Unsynced)?;
                if let Some(line) = self.news(false).await? {
                    return Ok(line);
                }
            }
        };
        match timeout(HEARTBEAT, next).await {
            Ok(line) => line,
            Err(_) => Ok(self.news(false).await?.unwrap_or(Bytes::from_static(b"{}\n"))),
        }
    }

    /// Fails rather than leave a gap, but for the one before the first line.
    async fn news(&mut self, is_first: bool) -> Result<Option<Bytes>, ApiError> {
        let rights = self.rights().await?;
        let fleet = self.call.mirror().current(WITH_PODS).await?;
        let fleet = fleet.borrow();
        let (changes, is_complete) = fleet.changes_after(self.told);
        if !is_complete && !is_first {
            return Err(ApiError::Behind);
        }
        let mut events = Vec::new();
        for (index, change) in changes {
            self.add_events(&fleet, &rights, index, &change, &mut events);
        }
        self.told = fleet.latest();
        let line = Line { index: self.told, events };
        (!line.events.is_empty()).then(|| self.call.api.reply_budget.encode(&line, false)).transpose()
    }

    fn add_events(
        &self,
        fleet: &Fleet,
        rights: &Rights,
        index: u64,
        change: &Change,
        events: &mut Vec<Event>,
    ) {
        let mut add = |topic, type_, key: &str, of: Option<&JobRecord>, payload: &dyn Fn() -> Value| {
            let namespace = of.map(|job| job.key.namespace().to_string()).unwrap_or_default();
            let filter_keys = Vec::from_iter(of.map(|job| fleet.nomad_id(job)));
            let is_wanted = self.wanted.iter().any(|(own, name)| {
                (own == "*" || own == topic) && (name == "*" || name == key || filter_keys.contains(name))
            });
            let is_here = self.call.params.namespace.as_ref().is_none_or(|own| *own == namespace);
            if is_wanted && if of.is_some() { is_here && rights.jobs.has(&namespace) } else { rights.nodes } {
                let payload = [(topic, payload())].into();
                events.push(Event {
                    topic,
                    type_,
                    key: key.to_owned(),
                    namespace,
                    filter_keys,
                    index,
                    payload,
                });
            }
        };
        match change {
            Change::Job { record, is_deleted, has_new_spec, has_new_deployment_state } => {
                let type_ =
                    if *is_deleted || record.job.spec.suspend { "JobDeregistered" } else { "JobRegistered" };
                if *has_new_spec || *is_deleted {
                    add("Job", type_, &fleet.nomad_id(record), Some(record), &|| {
                        json!(job::current(fleet, record))
                    });
                }
                if let Some(own) =
                    deployment::all(fleet, record).first().filter(|_| *has_new_deployment_state)
                {
                    add("Deployment", "DeploymentStatusUpdate", &own.id, Some(record), &|| json!(own));
                }
                if let Some(own) =
                    evaluation::all(fleet, record, record.moved).last().filter(|_| !*is_deleted)
                {
                    add("Evaluation", "EvaluationUpdated", own.id(), Some(record), &|| json!(own));
                }
            }
            Change::Alloc(alloc) => {
                let Some(record) = fleet.job(&alloc.owner.job) else { return };
                let extras = Extras { task_states: true, resources: true };
                add("Allocation", "AllocationUpdated", alloc.id(), Some(record), &|| {
                    json!(OfJob::new(fleet, record).stub(alloc, extras))
                });
            }
            Change::Node { node, is_deleted } => {
                let type_ = match (is_deleted, &node.spec.drain) {
                    (true, _) => "NodeDeregistration",
                    (_, Some(_)) => "NodeDrain",
                    _ => "NodeRegistration",
                };
                add("Node", type_, &node_id(&node.name_any()), None, &|| {
                    json!(ClientNode::of(fleet, node, rights.machines))
                });
            }
        }
    }
}
