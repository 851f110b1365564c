//! Applies a change to the world, and works out whose plans it makes out of date.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Departure, Ending, JobView, Key, Kind, LeaseView, Link, Machine, Meta, NodeName, NodeView, Owner,
    PodView, Priority, RegistrationView, RevisionView, Stage, Target, Volume, VolumeClaim, World,
};
use crate::plan::time::Moment;

/// A row of any kind.
#[derive(Clone, Debug)]
pub enum Object {
    Job(JobView),
    Node(NodeView),
    Registration(RegistrationView),
    Machine(Machine),
    Lease(LeaseView),
    Pod(PodView),
    Revision(RevisionView),
    VolumeClaim(VolumeClaim),
    Volume(Volume),
    Priority(Priority),
}

impl Object {
    pub fn identity(&self) -> (Kind, &Meta) {
        match self {
            Self::Job(row) => (Kind::Job, &row.meta),
            Self::Node(row) => (Kind::Node, &row.meta),
            Self::Registration(row) => (Kind::Registration, &row.meta),
            Self::Machine(row) => (Kind::Machine, &row.meta),
            Self::Lease(row) => (Kind::Lease, &row.meta),
            Self::Pod(row) => (Kind::Pod, &row.meta),
            Self::Revision(row) => (Kind::Revision, &row.meta),
            Self::VolumeClaim(row) => (Kind::VolumeClaim, &row.meta),
            Self::Volume(row) => (Kind::Volume, &row.meta),
            Self::Priority(row) => (Kind::Priority, &row.meta),
        }
    }

    pub fn target(&self) -> Target {
        let (kind, meta) = self.identity();
        Target { kind, key: meta.key.clone() }
    }
}

/// The unit of planning, in the order in which they are planned.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Subject {
    Node(NodeName),
    /// A Job with its pods, versions and registrations, or what is left of those once it is gone.
    Job(Owner),
    /// A user's registration.
    Registration(Key),
}

/// What has changed since it was last asked.
#[derive(Debug, Default)]
pub struct Touched {
    pub subjects: BTreeSet<Subject>,
    /// Something changed that could let a blocked instance be placed.
    pub room: bool,
    /// A lease, a Kubernetes node or a Node changed.
    pub liveness: bool,
}

impl World {
    pub fn put(&mut self, object: Object, now: Moment) {
        let key = object.target().key;
        match object {
            Object::Job(row) => self.set_job(&key, Some(row)),
            Object::Node(row) => self.set_node(&key, Some(row)),
            Object::Registration(row) => self.set_registration(&key, Some(row), now),
            Object::Machine(row) => self.set_machine(&key, Some(row)),
            Object::Lease(row) => self.set_lease(&key, Some(row)),
            Object::Pod(row) => self.set_pod(&key, Some(row), now),
            Object::Revision(row) => self.set_revision(&key, Some(row)),
            Object::VolumeClaim(row) => self.set_volume_claim(&key, Some(row)),
            Object::Volume(row) => self.set_volume(&key, Some(row)),
            Object::Priority(row) => drop(self.priorities.set(&key, Some(row))),
        }
    }

    pub fn remove(&mut self, Target { kind, key }: &Target, now: Moment) {
        match kind {
            Kind::Job => self.set_job(key, None),
            Kind::Node => self.set_node(key, None),
            Kind::Registration => self.set_registration(key, None, now),
            Kind::Machine => self.set_machine(key, None),
            Kind::Lease => self.set_lease(key, None),
            Kind::Pod => self.set_pod(key, None, now),
            Kind::Revision => self.set_revision(key, None),
            Kind::VolumeClaim => self.set_volume_claim(key, None),
            Kind::Volume => self.set_volume(key, None),
            Kind::Priority => drop(self.priorities.set(key, None)),
        }
    }

    pub fn take_touched(&mut self) -> Touched {
        std::mem::take(&mut self.touched)
    }

    /// Everything there is to plan.
    pub fn subjects(&self) -> BTreeSet<Subject> {
        let nodes = self.nodes.iter().map(|it| &it.meta).chain(self.machines.iter().map(|it| &it.meta));
        let owners =
            (self.jobs.iter().flat_map(|job| job.parent.clone().into_iter().chain([job.meta.as_owner()])))
                .chain(self.pods.iter().filter_map(|pod| pod.owner.clone()))
                .chain(self.revisions.iter().filter_map(|revision| revision.owner.clone()));
        (nodes.map(|meta| Subject::Node(meta.key.node_name())))
            .chain(owners.map(Subject::Job))
            .chain(self.registrations.iter().map(registration_subject))
            .collect()
    }

    fn set_job(&mut self, key: &Key, row: Option<JobView>) {
        let previous = self.jobs.set(key, row);
        for job in previous.iter().chain(self.jobs.get(key)) {
            self.touched.subjects.insert(Subject::Job(job.meta.as_owner()));
            // A claim keeps the Node of a deleted machine from being collected, and a run's end lets its
            // parent launch the next.
            for link in super::Row::links(job) {
                match link {
                    Link::Node(name) => self.touched.subjects.extend([Subject::Node(name)]),
                    Link::Owner(parent) => self.touched.subjects.extend([Subject::Job(parent)]),
                    Link::Pod(_) | Link::Template(_) => {}
                }
            }
        }
        let runs =
            self.jobs.get(key).into_iter().flat_map(|job| self.jobs.linked(Link::Owner(job.meta.as_owner())));
        let finished = runs.filter(|run| run.result().is_some());
        self.touched.subjects.extend(finished.map(|run| Subject::Job(run.meta.as_owner())));
        let dispatches = self.jobs.linked(Link::Template(key.clone()));
        self.touched.subjects.extend(dispatches.map(|job| Subject::Job(job.meta.as_owner())));
    }

    fn set_node(&mut self, key: &Key, row: Option<NodeView>) {
        self.nodes.set(key, row);
        self.touch_node(&key.node_name());
    }

    fn set_machine(&mut self, key: &Key, row: Option<Machine>) {
        let previous = self.machines.set(key, row);
        if previous.as_ref().map(|it| &it.facts) != self.machines.get(key).map(|it| &it.facts) {
            self.touch_node(&key.node_name());
        }
    }

    fn touch_node(&mut self, name: &NodeName) {
        let link = || Link::Node(name.clone());
        let touched = &mut self.touched;
        (touched.room, touched.liveness) = (true, true);
        touched.subjects.insert(Subject::Node(name.clone()));
        touched.subjects.extend(self.jobs.linked(link()).map(|job| Subject::Job(job.meta.as_owner())));
        touched.subjects.extend(self.registrations.linked(link()).map(registration_subject));
        for pod in self.pods.linked(link()) {
            touched.subjects.extend(pod.owner.clone().map(Subject::Job));
            let registrations = self.registrations.linked(Link::Pod(pod.meta.key.clone()));
            touched.subjects.extend(registrations.map(registration_subject));
        }
    }

    fn set_lease(&mut self, key: &Key, row: Option<LeaseView>) {
        self.leases.set(key, row);
        self.touched.liveness = true;
        self.touched.subjects.insert(Subject::Node(key.node_name()));
    }

    fn set_pod(&mut self, key: &Key, row: Option<PodView>, now: Moment) {
        let previous = self.pods.set(key, row);
        let current = self.pods.get(key);
        if let Some((pod, node)) = previous.as_ref().and_then(|pod| Some((pod, pod.occupies()?))) {
            let usage = self.usage.entry(node.clone()).or_default();
            usage.remove(&pod.needs);
            if usage.is_empty() {
                self.usage.remove(node);
            }
        }
        if let Some((pod, node)) = current.and_then(|pod| Some((pod, pod.occupies()?))) {
            self.usage.entry(node.clone()).or_default().add(&pod.needs);
        }
        // Arrivals count too: one can meet a pod affinity, and any changes what a blocked Job reports.
        let footprint = |pod: &PodView| (pod.occupies().cloned(), pod.needs.clone(), pod.labels.clone());
        self.touched.room |= previous.as_ref().map(footprint) != current.map(footprint);
        let nodes = previous.iter().chain(current).filter_map(|pod| pod.node.clone());
        let draining =
            nodes.filter(|name| self.nodes.get(&name.key()).is_some_and(|node| node.drain().is_some()));
        self.touched.subjects.extend(draining.map(Subject::Node));
        let owners = previous.iter().chain(current).filter_map(|pod| pod.owner.clone());
        self.touched.subjects.extend(owners.map(Subject::Job));
        self.touched
            .subjects
            .extend(self.registrations.linked(Link::Pod(key.clone())).map(registration_subject));

        let current = current.map(|pod| pod.meta.uid.clone());
        if let Some(gone) =
            previous.filter(|pod| pod.stage != Stage::Assumed && Some(&pod.meta.uid) != current.as_ref())
        {
            self.touched.subjects.extend(gone.node.clone().map(Subject::Node));
            self.record_departure(gone, now);
        }
    }

    fn record_departure(&mut self, pod: PodView, at: Moment) {
        let (Some(owner), Some(instance)) = (&pod.owner, pod.instance.clone()) else { return };
        let Some(job) = self.jobs.get_mut(&owner.job).filter(|job| job.meta.uid == owner.uid) else { return };
        let departures = job.departures.entry(instance.group).or_default();
        if departures.get(&instance.index).is_some_and(|last| last.attempt > instance.attempt) {
            return;
        }
        // Only a pod's final state, which is marked deleted, shows that it was never bound.
        let stopped = pod.has_stopped() || (!pod.bound && pod.meta.deleting);
        let matters = pod.ending == Some(Ending::Succeeded) || !pod.crashes.is_empty();
        let remains =
            matters.then(|| Arc::new(PodView { meta: Meta { deleting: true, ..pod.meta.clone() }, ..pod }));
        let departure =
            Departure { attempt: instance.attempt, stopped, at, generation: job.meta.generation, remains };
        departures.insert(instance.index, departure);
    }

    fn set_registration(&mut self, key: &Key, row: Option<RegistrationView>, now: Moment) {
        let is_withdrawn = row.as_ref().is_none_or(|row| row.meta.deleting);
        let previous = self.registrations.set(key, row);
        let withdrawn =
            previous.as_ref().filter(|it| is_withdrawn && !it.meta.deleting && it.owner.is_some());
        if let Some(pod) = withdrawn.and_then(|it| self.pods.get_mut(&it.pod()?)) {
            pod.withdrawn = now;
        }
        // A foreign registration may have been holding a name that a Job wants.
        self.touched.room |= previous.as_ref().is_some_and(|it| it.owner.is_none());
        self.touched
            .subjects
            .extend(previous.iter().chain(self.registrations.get(key)).map(registration_subject));
    }

    fn set_revision(&mut self, key: &Key, row: Option<RevisionView>) {
        let previous = self.revisions.set(key, row);
        let owners = previous.iter().chain(self.revisions.get(key)).filter_map(|it| it.owner.clone());
        self.touched.subjects.extend(owners.map(Subject::Job));
    }

    fn set_volume_claim(&mut self, key: &Key, row: Option<VolumeClaim>) {
        self.volume_claims.set(key, row);
        self.touched.room = true;
    }

    fn set_volume(&mut self, key: &Key, row: Option<Volume>) {
        self.volumes.set(key, row);
        self.touched.room = true;
    }
}

fn registration_subject(registration: &RegistrationView) -> Subject {
    registration
        .owner
        .clone()
        .map_or_else(|| Subject::Registration(registration.meta.key.clone()), Subject::Job)
}
