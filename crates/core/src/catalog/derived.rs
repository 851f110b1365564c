//! The registrations of one of a Job's pods. They are derived from the pod each time and never remembered, so
//! there is no deregistration to lose.

use std::{borrow::Cow, collections::BTreeMap};

use drover_api::{Expose, PodRef, Service, ServiceRegistration, ServiceRegistrationSpec, build, labels};

use drover_template::spelling;

use super::{
    address::{self, NoAddress},
    health_of_service,
    interpolation::Values,
    set_health,
};
use crate::{
    condition::bounded,
    object::{AssignedPort, HostPort, Instance, Key, Kind, Target, names},
    spec::TaskGroup,
    world::{JobView, Link, PodView, RegistrationView, Stage, Versions, World},
    writes::{Action, Confirm, Guard, Lane, Refusals, Write},
};

pub struct Input<'a> {
    pub world: &'a World,
    pub job: &'a JobView,
    pub versions: &'a Versions<'a>,
    pub refusals: &'a Refusals<'a>,
    /// The pod's name. The pod may be gone.
    pub pod: &'a Key,
    /// Set if it is about to be stopped, and so leaves the catalog first.
    pub stopping: Option<&'a Guard>,
    pub is_canary: bool,
}

#[derive(Default)]
pub struct Derived {
    pub actions: Vec<Action>,
    /// Why one of the pod's registrations cannot be written.
    pub obstacle: Option<String>,
}

struct Wanted<'a> {
    pod: &'a PodView,
    instance: &'a Instance,
    /// The service's name in its group, which is not always that in the catalog.
    name: String,
    spec: ServiceRegistrationSpec,
}

/// One pod of a group.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub world: &'a World,
    pub job: &'a JobView,
    pub pod: &'a PodView,
    pub instance: &'a Instance,
    pub task_group: &'a TaskGroup,
    pub is_canary: bool,
}

pub fn derive(input: &Input) -> Derived {
    let &Input { world, job, .. } = input;
    let owner = job.meta.as_owner();
    let is_ours = |registration: &&RegistrationView| registration.owner.as_ref() == Some(&owner);
    let existing: Vec<_> = world.registrations.linked(Link::Pod(input.pod.clone())).filter(is_ours).collect();
    let mut derived = Derived::default();
    let wanted = all_wanted(input, &existing, &mut derived.obstacle);
    for registration in existing {
        if !registration.meta.deleting
            && !wanted.contains_key(&registration.meta.key)
            && !is_of_another_pod(input, registration)
        {
            let guard = input.stopping.cloned().unwrap_or_default();
            derived.actions.push(guard.protect(withdraw(world, job, registration)));
        }
    }
    for (key, wanted) in wanted {
        let action = match world.registrations.get(&key) {
            Some(other) if !is_ours(&other) => {
                let clash =
                    format!("the ServiceRegistration {} exists and does not belong to this Job", key.name);
                derived.obstacle.get_or_insert(clash);
                None
            }
            Some(own) if !own.meta.deleting => repair(world, job, own, wanted),
            None if !job.meta.deleting => Some(create(job, &key, wanted)),
            _ => None,
        };
        let Some(action) = action else { continue };
        let refusal = input.refusals.of(&Target { kind: Kind::Registration, key });
        if let Some(refusal) = refusal.filter(|refusal| !refusal.is_over_budget()) {
            derived.obstacle.get_or_insert(bounded(refusal.message()));
        }
        derived.actions.push(action);
    }
    derived
}

fn all_wanted<'a>(
    input: &Input<'a>,
    existing: &[&RegistrationView],
    obstacle: &mut Option<String>,
) -> BTreeMap<Key, Wanted<'a>> {
    let &Input { world, job, .. } = input;
    let mut wanted = BTreeMap::new();
    let pod = world
        .pods
        .get(input.pod)
        .filter(|pod| pod.owner.as_ref().is_some_and(|owner| owner.uid == job.meta.uid));
    let Some(pod) = pod.filter(|pod| is_serving(world, pod) && input.stopping.is_none()) else {
        return wanted;
    };
    let Some(instance) = &pod.instance else { return wanted };
    let mut specs = Vec::new();
    // An outdated pod keeps the services of its own version, whose ports it has.
    if let Some(task_group) = input.versions.task_group(&instance.group, &instance.template) {
        let member = Member { world, job, pod, instance, task_group, is_canary: input.is_canary };
        let runs = |service: &&Service| {
            service
                .container
                .as_ref()
                .is_none_or(|name| pod.running.contains(name) || pod.restart_phase().is_some())
        };
        for service in task_group.spec.services.iter().filter(runs) {
            match member.spec_of(service) {
                Ok(spec) => specs.extend(spec.map(|spec| (service.name.clone(), spec))),
                Err(problem) => {
                    _ = obstacle
                        .get_or_insert(format!("the service {} has no address: {problem}", service.name))
                }
            }
        }
    } else {
        let reference = Some(reference_to(pod));
        let stored = existing.iter().filter_map(|registration| registration.spec.as_ref());
        specs.extend(
            stored.filter(|spec| spec.pod_ref == reference).map(|spec| (spec.service.clone(), spec.clone())),
        );
    }
    for (name, spec) in specs {
        wanted.insert(
            names::registration(&pod.meta.key, &pod.meta.uid, &name),
            Wanted { pod, instance, name, spec },
        );
    }
    wanted
}

/// Whether someone has pointed it away from the pod that its name comes from. That pod's plan repairs it.
fn is_of_another_pod(input: &Input, registration: &RegistrationView) -> bool {
    let is_named_for = |pod: &Key, uid: &str, service: &str| {
        names::registration(pod, &uid.into(), service) == registration.meta.key
    };
    let spec = registration.spec.as_ref();
    if spec.is_some_and(|spec| {
        spec.pod_ref.iter().flat_map(|pod| &pod.uid).any(|uid| is_named_for(input.pod, uid, &spec.service))
    }) {
        return false;
    }
    let mut others = input.world.pods_of(&input.job.meta.as_owner()).filter(|pod| pod.meta.key != *input.pod);
    others.any(|pod| {
        let task_group = pod
            .instance
            .as_ref()
            .and_then(|instance| input.versions.task_group(&instance.group, &instance.template));
        let mut services = task_group.iter().flat_map(|task_group| &task_group.spec.services);
        is_serving(input.world, pod)
            && services.any(|service| is_named_for(&pod.meta.key, &pod.meta.uid, &service.name))
    })
}

fn create(job: &JobView, key: &Key, wanted: Wanted) -> Action {
    let mut metadata = key.to_metadata();
    metadata.labels = Some(labels_of(job, &wanted).map(owned).into());
    metadata.owner_references = Some(vec![job.meta.as_owner().to_reference()]);
    let registration = ServiceRegistration { metadata, spec: wanted.spec, status: None };
    let lane = if wanted.pod.spare.is_some() { Lane::Urgent } else { Lane::Bulk };
    Action::new(lane, Write::CreateRegistration(Box::new(registration)))
}

fn is_serving(world: &World, pod: &PodView) -> bool {
    matches!(pod.stage, Stage::Unready | Stage::Ready)
        && !pod.is_leaving()
        && world.down_node_of(pod).is_none()
}

fn reference_to(pod: &PodView) -> PodRef {
    build!(PodRef { name: pod.meta.key.name.to_string(), uid: Some(pod.meta.uid.to_string()) })
}

impl Member<'_> {
    /// `None` if the pod has no address for the service just now. An error says what a person must mend.
    pub fn spec_of(self, service: &Service) -> Result<Option<ServiceRegistrationSpec>, String> {
        let Self { world, job, pod, instance, task_group, is_canary } = self;
        let Some(port) = instance.ports.get(&service.port).filter(|port| holds(pod, port)) else {
            return Ok(None);
        };
        // While its Node is missing or unreadable, a pod that is in the catalog stays there as it is.
        let unchanged = || {
            let key = names::registration(&pod.meta.key, &pod.meta.uid, &service.name);
            Ok(world.registrations.get(&key).and_then(|existing| existing.spec.clone()))
        };
        let site = pod.node.as_ref().and_then(|name| world.site(name));
        let address = match address::registered(service, port, pod, site) {
            Ok(address) => address,
            Err(NoAddress::NotReported) => return Ok(None),
            Err(NoAddress::NodeUnknown) => return unchanged(),
            Err(NoAddress::Unusable(problem)) => return Err(problem),
        };
        let number = port.host.unwrap_or(port.to);
        let node = pod.node.as_ref().and_then(|name| world.node(name)?.spec.as_ref().ok());
        let mut spec = build!(ServiceRegistrationSpec {
            service: service.register_as.as_ref().unwrap_or(&service.name).clone(),
            address,
            port: number,
            protocol: port.protocol,
            also_udp: port.also_udp,
            tags: if is_canary && !service.canary_tags.is_empty() {
                &service.canary_tags
            } else {
                &service.tags
            }
            .clone(),
            meta: service.meta.clone(),
            pod_ref: Some(reference_to(pod)),
            node_name: pod.node.as_deref().map(str::to_owned),
            datacenter: node.map(|settings| settings.datacenter.clone()).filter(|name| !name.is_empty()),
            expose: service.expose,
            service_port: None,
            endpoint: None,
        });
        if service.expose != Expose::None {
            let service_port = task_group.spec.service_port(service).map(|(service_port, _)| service_port);
            spec.service_port = service_port.filter(|&service_port| service_port != number);
            let Ok(endpoint) = address::endpoint(service, port, pod) else { return unchanged() };
            spec.endpoint = endpoint;
        }
        if service.interpolate {
            match Values::of(world, job, task_group, pod, instance, service) {
                Some(values) => values.fill(&mut spec),
                None => return unchanged(),
            }
        }
        if service.register_as.is_some() {
            spec.service = spelling::exact(&spec.service);
        }
        Ok(Some(spec))
    }
}

/// Whoever can edit the pod can edit its record, but not its spec, and must not steer traffic to another's port.
fn holds(pod: &PodView, port: &AssignedPort) -> bool {
    let on_node = if address::is_on_host_network(pod) { port.host.or(Some(port.to)) } else { port.host };
    on_node.is_none_or(|number| {
        port.protocols().all(|protocol| pod.needs.ports.contains(&HostPort { number, protocol }))
    })
}

fn labels_of<'a>(job: &JobView, wanted: &'a Wanted) -> [(&'static str, Cow<'a, str>); 4] {
    let Instance { group, index, attempt, .. } = wanted.instance;
    [
        (labels::ALLOC, names::allocation(&job.meta.uid, group, *index, *attempt).uuid().into()),
        (labels::SERVICE, wanted.spec.service.as_str().into()),
        (labels::JOB, names::job_label(&job.meta.key.name).into()),
        (labels::GROUP, group.into()),
    ]
}

fn owned((key, value): (&str, Cow<str>)) -> (String, String) {
    (key.to_owned(), value.into_owned())
}

/// Whether it has the wanted spec and labels.
fn is_intact(job: &JobView, existing: &RegistrationView, wanted: &Wanted) -> bool {
    existing.spec.as_ref() == Some(&wanted.spec)
        && labels_of(job, wanted).iter().all(|(key, value)| existing.labels.get(key) == Some(value))
}

fn repair(world: &World, job: &JobView, existing: &RegistrationView, wanted: Wanted) -> Option<Action> {
    if is_intact(job, existing, &wanted) {
        return set_health(world, existing, health_of_service(wanted.pod, &wanted.name));
    }
    let mut metadata = existing.to_metadata();
    metadata.labels.get_or_insert_default().extend(labels_of(job, &wanted).map(owned));
    let repaired = ServiceRegistration { metadata, spec: wanted.spec, status: None };
    Some(Action::new(Lane::Bulk, Write::ReplaceRegistration(Box::new(repaired))))
}

/// Unless the pod is past all doubt, the cached fact that calls for this is confirmed first.
fn withdraw(world: &World, job: &JobView, existing: &RegistrationView) -> Action {
    let uid = existing.spec.as_ref().and_then(|spec| spec.pod_ref.as_ref()?.uid.as_deref());
    let confirm =
        existing.pod().map(|key| match world.pods.get(&key).filter(|pod| Some(&*pod.meta.uid) == uid) {
            None => vec![Confirm::PodGone(key, uid.map(Into::into))],
            Some(pod) if pod.has_ended() || pod.is_leaving() => Vec::new(),
            Some(pod) => match world.down_node_of(pod) {
                Some(node) => vec![Confirm::Unchanged(Kind::Node, node.meta.clone())],
                None => vec![
                    Confirm::Unchanged(Kind::Pod, pod.meta.clone()),
                    Confirm::JobUnchanged(job.meta.clone()),
                ],
            },
        });
    Action::new(Lane::Urgent, Write::DeleteRegistration(existing.meta.clone()))
        .confirming(confirm.into_iter().flatten())
}
