//! Fills a Service's EndpointSlices from the registrations.
//!
//! An endpoint stays in the slice that it is in, so one instance's change rewrites one slice.

use std::{collections::BTreeMap, net::IpAddr};

use drover_api::{Health, ServiceEndpoint, build, labels};
use k8s_openapi::api::{
    core::v1::Service,
    discovery::v1::{EndpointPort, EndpointSlice},
};
use kube_core::ResourceExt;

use super::{entry::is_routable, service::Port};
use crate::{
    object::{Key, Kind, Meta, names, owner, protocol_named},
    world::{EndpointView, Link, OwnSlice, RegistrationView, SERVICE_NAME, World},
    writes::{Action, Confirm, Lane, Write},
};

/// Every change sends a whole slice to every node. Kubernetes' own controller stops here too.
const MAX_ENDPOINTS: usize = 100;
const MANAGED_BY: (&str, &str) = ("endpointslice.kubernetes.io/managed-by", "drover.dev");
/// Lets kube-proxy skip the slices of a Service that has no cluster IP.
const HEADLESS: &str = "service.kubernetes.io/headless";

/// What all endpoints of a slice have in common.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
struct Shape {
    family: &'static str,
    port: Port,
    target_port: u16,
}

impl Shape {
    fn of(slice: &EndpointSlice) -> Option<Self> {
        let [only] = slice.ports.as_deref()? else { return None };
        let (_, number) = only.name.as_deref()?.split_once('-')?;
        Some(Self {
            family: ["IPv4", "IPv6"].into_iter().find(|family| *family == slice.address_type)?,
            port: Port { number: number.parse().ok()?, protocol: protocol_named(only.protocol.as_deref()) },
            target_port: only.port?.try_into().ok()?,
        })
    }
}

/// An endpoint that a slice is to have.
#[derive(Clone, Copy)]
struct Wanted<'a> {
    address: IpAddr,
    is_ready: bool,
    registration: &'a RegistrationView,
}

impl Wanted<'_> {
    fn view(&self) -> EndpointView {
        let backend = Some(self.registration.backend_id);
        EndpointView { address: Some(self.address), is_ready: self.is_ready, backend }
    }
}

type Pool<'a> = BTreeMap<Shape, BTreeMap<IpAddr, Wanted<'a>>>;

struct Draft<'a> {
    stored: Option<&'a OwnSlice>,
    shape: Option<Shape>,
    endpoints: Vec<Wanted<'a>>,
}

impl Draft<'_> {
    fn is_unchanged(&self) -> bool {
        self.stored.is_some_and(|stored| {
            self.endpoints.iter().map(Wanted::view).eq(stored.endpoints.iter().copied())
        })
    }

    /// Whether it takes an address out of service.
    fn withdraws(&self) -> bool {
        let stays = |address| self.endpoints.iter().any(|new| new.is_ready && Some(new.address) == address);
        let mut stored = self.stored.iter().flat_map(|stored| &stored.endpoints);
        !self.is_unchanged() && stored.any(|old| old.is_ready && !stays(old.address))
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
    let mut drafts: Vec<_> = stored.map(|(_, own)| kept(own, &mut unplaced)).collect();
    keep_until_moved(&mut drafts, &unplaced);
    for (shape, endpoints) in unplaced {
        let mut endpoints = endpoints.into_values().peekable();
        while endpoints.peek().is_some() {
            let position = with_room(&drafts, shape).unwrap_or_else(|| {
                drafts.push(Draft { stored: None, shape: None, endpoints: Vec::new() });
                drafts.len() - 1
            });
            let Some(draft) = drafts.get_mut(position) else { break };
            draft.shape = Some(shape);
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

/// A registration that has no health yet is about to get it, and waiting for that saves a write.
fn wanted<'a>(members: &[(Port, &'a RegistrationView)]) -> Pool<'a> {
    let mut pool = Pool::new();
    for &(port, registration) in members {
        let (Some(spec), Some(health)) = (&registration.spec, registration.health) else { continue };
        let target =
            spec.endpoint.unwrap_or(build!(ServiceEndpoint { address: spec.address, port: spec.port }));
        let address = target.address.to_canonical();
        if !is_routable(address) {
            continue;
        }
        let shape =
            Shape { family: if address.is_ipv4() { "IPv4" } else { "IPv6" }, port, target_port: target.port };
        let endpoint = Wanted { address, is_ready: health == Health::Passing, registration };
        let first = pool.entry(shape).or_default().entry(address).or_insert(endpoint);
        if !first.is_ready {
            *first = endpoint;
        }
    }
    pool
}

/// The slice with those of its endpoints that are still wanted, which are taken from the pool.
fn kept<'a>(stored: &'a OwnSlice, pool: &mut Pool<'a>) -> Draft<'a> {
    let shape = Shape::of(&stored.frame);
    let mut wanted = shape.and_then(|shape| pool.get_mut(&shape));
    let take = |endpoint: &EndpointView| wanted.as_mut()?.remove(&endpoint.address?);
    let endpoints = stored.endpoints.iter().filter_map(take).take(MAX_ENDPOINTS).collect();
    Draft { stored: Some(stored), shape, endpoints }
}

/// A ready pod whose port changes must go to another slice, and no two slices are written at once. So its old
/// endpoint stays until the new one is stored, and the Service is never without it.
fn keep_until_moved<'a>(drafts: &mut [Draft<'a>], unplaced: &Pool<'a>) {
    let mut arriving = BTreeMap::new();
    for (shape, endpoints) in unplaced {
        for new in
            endpoints.values().filter(|new| new.is_ready && new.registration.backend().pod_uid.is_some())
        {
            arriving.insert((shape.port, new.registration.backend_id), (*shape, *new));
        }
    }
    for draft in drafts {
        let (Some(stored), Some(shape)) = (draft.stored, draft.shape) else { continue };
        for old in &stored.endpoints {
            if let EndpointView { address: Some(address), is_ready: true, backend: Some(backend) } = *old
                && let Some(&(destination, new)) = arriving.get(&(shape.port, backend))
                && destination != shape
                && draft.endpoints.iter().all(|kept| kept.address != address)
            {
                draft.endpoints.push(Wanted { address, ..new });
            }
        }
    }
}

/// Best is a slice that is being written anyway. An empty one can take any shape of its family.
fn with_room(drafts: &[Draft], shape: Shape) -> Option<usize> {
    let fits = |draft: &Draft| match draft.endpoints.len() {
        0 => draft.stored.is_some_and(|stored| stored.frame.address_type == shape.family),
        count => count < MAX_ENDPOINTS && draft.shape == Some(shape),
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
    let stored = draft.stored.map(|stored| &*stored.frame);
    // Taking an address out of service is what cannot wait.
    let lane = if draft.withdraws() { Lane::Urgent } else { Lane::Bulk };
    let Some(shape) = draft.shape.filter(|_| !draft.endpoints.is_empty()) else {
        return Some(Action::new(lane, Write::DeleteSlice(Meta::of(&stored?.metadata))));
    };
    let port = EndpointPort {
        name: Some(shape.port.name()),
        port: Some(shape.target_port.into()),
        protocol: Some(shape.port.protocol.to_string()),
        app_protocol: None,
    };
    let mut slice = EndpointSlice {
        metadata: match stored {
            Some(stored) => stored.metadata.clone(),
            None => free.next()?.to_metadata(),
        },
        address_type: shape.family.to_owned(),
        endpoints: Vec::new(),
        ports: Some(vec![port]),
    };
    let (name, namespace) = (&*service.key.name, service.key.namespace());
    for (key, value) in [(SERVICE_NAME, name), (labels::SERVICE, name), MANAGED_BY] {
        slice.labels_mut().insert(key.to_owned(), value.to_owned());
    }
    if is_headless {
        slice.labels_mut().insert(HEADLESS.to_owned(), String::new());
    } else {
        slice.labels_mut().remove(HEADLESS);
    }
    if stored == Some(&slice) && draft.is_unchanged() {
        return None;
    }
    for Wanted { address, is_ready, registration } in draft.endpoints {
        slice.endpoints.push(registration.backend().to_endpoint(&namespace, address, is_ready));
    }
    let write = if stored.is_some() {
        Write::ReplaceSlice(Box::new(slice))
    } else {
        slice.owner_references_mut().push(owner::reference::<Service>(&service.key, &service.uid));
        Write::CreateSlice(Box::new(slice))
    };
    Some(Action { is_routine: lane == Lane::Bulk, ..Action::new(lane, write) })
}
