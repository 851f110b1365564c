//! Gives each Job that comes from Nomad the names to store it under, so that it updates its own Job, and
//! no other's.

use std::collections::BTreeSet;

use drover_api::Job;
use drover_jobspec as jobspec;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{ResourceExt, api::ListParams};

use super::{Error, Manifest, Objection, display_name, names};
use crate::{Session, session::permitted};

pub async fn assign(session: &Session, manifests: &mut [Manifest]) -> Result<(), Error> {
    let from_nomad = manifests.iter().filter(|manifest| manifest.job.spec.nomad_name.is_some());
    let namespaces: BTreeSet<_> = from_nomad.map(|manifest| manifest.namespace().to_owned()).collect();
    for namespace in namespaces {
        let mut here: Vec<_> =
            manifests.iter_mut().filter(|manifest| manifest.namespace() == namespace).collect();
        let stored = stored_jobs(session, &namespace, &here).await?;
        let mut claims = BTreeSet::new();
        if here
            .iter()
            .flat_map(|manifest| &manifest.job.spec.groups)
            .any(|group| !group.host_volumes.is_empty())
        {
            let all = session.list::<PersistentVolumeClaim>(Some(&namespace), &ListParams::default()).await;
            claims.extend(permitted(all)?.into_iter().flatten().map(|claim| claim.name_any()));
        }
        for note in assign_within(&mut here, stored, &claims)? {
            session.warn(note);
        }
    }
    Ok(())
}

/// All Jobs of the namespace, or for a user who may not list them, those that the manifests could be.
async fn stored_jobs(
    session: &Session,
    namespace: &str,
    manifests: &[&mut Manifest],
) -> Result<Vec<Job>, Error> {
    if let Some(jobs) = permitted(session.list(Some(namespace), &ListParams::default()).await)? {
        return Ok(jobs);
    }
    let mut candidates = BTreeSet::new();
    for manifest in manifests {
        candidates.insert(manifest.name().to_owned());
        candidates.extend(manifest.job.spec.nomad_name.as_deref().map(jobspec::fallback_name));
    }
    let mut jobs = Vec::new();
    for name in candidates {
        jobs.extend(session.find::<Job>(namespace, &name).await?);
    }
    Ok(jobs)
}

/// For the manifests of one namespace. Returns what the user must know.
fn assign_within(
    manifests: &mut [&mut Manifest],
    mut stored: Vec<Job>,
    claims: &BTreeSet<String>,
) -> Result<Vec<String>, Error> {
    // A Job that is stored under the very name that its file gives has the better claim to it.
    manifests.sort_by_key(|manifest| manifest.is_import && display_name(&manifest.job) != manifest.name());
    let (mut taken, mut notes) = (BTreeSet::new(), Vec::new());
    for manifest in manifests {
        if let Some(id) = manifest.job.spec.nomad_name.clone() {
            let mut job = manifest.job.clone();
            let mut own_notes = Vec::new();
            if manifest.is_import {
                let (name, note) = choose_name(&job, &id, &stored, &taken)?;
                own_notes.extend(note);
                own_notes.extend(jobspec::rename(&mut job, &name));
                own_notes.extend(jobspec::keep_claims(&mut job, &stored, claims));
            }
            let kept = jobspec::keep_names(&mut job, &stored);
            own_notes.extend(kept.map_err(|cause| Error::NameClash { id: id.clone(), cause })?);
            notes.extend(own_notes.iter().map(|note| format!("job {id}: {note}")));
            if job != manifest.job {
                manifest.replace(job.clone());
            }
            stored.retain(|other| other.metadata.name != job.metadata.name);
            stored.push(job);
        }
        if let Some(name) = &manifest.job.metadata.name
            && !taken.insert(name.clone())
        {
            return Err(Error::rejected(name, Objection::GivenTwice));
        }
    }
    Ok(notes)
}

/// The Kubernetes name for the import of the Nomad job `id`, and what there is to say of the choice.
/// `taken` holds the names of the command's other Jobs.
fn choose_name(
    job: &Job,
    id: &str,
    stored: &[Job],
    taken: &BTreeSet<String>,
) -> Result<(String, Option<String>), Error> {
    let (plain, fallback) = (job.name_any(), jobspec::fallback_name(id));
    let own: Vec<_> = stored.iter().filter(|other| names::nomad_name(other) == Some(id)).collect();
    match own[..] {
        [] => {}
        [only] => return Ok((only.name_any(), None)),
        _ => {
            let usual =
                [plain, fallback].into_iter().find(|name| own.iter().any(|job| job.name_any() == *name));
            return Ok((usual.ok_or_else(|| names::ambiguity(id, own))?, None));
        }
    }
    let holder = stored.iter().find(|other| other.name_any() == plain);
    if taken.contains(&plain) || holder.is_some_and(|holder| holder.spec.nomad_name.is_some()) {
        let note = format!("another job has the Kubernetes name {plain}, so this one gets {fallback}");
        return Ok((fallback, Some(note)));
    }
    // A Job that has no Nomad name does not say whether it came from `my_app` or from `my-app`.
    let Some(holder) = holder else { return Ok((plain, None)) };
    let has_group = |name: &str| holder.spec.groups.iter().any(|group| group.name == name);
    if job.spec.groups.iter().any(|group| has_group(&group.name)) {
        let note = format!("the Job {plain} has no Nomad name, and is taken to be this job");
        let is_renamed = plain != id;
        return Ok((plain, is_renamed.then_some(note)));
    }
    Err(Error::WouldReplace { id: id.to_owned(), name: plain })
}

#[cfg(test)]
mod tests {
    use drover_testkit::job;

    use super::*;
    use crate::job::validate_imported;

    fn stored(name: &str, nomad_name: Option<&str>) -> Job {
        let mut job = job(name, 1, "{services: []}");
        job.spec.nomad_name = nomad_name.map(str::to_owned);
        job
    }

    /// The Kubernetes names that imports of these Nomad jobs get.
    fn named(ids: &[&str], jobs: &[Job]) -> Result<Vec<String>, Error> {
        let import = |id: &&str| validate_imported(&stored("my-app", Some(id))).unwrap();
        let mut manifests: Vec<_> = ids.iter().map(import).collect();
        assign_within(&mut Vec::from_iter(&mut manifests), jobs.to_vec(), &BTreeSet::new())?;
        Ok(manifests
            .iter()
            .map(|manifest| manifest.json["metadata"]["name"].as_str().unwrap().into())
            .collect())
    }

    #[test]
    fn the_second_of_two_names_becomes_a_job_of_its_own_and_stays_so() {
        for (first, second) in [("my_app", "my-app"), ("my-app", "my_app")] {
            let fallback = jobspec::fallback_name(second);
            let both = [stored("my-app", Some(first)), stored(&fallback, Some(second))];
            assert_eq!(named(&[second], &both[..1]).unwrap(), [fallback.as_str()]);
            assert_eq!(named(&[first, second], &both).unwrap(), ["my-app", &fallback]);
            assert_eq!(named(&[second], &both[1..]).unwrap(), [fallback], "the first is purged");
        }
        assert_eq!(named(&["my_app", "my-app"], &[]).unwrap(), [&jobspec::fallback_name("my_app"), "my-app"]);
    }

    #[test]
    fn a_job_without_a_nomad_name_keeps_its_name_unless_it_is_plainly_another() {
        let mut old = stored("my-app", None);
        assert_eq!(named(&["my_app"], &[old.clone()]).unwrap(), ["my-app"]);
        old.spec.groups[0].name = "other".to_owned();
        for id in ["my_app", "my-app"] {
            assert!(
                named(&[id], &[old.clone()])
                    .unwrap_err()
                    .to_string()
                    .contains("set that Job's spec.nomadName")
            );
        }
    }
}
