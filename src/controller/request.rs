//! The HTTP request for each write.

use axum::http::{HeaderValue, header::CONTENT_TYPE};
use drover_api::labels;
use drover_core::{
    object::{MEMORY, Meta, Target},
    world::{HALTING_DEADLINE, Spare},
    writes::{Resize, Write},
};
use drover_ops::cluster::{connection::Error, resource};
use k8s_openapi::{
    api::core::v1::{Container, Event, Pod, PodSpec, ResourceRequirements},
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};
use kube::{
    Resource,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
    core::Request,
};
use serde::Serialize;
use serde_json::json;

const FIELD_MANAGER: &str = "drover";

pub type HttpRequest = axum::http::Request<Vec<u8>>;

pub fn requests(target: &Target) -> Request {
    resource::requests(target.kind, target.key.namespace.as_deref())
}

fn params(dry_run: bool) -> PostParams {
    PostParams { dry_run, field_manager: Some(FIELD_MANAGER.to_owned()) }
}

pub fn create(requests: &Request, object: &impl Serialize, dry_run: bool) -> Result<HttpRequest, Error> {
    Ok(requests.create(&params(dry_run), serde_json::to_vec(object)?)?)
}

pub fn request(write: &Write, target: &Target) -> Result<HttpRequest, Error> {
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
    let replace = |body| Ok(requests.replace(name, &params(false), body)?);
    let patch = |body| -> Result<HttpRequest, Error> {
        let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
        Ok(requests.patch(name, &params, &Patch::Merge(body))?)
    };
    match write {
        Write::CreatePod(pod) => create(&requests, pod, false),
        Write::DryRunPod(pod) => create(&requests, pod, true),
        Write::CreateRevision(revision) => create(&requests, revision, false),
        Write::EvictPod(pod) => evict(target, pod, false),
        Write::CreateJob(job) => create(&requests, job, false),
        Write::CreateNode(node) => create(&requests, node, false),
        Write::CreateRegistration(registration) => create(&requests, registration, false),
        Write::CreateService(object) => create(&requests, object, false),
        Write::CreateSlice(object) => create(&requests, object, false),
        Write::CreateFile(object) => create(&requests, object, false),
        Write::ReplaceRevision(object) => replace(serde_json::to_vec(object)?),
        Write::ReplaceRegistration(object) => replace(serde_json::to_vec(object)?),
        Write::ReplaceService(object) => replace(serde_json::to_vec(object)?),
        Write::ReplaceSlice(object) => replace(serde_json::to_vec(object)?),
        Write::ReplaceFile(object) => replace(serde_json::to_vec(object)?),
        Write::SetJobStatus(meta, status) => set_status(target, meta, status),
        Write::SetNodeStatus(meta, status) => set_status(target, meta, status),
        Write::SetHealth(meta, status) => set_status(target, meta, status),
        Write::MarkSpare(meta, spare) => {
            let ObjectMeta { uid, resource_version, .. } = meta.to_precondition();
            let labels = json!({ labels::SPARE: spare.map(Spare::label) });
            patch(
                json!({ "metadata": { "uid": uid, "resourceVersion": resource_version, "labels": labels } }),
            )
        }
        Write::MarkRestarts(meta, record) => {
            let annotations = Some([(labels::RESTARTS.to_owned(), serde_json::to_string(record)?)].into());
            patch(json!({ "metadata": ObjectMeta { annotations, ..meta.to_precondition() } }))
        }
        Write::ResizePod(meta, resizes) => {
            let params =
                PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
            Ok(requests.patch_subresource(
                "resize",
                name,
                &params,
                &Patch::Strategic(resized(meta, resizes)),
            )?)
        }
        Write::ClearForceDown(meta) => {
            patch(json!({ "metadata": meta.to_precondition(), "spec": { "forceDown": null } }))
        }
        Write::MarkPod(meta, marks) => {
            let ObjectMeta { uid, resource_version, .. } = meta.to_precondition();
            patch(
                json!({ "metadata": { "uid": uid, "resourceVersion": resource_version, "annotations": marks.to_annotations() } }),
            )
        }
        Write::RecordFailure { pod, cause, halt } => {
            let annotations = Some([(labels::FAILURE.to_owned(), cause.clone())].into());
            let metadata = ObjectMeta { annotations, ..pod.to_precondition() };
            let spec = if *halt { json!({ "activeDeadlineSeconds": HALTING_DEADLINE }) } else { json!({}) };
            patch(json!({ "metadata": metadata, "spec": spec }))
        }
        Write::Relabel(_, owner, labels) => {
            let mut request = patch(json!([
                { "op": "test", "path": "/metadata/ownerReferences/0/uid", "value": owner },
                { "op": "add", "path": "/metadata/labels", "value": labels },
            ]))?;
            request
                .headers_mut()
                .insert(CONTENT_TYPE, HeaderValue::from_static("application/json-patch+json"));
            Ok(request)
        }
        Write::DeletePod { pod, force } => delete(pod, *force),
        Write::DeleteJob(meta)
        | Write::DeleteRevision(meta)
        | Write::DeleteNode(meta)
        | Write::DeleteService(meta)
        | Write::DeleteSlice(meta)
        | Write::DeleteFile(_, meta)
        | Write::DeleteRegistration(meta) => delete(meta, false),
    }
}

fn resized(pod: &Meta, resizes: &[Resize]) -> Pod {
    let mut spec = PodSpec::default();
    for resize in resizes {
        let memory = || [(MEMORY.to_owned(), Quantity(resize.memory.to_string()))].into();
        let resources = ResourceRequirements {
            requests: Some(memory()),
            limits: resize.with_limit.then(memory),
            claims: None,
        };
        let list =
            if resize.is_init { spec.init_containers.get_or_insert_default() } else { &mut spec.containers };
        list.push(Container {
            name: resize.container.clone(),
            resources: Some(resources),
            ..Container::default()
        });
    }
    Pod { metadata: pod.to_precondition(), spec: Some(spec), status: None }
}

/// Lists the Events in which the kubelet says that one of the pod's probes has failed.
pub fn failed_probes(pod: &Meta) -> Result<HttpRequest, Error> {
    let events = Request::new(Event::url_path(&(), pod.key.namespace.as_deref()));
    Ok(events
        .list(&ListParams::default().fields(&format!("involvedObject.uid={},reason=Unhealthy", pod.uid)))?)
}

/// Only the UID is a precondition, since an eviction itself changes the pod before it deletes it.
pub fn evict(target: &Target, pod: &Meta, dry_run: bool) -> Result<HttpRequest, Error> {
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
