//! A Job's spec, checked and with what every plan needs of it worked out once.

use std::{collections::BTreeMap, time::Duration};

use super::env;
use crate::{
    api::{Group, JobSpec, labels},
    plan::{
        names::{self, Digest},
        world::{HostPort, Key, Needs, TemplateHash, World},
    },
};

const DEFAULT_MIN_HEALTHY_TIME: Duration = Duration::from_secs(10);
/// Kubernetes' default for `terminationGracePeriodSeconds`.
const DEFAULT_GRACE_SECONDS: i64 = 30;

/// What is wrong with a spec that the schema let through.
#[derive(Debug, thiserror::Error)]
pub enum SpecError {
    #[error("spec.groups[{group}].ports: {first} and {second} would set the same NOMAD_PORT_ variable")]
    PortNames { group: usize, first: String, second: String },
}

#[derive(Debug)]
pub struct Recipe {
    /// The spec without its counts, which is what a version holds: scaling makes no new version.
    pub versioned: JobSpec,
    pub groups: Vec<Blueprint>,
}

/// One group of one version.
#[derive(Debug)]
pub struct Blueprint {
    pub group: Group,
    pub count: u16,
    pub hash: TemplateHash,
    /// Resources, and the host ports that are known before a node is.
    pub needs: Needs,
}

impl Recipe {
    pub fn new(mut spec: JobSpec) -> Result<Self, SpecError> {
        let groups =
            spec.groups.iter().enumerate().map(|(position, group)| Blueprint::new(&spec, position, group));
        let groups = groups.collect::<Result<_, _>>()?;
        spec.count = None;
        spec.groups.iter_mut().for_each(|group| group.count = None);
        Ok(Self { versioned: spec, groups })
    }

    pub fn group(&self, name: &str) -> Option<&Blueprint> {
        self.groups.iter().find(|blueprint| blueprint.group.name == name)
    }
}

impl Blueprint {
    fn new(spec: &JobSpec, position: usize, group: &Group) -> Result<Self, SpecError> {
        let mut variables = BTreeMap::new();
        for port in &group.ports {
            if let Some(first) = variables.insert(env::port_label(&port.name), port.name.clone()) {
                return Err(SpecError::PortNames { group: position, first, second: port.name.clone() });
            }
        }
        let mut needs = Needs::of(&group.template.spec);
        for port in &group.ports {
            let shared = port.to.filter(|_| group.template.spec.host_network == Some(true));
            needs
                .ports
                .extend(port.static_.or(shared).map(|number| HostPort { number, protocol: port.protocol }));
        }
        // Reordering the ports changes nothing that a pod could notice.
        let ports: BTreeMap<_, _> = group.ports.iter().map(|port| (&port.name, port)).collect();
        let hash = Digest::of_json(&(&group.template, ports)).hex(5).into();
        Ok(Self { group: group.clone(), count: spec.count_of(group), hash, needs })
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
    pub fn is_exclusive(&self, world: &World, job: &Key) -> bool {
        let spec = &self.group.template.spec;
        let on_host =
            |name: &str| spec.volumes.iter().flatten().any(|it| it.name == name && it.host_path.is_some());
        let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
        let mut mounts = containers.flat_map(|container| container.volume_mounts.iter().flatten());
        mounts.any(|mount| mount.read_only != Some(true) && on_host(&mount.name))
            || self.single_writer_claim(world, job).is_some()
    }

    pub fn is_at_most_one(&self) -> bool {
        self.group.disconnect.replace == Some(false)
    }

    pub fn max_parallel(&self) -> usize {
        match self.group.update.max_parallel.unwrap_or(1) {
            0 => usize::MAX,
            limit => limit.into(),
        }
    }

    pub fn min_healthy_time(&self) -> Duration {
        self.group.update.min_healthy_time.map_or(DEFAULT_MIN_HEALTHY_TIME, |time| time.0)
    }

    pub fn grace_period(&self) -> Duration {
        let seconds =
            self.group.template.spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
        Duration::from_secs(seconds.try_into().unwrap_or(0))
    }
}
