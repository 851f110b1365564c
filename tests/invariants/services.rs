//! What must be true of Kubernetes Services and their EndpointSlices.

use std::collections::{BTreeMap, BTreeSet};

use drover::api::{Expose, labels};
use kube::ResourceExt;

use super::{Snapshot, Verdict, is_passing, owner};

/// Each exposed name has a Service, no other has one of Drover's, and traffic to it goes to just the
/// passing registrations.
pub fn follow_the_catalog(now: &Snapshot) -> Verdict {
    let mut wanted = BTreeMap::<_, BTreeSet<_>>::new();
    for job in &now.jobs {
        let services = job.spec.groups.iter().flat_map(|group| &group.services);
        for service in services.filter(|it| it.expose != Expose::None) {
            wanted.entry((job.namespace(), service.name.clone())).or_default();
        }
    }
    for it in now.registrations.iter().filter(|it| it.spec.expose != Expose::None) {
        let (spec, name) = (&it.spec, (it.namespace(), it.spec.service.clone()));
        let route =
            (spec.service_port.unwrap_or(spec.port).into(), spec.address.to_string(), spec.port.into());
        wanted.entry(name).or_default().extend(is_passing(it).then_some(route));
    }

    let mut actual = BTreeMap::<_, BTreeSet<(i32, String, i32)>>::new();
    for service in &now.services {
        let name = (service.namespace(), service.name_any());
        if owner(&service.metadata).is_none() {
            wanted.remove(&name);
            continue;
        }
        let routes = actual.entry(name).or_default();
        let is_its = |uid: &String| service.metadata.uid.as_ref() == Some(uid);
        for slice in now.slices.iter().filter(|it| it.owner_references().iter().any(|it| is_its(&it.uid))) {
            require!(slice.endpoints.len() <= 100, "the slice {} is too large", slice.name_any());
            let is_found = slice.labels().get("kubernetes.io/service-name") == service.metadata.name.as_ref();
            for target in slice.ports.iter().flatten().filter(|_| is_found) {
                let mut ports = service.spec.iter().flat_map(|spec| spec.ports.iter().flatten());
                let Some(port) = ports.find(|it| it.name == target.name) else { continue };
                let ready = slice
                    .endpoints
                    .iter()
                    .filter(|it| it.conditions.as_ref().and_then(|it| it.ready) != Some(false));
                routes.extend(
                    ready.map(|it| (port.port, it.addresses.concat(), target.port.unwrap_or_default())),
                );
            }
        }
    }
    require!(wanted == actual, "Services route to {actual:?}, and should to {wanted:?}");
    for slice in now.slices.iter().filter(|it| it.labels().contains_key(labels::SERVICE)) {
        let is_owner = |uid| now.services.iter().any(|it| it.metadata.uid.as_ref() == Some(uid));
        require!(
            slice.owner_references().iter().all(|it| is_owner(&it.uid)),
            "the slice {} outlives its Service",
            slice.name_any()
        );
    }
    Ok(())
}
