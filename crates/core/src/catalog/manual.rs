//! Users' registrations. They cannot be derived again, so they are deleted only once what they point at
//! is gone for good; anything less makes them Critical.

use std::{collections::BTreeMap, time::Duration};

use drover_api::Health;

use super::{health_of, set_health};
use crate::{
    object::{Key, Kind, Uid},
    time::{Moment, Now},
    world::{PodView, RegistrationView, World},
    writes::{Action, Confirm, Lane, Note, Plan, Write},
};

/// Lets a registration be applied just before the pod or node that it names.
const GRACE: Duration = Duration::from_secs(5);

/// When each orphan was first found to be one. Losing this only starts its grace again.
#[derive(Debug, Default)]
pub struct Orphans(BTreeMap<Key, (Uid, Moment)>);

impl Orphans {
    pub fn plan(&mut self, world: &World, key: &Key, now: &Now) -> Plan {
        let action = self.action(world, key, now);
        Plan { actions: action.into_iter().collect(), wake: now.take_alarm(), ..Plan::default() }
    }

    fn action(&mut self, world: &World, key: &Key, now: &Now) -> Option<Action> {
        let known = self.0.remove(key);
        let registration = world.registrations.get(key)?;
        let meta = &registration.meta;
        if registration.owner.is_some() || registration.spec.is_none() || meta.deleting {
            return None;
        }
        let Some((confirm, why)) = missing(world, registration) else {
            return set_health(world, registration, health(world, registration));
        };
        let since = known.filter(|(uid, _)| *uid == meta.uid).map_or(now.moment, |(_, since)| since);
        self.0.insert(key.clone(), (meta.uid.clone(), since));
        if !now.poll_deadline(since + GRACE) {
            return set_health(world, registration, Health::Critical);
        }
        let note = Note::normal(Kind::Registration, meta, "OrphanCollected", &why);
        let delete = Action::new(Lane::Urgent, Write::DeleteRegistration(meta.clone()));
        Some(delete.confirming([confirm]).noting([note]))
    }

    /// Forgets registrations that were deleted while nobody planned them.
    pub fn prune(&mut self, world: &World) {
        self.0.retain(|key, _| world.registrations.get(key).is_some());
    }
}

fn pod_uid(registration: &RegistrationView) -> Option<Uid> {
    registration.spec.as_ref()?.pod_ref.as_ref()?.uid.as_deref().map(Uid::from)
}

fn pod_of<'a>(world: &'a World, registration: &RegistrationView) -> Option<&'a PodView> {
    let pod = world.pods.get(&registration.pod()?)?;
    (!pod.has_ended() && pod_uid(registration).is_none_or(|uid| uid == pod.meta.uid)).then_some(pod)
}

/// What makes it an orphan: the read that confirms it, and the words for it.
fn missing(world: &World, registration: &RegistrationView) -> Option<(Confirm, String)> {
    if let Some(pod) = registration.pod().filter(|_| pod_of(world, registration).is_none()) {
        let why = format!("Pod {} is gone, has finished or has another UID.", pod.name);
        return Some((Confirm::PodGone(pod, pod_uid(registration)), why));
    }
    let node = registration.node().filter(|name| world.machine(name).is_none())?;
    let why = format!("Node {node} no longer exists.");
    Some((Confirm::Absent(Kind::Machine, node.key()), why))
}

fn health(world: &World, registration: &RegistrationView) -> Health {
    let pod = pod_of(world, registration);
    let named_down =
        registration.node().and_then(|name| world.node(&name)).is_some_and(|node| node.is_down());
    if named_down || pod.is_some_and(|pod| world.down_node_of(pod).is_some()) {
        return Health::Critical;
    }
    pod.map_or(Health::Passing, health_of)
}
