//! A model of the API server: versions, preconditions, graceful deletion, admission, evictions, and a log to watch.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

use drover_api::{Job, Node, ServiceRegistration, labels};
use drover_core::{
    object::{Key, Kind, Machine, Meta, Target, Version},
    spec::ParsedSpec,
    time::Moment,
    world::{
        DisruptionBudget, Document, HALTING_DEADLINE, JobView, LeaseView, NodeView, Object, PodView,
        Priority, RegistrationView, RevisionView, ServiceView, SliceView,
    },
    writes::{Denial, DenialCause, Failure, Write},
};
use drover_invariants::{self as invariants, has_ended, is_ready, node_of};
use k8s_openapi::{
    api::{
        apps::v1::ControllerRevision,
        coordination::v1::Lease,
        core::{
            v1 as core,
            v1::{ConfigMap, Pod, Secret, Service},
        },
        discovery::v1::EndpointSlice,
        policy::v1::PodDisruptionBudget,
        scheduling::v1::PriorityClass,
    },
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
    jiff::Timestamp,
};
use kube_core::ResourceExt;

/// Admission refuses pods of this image.
pub const FORBIDDEN_IMAGE: &str = "forbidden";

/// A kind that the store holds.
pub trait Storable: Clone {
    const KIND: Kind;
    fn wrap(self) -> Stored;
    fn unwrap(stored: &Stored) -> Option<&Arc<Self>>;
}

macro_rules! stored {
    ($($kind:ident($type:ty)),+) => {
        #[derive(Clone, Debug)]
        pub enum Stored {
            $($kind(Arc<$type>)),+
        }

        impl Stored {
            pub fn metadata(&self) -> &ObjectMeta {
                match self {
                    $(Self::$kind(object) => &object.metadata),+
                }
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                match self {
                    $(Self::$kind(object) => &mut Arc::make_mut(object).metadata),+
                }
            }

            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$kind(_) => Kind::$kind),+
                }
            }

            fn target(&self) -> Target {
                Target { kind: self.kind(), key: Key::of(self.metadata()) }
            }
        }

        $(impl Storable for $type {
            const KIND: Kind = Kind::$kind;

            fn wrap(self) -> Stored {
                Stored::$kind(Arc::new(self))
            }

            fn unwrap(stored: &Stored) -> Option<&Arc<Self>> {
                if let Stored::$kind(object) = stored { Some(object) } else { None }
            }
        })+
    };
}

stored! {
    Job(Job), Node(Node), Registration(ServiceRegistration), Machine(core::Node), Lease(Lease), Pod(Pod),
    Revision(ControllerRevision), Service(Service), Slice(EndpointSlice), ConfigMap(ConfigMap), Secret(Secret),
    Priority(PriorityClass), Budget(PodDisruptionBudget)
}

impl Stored {
    /// `None` for the kinds that the invariants do not read.
    pub fn for_checker(&self) -> Option<invariants::Object> {
        Some(match self.clone() {
            Self::Job(job) => invariants::Object::Job(job),
            Self::Revision(revision) => invariants::Object::Revision(revision),
            Self::Node(node) => invariants::Object::Node(node),
            Self::Machine(machine) => invariants::Object::Machine(machine),
            Self::Pod(pod) => invariants::Object::Pod(pod),
            Self::Registration(registration) => invariants::Object::Registration(registration),
            Self::Service(service) => invariants::Object::Service(service),
            Self::Slice(slice) => invariants::Object::Slice(slice),
            Self::Lease(_) | Self::ConfigMap(_) | Self::Secret(_) | Self::Priority(_) | Self::Budget(_) => {
                return None;
            }
        })
    }

    /// As the controller's decoder would make it.
    pub fn view(&self, now: Moment) -> Object {
        match self {
            Self::Job(object) => Object::Job(JobView::with_parsed(
                &object.metadata,
                parsed(object),
                Some(object.status.clone().unwrap_or_default()),
                now,
            )),
            Self::Node(object) => Object::Node(NodeView::new(
                &object.metadata,
                Ok(object.spec.clone()),
                object.status.clone().unwrap_or_default(),
                now,
            )),
            Self::Registration(object) => {
                let status = object.status.clone().unwrap_or_default();
                Object::Registration(RegistrationView::new(
                    object.metadata.clone(),
                    Some(object.spec.clone()),
                    status,
                    now,
                ))
            }
            Self::Machine(object) => Object::Machine(Machine::new((**object).clone())),
            Self::Lease(object) => Object::Lease(LeaseView::new((**object).clone())),
            Self::Pod(object) => Object::Pod(PodView::new((**object).clone(), now)),
            Self::Revision(object) => Object::Revision(RevisionView::new((**object).clone())),
            Self::Service(object) => Object::Service(ServiceView::new((**object).clone())),
            Self::Priority(object) => Object::Priority(Priority::new((**object).clone())),
            Self::Budget(object) => Object::Budget(DisruptionBudget::new((**object).clone())),
            Self::Slice(object) => Object::Slice(SliceView::new((**object).clone())),
            Self::ConfigMap(object) => Object::ConfigMap(Document::of_config_map((**object).clone(), now)),
            Self::Secret(object) => Object::Secret(Document::of_secret((**object).clone(), now)),
        }
    }
}

/// Most changes to a Job leave its spec alone, and reading that again would be a fifth of a run's time.
fn parsed(job: &Job) -> Result<Arc<ParsedSpec>, String> {
    thread_local!(static LATEST: RefCell<BTreeMap<Key, Arc<ParsedSpec>>> = RefCell::default());
    let key = Key::of(&job.metadata);
    LATEST.with_borrow_mut(|latest| {
        if latest.get(&key).is_none_or(|known| known.spec != job.spec) {
            let fresh = ParsedSpec::new(job.spec.clone()).map_err(|error| error.to_string())?;
            latest.insert(key.clone(), Arc::new(fresh));
        }
        Ok(latest[&key].clone())
    })
}

#[derive(Clone, Debug)]
pub struct Change {
    pub object: Stored,
    pub deleted: bool,
}

#[derive(Debug, Default)]
pub struct Store {
    objects: BTreeMap<Target, Stored>,
    /// Every change so far. The one at position `n` made version `n + 1`.
    pub log: Vec<Change>,
    /// The pods that are bound to each node, and have not ended.
    pods_by_node: BTreeMap<String, BTreeMap<Key, Arc<Pod>>>,
    pub pod_quota: Option<usize>,
    /// A policy refuses every new pod.
    pub refuses_pods: bool,
    /// Each Job has a PodDisruptionBudget with this `minAvailable`.
    pub min_available: usize,
    /// What admission does to each new pod.
    pub mutation: Option<fn(&mut core::PodSpec)>,
}

impl Store {
    pub fn version(&self) -> Version {
        Version(self.log.len() as u64)
    }

    pub fn read(&self, target: &Target) -> Option<&Stored> {
        self.objects.get(target)
    }

    pub fn get<K: Storable>(&self, key: &Key) -> Option<&Arc<K>> {
        K::unwrap(self.read(&Target { kind: K::KIND, key: key.clone() })?)
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Stored> {
        let from = self.objects.range(Target { kind, key: Key::default() }..);
        from.take_while(move |(target, _)| target.kind == kind).map(|(_, stored)| stored)
    }

    pub fn iter<'a, K: Storable + 'a>(&'a self) -> impl Iterator<Item = &'a Arc<K>> {
        self.of_kind(K::KIND).filter_map(K::unwrap)
    }

    pub fn all<K: Storable>(&self) -> Vec<Arc<K>> {
        self.iter().cloned().collect()
    }

    /// The pods that are bound to the node, and have not ended.
    pub fn pods_on(&self, node: &str) -> Vec<Arc<Pod>> {
        self.pods_by_node.get(node).into_iter().flat_map(BTreeMap::values).cloned().collect()
    }

    pub fn create<K: Storable>(&mut self, object: K) -> Result<Stored, Failure> {
        let mut stored = object.wrap();
        if self.objects.contains_key(&stored.target()) {
            return Err(Failure::Conflict);
        }
        let metadata = stored.metadata_mut();
        (metadata.uid, metadata.generation) = (Some(format!("uid-{}", self.log.len())), Some(1));
        Ok(self.commit(stored, false))
    }

    /// Changes an object if it exists.
    pub fn edit<K: Storable>(&mut self, key: &Key, change: impl FnOnce(&mut K)) -> Option<Stored> {
        let mut object = (**self.get::<K>(key)?).clone();
        change(&mut object);
        Some(self.commit(object.wrap(), false))
    }

    /// The same, as a change of its spec.
    pub fn edit_spec<K: Storable>(&mut self, key: &Key, change: impl FnOnce(&mut K)) -> Option<Stored> {
        let mut object = (**self.get::<K>(key)?).clone();
        change(&mut object);
        let mut stored = object.wrap();
        *stored.metadata_mut().generation.get_or_insert(0) += 1;
        Some(self.commit(stored, false))
    }

    pub fn remove(&mut self, kind: Kind, key: &Key) -> Option<Stored> {
        let stored = self.read(&Target { kind, key: key.clone() })?.clone();
        Some(self.commit(stored, true))
    }

    /// A pod that may be running stays until its kubelet has stopped it, unless it is forced.
    pub fn delete_pod(&mut self, key: &Key, force: bool) -> Option<Stored> {
        let phase = self.get::<Pod>(key)?.status.as_ref().and_then(|status| status.phase.as_deref());
        let at_once = force || matches!(phase, Some("Succeeded" | "Failed"));
        let marked = self.edit(key, |pod: &mut Pod| {
            pod.metadata.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
            pod.metadata.deletion_grace_period_seconds = Some(if at_once { 0 } else { 30 });
        });
        if at_once { self.remove(Kind::Pod, key) } else { marked }
    }

    pub fn admit(&self, pod: &Pod) -> Result<(), Failure> {
        let refuse = |message: &str| Err(Failure::Refused(Denial::from_message(message)));
        let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        if containers.any(|container| container.image.as_deref() == Some(FORBIDDEN_IMAGE)) {
            return refuse("the image is forbidden");
        }
        if self.refuses_pods {
            return refuse("a policy forbids new pods");
        }
        let Some(limit) = self.pod_quota else { return Ok(()) };
        let used = self.iter::<Pod>().filter(|pod| !has_ended(pod)).count();
        if used >= limit {
            return refuse(&format!(
                "exceeded quota: q, requested: pods=1, used: pods={used}, limited: pods={limit}"
            ));
        }
        Ok(())
    }

    pub fn may_evict(&self, pod: &Pod) -> Result<(), Failure> {
        let is_available = |pod: &Pod| is_ready(pod) && pod.metadata.deletion_timestamp.is_none();
        if self.min_available == 0 || !is_available(pod) {
            return Ok(());
        }
        let siblings = self.iter::<Pod>().filter(|other| other.owner_references() == pod.owner_references());
        if siblings.filter(|sibling| is_available(sibling)).count() > self.min_available {
            return Ok(());
        }
        let message = "Cannot evict pod as it would violate the pod's disruption budget.".to_owned();
        Err(Failure::Refused(Denial { cause: DenialCause::DisruptionBudget, message }))
    }

    /// The pod as it would be stored.
    pub fn dry_run(&self, pod: &Pod) -> Result<Pod, Failure> {
        let mut pod = pod.clone();
        if let Some((mutate, spec)) = self.mutation.zip(pod.spec.as_mut()) {
            mutate(spec);
        }
        self.admit(&pod).map(|()| pod)
    }

    /// Carries out one of the controller's writes, and returns the object in the reply.
    pub fn execute(&mut self, write: &Write) -> Result<Option<Stored>, Failure> {
        let Target { kind, key } = write.target();
        let expect = |store: &Self, meta: &Meta| {
            let current =
                store.read(&Target { kind, key: key.clone() }).map(|object| Meta::of(object.metadata()));
            if current.is_some_and(|object| object.uid == meta.uid && object.version == meta.version) {
                Ok(())
            } else {
                Err(Failure::Conflict)
            }
        };
        match write {
            Write::CreatePod(pod) => self.dry_run(pod).and_then(|pod| self.create(pod)).map(Some),
            Write::DryRunPod(pod) => self.dry_run(pod).map(|pod| Some(pod.wrap())),
            Write::CreateRevision(object) => self.create((**object).clone()).map(Some),
            Write::CreateJob(object) => self.create((**object).clone()).map(Some),
            Write::EvictPod(meta) => {
                expect(self, meta)?;
                self.get::<Pod>(&key).map_or(Ok(()), |pod| self.may_evict(pod))?;
                self.delete_pod(&key, false);
                Ok(None)
            }
            Write::CreateNode(object) => self.create((**object).clone()).map(Some),
            Write::CreateRegistration(object) => self.create((**object).clone()).map(Some),
            Write::DeletePod { pod, force } => expect(self, pod).map(|()| self.delete_pod(&key, *force)),
            Write::DeleteJob(meta)
            | Write::DeleteRevision(meta)
            | Write::DeleteNode(meta)
            | Write::DeleteService(meta)
            | Write::DeleteSlice(meta)
            | Write::DeleteFile(_, meta)
            | Write::DeleteRegistration(meta) => {
                expect(self, meta).map(|()| self.remove(kind, &key).and(None))
            }
            Write::ReplaceRevision(new) => expect(self, &Meta::of(&new.metadata)).map(|()| {
                self.edit(&key, |revision: &mut ControllerRevision| revision.revision = new.revision)
            }),
            Write::ReplaceRegistration(new) => expect(self, &Meta::of(&new.metadata)).map(|()| {
                self.edit_spec(&key, |object: &mut ServiceRegistration| {
                    (object.metadata, object.spec) = (new.metadata.clone(), new.spec.clone())
                })
            }),
            Write::CreateService(object) => self.create((**object).clone()).map(Some),
            Write::CreateSlice(object) => self.create((**object).clone()).map(Some),
            Write::CreateFile(object) if kind == Kind::Secret => self.create(object.to_secret()).map(Some),
            Write::CreateFile(object) => self.create(object.to_config_map()).map(Some),
            Write::ReplaceService(new) => expect(self, &Meta::of(&new.metadata))
                .map(|()| self.edit(&key, |object| *object = (**new).clone())),
            Write::ReplaceSlice(new) => expect(self, &Meta::of(&new.metadata))
                .map(|()| self.edit(&key, |object| *object = (**new).clone())),
            Write::ReplaceFile(new) => expect(self, &Meta::of(&new.metadata)).map(|()| match kind {
                Kind::Secret => self.edit(&key, |object| *object = new.to_secret()),
                _ => self.edit(&key, |object| *object = new.to_config_map()),
            }),
            Write::Relabel(target, owner, labels) => {
                let mut stored = self.read(target).ok_or(Failure::Conflict)?.clone();
                if stored.metadata().owner_references.iter().flatten().all(|object| *object.uid != **owner) {
                    return Err(Failure::Refused(Denial::from_message("the test failed")));
                }
                stored.metadata_mut().labels = Some(labels.clone());
                Ok(Some(self.commit(stored, false)))
            }
            Write::MarkPod(meta, marks) => expect(self, meta).map(|()| {
                self.edit(&key, |pod: &mut Pod| {
                    let annotations = pod.metadata.annotations.get_or_insert_default();
                    for (name, value) in marks.to_annotations() {
                        annotations.remove(name);
                        annotations.extend(value.map(|value| (name.to_owned(), value)));
                    }
                })
            }),
            Write::RecordFailure { pod, cause, halt } => expect(self, pod).map(|()| {
                self.edit(&key, |pod: &mut Pod| {
                    pod.annotations_mut().insert(labels::FAILURE.to_owned(), cause.clone());
                    if *halt {
                        pod.spec.get_or_insert_default().active_deadline_seconds = Some(HALTING_DEADLINE);
                    }
                })
            }),
            Write::SetJobStatus(meta, status) => expect(self, meta)
                .map(|()| self.edit(&key, |object: &mut Job| object.status = Some((**status).clone()))),
            Write::SetNodeStatus(meta, status) => expect(self, meta)
                .map(|()| self.edit(&key, |object: &mut Node| object.status = Some((**status).clone()))),
            Write::SetHealth(meta, status) => expect(self, meta).map(|()| {
                self.edit(&key, |object: &mut ServiceRegistration| object.status = Some(status.clone()))
            }),
            Write::MarkSpare(meta, spare) => expect(self, meta).map(|()| {
                self.edit(&key, |pod: &mut Pod| {
                    pod.labels_mut().remove(labels::SPARE);
                    pod.labels_mut()
                        .extend(spare.map(|spare| (labels::SPARE.to_owned(), spare.label().to_owned())));
                })
            }),
            Write::MarkRestarts(meta, record) => expect(self, meta).map(|()| {
                self.edit(&key, |pod: &mut Pod| {
                    pod.annotations_mut()
                        .insert(labels::RESTARTS.to_owned(), serde_json::to_string(record).unwrap());
                })
            }),
            Write::ResizePod(meta, resizes) => expect(self, meta).map(|()| {
                self.edit(&key, |pod: &mut Pod| {
                    for container in &mut pod.spec.get_or_insert_default().containers {
                        let Some(resize) = resizes.iter().find(|resize| resize.container == container.name)
                        else {
                            continue;
                        };
                        let requests =
                            container.resources.get_or_insert_default().requests.get_or_insert_default();
                        requests.insert(
                            "memory".to_owned(),
                            k8s_openapi::apimachinery::pkg::api::resource::Quantity(
                                resize.memory.to_string(),
                            ),
                        );
                    }
                })
            }),
            Write::ClearForceDown(meta) => expect(self, meta)
                .map(|()| self.edit_spec(&key, |object: &mut Node| object.spec.force_down = false)),
        }
    }

    fn commit(&mut self, mut object: Stored, deleted: bool) -> Stored {
        object.metadata_mut().resource_version = Some((self.log.len() + 1).to_string());
        let target = object.target();
        if let Stored::Pod(pod) = &object {
            let on_node = self.pods_by_node.entry(node_of(pod).to_owned()).or_default();
            if deleted || has_ended(pod) {
                on_node.remove(&target.key);
            } else {
                on_node.insert(target.key.clone(), pod.clone());
            }
        }
        if deleted {
            self.objects.remove(&target);
        } else {
            self.objects.insert(target, object.clone());
        }
        self.log.push(Change { object: object.clone(), deleted });
        object
    }
}
