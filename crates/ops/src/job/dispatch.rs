//! Creates one run of a parameterized Job.

use std::collections::BTreeMap;

use drover_api::{Dispatch, Job, JobSpec, build};
use drover_core::job::check_dispatch;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{ResourceExt, api::ListParams};
use serde_json::json;

use super::{
    Error, Objection, Submitted, display_name,
    goal::Goal,
    names,
    raw::{Mode, RawJob},
};
use crate::Session;

/// The API server keeps 58 characters of a prefix, and the suffix should be among them.
const LONGEST_STEM: usize = 48;

#[derive(Clone, Debug, Default)]
pub struct DispatchOptions {
    pub meta: BTreeMap<String, String>,
    pub payload: Option<String>,
    /// Of the dispatches that share this key, only one runs.
    pub idempotency_key: Option<String>,
}

/// Returns the new run.
pub async fn dispatch(session: &Session, name: &str, options: DispatchOptions) -> Result<Submitted, Error> {
    let parent = names::get(session, name).await?;
    let DispatchOptions { meta, payload, idempotency_key } = options;
    let dispatch = build!(Dispatch { job: parent.name_any(), meta, payload, idempotency_key });
    let wanted = RawJob(json!(new_run(&parent, dispatch)?));
    let job = RawJob::create(session, &wanted, Mode::Write).await?.job()?;
    Ok(Submitted { job, goal: Goal::Finish })
}

/// The run that holds an idempotency key.
pub async fn dispatched_with(session: &Session, name: &str, key: Option<&str>) -> Result<Option<Job>, Error> {
    let Some(key) = key else { return Ok(None) };
    let filter = ListParams::default()
        .fields(&format!("spec.dispatch.job={}", names::get(session, name).await?.name_any()));
    let mut runs = session.list::<Job>(Some(session.namespace()), &filter).await?;
    runs.retain(|run| {
        run.spec.dispatch.as_ref().is_some_and(|own| own.idempotency_key.as_deref() == Some(key))
    });
    Ok(runs.into_iter().min_by_key(|run| run.creation_timestamp()))
}

/// A dispatch that the controller would only stall is refused here, so that it leaves nothing behind.
fn new_run(parent: &Job, dispatch: Dispatch) -> Result<Job, Error> {
    let name = display_name(parent);
    let Some(parameters) = &parent.spec.parameterized else {
        return Err(Error::rejected(&name, Objection::NotParameterized));
    };
    if parent.spec.suspend {
        return Err(Error::rejected(&name, Objection::Stopped));
    }
    check_dispatch(parameters, &dispatch).map_err(|(_, cause)| Error::InvalidDispatch { name, cause })?;
    let stem = dispatch.job[..dispatch.job.floor_char_boundary(LONGEST_STEM)].trim_end_matches('.');
    let generate_name = Some(format!("{stem}-dispatch-"));
    let metadata = ObjectMeta { generate_name, namespace: parent.namespace(), ..ObjectMeta::default() };
    let spec = build!(JobSpec { type_: parent.spec.type_, dispatch: Some(dispatch) });
    Ok(Job { metadata, spec, status: None })
}
