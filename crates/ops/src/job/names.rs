//! Which Job a name stands for. A Job has a Kubernetes name and may have a Nomad name, and the Nomad name
//! comes first: `my_app` may be stored as `my-app`, beside a Job that Nomad calls `my-app`.

use drover_api::{Job, labels};
use kube::{ResourceExt, api::ListParams};

use super::Error;
use crate::Session;

/// A periodic run may have a copy of its parent's Nomad name, which is not its own.
pub fn nomad_name(job: &Job) -> Option<&str> {
    job.spec.nomad_name.as_deref().filter(|_| !job.labels().contains_key(labels::PARENT))
}

/// The name to show, since commands take it for this Job.
pub fn display_name(job: &Job) -> String {
    nomad_name(job).map_or_else(|| job.name_any(), str::to_owned)
}

/// A command line to suggest. It names the namespace, which may have come from a file.
pub fn suggested_command(words: &str, job: &Job) -> String {
    format!("drover {words} {} -n {}", display_name(job), job.namespace().unwrap_or_default())
}

/// The Job, or an error that suggests near names.
pub async fn get(session: &Session, name: &str) -> Result<Job, Error> {
    match find(session, name).await? {
        Some(job) => Ok(job),
        None => Err(session.not_found::<Job>(session.namespace(), name).await.into()),
    }
}

/// Like [`get`], but refuses the Kubernetes name of a Job that its Nomad name would find. Once `my-app` is
/// purged, that name would otherwise lead to `my_app`.
pub async fn get_exactly(session: &Session, name: &str) -> Result<Job, Error> {
    let job = get(session, name).await?;
    let own = display_name(&job);
    // Jobs that share a Nomad name can be told apart only by their Kubernetes names.
    if own != name && matches!(find(session, &own).await, Ok(Some(found)) if found.uid() == job.uid()) {
        return Err(Error::KubernetesName { name: name.to_owned(), own });
    }
    Ok(job)
}

pub async fn find(session: &Session, name: &str) -> Result<Option<Job>, Error> {
    let namespace = session.namespace();
    let by_kubernetes_name = session.find::<Job>(namespace, name).await?;
    if by_kubernetes_name.as_ref().is_some_and(|job| display_name(job) == name) {
        return Ok(by_kubernetes_name);
    }
    let escaped = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
    let filter = ListParams::default().fields(&format!("spec.nomadName={escaped}"));
    let mut jobs = match session.list::<Job>(Some(namespace), &filter).await {
        Err(error) if error.is_forbidden() && by_kubernetes_name.is_none() => Vec::new(),
        result => result?,
    };
    jobs.retain(|job| nomad_name(job) == Some(name));
    if jobs.len() > 1 {
        return Err(ambiguity(name, &jobs));
    }
    Ok(jobs.pop().or(by_kubernetes_name))
}

pub fn ambiguity<'a>(name: &str, jobs: impl IntoIterator<Item = &'a Job>) -> Error {
    Error::Ambiguous { name: name.to_owned(), jobs: jobs.into_iter().map(ResourceExt::name_any).collect() }
}
