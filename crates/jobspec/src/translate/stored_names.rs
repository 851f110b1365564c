//! Fits a fresh import to the Jobs that a namespace holds already.
//!
//! A claim holds data, and consumers know a service by its name. So a Job keeps the names that it has, whatever
//! an import would call them, and no name comes to stand for two of Nomad's.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::Job;
use k8s_openapi::api::core::v1::{LocalObjectReference, PersistentVolumeClaimVolumeSource, Volume};
use serde::{Deserialize, Serialize};

use super::{env, names, volumes};

/// A Job annotation: its [`NomadNames`], as JSON.
const ANNOTATION: &str = "drover.dev/nomad-names";

/// The things whose names reach beyond one Job.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Volume,
    Service,
}

impl Kind {
    fn noun(self) -> &'static str {
        match self {
            Self::Volume => "volume",
            Self::Service => "service",
        }
    }

    /// What Kubernetes has under the name.
    fn object(self) -> &'static str {
        match self {
            Self::Volume => "the PersistentVolumeClaim",
            Self::Service => "the name",
        }
    }

    /// Each place in the Job that holds such a name.
    fn places(self, job: &mut Job) -> Vec<&mut String> {
        let mut places = Vec::new();
        for group in &mut job.spec.groups {
            match self {
                Self::Service => {
                    let fixed = group
                        .services
                        .iter_mut()
                        .filter(|service| !service.register_as.iter().any(|name| name.contains('$')));
                    places.extend(
                        fixed.map(|service| service.register_as.as_mut().unwrap_or(&mut service.name)),
                    );
                }
                Self::Volume => {
                    let volumes = group.template.spec.volumes.iter_mut().flatten();
                    let claims = volumes.filter_map(|volume| volume.persistent_volume_claim.as_mut());
                    places.extend(claims.map(|claim| &mut claim.claim_name));
                }
            }
        }
        places
    }

    fn used_by(self, job: &Job) -> BTreeSet<String> {
        self.places(&mut job.clone()).into_iter().map(|name| name.clone()).collect()
    }
}

/// By their names in Nomad, the volumes and services that have another in the Job.
#[derive(Debug, Default, Deserialize, Serialize)]
pub struct NomadNames(BTreeMap<Kind, BTreeMap<String, String>>);

impl NomadNames {
    pub fn insert(&mut self, kind: Kind, in_nomad: &str, here: &str) {
        if in_nomad != here {
            self.0.entry(kind).or_default().insert(in_nomad.to_owned(), here.to_owned());
        }
    }

    pub fn annotate(&self, job: &mut Job) {
        if !self.0.is_empty() {
            let text = serde_json::to_string(self).unwrap_or_default();
            job.metadata.annotations.get_or_insert_default().insert(ANNOTATION.to_owned(), text);
        }
    }

    /// Those of one kind that the Job uses.
    fn of(job: &Job, kind: Kind) -> BTreeMap<String, String> {
        let text = job.metadata.annotations.as_ref().and_then(|annotations| annotations.get(ANNOTATION));
        let Some(Self(mut kinds)) = text.and_then(|text| serde_json::from_str(text).ok()) else {
            return BTreeMap::new();
        };
        let used = kind.used_by(job);
        let mut renamed = kinds.remove(&kind).unwrap_or_default();
        renamed.retain(|_, here| used.contains(here));
        renamed
    }
}

/// The name for a job whose plain name another job has. No two IDs share one.
pub fn fallback_name(id: &str) -> String {
    names::with_digest(id, names::LABEL)
}

/// The Secret that holds a Job's registry credentials.
pub fn pull_secret(job: &str) -> String {
    format!("{}-registry", names::shortened(job, names::DOMAIN - "-registry".len()))
}

fn pull_secrets(job: &mut Job) -> impl Iterator<Item = &mut LocalObjectReference> {
    job.spec.groups.iter_mut().flat_map(|group| group.template.spec.image_pull_secrets.iter_mut().flatten())
}

/// Gives an imported Job another name. Returns what the user must know of that.
pub fn rename(job: &mut Job, name: &str) -> Vec<String> {
    if job.metadata.name.as_deref() == Some(name) {
        return Vec::new();
    }
    job.metadata.name = Some(name.to_owned());
    // The controller would fill these from the new name. They come first, since others may refer to them.
    let id = job.spec.nomad_name.clone().unwrap_or_default();
    for group in &mut job.spec.groups {
        let pod = &mut group.template.spec;
        for container in pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten()) {
            let variables = container.env.get_or_insert_default();
            for variable in ["NOMAD_JOB_NAME", "NOMAD_JOB_ID"] {
                if variables.iter().all(|given| given.name != variable) {
                    variables.insert(0, env::variable(variable, &super::scope::verbatim(&id)));
                }
            }
        }
    }
    let mut notes = Vec::new();
    for secret in pull_secrets(job) {
        secret.name = pull_secret(name);
        notes = vec![format!(
            "under this name, the job's registry credentials are in the Secret {}",
            secret.name
        )];
    }
    notes
}

/// Mounts a claim for each host volume whose data is in one: one that the stored Job has, or one of its name among
/// the `existing`. Returns what the user must know of that.
pub fn keep_claims(job: &mut Job, stored: &[Job], existing: &BTreeSet<String>) -> Vec<String> {
    let own = stored.iter().find(|other| other.metadata.name == job.metadata.name);
    let (in_use, recorded) =
        own.map(|own| (Kind::Volume.used_by(own), NomadNames::of(own, Kind::Volume))).unwrap_or_default();
    let requests = own.iter().flat_map(|own| &own.spec.groups).flat_map(|group| &group.host_volumes);
    let on_nodes: BTreeSet<_> = requests.map(|request| request.source.clone()).collect();
    let mut record =
        NomadNames([Kind::Volume, Kind::Service].map(|kind| (kind, NomadNames::of(job, kind))).into());
    record.0.retain(|_, names| !names.is_empty());
    let mut notes = Vec::new();
    for group in &mut job.spec.groups {
        group.host_volumes.retain(|request| {
            let (source, usual) = (&request.source, volumes::claim_name(&request.source));
            let mut earlier = recorded
                .get(source)
                .cloned()
                .into_iter()
                .chain([usual.clone()])
                .chain(names_before_records(source));
            // A claim that is made later must not take the place of data that is on the nodes.
            let made = Some(usual).filter(|name| existing.contains(name) && !on_nodes.contains(source));
            let Some(claim_name) = earlier.find(|name| in_use.contains(name)).or(made) else { return true };
            notes.push(format!("the host volume {source:?} is the PersistentVolumeClaim {claim_name}"));
            record.insert(Kind::Volume, source, &claim_name);
            let persistent_volume_claim =
                Some(PersistentVolumeClaimVolumeSource { claim_name, read_only: None });
            let volume = Volume { name: request.name.clone(), persistent_volume_claim, ..Volume::default() };
            group.template.spec.volumes.get_or_insert_default().push(volume);
            false
        });
    }
    record.annotate(job);
    notes
}

/// Gives an import the claims, service names and pull secret that it has among the `stored` Jobs of its
/// namespace. Returns what the user must know of that, or else why two of Nomad's names would be merged.
pub fn keep_names(job: &mut Job, stored: &[Job]) -> Result<Vec<String>, String> {
    let own = stored.iter().find(|other| other.metadata.name == job.metadata.name);
    let (mut notes, mut record) = (Vec::new(), NomadNames::default());
    for kind in [Kind::Volume, Kind::Service] {
        let (noun, object) = (kind.noun(), kind.object());
        let (renamed, used) = (NomadNames::of(job, kind), kind.used_by(job));
        let in_use = own.map(|own| kind.used_by(own)).unwrap_or_default();
        // The Job's own record comes first, so that it wins over its neighbours'.
        let records: Vec<_> =
            own.into_iter().chain(stored).map(|job| (job, NomadNames::of(job, kind))).collect();
        let (mut owners, mut changes) = (BTreeMap::new(), BTreeMap::new());
        for fresh in &used {
            let in_nomad = renamed.iter().find(|(_, here)| *here == fresh).map_or(fresh, |(name, _)| name);
            let unrecorded = names_before_records(in_nomad)
                .into_iter()
                .find(|name| own.is_some_and(|own| own.spec.nomad_name.is_none()) && in_use.contains(name));
            let recorded = records.iter().find_map(|(_, record)| record.get(in_nomad));
            let name = match unrecorded.or(recorded.cloned()) {
                Some(stored) if !in_use.contains(fresh) => stored,
                _ => fresh.clone(),
            };
            let merged = |other: &str, whose: &str| {
                format!(
                    "the {noun} {in_nomad:?} would get {object} {name}, which stands for the {noun} {other:?} \
                     of {whose}: if the two are one, give both the same name in the job files; otherwise rename one"
                )
            };
            if let Some(other) = owners.insert(name.clone(), in_nomad) {
                return Err(merged(other, "the same job"));
            }
            for (neighbour, record) in records.iter().filter(|_| !in_use.contains(&name)) {
                if let Some((other, _)) =
                    record.iter().find(|(other, here)| **here == name && *other != in_nomad)
                {
                    let neighbour = neighbour.metadata.name.as_deref().unwrap_or_default();
                    return Err(merged(other, &format!("job {neighbour}")));
                }
            }
            record.insert(kind, in_nomad, &name);
            if name != *fresh {
                notes.push(format!("the {noun} {in_nomad:?} keeps {object} {name}, in place of {fresh}"));
                changes.insert(fresh.clone(), name);
            }
        }
        for place in kind.places(job) {
            if let Some(name) = changes.get(place) {
                place.clone_from(name);
            }
        }
    }
    record.annotate(job);
    if let Some(own) = own {
        keep_pull_secret(job, own);
    }
    Ok(notes)
}

/// What a Job that has no `nomadName` may call a volume or a service. There, the first volume of a `per_alloc`
/// series has the name of the series.
fn names_before_records(in_nomad: &str) -> [String; 2] {
    let series = in_nomad.strip_suffix("[0]").unwrap_or(in_nomad);
    [in_nomad, series].map(|name| if names::is_domain(name) { name.to_owned() } else { names::plain(name) })
}

/// A stored Job whose name has dots, or is long, may have a pull secret that is named for its label.
fn keep_pull_secret(job: &mut Job, own: &Job) {
    let name = pull_secret(&names::label(own.metadata.name.as_deref().unwrap_or_default(), names::LABEL));
    if pull_secrets(&mut own.clone()).any(|secret| secret.name == name) {
        for secret in pull_secrets(job) {
            secret.name.clone_from(&name);
        }
    }
}
