//! Fills a Service's EndpointSlices from the registrations.
//!
//! An endpoint stays in the slice that it is in, so one instance's change rewrites one slice.

use std::{collections::BTreeMap, net::IpAddr};

use drover_api::{Health, ServiceEndpoint, ServiceRegistrationSpec, build, labels};
use k8s_openapi::api::{
    core::v1::{ObjectReference, Service},
    discovery::v1::{Endpoint, EndpointConditions, EndpointPort, EndpointSlice},
};
use kube_core::ResourceExt;

use super::{entry::is_routable, service::Port};
use crate::{
    object::{Key, Kind, Meta, names, owner},
    world::{Link, OwnSlice, RegistrationView, SERVICE_NAME, World},
    writes::{Action, Confirm, Lane, Write},
};

/// Every change sends a whole slice to every node. Kubernetes' own controller stops here too.
const MAX_ENDPOINTS: usize = 100;
const MANAGED_BY: (&str, &str) = ("endpointslice.kubernetes.io/managed-by", "drover.dev");
/// Lets kube-proxy skip the slices of a Service that has no cluster IP.
const HEADLESS: &str = "service.kubernetes.io/headless";

/// What all endpoints of a slice have in common.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
struct Shape {
    family: String,
    name: String,
    protocol: String,
    number: i32,
}

impl Shape {
    fn of(slice: &EndpointSlice) -> Option<Self> {
        let [port] = slice.ports.as_deref()? else { return None };
        let (name, protocol) = (port.name.clone()?, port.protocol.clone()?);
        Some(Self { family: slice.address_type.clone(), name, protocol, number: port.port? })
    }
}

struct Draft<'a> {
    stored: Option<&'a EndpointSlice>,
    shape: Option<Shape>,
    endpoints: Vec<Endpoint>,
}

impl Draft<'_> {
    fn is_unchanged(&self) -> bool {
        self.stored.is_some_and(|stored| stored.endpoints == self.endpoints)
    }
}

/// Deletes our slices of a Service that is gone, or that someone has taken over. Left alone, they would
/// go on naming addresses that are no longer the instances'.
pub(super) fn sweep(world: &World, name: &Key) -> Vec<Action> {
    let mut actions = Vec::new();
    for (meta, own) in own(world, name) {
        let confirm = match world.services.get(name).filter(|service| service.meta.uid == own.service_uid) {
            Some(service) if service.ours.is_some() => continue,
            Some(service) => Confirm::Unchanged(Kind::Service, service.meta.clone()),
            None => Confirm::Gone(Kind::Service, name.clone(), own.service_uid.clone()),
        };
        actions.push(Action::new(Lane::Bulk, Write::DeleteSlice(meta.clone())).confirming([confirm]));
    }
    actions
}

pub(super) fn plan(
    world: &World,
    service: &Meta,
    is_headless: bool,
    members: &[(Port, &RegistrationView)],
) -> Vec<Action> {
    let mut unplaced = wanted(members);
    let stored = own(world, &service.key).filter(|(_, own)| own.service_uid == service.uid);
    let mut drafts: Vec<_> = stored.map(|(_, own)| kept(&own.stored, &mut unplaced)).collect();
    keep_until_moved(&mut drafts, &unplaced);
    for (shape, endpoints) in unplaced {
        let mut endpoints = endpoints.into_values().peekable();
        while endpoints.peek().is_some() {
            let position = with_room(&drafts, &shape).unwrap_or_else(|| {
                drafts.push(Draft { stored: None, shape: None, endpoints: Vec::new() });
                drafts.len() - 1
            });
            let Some(draft) = drafts.get_mut(position) else { break };
            draft.shape = Some(shape.clone());
            draft.endpoints.extend(endpoints.by_ref().take(MAX_ENDPOINTS - draft.endpoints.len()));
        }
    }
    let prefix = names::slice_prefix(&service.key, &service.uid);
    let names = (0u32..).map(|number| service.key.sibling(&format!("{prefix}{number}")));
    let mut free = names.filter(|key| world.slices.get(key).is_none());
    drafts.into_iter().filter_map(|draft| write(service, is_headless, draft, &mut free)).collect()
}

fn own<'a>(world: &'a World, name: &Key) -> impl Iterator<Item = (&'a Meta, &'a OwnSlice)> {
    let slices = world.slices.linked(Link::Service(name.clone())).filter(|slice| !slice.meta.deleting);
    slices.filter_map(|slice| Some((&slice.meta, slice.ours.as_ref()?)))
}

type Pool = BTreeMap<Shape, BTreeMap<IpAddr, Endpoint>>;

/// A registration that has no health yet is about to get it, and waiting for that saves a write.
fn wanted(members: &[(Port, &RegistrationView)]) -> Pool {
    let mut pool = Pool::new();
    for (port, registration) in members {
        let (Some(spec), Some(health)) = (&registration.spec, registration.health) else { continue };
        let target =
            spec.endpoint.unwrap_or(build!(ServiceEndpoint { address: spec.address, port: spec.port }));
        let address = target.address.to_canonical();
        if !is_routable(address) {
            continue;
        }
        let shape = Shape {
            family: if address.is_ipv4() { "IPv4" } else { "IPv6" }.to_owned(),
            name: port.name(),
            protocol: port.protocol.to_string(),
            number: target.port.into(),
        };
        let endpoints = pool.entry(shape).or_default();
        if !endpoints.get(&address).is_some_and(is_ready) {
            endpoints
                .insert(address, endpoint(&registration.meta.key, spec, address, health == Health::Passing));
        }
    }
    pool
}

fn endpoint(key: &Key, spec: &ServiceRegistrationSpec, address: IpAddr, ready: bool) -> Endpoint {
    Endpoint {
        addresses: vec![address.to_string()],
        conditions: Some(EndpointConditions {
            ready: Some(ready),
            serving: Some(ready),
            terminating: Some(false),
        }),
        node_name: spec.node_name.clone(),
        target_ref: spec.pod_ref.as_ref().map(|pod| ObjectReference {
            kind: Some("Pod".to_owned()),
            namespace: Some(key.namespace().into()),
            name: Some(pod.name.clone()),
            uid: pod.uid.clone().filter(|uid| !uid.is_empty()),
            ..ObjectReference::default()
        }),
        ..Endpoint::default()
    }
}

fn is_ready(endpoint: &Endpoint) -> bool {
    endpoint.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false)
}

/// The slice with those of its endpoints that are still wanted, which are taken from the pool.
fn kept<'a>(stored: &'a EndpointSlice, pool: &mut Pool) -> Draft<'a> {
    let shape = Shape::of(stored);
    let mut wanted = shape.as_ref().and_then(|shape| pool.get_mut(shape));
    let take = |endpoint: &Endpoint| wanted.as_mut()?.remove(&endpoint.addresses.first()?.parse().ok()?);
    let endpoints = stored.endpoints.iter().filter_map(take).take(MAX_ENDPOINTS).collect();
    Draft { stored: Some(stored), shape, endpoints }
}

/// A ready pod whose port changes must go to another slice, and no two slices are written at once. So its old
/// endpoint stays until the new one is stored, and the Service is never without it.
fn keep_until_moved(drafts: &mut [Draft], unplaced: &Pool) {
    let mut arriving = BTreeMap::new();
    for (shape, endpoints) in unplaced {
        for pod in endpoints.values().filter_map(ready_pod) {
            arriving.insert((&shape.name, pod), shape);
        }
    }
    for draft in drafts {
        let (Some(stored), Some(shape)) = (draft.stored, &draft.shape) else { continue };
        for old in &stored.endpoints {
            let destination = ready_pod(old).and_then(|pod| arriving.get(&(&shape.name, pod)));
            let is_moving = destination.is_some_and(|&destination| destination != shape);
            if is_moving && !draft.endpoints.iter().any(|kept| kept.addresses == old.addresses) {
                draft.endpoints.push(old.clone());
            }
        }
    }
}

/// The UID of the pod behind a ready endpoint.
fn ready_pod(endpoint: &Endpoint) -> Option<&str> {
    endpoint.target_ref.as_ref().filter(|_| is_ready(endpoint))?.uid.as_deref()
}

/// Best is a slice that is being written anyway. An empty one can take any shape of its family.
fn with_room(drafts: &[Draft], shape: &Shape) -> Option<usize> {
    let fits = |draft: &Draft| match draft.endpoints.len() {
        0 => draft.stored.is_some_and(|stored| stored.address_type == shape.family),
        count => count < MAX_ENDPOINTS && draft.shape.as_ref() == Some(shape),
    };
    let candidates = drafts.iter().enumerate().filter(|(_, draft)| fits(draft));
    candidates
        .min_by_key(|(_, draft)| (draft.is_unchanged(), draft.endpoints.is_empty()))
        .map(|(position, _)| position)
}

fn write(
    service: &Meta,
    is_headless: bool,
    draft: Draft,
    free: &mut impl Iterator<Item = Key>,
) -> Option<Action> {
    let Draft { stored, shape, endpoints } = draft;
    // Taking an address out of service is what cannot wait.
    let mut serving =
        stored.into_iter().flat_map(|stored| &stored.endpoints).filter(|endpoint| is_ready(endpoint));
    let withdraws =
        serving.any(|old| !endpoints.iter().any(|new| new.addresses == old.addresses && is_ready(new)));
    let lane = if withdraws { Lane::Urgent } else { Lane::Bulk };
    let Some(shape) = shape.filter(|_| !endpoints.is_empty()) else {
        return Some(Action::new(lane, Write::DeleteSlice(Meta::of(&stored?.metadata))));
    };
    let port = EndpointPort {
        name: Some(shape.name),
        port: Some(shape.number),
        protocol: Some(shape.protocol),
        app_protocol: None,
    };
    let mut slice = EndpointSlice {
        metadata: stored
            .map(|stored| stored.metadata.clone())
            .or_else(|| Some(free.next()?.to_metadata()))?,
        address_type: shape.family,
        endpoints,
        ports: Some(vec![port]),
    };
    let name = &*service.key.name;
    for (key, value) in [(SERVICE_NAME, name), (labels::SERVICE, name), MANAGED_BY] {
        slice.labels_mut().insert(key.to_owned(), value.to_owned());
    }
    if is_headless {
        slice.labels_mut().insert(HEADLESS.to_owned(), String::new());
    } else {
        slice.labels_mut().remove(HEADLESS);
    }
    let write = |write| Action { is_routine: !withdraws, ..Action::new(lane, write) };
    match stored {
        Some(stored) => (slice != *stored).then(|| write(Write::ReplaceSlice(Box::new(slice)))),
        None => {
            slice.owner_references_mut().push(owner::reference::<Service>(&service.key, &service.uid));
            Some(write(Write::CreateSlice(Box::new(slice))))
        }
    }
}
