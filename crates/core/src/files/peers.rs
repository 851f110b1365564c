//! Lists a pod's own group in its files before that is ready, as `nomadService` does in Nomad. Peers that need each
//! other's addresses in order to get ready could otherwise never start.

use std::sync::Arc;

use drover_api::OnChange;
use drover_template::{Answer, Query, ServiceInstance};

use super::{Reader, variables::NO_ADDRESS};
use crate::{
    catalog::{Entry, derived},
    object::names,
    spec::FileTemplate,
    world::{PodView, Stage, World},
};

/// The answer with the reader's peers added, if the query is about one of their services.
pub(super) fn with_peers(
    world: &World,
    reader: Reader,
    template: &FileTemplate,
    query: &Query,
    answer: Arc<Answer>,
) -> Arc<Answer> {
    // A file that replaces its pod changes the very addresses that it lists.
    let stays_in_pod =
        template.file.writable || template.is_for_sidecar() || template.on_change == OnChange::RestartTask;
    let (Query::Service(name), Answer::Entries(listed), true) = (query, &*answer, stays_in_pod) else {
        return answer;
    };
    let services = reader.task_group.spec.services.iter();
    let own: Vec<_> =
        services.filter(|service| service.register_as.as_ref().unwrap_or(&service.name) == name).collect();
    let may_ask = template.file.template_path.is_some()
        || !template.template.literal_arguments("nomadService").is_empty();
    if own.is_empty() || !may_ask {
        return answer;
    }
    let mut entries = listed.clone();
    for pod in world.pods_of(&reader.job.meta.as_owner()) {
        let Some(peer) = Reader::of(world, pod).filter(|peer| is_peer(reader, *peer)) else { continue };
        for service in peer
            .task_group
            .spec
            .services
            .iter()
            .filter(|theirs| own.iter().any(|own| own.name == theirs.name))
        {
            match expected(world, peer, service) {
                Some(early) => match entries.iter_mut().find(|entry| entry.id == early.id) {
                    Some(entry) => entry.is_peer = true,
                    None if is_on_its_way(pod) => entries.push(early),
                    None => {}
                },
                None if pod.meta.key == reader.pod.meta.key && pod.address.is_none() => {
                    return Arc::new(Answer::Unavailable(NO_ADDRESS.to_owned()));
                }
                None => {}
            }
        }
    }
    entries.sort_by(|one, other| one.id.cmp(&other.id));
    Arc::new(Answer::Entries(entries))
}

fn is_peer(reader: Reader, other: Reader) -> bool {
    other.instance.group == reader.instance.group && other.pod.spare.is_none()
}

/// One that has been ready and has no registration is being stopped.
fn is_on_its_way(pod: &PodView) -> bool {
    pod.stage == Stage::Starting || pod.withdrawn == pod.first_seen
}

/// The entry that the pod has, or will have once it runs.
fn expected(world: &World, peer: Reader, service: &drover_api::Service) -> Option<ServiceInstance> {
    let Reader { job, pod, instance, task_group, .. } = peer;
    let member = derived::Member { world, job, pod, instance, task_group, is_canary: false };
    let spec = member.spec_of(service).ok().flatten()?;
    let alloc_id = names::allocation(&job.meta.uid, &instance.group, instance.index, instance.attempt).uuid();
    let key = names::registration(&pod.meta.key, &pod.meta.uid, &service.name);
    let entry = Entry::new(key, &spec, Some(&job.meta.as_owner()), alloc_id);
    Some(ServiceInstance { is_peer: true, ..entry.into_instance() })
}
