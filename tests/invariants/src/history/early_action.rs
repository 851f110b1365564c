//! The limits on what Drover does about a node that is unreachable, and not yet Down.

use std::{collections::BTreeSet, sync::Arc};

use drover_api::{JobType, Provisional, ServiceRegistration, labels};

use crate::{
    Cluster, Violation,
    cluster::PodInfo,
    objects::{is_passing, name},
};

/// Checks a spare that has just been created. `most_instances` is the highest count that its group has had.
pub fn may_have_spare(cluster: &Cluster, spare: &PodInfo, most_instances: u16) -> Result<(), Violation> {
    let Some((job, group)) = cluster.jobs.get(&spare.job).zip(cluster.group_of(spare)) else { return Ok(()) };
    let pod = &group.template.spec;
    let mut mounts = pod.containers.iter().flat_map(|container| container.volume_mounts.iter().flatten());
    let writes_to_host = mounts.any(|mount| {
        let mut volumes = pod.volumes.iter().flatten();
        mount.read_only != Some(true)
            && volumes.any(|volume| volume.name == mount.name && volume.host_path.is_some())
    });
    let text = serde_json::to_string(group).unwrap_or_default();
    let is_numbered =
        ["NOMAD_ALLOC_INDEX", "NOMAD_ALLOC_NAME", labels::INDEX].iter().any(|name| text.contains(name));
    let may_run_twice =
        job.spec.type_ == JobType::Service && group.disconnect.replace != Some(false) && !writes_to_host;
    let is_wanted = group.disconnect.spares.unwrap_or(most_instances >= 2 && !is_numbered);
    require!(SpareIsAllowed, may_run_twice && is_wanted, "{} is a spare", spare.name());
    Ok(())
}

pub fn is_withheld(registration: &ServiceRegistration) -> bool {
    registration.status.as_ref().is_some_and(|status| status.provisional == Some(Provisional::Withheld))
}

/// Checks the service of a registration that has just been withheld.
pub fn keeps_instances(cluster: &Cluster, withheld: &ServiceRegistration) -> Result<(), Violation> {
    let is_sibling = |other: &&Arc<ServiceRegistration>| {
        other.spec.service == withheld.spec.service && other.metadata.namespace == withheld.metadata.namespace
    };
    let all = cluster.registrations.values().filter(is_sibling);
    let passing = all.clone().filter(|other| is_passing(other)).count();
    let on_fast_evidence = all.filter(|other| is_withheld(other)).filter_map(|other| {
        let node = other.spec.node_name.as_deref()?;
        let conditions = &cluster.nodes.get(node)?.status.as_ref()?.conditions;
        conditions.iter().any(|condition| condition.reason == "HostSilent").then_some(node)
    });
    let (count, nodes) = (on_fast_evidence.clone().count(), BTreeSet::from_iter(on_fast_evidence));
    require!(
        ServiceKeepsInstances,
        passing > 0 && (nodes.len() < 2 || count <= passing),
        "{} is withheld, with {count} on {nodes:?}, while {passing} are passing",
        name(&withheld.metadata)
    );
    Ok(())
}
