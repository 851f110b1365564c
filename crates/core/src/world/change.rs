//! Applies a change to the world, and works out whose plans it makes out of date.

use std::collections::BTreeSet;

use super::{
    Access, Document, JobView, LeaseView, Link, NodeView, Object, PodView, RegistrationView, RevisionView,
    Role, Row, ServiceView, SliceView, Stage, Volume, VolumeClaim, World,
};
use crate::{
    object::{Key, Kind, Machine, Namespace, NodeName, Owner, Target},
    time::Moment,
};

/// The unit of planning.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Subject {
    Node(NodeName),
    /// A Job with its pods, versions and registrations, or what is left of those once it is gone.
    Job(Owner),
    /// A user's registration.
    Registration(Key),
    /// The Kubernetes Service and the EndpointSlices of a name in the catalog.
    Service(Key),
    /// The rendered files of the pod with this name.
    Files(Key),
}

/// What has changed since it was last asked.
#[derive(Debug, Default)]
pub struct Touched {
    pub subjects: BTreeSet<Subject>,
    /// Something changed that could let a blocked instance be placed.
    pub room: bool,
    /// A Kubernetes node or a Node changed.
    pub liveness: bool,
    /// The nodes whose lease changed.
    pub leases: BTreeSet<NodeName>,
    /// Where a ConfigMap or a Secret that templates may read changed.
    pub sources: BTreeSet<Namespace>,
}

impl World {
    pub fn put(&mut self, object: Object, now: Moment) {
        let key = object.target().key;
        match object {
            Object::Job(row) => self.set_job(&key, Some(row), now),
            Object::Node(row) => self.set_node(&key, Some(row)),
            Object::Registration(row) => self.set_registration(&key, Some(row), now),
            Object::Machine(row) => self.set_machine(&key, Some(row)),
            Object::Lease(row) => self.set_lease(&key, Some(row)),
            Object::Pod(row) => self.set_pod(&key, Some(row), now),
            Object::Revision(row) => self.set_revision(&key, Some(row)),
            Object::VolumeClaim(row) => self.set_volume_claim(&key, Some(row)),
            Object::Volume(row) => self.set_volume(&key, Some(row)),
            Object::Priority(row) => drop(self.priorities.set(&key, Some(row))),
            Object::Service(row) => self.set_service(&key, Some(row)),
            Object::Slice(row) => self.set_slice(&key, Some(row)),
            Object::ConfigMap(row) => self.set_document(Kind::ConfigMap, &key, Some(row)),
            Object::Secret(row) => self.set_document(Kind::Secret, &key, Some(row)),
        }
    }

    pub fn remove(&mut self, Target { kind, key }: &Target, now: Moment) {
        match kind {
            Kind::Job => self.set_job(key, None, now),
            Kind::Node => self.set_node(key, None),
            Kind::Registration => self.set_registration(key, None, now),
            Kind::Machine => self.set_machine(key, None),
            Kind::Lease => self.set_lease(key, None),
            Kind::Pod => self.set_pod(key, None, now),
            Kind::Revision => self.set_revision(key, None),
            Kind::VolumeClaim => self.set_volume_claim(key, None),
            Kind::Volume => self.set_volume(key, None),
            Kind::Priority => drop(self.priorities.set(key, None)),
            Kind::Service => self.set_service(key, None),
            Kind::Slice => self.set_slice(key, None),
            Kind::ConfigMap | Kind::Secret => self.set_document(*kind, key, None),
        }
    }

    /// Without access, what was known of the namespace's Secrets is forgotten.
    pub fn set_secret_access(&mut self, namespace: &Namespace, access: Option<Access>) {
        let previous = match access {
            Some(access) => self.secret_access.insert(namespace.clone(), access),
            None => self.secret_access.remove(namespace),
        };
        if previous == access {
            return;
        }
        let is_here = |key: &Key| key.namespace() == *namespace;
        let known: Vec<_> = self.secrets.iter().map(|it| it.meta.key.clone()).filter(is_here).collect();
        for key in known.iter().filter(|_| access != Some(Access::Granted)) {
            self.set_document(Kind::Secret, key, None);
        }
        let pods = self.pods.iter().filter(|pod| is_here(&pod.meta.key));
        let jobs = self.jobs.linked(Link::Secrets).filter(|job| is_here(&job.meta.key));
        let jobs = jobs.map(|job| Subject::Job(job.meta.as_owner()));
        self.touched.subjects.extend(pods.filter_map(files_subject).chain(jobs));
        self.touched.sources.insert(namespace.clone());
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
        let services = self.services.iter().filter(|it| it.ours.is_some());
        let documents = self.config_maps.iter().chain(self.secrets.iter());
        (nodes.map(|meta| Subject::Node(meta.key.node_name())))
            .chain(owners.map(Subject::Job))
            .chain(self.registrations.iter().map(registration_subject))
            .chain(self.registrations.iter().flat_map(service_subjects))
            .chain(self.jobs.iter().flat_map(service_subjects))
            .chain(self.slices.iter().flat_map(service_subjects))
            .chain(services.map(|it| Subject::Service(it.meta.key.clone())))
            .chain(self.pods.iter().filter_map(files_subject))
            .chain(documents.filter_map(|it| Some(Subject::Files(it.file()?.pod.clone()))))
            .collect()
    }

    fn set_job(&mut self, key: &Key, row: Option<JobView>, now: Moment) {
        let previous = self.jobs.set(key, row);
        let spec = |job: &JobView| (job.meta.uid.clone(), job.meta.generation, job.meta.deleting);
        let is_edited = previous.as_ref().map(spec) != self.jobs.get(key).map(spec);
        if let Some(before) = previous.as_ref().filter(|_| is_edited) {
            self.review_admissions(&before.meta.as_owner(), now);
        }
        for job in previous.iter().chain(self.jobs.get(key)) {
            self.touched.subjects.insert(Subject::Job(job.meta.as_owner()));
            // A claim keeps the Node of a deleted machine from being collected, and a run's end lets its
            // parent launch the next.
            for link in job.links() {
                match link {
                    Link::Node(name) => self.touched.subjects.extend([Subject::Node(name)]),
                    Link::Owner(parent) => self.touched.subjects.extend([Subject::Job(parent)]),
                    Link::Service(name) => {
                        self.touched.subjects.extend(is_edited.then_some(Subject::Service(name)))
                    }
                    Link::Secrets => self.secrets_in_doubt |= is_edited,
                    Link::Pod(_) | Link::Template(_) | Link::Path(_) | Link::Nominated | Link::Repelling => {}
                }
            }
            if is_edited {
                let link = || Link::Owner(job.meta.as_owner());
                self.touched.subjects.extend(self.pods.linked(link()).filter_map(files_subject));
                self.touched.subjects.extend(self.registrations.linked(link()).flat_map(service_subjects));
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
            touched
                .subjects
                .extend(pod.owner.clone().map(Subject::Job).into_iter().chain(files_subject(pod)));
            let registrations = self.registrations.linked(Link::Pod(pod.meta.key.clone()));
            touched.subjects.extend(registrations.map(registration_subject));
        }
    }

    fn set_lease(&mut self, key: &Key, row: Option<LeaseView>) {
        self.leases.set(key, row);
        self.touched.leases.insert(key.node_name());
        self.touched.subjects.insert(Subject::Node(key.node_name()));
    }

    fn set_pod(&mut self, key: &Key, mut row: Option<PodView>, now: Moment) {
        if let Some(pod) = &mut row {
            self.apply_admission(pod, now);
        }
        let previous = self.pods.set(key, row);
        if let Some(owner) = previous.as_ref().and_then(|pod| pod.owner.as_ref()) {
            self.forget_admissions_if_gone(owner);
        }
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
        self.touched.room |= previous.as_ref().map(footprint) != current.map(footprint);
        let nodes = previous.iter().chain(current).filter_map(|pod| pod.node.clone());
        let draining =
            nodes.filter(|name| self.nodes.get(&name.key()).is_some_and(|node| node.drain().is_some()));
        self.touched.subjects.extend(draining.map(Subject::Node));
        let owners = previous.iter().chain(current).filter_map(|pod| pod.owner.clone());
        self.touched.subjects.extend(owners.map(Subject::Job));
        self.touched.subjects.extend(previous.iter().chain(current).filter_map(files_subject));
        self.touched
            .subjects
            .extend(self.registrations.linked(Link::Pod(key.clone())).map(registration_subject));

        // A pod that is kept for its log departs when it stops, and not again when it is deleted.
        let previous = previous.filter(|pod| pod.stage != Stage::Assumed && !pod.is_kept());
        let gone = previous.and_then(|previous| match current {
            Some(pod) if pod.meta.uid == previous.meta.uid => pod.is_kept().then(|| pod.clone()),
            _ => Some(previous),
        });
        if let Some(gone) = gone {
            self.touched.subjects.extend(gone.node.clone().map(Subject::Node));
            if let Some(job) = gone.owner.as_ref().and_then(|owner| self.jobs.get_mut(&owner.job)) {
                job.record_departure(gone, now);
            }
        }
    }

    fn set_registration(&mut self, key: &Key, row: Option<RegistrationView>, now: Moment) {
        let is_withdrawn = row.as_ref().is_none_or(|row| row.meta.deleting);
        self.catalog_version =
            self.catalog_version.max(row.as_ref().map(|it| it.meta.version).unwrap_or_default());
        let previous = self.registrations.set(key, row);
        let withdrawn =
            previous.as_ref().filter(|it| is_withdrawn && !it.meta.deleting && it.owner.is_some());
        if let Some(pod) = withdrawn.and_then(|it| self.pods.get_mut(&it.pod()?)) {
            pod.withdrawn = now;
        }
        // A foreign registration may have been holding a name that a Job wants.
        self.touched.room |= previous.as_ref().is_some_and(|it| it.owner.is_none());
        for registration in previous.iter().chain(self.registrations.get(key)) {
            self.touched
                .subjects
                .extend(service_subjects(registration).chain([registration_subject(registration)]));
        }
    }

    fn set_revision(&mut self, key: &Key, row: Option<RevisionView>) {
        let previous = self.revisions.set(key, row);
        for owner in previous.iter().chain(self.revisions.get(key)).filter_map(|it| it.owner.clone()) {
            self.touched
                .subjects
                .extend(self.pods.linked(Link::Owner(owner.clone())).filter_map(files_subject));
            self.touched.subjects.insert(Subject::Job(owner));
            self.secrets_in_doubt = true;
        }
    }

    fn set_service(&mut self, key: &Key, row: Option<ServiceView>) {
        self.services.set(key, row);
        self.touched.subjects.insert(Subject::Service(key.clone()));
    }

    fn set_slice(&mut self, key: &Key, row: Option<SliceView>) {
        let previous = self.slices.set(key, row);
        self.touched.subjects.extend(previous.iter().chain(self.slices.get(key)).flat_map(service_subjects));
    }

    fn set_document(&mut self, kind: Kind, key: &Key, row: Option<Document>) {
        let table = if kind == Kind::Secret { &mut self.secrets } else { &mut self.config_maps };
        let previous = table.set(key, row);
        for document in previous.iter().chain(table.get(key)) {
            match &document.role {
                Role::Source { .. } => self.touched.sources.extend([key.namespace()]),
                Role::File(file) => self.touched.subjects.extend([Subject::Files(file.pod.clone())]),
                Role::Neither => {}
            }
        }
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

/// All of a pod that bears on where others can go.
fn footprint(pod: &PodView) -> impl PartialEq + '_ {
    (pod.occupies(), &pod.nominated, &pod.needs, &pod.labels)
}

fn registration_subject(registration: &RegistrationView) -> Subject {
    registration
        .owner
        .clone()
        .map_or_else(|| Subject::Registration(registration.meta.key.clone()), Subject::Job)
}

fn service_subjects(row: &impl Row) -> impl Iterator<Item = Subject> {
    let subject = |link| if let Link::Service(name) = link { Some(Subject::Service(name)) } else { None };
    row.links().into_iter().filter_map(subject)
}

fn files_subject(pod: &PodView) -> Option<Subject> {
    pod.instance.as_ref().filter(|it| it.files).map(|_| Subject::Files(pod.meta.key.clone()))
}
