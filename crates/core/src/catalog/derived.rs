//! A Job's registrations. They are derived from its pods on every pass and never remembered, so there is
//! no deregistration to lose.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
};

use drover_api::{Expose, PodRef, Service, ServiceRegistration, ServiceRegistrationSpec, build, labels};

use super::{
    address::{self, NoAddress},
    health_of,
    interpolation::Values,
    set_health,
};
use crate::{
    condition::bounded,
    object::{AssignedPort, HostPort, Instance, Key, Kind, TemplateHash, names},
    spec::TaskGroup,
    world::{JobView, Link, PodView, RegistrationView, Stage, Versions, World},
    writes::{Action, Confirm, Guard, Lane, Refusal, Write},
};

#[derive(Default)]
pub struct Derived {
    pub actions: Vec<Action>,
    /// By group, why one of its registrations cannot be written.
    pub obstacles: BTreeMap<String, String>,
}

/// What the plan for a Job's pods means for its registrations.
#[derive(Default)]
pub struct Overlay {
    /// Pods that are about to be stopped, and so leave the catalog first.
    pub stopping: BTreeMap<Key, Guard>,
    /// By group, the template whose pods are canaries.
    pub canaries: BTreeMap<String, TemplateHash>,
}

struct Wanted<'a> {
    pod: &'a PodView,
    instance: &'a Instance,
    spec: ServiceRegistrationSpec,
}

pub fn derive(
    world: &World,
    job: &JobView,
    versions: &Versions,
    overlay: &Overlay,
    refusals: &[Refusal],
) -> Derived {
    let owner = job.meta.as_owner();
    // Nearly all are as they should be, and are only ticked off.
    let mut settled = HashSet::with_capacity(world.registrations.count(&Link::Owner(owner.clone())));
    let mut wanted = BTreeMap::new();
    let mut derived = Derived::default();
    for it in all_wanted(world, job, versions, overlay, &mut derived.obstacles) {
        let key = names::registration(&it.pod.meta.key, &it.pod.meta.uid, &it.spec.service);
        match world.registrations.get(&key).filter(|existing| is_settled(job, existing, &it)) {
            Some(existing) => settled.extend([&existing.meta.key]),
            None => wanted.extend([(key, it)]),
        }
    }
    for refusal in refusals.iter().filter(|refusal| refusal.target.kind == Kind::Registration) {
        if let Some(wanted) = wanted.get(&refusal.target.key) {
            derived
                .obstacles
                .entry(wanted.instance.group.clone())
                .or_insert_with(|| bounded(refusal.message()));
        }
    }

    for existing in world.registrations.linked(Link::Owner(owner.clone())) {
        let wanted = wanted.remove(&existing.meta.key);
        if !existing.meta.deleting && !settled.contains(&existing.meta.key) {
            derived.actions.extend(match wanted {
                Some(wanted) => repair(job, existing, wanted),
                None => {
                    let guard = existing.pod().and_then(|pod| overlay.stopping.get(&pod).cloned());
                    Some(guard.unwrap_or_default().protect(withdraw(world, job, existing)))
                }
            });
        }
    }
    for (key, wanted) in wanted.into_iter().filter(|_| !job.meta.deleting) {
        if world.registrations.get(&key).is_some() {
            let clash =
                || format!("the ServiceRegistration {} exists and does not belong to this Job", key.name);
            derived.obstacles.entry(wanted.instance.group.clone()).or_insert_with(clash);
            continue;
        }
        let mut metadata = key.to_metadata();
        metadata.labels = Some(labels_of(job, &wanted).map(owned).into());
        metadata.owner_references = Some(vec![owner.to_reference()]);
        let registration = ServiceRegistration { metadata, spec: wanted.spec, status: None };
        derived.actions.push(Action::new(Lane::Bulk, Write::CreateRegistration(Box::new(registration))));
    }
    derived
}

fn all_wanted<'a>(
    world: &'a World,
    job: &'a JobView,
    versions: &'a Versions,
    overlay: &'a Overlay,
    obstacles: &mut BTreeMap<String, String>,
) -> impl Iterator<Item = Wanted<'a>> {
    let link = || Link::Owner(job.meta.as_owner());
    let pods = world.pods.linked(link());
    let serving = pods.filter(|pod| is_serving(world, pod) && !overlay.stopping.contains_key(&pod.meta.key));
    serving.filter_map(|pod| Some((pod, pod.instance.as_ref()?))).flat_map(move |(pod, instance)| {
        let is_canary = overlay.canaries.get(&instance.group) == Some(&instance.template);
        let mut specs = Vec::new();
        // An outdated pod keeps the services of its own version, whose ports it has.
        if let Some(task_group) = versions.task_group(&instance.group, &instance.template) {
            for service in &task_group.spec.services {
                match spec_of(world, job, (pod, instance), task_group, service, is_canary) {
                    Ok(spec) => specs.extend(spec),
                    Err(problem) => {
                        let message = format!("the service {} has no address: {problem}", service.name);
                        obstacles.entry(instance.group.clone()).or_insert(message);
                    }
                }
            }
        } else {
            let reference = Some(reference_to(pod));
            let existing = world.registrations.linked(link()).filter_map(|it| it.spec.as_ref());
            specs.extend(existing.filter(|spec| spec.pod_ref == reference).cloned());
        }
        specs.into_iter().map(move |spec| Wanted { pod, instance, spec })
    })
}

fn is_serving(world: &World, pod: &PodView) -> bool {
    matches!(pod.stage, Stage::Unready | Stage::Ready)
        && !pod.is_leaving()
        && world.down_node_of(pod).is_none()
}

fn reference_to(pod: &PodView) -> PodRef {
    build!(PodRef { name: pod.meta.key.name.to_string(), uid: Some(pod.meta.uid.to_string()) })
}

/// `None` if the pod does not provide the service just now. An error says what a person must mend.
fn spec_of(
    world: &World,
    job: &JobView,
    (pod, instance): (&PodView, &Instance),
    task_group: &TaskGroup,
    service: &Service,
    is_canary: bool,
) -> Result<Option<ServiceRegistrationSpec>, String> {
    let is_running = service.container.as_ref().is_none_or(|name| pod.running.contains(name));
    let Some(port) = instance.ports.get(&service.port).filter(|port| is_running && holds(pod, port)) else {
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
        service: service.name.clone(),
        address,
        port: number,
        protocol: port.protocol,
        also_udp: port.also_udp,
        tags: if is_canary && !service.canary_tags.is_empty() { &service.canary_tags } else { &service.tags }
            .clone(),
        meta: service.meta.clone(),
        pod_ref: Some(reference_to(pod)),
        node_name: pod.node.as_deref().map(str::to_owned),
        datacenter: node.map(|it| it.datacenter.clone()).filter(|it| !it.is_empty()),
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
    Ok(Some(spec))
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
    let label = |key: &str| existing.metadata.labels.as_ref()?.get(key).map(String::as_str);
    existing.spec.as_ref() == Some(&wanted.spec)
        && labels_of(job, wanted).iter().all(|(key, value)| label(key) == Some(value))
}

fn is_settled(job: &JobView, existing: &RegistrationView, wanted: &Wanted) -> bool {
    existing.owner.as_ref().is_some_and(|owner| owner.uid == job.meta.uid && owner.job == job.meta.key)
        && existing.health == Some(health_of(wanted.pod))
        && is_intact(job, existing, wanted)
}

fn repair(job: &JobView, existing: &RegistrationView, wanted: Wanted) -> Option<Action> {
    if is_intact(job, existing, &wanted) {
        return set_health(existing, health_of(wanted.pod));
    }
    let mut metadata = (*existing.metadata).clone();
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
