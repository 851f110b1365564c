//! Each Job's latest deployment.

use drover_api::{Deployment, GroupStatus, Job};
use kube::api::ListParams;
use serde::Serialize;

use super::{Error, Objection, Summary, names};
use crate::Session;

#[derive(Debug, Serialize)]
pub struct Rollout {
    pub namespace: String,
    pub job: String,
    pub version: i64,
    #[serde(flatten)]
    pub deployment: Deployment,
    pub message: String,
    pub groups: Vec<GroupStatus>,
}

/// Those of a namespace, or with `None` of all.
pub async fn rollouts(session: &Session, namespace: Option<&str>) -> Result<Vec<Rollout>, Error> {
    Ok(session
        .list::<Job>(namespace, &ListParams::default())
        .await?
        .into_iter()
        .filter_map(Rollout::of)
        .collect())
}

pub async fn rollout(session: &Session, name: &str) -> Result<Rollout, Error> {
    Rollout::of(names::get(session, name).await?)
        .ok_or_else(|| Error::rejected(name, Objection::NoDeployment))
}

impl Rollout {
    fn of(job: Job) -> Option<Self> {
        let (name, Summary { namespace, message, .. }) = (names::display_name(&job), Summary::of(&job));
        let status = job.status?;
        let (version, deployment) = status.version.zip(status.deployment)?;
        Some(Self { namespace, job: name, version, deployment, message, groups: status.groups })
    }
}
