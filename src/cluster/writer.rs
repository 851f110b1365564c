//! The one place from which Drover writes to the cluster, the leader Lease aside.
//!
//! It confirms what an action depends on, checks that we still lead, and sends one request. It chooses
//! nothing and retries nothing.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{api::events::v1::Event, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{
    Resource,
    api::{DeleteParams, GetParams, Patch, PatchParams, PostParams, Preconditions},
    core::Request,
};
use serde::Serialize;
use serde_json::json;
use tokio::sync::watch;

use super::{
    clock::Clock,
    connection::{Connection, Error},
    decode::decode,
    event::event,
    resource,
};
use crate::{
    api::ServiceRegistrationStatus,
    leader::Standing,
    plan::{
        action::{Action, BUDGET_MESSAGE, Confirm, Note, Write},
        world::{Meta, Object, Target},
    },
};

const READ_DEADLINE: Duration = Duration::from_secs(3);
/// Longer than a read's, since admission webhooks run inside it.
const WRITE_DEADLINE: Duration = Duration::from_secs(12);
const FIELD_MANAGER: &str = "drover";
/// The chart's admission policy says this. Its refusals have the same code as an invalid pod's.
const FENCE_MESSAGE: &str = "not the Drover leader";

type HttpRequest = axum::http::Request<Vec<u8>>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("a live read did not bear out the cache")]
    Unconfirmed,
    #[error("the object has changed, or already exists")]
    Conflict,
    #[error("{0}")]
    Refused(String),
    #[error("the API server does not take this replica for the leader")]
    Fenced,
    #[error("this replica no longer leads")]
    Deposed,
    /// The write may or may not have happened.
    #[error("{0}")]
    Unavailable(String),
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub result: Result<(), Failure>,
    /// The objects in the replies.
    pub seen: Vec<Object>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error.code() {
            _ if message.contains(FENCE_MESSAGE) => Self::Fenced,
            Some(409) => Self::Conflict,
            // A missing namespace is the only way for a create to be "not found".
            Some(404) if !message.starts_with("namespaces ") => Self::Conflict,
            Some(400 | 403 | 404 | 413 | 422) => Self::Refused(message),
            Some(429 | 500)
                if message.contains(BUDGET_MESSAGE) || message.contains("PodDisruptionBudget") =>
            {
                Self::Refused(message)
            }
            Some(500) if message.contains("webhook") => Self::Refused(message),
            _ => Self::Unavailable(message),
        }
    }
}

#[derive(Clone)]
pub struct Writer {
    pub connection: Arc<Connection>,
    pub clock: Clock,
    pub standing: watch::Receiver<Standing>,
    pub identity: Arc<str>,
}

impl Writer {
    pub async fn perform(&self, action: &Action) -> Outcome {
        let mut seen = Vec::new();
        let result = self.confirm_and_write(action, &mut seen).await;
        Outcome { result, seen }
    }

    pub async fn publish(&self, note: &Note) -> Result<(), Failure> {
        let event = event(note, &self.identity);
        let requests = Request::new(Event::url_path(&(), event.metadata.namespace.as_deref()));
        self.send(create(&requests, &event, false)?).await.map(drop)
    }

    async fn confirm_and_write(&self, action: &Action, seen: &mut Vec<Object>) -> Result<(), Failure> {
        for confirm in &action.confirm {
            let target = confirm.target();
            let dry_run = match confirm {
                Confirm::Admissible(pod) => Some(create(&requests(&target), pod, true)?),
                Confirm::Evictable(pod) => Some(evict(&target, pod, true)?),
                _ => None,
            };
            if let Some(request) = dry_run {
                self.send(request).await?;
                continue;
            }
            let found = self.read(&target).await.map_err(|error| Failure::Unavailable(error.to_string()))?;
            let holds = confirm.holds(found.as_ref());
            seen.extend(found);
            if !holds {
                return Err(Failure::Unconfirmed);
            }
        }
        let target = action.write.target();
        let reply = self.send(request(&action.write, &target)?).await?;
        // Only a pod's deletion replies with the object; that of the other kinds, with a bare status.
        if matches!(action.write, Write::DeletePod { .. }) || action.write.verb() != "delete" {
            seen.extend(decode(target.kind, &reply, self.clock.moment()).ok());
        }
        Ok(())
    }

    async fn read(&self, target: &Target) -> Result<Option<Object>, Error> {
        let request = requests(target).get(&target.key.name, &GetParams::default())?;
        match self
            .connection
            .call(READ_DEADLINE, async |client| Ok(client.request_text(request).await?))
            .await
        {
            Ok(json) => Ok(Some(decode(target.kind, &json, self.clock.moment())?)),
            // A bare 404, from a proxy or a server that is still starting, says nothing of the object.
            Err(Error::Api(status))
                if status.code == 404
                    && status.details.as_ref().is_some_and(|it| it.name == *target.key.name) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Leadership is checked here, after every wait and just before the request.
    async fn send(&self, request: HttpRequest) -> Result<String, Failure> {
        if self.standing.borrow().term_at(self.clock.moment()).is_none() {
            return Err(Failure::Deposed);
        }
        Ok(self
            .connection
            .call(WRITE_DEADLINE, async |client| Ok(client.request_text(request).await?))
            .await?)
    }
}

fn requests(target: &Target) -> Request {
    resource::requests(target.kind, target.key.namespace.as_deref())
}

fn params(dry_run: bool) -> PostParams {
    PostParams { dry_run, field_manager: Some(FIELD_MANAGER.to_owned()) }
}

fn create(requests: &Request, object: &impl Serialize, dry_run: bool) -> Result<HttpRequest, Error> {
    Ok(requests.create(&params(dry_run), serde_json::to_vec(object)?)?)
}

fn request(write: &Write, target: &Target) -> Result<HttpRequest, Error> {
    let (requests, name) = (requests(target), &*target.key.name);
    let delete = |meta: &Meta, force: bool| {
        let ObjectMeta { uid, resource_version, .. } = meta.to_precondition();
        let preconditions = Some(Preconditions { uid, resource_version });
        let params = DeleteParams {
            preconditions,
            grace_period_seconds: force.then_some(0),
            ..DeleteParams::default()
        };
        Ok(requests.delete(name, &params)?)
    };
    match write {
        Write::CreatePod(pod) => create(&requests, pod, false),
        Write::CreateRevision(revision) => create(&requests, revision, false),
        Write::EvictPod(pod) => evict(target, pod, false),
        Write::CreateJob(job) => create(&requests, job, false),
        Write::CreateNode(node) => create(&requests, node, false),
        Write::CreateRegistration(registration) => create(&requests, registration, false),
        Write::ReplaceRevision(it) => Ok(requests.replace(name, &params(false), serde_json::to_vec(it)?)?),
        Write::ReplaceRegistration(it) => {
            Ok(requests.replace(name, &params(false), serde_json::to_vec(it)?)?)
        }
        Write::SetJobStatus(meta, status) => set_status(target, meta, status),
        Write::SetNodeStatus(meta, status) => set_status(target, meta, status),
        Write::SetHealth(meta, health) => {
            set_status(target, meta, &ServiceRegistrationStatus { health: Some(*health) })
        }
        Write::ClearForceDown(meta) => {
            let patch =
                Patch::Merge(json!({ "metadata": meta.to_precondition(), "spec": { "forceDown": null } }));
            let params =
                PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
            Ok(requests.patch(name, &params, &patch)?)
        }
        Write::DeletePod { pod, force } => delete(pod, *force),
        Write::DeleteJob(meta)
        | Write::DeleteRevision(meta)
        | Write::DeleteNode(meta)
        | Write::DeleteRegistration(meta) => delete(meta, false),
    }
}

/// Only the UID is a precondition, since an eviction itself changes the pod before it deletes it.
fn evict(target: &Target, pod: &Meta, dry_run: bool) -> Result<HttpRequest, Error> {
    let body = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": pod.key.to_metadata(),
        "deleteOptions": { "preconditions": { "uid": pod.uid } },
    });
    Ok(requests(target).create_subresource(
        "eviction",
        &pod.key.name,
        &params(dry_run),
        serde_json::to_vec(&body)?,
    )?)
}

/// The spec is left out: the status subresource ignores it, and we may not have been able to read it.
fn set_status(target: &Target, meta: &Meta, status: &impl Serialize) -> Result<HttpRequest, Error> {
    let resource = resource::describe(target.kind);
    let body = json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": meta.to_precondition(),
        "status": status,
    });
    Ok(requests(target).replace_subresource(
        "status",
        &target.key.name,
        &params(false),
        serde_json::to_vec(&body)?,
    )?)
}
