//! Which Job a name stands for. A Job has a Kubernetes name and may have a Nomad name, and the Nomad name
//! comes first: `my_app` may be stored as `my-app`, beside a Job that Nomad calls `my-app`.

use kube::{ResourceExt, api::ListParams};

use crate::{
    api::{Job, labels},
    cli::{Error, Session},
};

/// A periodic run may have a copy of its parent's Nomad name, which is not its own.
pub fn nomad_name(job: &Job) -> Option<&str> {
    job.spec.nomad_name.as_deref().filter(|_| !job.labels().contains_key(labels::PARENT))
}

/// The name to show, since commands take it for this Job.
pub fn shown(job: &Job) -> String {
    nomad_name(job).map_or_else(|| job.name_any(), str::to_owned)
}

/// A command line to suggest. It names the namespace, which may have come from a file.
pub fn command(words: &str, job: &Job) -> String {
    format!("drover {words} {} -n {}", shown(job), job.namespace().unwrap_or_default())
}

/// The Job, or an error that suggests near names.
pub async fn get(session: &Session, name: &str) -> Result<Job, Error> {
    match find(session, name).await? {
        Some(job) => Ok(job),
        None => Err(session.unknown::<Job>(session.namespace(), name).await),
    }
}

pub async fn find(session: &Session, name: &str) -> Result<Option<Job>, Error> {
    let namespace = session.namespace();
    let by_kubernetes_name = session.find::<Job>(namespace, name).await?;
    if by_kubernetes_name.as_ref().is_some_and(|job| shown(job) == name) {
        return Ok(by_kubernetes_name);
    }
    let escaped = name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
    let filter = ListParams::default().fields(&format!("spec.nomadName={escaped}"));
    let mut jobs = match session.list::<Job>(Some(namespace), &filter).await {
        // The user may not list Jobs, or the definitions are too old to have the field.
        Err(error) if matches!(error.code(), Some(400 | 403)) && by_kubernetes_name.is_none() => Vec::new(),
        result => result?,
    };
    jobs.retain(|job| nomad_name(job) == Some(name));
    if jobs.len() > 1 {
        return Err(Error::new(ambiguity(name, jobs.iter())));
    }
    Ok(jobs.pop().or(by_kubernetes_name))
}

pub fn ambiguity<'a>(name: &str, jobs: impl Iterator<Item = &'a Job>) -> String {
    let names: Vec<_> = jobs.map(ResourceExt::name_any).collect();
    format!("several Jobs have the Nomad name \"{name}\": {}; name one of those", names.join(", "))
}
