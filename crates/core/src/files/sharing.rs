//! Decides what a file may read of other namespaces: only what their owners share with the reader's.
//!
//! An entry `JOB@NAMESPACE` of the annotation `drover.dev/shared-with` shares, and either part may be `*`.

use std::collections::BTreeMap;

use drover_api::labels;

use crate::{
    object::{Key, Namespace},
    world::{Link, World},
};

/// The jobs of the reader's namespace that these entries name.
pub(super) fn jobs_named<'a>(
    entries: impl IntoIterator<Item = &'a str>,
    reader: &Namespace,
) -> impl Iterator<Item = &'a str> {
    let places = entries.into_iter().filter_map(|entry| entry.trim().rsplit_once('@'));
    places.filter(move |(_, namespace)| *namespace == "*" || *namespace == &**reader).map(|(job, _)| job)
}

/// One message for a variable that is absent and one that is not shared, so that neither can be told.
pub(super) fn variable_refusal(path: &Key, reader: &Namespace) -> String {
    format!(
        "the namespace {} shares no variable at {:?} with this job: annotate its Secret with {}=JOB@{reader}",
        path.namespace(),
        &*path.name,
        labels::SHARED_WITH
    )
}

/// The service that a name stands for when the reader's namespace has no instance of it. `None` if it is
/// nobody's. A name that the reader's namespace declares is its own, whatever any other does.
pub(super) fn service(
    world: &World,
    reader: &Namespace,
    wanted: Option<&str>,
    name: &str,
) -> Result<Option<Key>, String> {
    let mut owners = owners(world, reader, name);
    if wanted.map_or(owners.contains_key(reader), |wanted| wanted == &**reader) {
        return Ok(Some(reader.key(name)));
    }
    owners.retain(|owner, _| wanted.is_none_or(|wanted| wanted == &**owner));
    let mut sharing = owners.iter().filter(|(_, is_shared)| **is_shared).map(|(owner, _)| owner);
    match (sharing.next(), sharing.next()) {
        (Some(only), None) => Ok(Some(only.key(name))),
        (Some(first), Some(second)) => Err(format!(
            "the namespaces {first} and {second} both share a service {name}: choose one, as in \"{name}?ns={first}\""
        )),
        (None, _) if owners.is_empty() && wanted.is_none() => Ok(None),
        (None, _) => Err(format!(
            "the service {name} is not in this namespace, and no other shares it: annotate the Job or \
             ServiceRegistration that has it with {}=*@{reader}",
            labels::SHARED_WITH
        )),
    }
}

/// The namespaces that declare the name, and whether each shares it with all jobs of the reader's.
fn owners(world: &World, reader: &Namespace, name: &str) -> BTreeMap<Namespace, bool> {
    let link = || Link::Declares(name.to_owned());
    let jobs = world.jobs.linked(link()).map(|job| (&job.meta, job.shared_with.as_deref()));
    let registrations = world.registrations.linked(link()).map(|entry| (&entry.meta, entry.shared_with()));
    // A Job whose spec has become invalid keeps its names, and shares them as before.
    let versions = world.revisions.linked(link()).filter_map(|version| world.job(version.owner.as_ref()?));
    let invalid =
        versions.filter(|job| job.parsed.is_err()).map(|job| (&job.meta, job.shared_with.as_deref()));
    let mut owners = BTreeMap::new();
    for (meta, entries) in jobs.chain(registrations).chain(invalid) {
        let is_shared = jobs_named(entries.unwrap_or_default().split(','), reader).any(|job| job == "*");
        *owners.entry(meta.key.namespace()).or_default() |= is_shared;
    }
    owners
}
