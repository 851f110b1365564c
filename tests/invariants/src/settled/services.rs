//! What must be true of Kubernetes Services and their EndpointSlices.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::{Expose, labels};
use k8s_openapi::api::core::v1::Pod;
use kube_core::ResourceExt;

use crate::{
    Cluster, Violation,
    objects::{is_passing, owner},
};

/// Each exposed name has a Service, no other has one of Drover's, and traffic to it goes to just the
/// passing registrations, and never by way of a host port.
pub fn follow_the_catalog(cluster: &Cluster) -> Result<(), Violation> {
    let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
    for job in cluster.jobs.values() {
        let services = job.spec.groups.iter().flat_map(|group| &group.services);
        for service in services.filter(|service| service.expose != Expose::None) {
            wanted.entry((job.namespace(), service.name.clone())).or_default();
        }
    }
    for registration in cluster.registrations.values().filter(|entry| entry.spec.expose != Expose::None) {
        let (spec, name) =
            (&registration.spec, (registration.namespace(), registration.spec.service.clone()));
        let (address, port) = spec.endpoint.map_or((spec.address, spec.port), |own| (own.address, own.port));
        let routes = wanted.entry(name).or_default();
        if is_passing(registration) {
            let route = |protocol: String| {
                (spec.service_port.unwrap_or(spec.port).into(), protocol, address.to_string(), port.into())
            };
            routes.insert(route(spec.protocol.to_string()));
            if spec.also_udp {
                routes.insert(route("UDP".to_owned()));
            }
        }
    }

    let mut actual = BTreeMap::<_, BTreeSet<(i32, String, String, i32)>>::new();
    for service in cluster.services.values() {
        let name = (service.namespace(), service.name_any());
        if owner(&service.metadata).is_none() {
            wanted.remove(&name);
            continue;
        }
        let routes = actual.entry(name).or_default();
        let is_its = |uid: &String| service.metadata.uid.as_ref() == Some(uid);
        for slice in cluster
            .slices
            .values()
            .filter(|slice| slice.owner_references().iter().any(|owner| is_its(&owner.uid)))
        {
            require!(Services, slice.endpoints.len() <= 100, "the slice {} is too large", slice.name_any());
            let is_found = slice.labels().get("kubernetes.io/service-name") == service.metadata.name.as_ref();
            for target in slice.ports.iter().flatten().filter(|_| is_found) {
                let mut ports = service.spec.iter().flat_map(|spec| spec.ports.iter().flatten());
                let Some(port) = ports.find(|port| port.name == target.name) else { continue };
                let ready = slice.endpoints.iter().filter(|endpoint| {
                    endpoint.conditions.as_ref().and_then(|conditions| conditions.ready) != Some(false)
                });
                let (protocol, number) =
                    (port.protocol.clone().unwrap_or_default(), target.port.unwrap_or_default());
                for endpoint in ready {
                    let address = endpoint.addresses.concat();
                    require!(
                        Services,
                        !cluster
                            .pods
                            .values()
                            .any(|pod| !pod.demand.ports.is_empty()
                                && is_forwarded_to(&pod.pod, &address, number)),
                        "the slice {} holds the host port {address}:{number}",
                        slice.name_any()
                    );
                    routes.insert((port.port, protocol.clone(), address, number));
                }
            }
        }
    }
    require!(Services, wanted == actual, "Services route to {actual:?}, and should to {wanted:?}");
    for slice in cluster.slices.values().filter(|slice| slice.labels().contains_key(labels::SERVICE)) {
        require!(
            Services,
            slice.owner_references().iter().all(|owner| cluster.services.contains_key(&owner.uid)),
            "the slice {} outlives its Service",
            slice.name_any()
        );
    }
    Ok(())
}

/// Whether the address and port are a host port that the pod's node forwards to it.
fn is_forwarded_to(pod: &Pod, address: &str, number: i32) -> bool {
    let (Some(spec), Some(status)) = (&pod.spec, &pod.status) else { return false };
    let mut ports = spec.containers.iter().flat_map(|container| container.ports.iter().flatten());
    spec.host_network != Some(true)
        && ports.any(|port| {
            port.host_port == Some(number)
                && port.host_ip.as_deref().or(status.host_ip.as_deref()) == Some(address)
        })
}
