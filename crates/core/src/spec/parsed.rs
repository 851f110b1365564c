//! A Job's spec, checked and with what every plan needs of it worked out once.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use drover_api::{
    Affinity, Constraint, Expose, File, Group, JobSpec, JobType, Service, Spread, build, labels,
    sidecar::RestartPolicy,
};

use super::{
    FileTemplate, GivenAddress, SpecError,
    cron::Timetable,
    env_label,
    host_paths::HostPaths,
    policy::{Policy, or_seconds},
    rules::{RuleError, Rules},
    sidecar::{self, Sidecar},
};
use crate::{
    Settings,
    object::{
        HostPort, Key, Kind, Needs, TemplateHash,
        names::{self, Digest},
    },
};

/// Kubernetes' default for `terminationGracePeriodSeconds`.
const DEFAULT_GRACE_SECONDS: i64 = 30;
const DEFAULT_RETENTION_SECONDS: u64 = 4 * 3600;
/// The ways in which a task can learn its instance's number.
const NAMES_OF_INDEX: [&str; 3] = ["NOMAD_ALLOC_INDEX", "NOMAD_ALLOC_NAME", labels::INDEX];
const DEFAULT_PAYLOAD_PATH: &str = "/local/payload";

#[derive(Debug)]
pub struct ParsedSpec {
    pub spec: JobSpec,
    /// A digest of [`JobSpec::versioned`].
    pub version: String,
    pub groups: Vec<TaskGroup>,
    pub timetable: Option<Timetable>,
}

/// One group of one version.
#[derive(Debug)]
pub struct TaskGroup {
    pub spec: Group,
    pub type_: JobType,
    pub count: u16,
    pub hash: TemplateHash,
    /// Resources, and the host ports that are known before a node is.
    pub needs: Needs,
    pub rules: Rules,
    pub policy: Policy,
    pub meta: BTreeMap<String, String>,
    pub files: Vec<FileTemplate>,
    pub sidecar: Option<Sidecar>,
    pub restart_policy: RestartPolicy,
    pub host_paths: HostPaths,
    /// Its instances tell themselves apart by number, as shards and brokers do.
    pub uses_index: bool,
    /// A dispatch's payload: its path in the containers, and its text.
    pub payload: Option<(String, String)>,
}

impl ParsedSpec {
    pub fn new(spec: JobSpec) -> Result<Self, SpecError> {
        let groups =
            spec.groups.iter().enumerate().map(|(position, group)| TaskGroup::new(&spec, position, group));
        let mut groups = groups.collect::<Result<Vec<_>, _>>()?;
        groups.shrink_to_fit();
        let declared = spec
            .parameterized
            .iter()
            .flat_map(|parameters| parameters.meta_required.iter().chain(&parameters.meta_optional));
        if let Some((first, second)) = same_variable(spec.meta.keys().chain(declared)) {
            return Err(SpecError::new(
                "spec.meta",
                format!("{first} and {second} would set the same NOMAD_META_ variable"),
            ));
        }
        let timetable = spec.periodic.as_ref().map(Timetable::new).transpose()?;
        // Cloning drops the spare capacity that decoding leaves in each list.
        Ok(Self {
            version: Digest::of_json(&spec.versioned()).hex(32),
            spec: spec.clone(),
            groups,
            timetable,
        })
    }

    pub fn group(&self, name: &str) -> Option<&TaskGroup> {
        self.groups.iter().find(|task_group| task_group.spec.name == name)
    }

    /// The services that are to have a Kubernetes Service.
    pub fn exposed(&self) -> impl Iterator<Item = (&Group, &Service)> {
        let services = self
            .spec
            .groups
            .iter()
            .flat_map(|group| group.services.iter().map(move |service| (group, service)));
        services.filter(|(_, service)| service.expose != Expose::None)
    }

    pub fn reads_secrets(&self) -> bool {
        self.groups.iter().flat_map(|group| &group.files).any(|form| form.kind() == Kind::Secret)
    }

    /// Whether the Secrets of the Job's namespace have to be watched for this version.
    pub fn may_read_secrets(&self) -> bool {
        self.groups.iter().flat_map(|group| &group.files).any(FileTemplate::may_read_secrets)
    }

    /// Whether a running task is told of changes to the catalog, as a proxy is.
    pub fn follows_catalog(&self) -> bool {
        let mut files = self.groups.iter().flat_map(|group| &group.files);
        let may_read =
            |file: &FileTemplate| file.template.reads_catalog() || file.file.template_path.is_some();
        files.any(|file| file.is_kept_current() && !file.stops_task() && may_read(file))
    }

    pub fn pod_retention(&self) -> Duration {
        or_seconds(self.spec.retention.pods, DEFAULT_RETENTION_SECONDS)
    }
}

/// Two different names that are spelt alike in a variable's name.
fn same_variable<'a>(mut names: impl Iterator<Item = &'a String>) -> Option<(&'a String, &'a String)> {
    let mut seen = BTreeMap::new();
    names.find_map(|name| Some((seen.insert(env_label(name), name).filter(|first| *first != name)?, name)))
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

/// A digest of all that a pod is made from. A group that has none of a later part has the digest that it had before
/// that part existed, so that an upgrade replaces no pod.
fn template_hash(spec: &JobSpec, group: &Group) -> TemplateHash {
    // Reordering the ports changes nothing that a pod could notice.
    let ports: BTreeMap<_, _> = group.ports.iter().map(|port| (&port.name, port)).collect();
    let files: Vec<_> =
        group.files.iter().map(|file| build!(File { debounce: None, ..file.clone() })).collect();
    let checked = group.services.iter().filter(|service| !service.checks.is_empty());
    let checks: BTreeMap<_, _> = checked.map(|service| (&service.name, &service.checks)).collect();
    let Group { template, tasks, host_volumes, node_hostname, .. } = group;
    let digest = if !tasks.is_empty() || !host_volumes.is_empty() || !checks.is_empty() || *node_hostname {
        Digest::of_json(&(template, ports, &spec.meta, files, tasks, host_volumes, checks, node_hostname))
    } else if !files.is_empty() {
        Digest::of_json(&(template, ports, &spec.meta, files))
    } else if !spec.meta.is_empty() {
        Digest::of_json(&(template, ports, &spec.meta))
    } else {
        Digest::of_json(&(template, ports))
    };
    digest.hex(5).into()
}

impl TaskGroup {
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

        rules.needs_raw_exec = sidecar::runs_raw(group);
        rules.host_volumes = group
            .host_volumes
            .iter()
            .map(|volume| (volume.source.clone(), group.writes_to(&volume.name)))
            .collect();

        let policy = Policy::new(spec.type_, group);
        let restart_policy = match group.template.spec.restart_policy.as_deref() {
            Some("OnFailure") => RestartPolicy::OnFailure,
            Some("Never") => RestartPolicy::Never,
            None if spec.type_.is_batch() && policy.restarts.is_some_and(|(attempts, _)| attempts > 0) => {
                RestartPolicy::OnFailure
            }
            None if spec.type_.is_batch() => RestartPolicy::Never,
            _ => RestartPolicy::Always,
        };
        let files = FileTemplate::all(group, restart_policy, &path)?;
        let sidecar = Sidecar::of(group, &files, restart_policy, &path)?;
        let mut needs = Needs::of(&sidecar::with_own_containers(group, sidecar.as_ref()));
        for port in &group.ports {
            let shared = port.to.filter(|_| group.template.spec.host_network == Some(true));
            if let Some(number) = port.static_.or(shared) {
                let protocols = port.protocol.and_udp(port.also_udp);
                needs.ports.extend(protocols.map(|protocol| HostPort { number, protocol }));
            }
            rules.host_networks.extend(port.host_network.clone());
        }
        let host_paths = HostPaths::of(group);
        let refuse_spares =
            |problem: &str| Err(SpecError::new(&format!("{path}.disconnect.spares"), problem.to_owned()));
        match group.disconnect.spares {
            Some(true) if spec.type_ != JobType::Service => {
                return refuse_spares("only a Service Job can have spares");
            }
            Some(true) if host_paths.has_writable => {
                return refuse_spares("a group that mounts a writable host path cannot have spares");
            }
            _ => {}
        }
        let text = serde_json::to_string(&(group, &spec.meta)).unwrap_or_default();
        let path = spec
            .parameterized
            .as_ref()
            .and_then(|parameters| parameters.payload_path.as_deref())
            .unwrap_or(DEFAULT_PAYLOAD_PATH);
        Ok(Self {
            spec: group.clone(),
            type_: spec.type_,
            count: if spec.type_.is_per_node() { 0 } else { spec.count_of(group) },
            hash: template_hash(spec, group),
            needs,
            rules,
            policy,
            meta: spec.meta.clone(),
            files,
            sidecar,
            restart_policy,
            host_paths,
            uses_index: NAMES_OF_INDEX.iter().any(|name| text.contains(name)),
            payload: spec
                .dispatch
                .as_ref()
                .and_then(|dispatch| Some((path.to_owned(), dispatch.payload.clone()?))),
        })
    }

    pub fn uses_vault(&self) -> bool {
        self.spec.tasks.iter().any(|task| task.vault.is_some())
    }

    /// Whether its pods have anything that the planner of files looks after.
    pub fn has_files(&self) -> bool {
        !self.files.is_empty() || self.uses_vault()
    }

    /// Whether its pods have a container of Drover's own image.
    pub fn needs_own_image(&self) -> bool {
        self.sidecar.is_some() || self.spec.services.iter().any(|service| !service.checks.is_empty())
    }

    /// The labels that all of the group's pods share.
    pub fn labels(&self, job: &Key) -> BTreeMap<String, String> {
        let mut all = self.spec.template.metadata.labels.clone();
        all.remove(labels::SPARE);
        all.insert(labels::JOB.to_owned(), names::job_label(&job.name));
        all.insert(labels::GROUP.to_owned(), self.spec.name.clone());
        all
    }

    pub fn volume_claims<'a>(&'a self, job: &'a Key) -> impl Iterator<Item = Key> + 'a {
        let volumes = self.spec.template.spec.volumes.iter().flatten();
        volumes.filter_map(|volume| Some(job.sibling(&volume.persistent_volume_claim.as_ref()?.claim_name)))
    }

    /// A directory in which its instances keep data on their node's own disk.
    pub fn local_data(&self, settings: &Settings) -> Option<&Path> {
        self.host_paths.local(self.shared_paths(settings))
    }

    /// The group's own, and the cluster's.
    pub fn shared_paths<'s>(&'s self, settings: &'s Settings) -> impl Iterator<Item = &'s Path> + Clone {
        let own = self.spec.shared_paths.iter().map(Path::new);
        own.chain(settings.shared_paths.iter().map(PathBuf::as_path))
    }

    /// Whether an instance must be known to have stopped before it starts again. One that keeps data on its
    /// node must, or two of its pods could write that data at once.
    pub fn is_at_most_one(&self, settings: &Settings) -> bool {
        self.is_never_replaced() || (!self.type_.is_per_node() && self.local_data(settings).is_some())
    }

    pub fn is_never_replaced(&self) -> bool {
        self.spec.disconnect.replace == Some(false)
    }

    pub fn grace_period(&self) -> Duration {
        let seconds =
            self.spec.template.spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
        Duration::from_secs(seconds.try_into().unwrap_or(0))
    }
}
