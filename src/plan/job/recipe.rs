//! A Job's spec, checked and with what every plan needs of it worked out once.

use std::{collections::BTreeMap, time::Duration};

use super::{
    cron::Timetable,
    env,
    policy::{Policy, or_seconds},
};
use crate::{
    api::{Affinity, Constraint, Expose, File, Group, JobSpec, JobType, Service, Spread, labels},
    plan::{
        catalog::GivenAddress,
        files::Form,
        names::{self, Digest},
        placement::rules::{RuleError, Rules},
        world::{HostPort, Key, Kind, Needs, TemplateHash, World},
    },
};

/// Kubernetes' default for `terminationGracePeriodSeconds`.
const DEFAULT_GRACE_SECONDS: i64 = 30;
const DEFAULT_RETENTION_SECONDS: u64 = 4 * 3600;
const DEFAULT_PAYLOAD_PATH: &str = "/local/payload";

/// What is wrong with a spec that the schema let through.
#[derive(Debug, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct SpecError {
    pub field: String,
    pub problem: String,
}

impl SpecError {
    pub fn new(field: &str, problem: String) -> Self {
        Self { field: field.to_owned(), problem }
    }

    pub fn problem(&self) -> &str {
        &self.problem
    }
}

#[derive(Debug)]
pub struct Recipe {
    pub spec: JobSpec,
    /// A digest of [`JobSpec::versioned`].
    pub version: String,
    pub groups: Vec<Blueprint>,
    pub timetable: Option<Timetable>,
}

/// One group of one version.
#[derive(Debug)]
pub struct Blueprint {
    pub group: Group,
    pub type_: JobType,
    pub count: u16,
    pub hash: TemplateHash,
    /// Resources, and the host ports that are known before a node is.
    pub needs: Needs,
    pub rules: Rules,
    pub policy: Policy,
    pub meta: BTreeMap<String, String>,
    pub files: Vec<Form>,
    /// A dispatch's payload: its path in the containers, and its text.
    pub payload: Option<(String, String)>,
}

impl Recipe {
    pub fn new(spec: JobSpec) -> Result<Self, SpecError> {
        let groups = spec.groups.iter().enumerate().map(|(position, it)| Blueprint::new(&spec, position, it));
        let groups = groups.collect::<Result<_, _>>()?;
        let declared =
            spec.parameterized.iter().flat_map(|it| it.meta_required.iter().chain(&it.meta_optional));
        if let Some((first, second)) = same_variable(spec.meta.keys().chain(declared)) {
            return Err(SpecError::new(
                "spec.meta",
                format!("{first} and {second} would set the same NOMAD_META_ variable"),
            ));
        }
        let timetable = spec.periodic.as_ref().map(Timetable::new).transpose()?;
        Ok(Self { version: Digest::of_json(&spec.versioned()).hex(32), spec, groups, timetable })
    }

    pub fn group(&self, name: &str) -> Option<&Blueprint> {
        self.groups.iter().find(|blueprint| blueprint.group.name == name)
    }

    /// The services that are to have a Kubernetes Service.
    pub fn exposed(&self) -> impl Iterator<Item = (&Group, &Service)> {
        let services =
            self.spec.groups.iter().flat_map(|group| group.services.iter().map(move |it| (group, it)));
        services.filter(|(_, service)| service.expose != Expose::None)
    }

    pub fn reads_secrets(&self) -> bool {
        self.groups.iter().flat_map(|group| &group.files).any(|form| form.kind() == Kind::Secret)
    }

    pub fn pod_retention(&self) -> Duration {
        or_seconds(self.spec.retention.pods, DEFAULT_RETENTION_SECONDS)
    }

    /// `None` for a periodic Job's run that its parent's history limits look after.
    pub fn retention(&self, has_parent: bool) -> Option<Duration> {
        let given = self.spec.retention.job;
        (given.is_some() || !has_parent).then(|| or_seconds(given, DEFAULT_RETENTION_SECONDS))
    }
}

/// Two different names that are spelt alike in a variable's name.
fn same_variable<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<(&'a String, &'a String)> {
    let mut seen = BTreeMap::new();
    names.find_map(|name| Some((seen.insert(env::label(name), name).filter(|first| *first != name)?, name)))
}

fn add_rules(
    rules: &mut Rules,
    path: &str,
    lists: (&[Constraint], &[Affinity], &[Spread]),
) -> Result<(), SpecError> {
    let at = |list: &str, position: usize, error: RuleError| {
        SpecError::new(&format!("{path}.{list}[{position}].{}", error.field), error.problem)
    };
    for (position, constraint) in lists.0.iter().enumerate() {
        rules.constrain(constraint, path == "spec").map_err(|error| at("constraints", position, error))?;
    }
    for (position, affinity) in lists.1.iter().enumerate() {
        rules.prefer(affinity).map_err(|error| at("affinities", position, error))?;
    }
    for (position, spread) in lists.2.iter().enumerate() {
        rules.spread(spread).map_err(|error| at("spreads", position, error))?;
    }
    Ok(())
}

impl Blueprint {
    fn new(spec: &JobSpec, position: usize, group: &Group) -> Result<Self, SpecError> {
        let path = format!("spec.groups[{position}]");
        if let Some((first, second)) = same_variable(group.ports.iter().map(|port| &port.name)) {
            let problem = format!("{first} and {second} would set the same NOMAD_PORT_ variable");
            return Err(SpecError::new(&format!("{path}.ports"), problem));
        }
        for (position, service) in group.services.iter().enumerate() {
            if let Some(Err(problem)) = service.address.as_deref().map(str::parse::<GivenAddress>) {
                return Err(SpecError::new(&format!("{path}.services[{position}].address"), problem));
            }
        }
        let mut rules = Rules::new(spec.algorithm);
        add_rules(&mut rules, "spec", (&spec.constraints, &spec.affinities, &spec.spreads))?;
        add_rules(&mut rules, &path, (&group.constraints, &group.affinities, &group.spreads))?;

        let mut needs = Needs::of(&group.template.spec);
        for port in &group.ports {
            let shared = port.to.filter(|_| group.template.spec.host_network == Some(true));
            if let Some(number) = port.static_.or(shared) {
                let protocols = port.protocol.and_udp(port.also_udp);
                needs.ports.extend(protocols.map(|protocol| HostPort { number, protocol }));
            }
            rules.host_networks.extend(port.host_network.clone());
        }
        // Reordering the ports changes nothing that a pod could notice.
        let ports: BTreeMap<_, _> = group.ports.iter().map(|port| (&port.name, port)).collect();
        let files: Vec<_> = group.files.iter().map(|file| File { debounce: None, ..file.clone() }).collect();
        let digest = match (spec.meta.is_empty(), files.is_empty()) {
            (true, true) => Digest::of_json(&(&group.template, ports)),
            (false, true) => Digest::of_json(&(&group.template, ports, &spec.meta)),
            (_, false) => Digest::of_json(&(&group.template, ports, &spec.meta, files)),
        };
        let files = Form::all(group, &path)?;
        let path = spec
            .parameterized
            .as_ref()
            .and_then(|it| it.payload_path.as_deref())
            .unwrap_or(DEFAULT_PAYLOAD_PATH);
        Ok(Self {
            group: group.clone(),
            type_: spec.type_,
            count: if spec.type_.is_per_node() { 0 } else { spec.count_of(group) },
            hash: digest.hex(5).into(),
            needs,
            rules,
            policy: Policy::new(spec.type_, group),
            meta: spec.meta.clone(),
            files,
            payload: spec.dispatch.as_ref().and_then(|it| Some((path.to_owned(), it.payload.clone()?))),
        })
    }

    pub fn priority(&self, world: &World) -> i32 {
        world.priority(self.group.template.spec.priority_class_name.as_deref())
    }

    /// The labels that all of the group's pods share.
    pub fn labels(&self, job: &Key) -> BTreeMap<String, String> {
        let mut all = self.group.template.metadata.labels.clone();
        all.insert(labels::JOB.to_owned(), names::job_label(&job.name));
        all.insert(labels::GROUP.to_owned(), self.group.name.clone());
        all
    }

    pub fn volume_claims<'a>(&'a self, job: &'a Key) -> impl Iterator<Item = Key> + 'a {
        let volumes = self.group.template.spec.volumes.iter().flatten();
        volumes.filter_map(|volume| Some(job.sibling(&volume.persistent_volume_claim.as_ref()?.claim_name)))
    }

    /// A claim that only one node at a time can use.
    pub fn single_writer_claim(&self, world: &World, job: &Key) -> Option<Key> {
        self.volume_claims(job).find(|key| world.volume_claims.get(key).is_some_and(|claim| !claim.shared))
    }

    /// Whether two pods of one instance could write to the same data, and so must never overlap on a
    /// live node.
    fn is_exclusive(&self, world: &World, job: &Key) -> bool {
        let spec = &self.group.template.spec;
        let on_host =
            |name: &str| spec.volumes.iter().flatten().any(|it| it.name == name && it.host_path.is_some());
        let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
        let mut mounts = containers.flat_map(|container| container.volume_mounts.iter().flatten());
        mounts.any(|mount| mount.read_only != Some(true) && on_host(&mount.name))
            || self.single_writer_claim(world, job).is_some()
    }

    /// Whether a new pod of an instance may start while a live node still runs the old one.
    pub fn may_overlap(&self, world: &World, job: &Key) -> bool {
        self.type_ == JobType::Service && !self.is_at_most_one() && !self.is_exclusive(world, job)
    }

    pub fn is_at_most_one(&self) -> bool {
        self.group.disconnect.replace == Some(false)
    }

    pub fn grace_period(&self) -> Duration {
        let seconds =
            self.group.template.spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
        Duration::from_secs(seconds.try_into().unwrap_or(0))
    }
}
