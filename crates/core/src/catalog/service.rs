//! Gives a name in the catalog its Kubernetes Service.
//!
//! The Service exists while a Job declares the name or a registration has it, so its cluster IP outlasts
//! every pod. Those Jobs and registrations are its owners. One that is not ours is never touched.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::{Expose, Job, Protocol, ServiceRegistration, labels};
use k8s_openapi::{
    api::core::v1::{Service, ServicePort, ServiceSpec},
    apimachinery::pkg::{apis::meta::v1::OwnerReference, util::intstr::IntOrString},
};
use kube_core::ResourceExt;

use super::{Entry, slices};
use crate::{
    object::{Key, Kind, Meta, Target, Uid, owner, protocol_named},
    world::{
        JobView, Link, RegistrationView, World, holder_kind,
        problem::{Problem, Reason},
    },
    writes::{Action, Confirm, Lane, Plan, Refusal, Write},
};

/// Any one owner keeps the garbage collector away, and a name may have thousands of holders.
const MAX_OWNERS: usize = 8;
/// Each registration may bring a port of its own.
const MAX_PORTS: usize = 100;
const HEADLESS: &str = "None";

/// A port of the Service.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Port {
    pub number: u16,
    pub protocol: Protocol,
}

impl Port {
    /// It ties the port to its slices.
    pub fn name(self) -> String {
        format!("{}-{}", self.protocol.to_string().to_lowercase(), self.number)
    }
}

/// What is asked of one name.
#[derive(Default)]
struct Demand<'a> {
    holders: BTreeMap<&'a Uid, (Kind, &'a Key)>,
    modes: BTreeSet<Expose>,
    ports: BTreeSet<Port>,
    members: Vec<(Port, &'a RegistrationView)>,
}

impl<'a> Demand<'a> {
    fn of(world: &'a World, name: &Key) -> Self {
        let mut demand = Self::default();
        let link = || Link::Service(name.clone());
        for job in world.jobs.linked(link()).filter(|job| !job.meta.deleting) {
            let declared = job.parsed.iter().flat_map(|parsed| parsed.exposed());
            for (group, service) in declared.filter(|(_, service)| *service.name == *name.name) {
                demand.hold(Kind::Job, &job.meta, service.expose);
                if let Some((number, port)) = group.service_port(service) {
                    let protocols = port.protocol.and_udp(port.also_udp);
                    demand.ports.extend(protocols.map(|protocol| Port { number, protocol }));
                }
            }
        }
        for registration in
            world.registrations.linked(link()).filter(|registration| Entry::is_listed(registration))
        {
            let Some(spec) = registration.spec.as_ref().filter(|spec| spec.expose != Expose::None) else {
                continue;
            };
            match registration.owner.as_ref().map(|owner| world.job(owner)) {
                None => demand.hold(Kind::Registration, &registration.meta, spec.expose),
                Some(None | Some(JobView { meta: Meta { deleting: true, .. }, .. })) => continue,
                // What a Job declares now counts for more than what its older pods registered.
                Some(Some(job)) if demand.holders.contains_key(&job.meta.uid) => {}
                Some(Some(job)) => demand.hold(Kind::Job, &job.meta, spec.expose),
            }
            for protocol in spec.protocol.and_udp(spec.also_udp) {
                let port = Port { number: spec.service_port.unwrap_or(spec.port), protocol };
                demand.ports.insert(port);
                demand.members.push((port, registration));
            }
        }
        demand
    }

    /// A Job whose spec cannot be used declares nothing, and must not lose its cluster IP for a typo.
    fn keep_for_stalled_owners(&mut self, world: &'a World, name: &Key, stored: &Service) {
        for reference in stored.owner_references() {
            let job =
                world.jobs.get(&name.sibling(&reference.name)).filter(|job| *job.meta.uid == *reference.uid);
            let Some(job) = job.filter(|job| job.parsed.is_err() && !job.meta.deleting) else { continue };
            self.hold(Kind::Job, &job.meta, mode_of(stored));
            let ports = stored.spec.iter().flat_map(|spec| spec.ports.iter().flatten());
            for port in ports {
                if let Ok(number) = port.port.try_into() {
                    self.ports.insert(Port { number, protocol: protocol_named(port.protocol.as_deref()) });
                }
            }
        }
    }

    fn hold(&mut self, kind: Kind, holder: &'a Meta, mode: Expose) {
        self.holders.insert(&holder.uid, (kind, &holder.key));
        self.modes.insert(mode);
    }
}

pub fn plan(world: &World, name: &Key, refusals: &[Refusal]) -> Plan {
    let mut plan = Plan { actions: slices::sweep(world, name), ..Plan::default() };
    let mut demand = Demand::of(world, name);
    let existing = world.services.get(name);
    let stored = existing.and_then(|service| service.ours.as_deref());
    if let Some(stored) = stored {
        demand.keep_for_stalled_owners(world, name, stored);
    }
    // In a disagreement the Service stays as it is. A new one is headless, which someone has asked for by name.
    let mode =
        stored.map(mode_of).filter(|mode| demand.modes.contains(mode)).or(demand.modes.last().copied());
    let conflicts = check_conflicts(world, name, &demand, mode);
    demand.ports = demand.ports.into_iter().take(MAX_PORTS).collect();

    match (existing, stored, mode) {
        (Some(_), None, Some(_)) => {
            let message = format!(
                "the Service {} exists and is not Drover's, so it is left alone: delete it, rename the \
                 service, or set expose: None",
                name.name
            );
            plan.checked = Some(Err(Reason::ServiceClash.because(message)));
            return plan;
        }
        (Some(existing), ..) if existing.meta.deleting => {}
        (None, _, Some(mode)) => {
            let cluster_ip = (mode == Expose::Headless).then(|| HEADLESS.to_owned());
            let spec = Some(ServiceSpec { cluster_ip, ..ServiceSpec::default() });
            let blank = Service { metadata: name.to_metadata(), spec, status: None };
            plan.actions
                .push(Action::new(Lane::Bulk, Write::CreateService(Box::new(with_demand(blank, &demand)))));
        }
        // A cluster IP can be neither added nor taken away, so another mode takes another Service.
        (Some(existing), Some(stored), _) if mode != Some(mode_of(stored)) => {
            let delete = Action::new(Lane::Bulk, Write::DeleteService(existing.meta.clone()));
            let owners =
                stored.owner_references().iter().filter_map(|owner| confirm_owner(world, name, owner));
            plan.actions.push(delete.confirming(owners));
        }
        (Some(existing), Some(stored), _) => {
            let wanted = with_demand(stored.clone(), &demand);
            if wanted != *stored {
                plan.actions.push(Action::new(Lane::Bulk, Write::ReplaceService(Box::new(wanted))));
            }
            demand.members.retain(|(port, _)| demand.ports.contains(port));
            plan.actions.extend(slices::plan(
                world,
                &existing.meta,
                mode == Some(Expose::Headless),
                &demand.members,
            ));
            // An outstanding write may yet be refused.
            if plan.actions.is_empty() {
                plan.checked = Some(conflicts);
            }
        }
        (_, _, None) => {}
    }
    let is_outstanding = |target: &Target| plan.actions.iter().any(|action| action.write.target() == *target);
    if let Some(refusal) = refusals.iter().find(|refusal| mode.is_some() && is_outstanding(&refusal.target)) {
        plan.checked = Some(Err(Reason::ServiceRefused.because(refusal.message())));
    }
    plan
}

fn check_conflicts(world: &World, name: &Key, demand: &Demand, mode: Option<Expose>) -> Result<(), Problem> {
    if let Some(slice) = world.slices.linked(Link::Service(name.clone())).find(|slice| slice.ours.is_none()) {
        return Err(Reason::ServiceClash.because(format!(
            "the EndpointSlice {} is not Drover's, so it is left alone, and takes a share of the traffic to {1}: \
             delete it, and any Endpoints named {1}",
            slice.meta.key.name, name.name
        )));
    }
    let conflict =
        |what| Err(Reason::ServiceConflict.because(format!("those who share the name {} {what}", name.name)));
    if demand.modes.len() > 1 {
        let kept = if mode == Some(Expose::Headless) { "Headless" } else { "ClusterIP" };
        return conflict(format!("disagree on expose, and its Service stays {kept}"));
    }
    if demand.ports.len() > MAX_PORTS {
        return conflict(format!(
            "ask for over {MAX_PORTS} ports, and its Service has the lowest: set servicePort"
        ));
    }
    Ok(())
}

fn mode_of(service: &Service) -> Expose {
    let is_headless = service.spec.as_ref().is_some_and(|spec| spec.cluster_ip.as_deref() == Some(HEADLESS));
    if is_headless { Expose::Headless } else { Expose::ClusterIp }
}

/// The read that shows that an owner is as our cache has it, which may be behind that of Services.
fn confirm_owner(world: &World, name: &Key, reference: &OwnerReference) -> Option<Confirm> {
    let target = Target { kind: holder_kind(reference)?, key: name.sibling(&reference.name) };
    Some(match world.meta(&target).filter(|meta| *meta.uid == *reference.uid) {
        Some(meta) if target.kind == Kind::Job => Confirm::JobUnchanged(meta.clone()),
        Some(meta) => Confirm::Unchanged(target.kind, meta.clone()),
        None => Confirm::Gone(target.kind, target.key, reference.uid.as_str().into()),
    })
}

/// The Service with all that decides where its traffic goes set as it should be, and the rest as it was.
fn with_demand(mut service: Service, demand: &Demand) -> Service {
    let name = service.name_any();
    let (managed_by, drover) = labels::MANAGED_BY;
    service
        .labels_mut()
        .extend([(managed_by.to_owned(), drover.to_owned()), (labels::SERVICE.to_owned(), name)]);
    set_owners(service.owner_references_mut(), demand);
    let spec = service.spec.get_or_insert_default();
    let port = |port: &Port| ServicePort {
        name: Some(port.name()),
        port: port.number.into(),
        protocol: Some(port.protocol.to_string()),
        target_port: Some(IntOrString::Int(port.number.into())),
        ..ServicePort::default()
    };
    spec.type_ = Some("ClusterIP".to_owned());
    spec.ports = Some(demand.ports.iter().map(port).collect());
    spec.selector = None;
    spec.external_ips = None;
    spec.external_name = None;
    service
}

/// Owners that still hold the name stay, so that holders who come and go cause few writes.
fn set_owners(owners: &mut Vec<OwnerReference>, demand: &Demand) {
    owners.retain(|owner| {
        holder_kind(owner).is_none() || demand.holders.contains_key(&Uid::from(owner.uid.as_str()))
    });
    // Jobs come first, since they last longer.
    let mut holders: Vec<_> = demand.holders.iter().collect();
    holders.sort_by_key(|(_, holder)| *holder);
    for (uid, (kind, key)) in holders {
        let count = owners.iter().filter(|owner| holder_kind(owner).is_some()).count();
        if count < MAX_OWNERS && owners.iter().all(|owner| *owner.uid != ***uid) {
            let new = if *kind == Kind::Job {
                owner::reference::<Job>
            } else {
                owner::reference::<ServiceRegistration>
            };
            owners.push(OwnerReference { controller: None, ..new(key, uid) });
        }
    }
    if owners.iter().all(|owner| owner.controller != Some(true))
        && let Some(first) = owners.iter_mut().find(|owner| holder_kind(owner).is_some())
    {
        first.controller = Some(true);
    }
}
