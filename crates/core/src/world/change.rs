//! Applies a change to the world, and works out whose plans it makes out of date.

use std::collections::BTreeSet;

use drover_api::NodePhase;

use super::{
    Access, Document, JobView, LeaseView, Link, NodeView, Object, PodView, Priority, RegistrationView,
    RevisionView, Role, Row, ServiceView, SliceView, Stage, Volume, VolumeClaim, World,
    touched::{PodChange, Subject, Touched, files_subject, registration_subject, service_subjects},
};
use crate::{
    object::{Key, Kind, Machine, Namespace, NodeName, Target, set_member},
    time::Moment,
};

impl World {
    pub fn put(&mut self, mut object: Object, now: Moment) {
        self.share_names(&mut object);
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
            Object::Priority(row) => self.set_priority(&key, Some(row)),
            Object::Budget(row) => _ = self.budgets.set(&key, Some(row)),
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
            Kind::Priority => self.set_priority(key, None),
            Kind::Budget => _ = self.budgets.set(key, None),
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
        if access != Some(Access::Granted) {
            let known: Vec<_> =
                self.secrets.iter().map(|secret| secret.meta.key.clone()).filter(is_here).collect();
            for key in known {
                self.set_document(Kind::Secret, &key, None);
            }
        }
        self.touched
            .subjects
            .extend(self.pods.iter().filter(|pod| is_here(&pod.meta.key)).filter_map(files_subject));
        for job in self.jobs.linked(Link::Secrets).filter(|job| is_here(&job.meta.key)) {
            self.touched.job(&job.meta.as_owner()).is_rewritten = true;
        }
        self.touched.sources.insert(namespace.clone());
    }

    pub fn take_touched(&mut self) -> Touched {
        for key in self.review_withholding() {
            if let Some(registration) = self.registrations.get(&key) {
                self.touched
                    .registration(registration, PodChange::named(self, registration.pod_or_own_key()));
            }
        }
        let mut touched = std::mem::take(&mut self.touched);
        touched.growing_services.retain(|service| !touched.subjects.contains(service));
        touched.subjects.extend(touched.growing_services.iter().cloned());
        touched
    }

    /// Everything there is to plan.
    pub fn subjects(&self) -> BTreeSet<Subject> {
        let nodes =
            self.nodes.iter().map(|node| &node.meta).chain(self.machines.iter().map(|machine| &machine.meta));
        let owners =
            (self.jobs.iter().flat_map(|job| job.parent.clone().into_iter().chain([job.meta.as_owner()])))
                .chain(self.pods.iter().filter_map(|pod| pod.owner.clone()))
                .chain(self.revisions.iter().filter_map(|revision| revision.owner.clone()));
        let services = self.services.iter().filter(|service| service.ours.is_some());
        let documents = self.config_maps.iter().chain(self.secrets.iter());
        (nodes.map(|meta| Subject::Node(meta.key.node_name())))
            .chain(owners.map(Subject::Job))
            .chain(self.registrations.iter().map(registration_subject))
            .chain(self.registrations.iter().flat_map(service_subjects))
            .chain(self.jobs.iter().flat_map(service_subjects))
            .chain(self.slices.iter().flat_map(service_subjects))
            .chain(services.map(|service| Subject::Service(service.meta.key.clone())))
            .chain(self.pods.iter().filter_map(files_subject))
            .chain(documents.filter_map(|document| Some(Subject::Files(document.file()?.pod.clone()))))
            .collect()
    }

    fn set_job(&mut self, key: &Key, row: Option<JobView>, now: Moment) {
        let previous = self.jobs.set(key, row);
        let spec = |job: &JobView| (job.meta.uid.clone(), job.meta.generation, job.meta.deleting);
        let is_edited = previous.as_ref().map(spec) != self.jobs.get(key).map(spec);
        if let Some(before) = previous.as_ref().filter(|_| is_edited) {
            self.review_admissions(&before.meta.as_owner(), now);
        }
        self.review_preemptions(key, previous.as_ref());
        self.wake_dispatches(key, previous.as_ref());
        if is_edited {
            self.touched.failovers(self.nodes.linked(Link::Displaced(key.clone())));
        }
        for job in previous.iter().chain(self.jobs.get(key)) {
            let owner = job.meta.as_owner();
            self.touched.job(&owner).is_rewritten = true;
            for link in job.links() {
                match link {
                    // A claim keeps the Node of a deleted machine from being collected.
                    Link::Node(name) => _ = self.touched.subjects.insert(Subject::Node(name)),
                    // A run's end lets its parent launch the next.
                    Link::Owner(parent) => _ = self.touched.job(&parent),
                    Link::Service(name) if is_edited => {
                        _ = self.touched.subjects.insert(Subject::Service(name))
                    }
                    Link::Secrets => self.secrets_in_doubt |= is_edited,
                    _ => {}
                }
            }
            if is_edited {
                let link = || Link::Owner(owner.clone());
                // Whether a pod may be preempted depends on its Job.
                for node in self.pods.linked(link()).filter_map(PodView::occupies) {
                    self.room.change(node);
                }
                self.touched.subjects.extend(self.pods.linked(link()).filter_map(files_subject));
                self.touched.services(self.registrations.linked(link()));
            }
            let finished_runs = self.jobs.linked(Link::Owner(owner)).filter(|run| run.result().is_some());
            for child in finished_runs.chain(self.jobs.linked(Link::Template(key.clone()))) {
                self.touched.job(&child.meta.as_owner());
            }
        }
    }

    fn set_node(&mut self, key: &Key, row: Option<NodeView>) {
        let name = key.node_name();
        let is_unreachable = row.as_ref().is_some_and(|node| node.status.unreachable);
        if is_unreachable || self.withholding.unreachable_nodes.contains(&name) {
            self.touched.services(self.registrations.linked(Link::Node(name.clone())));
            for pod in self.pods.linked(Link::Node(name.clone())) {
                self.touched.services(self.registrations.linked(Link::Pod(pod.meta.key.clone())));
            }
        }
        set_member(&mut self.withholding.unreachable_nodes, &name, is_unreachable);
        let is_down = row.as_ref().is_some_and(NodeView::is_down);
        if is_down && !self.down_nodes.contains(&name) {
            self.wake_lines_behind(&name);
        }
        set_member(&mut self.down_nodes, &name, is_down);
        self.nodes.set(key, row);
        self.touch_node(&name);
    }

    fn set_machine(&mut self, key: &Key, row: Option<Machine>) {
        let previous = self.machines.set(key, row);
        if previous.as_ref().map(|machine| &machine.facts)
            != self.machines.get(key).map(|machine| &machine.facts)
        {
            self.touch_node(&key.node_name());
        }
    }

    fn touch_node(&mut self, name: &NodeName) {
        self.room.change(name);
        self.room.nodes_changed_at = self.room.version;
        if self.machine(name).is_none() {
            self.room.forget_if_empty(name);
        }
        let is_unwell = self.node(name).is_some_and(|node| node.status.phase != Some(NodePhase::Ready));
        let (touched, link) = (&mut self.touched, || Link::Node(name.clone()));
        touched.nodes.insert(name.clone());
        touched.subjects.insert(Subject::Node(name.clone()));
        touched.users_registrations(self.registrations.linked(link()));
        for job in self.jobs.linked(link()) {
            touched.job(&job.meta.as_owner()).pods.extend(PodChange::claimed_on(name, job));
        }
        for pod in self.pods.linked(link()) {
            touched.pod(pod);
            touched.failovers(instance_link(pod).into_iter().flat_map(|link| self.nodes.linked(link)));
            touched.users_registrations(self.registrations.linked(Link::Pod(pod.meta.key.clone())));
            if let Some(owner) = &pod.owner {
                touched.job(owner).is_failover |= is_unwell;
            }
        }
    }

    fn set_lease(&mut self, key: &Key, row: Option<LeaseView>) {
        self.leases.set(key, row);
        self.touched.nodes.insert(key.node_name());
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
        previous.iter().for_each(|pod| self.wake_line_if_ended(pod));
        let current = self.pods.get(key);
        let has_moved = previous.as_ref().map(footprint) != current.map(footprint);
        if has_moved {
            previous.iter().for_each(|pod| self.room.remove(pod));
            current.iter().for_each(|pod| self.room.add(pod));
            self.touched.is_room_freed |= previous.is_some();
        }
        // A spare can be asked for its room only once it exists.
        let new_spare = previous.as_ref().filter(|pod| pod.spare.is_some() && pod.stage == Stage::Assumed);
        if let Some(node) = new_spare.and_then(|pod| pod.node.as_ref()) {
            self.room.change(node);
            self.touched.is_room_freed = true;
        }
        for pod in previous.iter().chain(current) {
            self.touched.pod(pod);
            self.touched.failovers(instance_link(pod).into_iter().flat_map(|link| self.nodes.linked(link)));
            let node = pod.node.as_ref().and_then(|name| self.nodes.get(&name.key()));
            let draining = node.filter(|node| node.drain().is_some());
            // The plan of a Down node replaces Drover's own pods.
            let planned = draining.or(node.filter(|node| node.is_down()));
            self.touched.subjects.extend(planned.map(|node| Subject::Node(node.meta.key.node_name())));
            if node.is_some_and(|node| node.status.unreachable) {
                self.touched.services(self.registrations.linked(Link::Pod(key.clone())));
            }
            if has_moved && pod.nominated.is_some() {
                self.room.change_all();
            } else if has_moved && (draining.is_some() || !pod.anti_affinity.is_empty()) {
                // Either can change which nodes a System Job belongs on.
                self.room.nodes_changed_at = self.room.version;
            }
        }
        self.touched.users_registrations(self.registrations.linked(Link::Pod(key.clone())));

        let is_spent =
            |before: &PodView| current.map_or(before.stage != Stage::Assumed, PodView::is_spent_spare);
        if let Some(spare) = previous.as_ref().filter(|pod| pod.spare.is_some() && !pod.is_spent_spare())
            && is_spent(spare)
            && self.is_on_settled_node(spare)
            && let Some(job) = spare.owner.as_ref().and_then(|owner| self.jobs.get_mut(&owner.job))
        {
            job.record_spent_spare(spare, now);
        }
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

    fn is_on_settled_node(&self, pod: &PodView) -> bool {
        pod.node.as_ref().and_then(|name| self.node(name)).is_some_and(NodeView::is_settled)
    }

    fn set_registration(&mut self, key: &Key, row: Option<RegistrationView>, now: Moment) {
        let is_withdrawn = row.as_ref().is_none_or(|row| row.meta.deleting);
        self.catalog_version = self
            .catalog_version
            .max(row.as_ref().map(|registration| registration.meta.version).unwrap_or_default());
        let previous = self.registrations.set(key, row);
        let withdrawn = previous.as_ref().filter(|registration| {
            is_withdrawn && !registration.meta.deleting && registration.owner.is_some()
        });
        if let Some(pod) = withdrawn.and_then(|registration| self.pods.get_mut(&registration.pod()?)) {
            pod.withdrawn = now;
        }
        // A user's registration may have been holding a name that a Job wants.
        if previous.as_ref().is_some_and(|gone| gone.owner.is_none()) && self.registrations.get(key).is_none()
        {
            self.room.change_all();
        }
        let was_endpoint = previous.as_ref().is_some_and(|registration| registration.health.is_some());
        for registration in previous.iter().chain(self.registrations.get(key)) {
            let services =
                if was_endpoint { &mut self.touched.subjects } else { &mut self.touched.growing_services };
            services.extend(service_subjects(registration));
            self.touched.registration(registration, PodChange::named(self, registration.pod_or_own_key()));
        }
    }

    /// Has the object use the world's copies of the names of its node and its Job. That saves a tenth of the
    /// memory, and finding a row by a shared name does not read the name.
    fn share_names(&self, object: &mut Object) {
        let share_node = |name: &NodeName| {
            let known =
                self.machine(name).map(|machine| &machine.meta).or(self.node(name).map(|node| &node.meta));
            known.map_or_else(|| name.clone(), |meta| meta.key.node_name())
        };
        let (meta, owner) = match object {
            Object::Machine(Machine { meta, .. }) | Object::Node(NodeView { meta, .. }) => {
                meta.key = share_node(&meta.key.node_name()).key();
                return;
            }
            Object::Pod(pod) => {
                pod.node = pod.node.as_ref().map(share_node);
                (&mut pod.meta, &mut pod.owner)
            }
            Object::Registration(registration) => (&mut registration.meta, &mut registration.owner),
            _ => return,
        };
        if let Some(job) = owner.as_ref().and_then(|owner| self.job(owner)) {
            meta.key.namespace.clone_from(&job.meta.key.namespace);
            *owner = Some(job.meta.as_owner());
        }
    }

    fn set_revision(&mut self, key: &Key, row: Option<RevisionView>) {
        let previous = self.revisions.set(key, row);
        for owner in
            previous.iter().chain(self.revisions.get(key)).filter_map(|revision| revision.owner.as_ref())
        {
            self.touched
                .subjects
                .extend(self.pods.linked(Link::Owner(owner.clone())).filter_map(files_subject));
            self.touched.job(owner).is_rewritten = true;
            self.secrets_in_doubt = true;
        }
    }

    fn set_priority(&mut self, key: &Key, row: Option<Priority>) {
        self.priorities.set(key, row);
        self.room.change_all();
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
        self.room.change_all();
    }

    fn set_volume(&mut self, key: &Key, row: Option<Volume>) {
        self.volumes.set(key, row);
        self.room.change_all();
    }
}

fn instance_link(pod: &PodView) -> Option<Link> {
    Some(Link::Instance(pod.owner.as_ref()?.job.clone(), pod.instance.as_ref()?.index))
}

/// All of a pod that bears on where others can go.
fn footprint(pod: &PodView) -> impl PartialEq + '_ {
    (
        pod.occupies(),
        &pod.nominated,
        &pod.needs,
        &pod.labels,
        pod.is_leaving(),
        pod.meta.deleting,
        pod.owner.as_ref().zip(pod.instance.as_ref().map(|instance| &instance.group)),
    )
}
