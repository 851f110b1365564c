//! A model of the API server: versions, preconditions, graceful deletion, a quota, and a log to watch.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

use drover_api::{Job, Node, ServiceRegistration, ServiceRegistrationStatus, build, labels};
use drover_core::{
    object::{Key, Kind, Machine, Meta, Target, Version},
    spec::ParsedSpec,
    time::Moment,
    world::{
        Document, HALTING_DEADLINE, JobView, LeaseView, NodeView, Object, PodView, RegistrationView,
        RevisionView, ServiceView, SliceView,
    },
    writes::{Denial, Failure, Write},
};
use k8s_openapi::{
    api::{
        apps::v1::ControllerRevision,
        coordination::v1::Lease,
        core::{
            v1 as core,
            v1::{ConfigMap, Pod, Secret, Service},
        },
        discovery::v1::EndpointSlice,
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
                    $(Self::$kind(it) => &it.metadata),+
                }
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                match self {
                    $(Self::$kind(it) => &mut Arc::make_mut(it).metadata),+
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
                if let Stored::$kind(it) = stored { Some(it) } else { None }
            }
        })+
    };
}

stored! {
    Job(Job), Node(Node), Registration(ServiceRegistration), Machine(core::Node), Lease(Lease), Pod(Pod),
    Revision(ControllerRevision), Service(Service), Slice(EndpointSlice), ConfigMap(ConfigMap), Secret(Secret)
}

impl Stored {
    /// As the controller's decoder would make it.
    pub fn view(&self, now: Moment) -> Object {
        match self {
            Self::Job(it) => Object::Job(JobView::with_parsed(
                &it.metadata,
                parsed(it),
                Some(it.status.clone().unwrap_or_default()),
                now,
            )),
            Self::Node(it) => Object::Node(NodeView::new(
                &it.metadata,
                Ok(it.spec.clone()),
                it.status.clone().unwrap_or_default(),
                now,
            )),
            Self::Registration(it) => {
                let health = it.status.as_ref().and_then(|status| status.health);
                Object::Registration(RegistrationView::new(
                    it.metadata.clone(),
                    Some(it.spec.clone()),
                    health,
                ))
            }
            Self::Machine(it) => Object::Machine(Machine::new((**it).clone())),
            Self::Lease(it) => Object::Lease(LeaseView::new((**it).clone())),
            Self::Pod(it) => Object::Pod(PodView::new((**it).clone(), now)),
            Self::Revision(it) => Object::Revision(RevisionView::new((**it).clone())),
            Self::Service(it) => Object::Service(ServiceView::new((**it).clone())),
            Self::Slice(it) => Object::Slice(SliceView::new((**it).clone())),
            Self::ConfigMap(it) => Object::ConfigMap(Document::of_config_map((**it).clone(), now)),
            Self::Secret(it) => Object::Secret(Document::of_secret((**it).clone(), now)),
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
    pub pod_quota: Option<usize>,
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

    pub fn all<K: Storable>(&self) -> Vec<Arc<K>> {
        self.of_kind(K::KIND).filter_map(K::unwrap).cloned().collect()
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
        if pod
            .spec
            .iter()
            .flat_map(|spec| &spec.containers)
            .any(|it| it.image.as_deref() == Some(FORBIDDEN_IMAGE))
        {
            return Err(Failure::Refused(Denial::from_message("the image is forbidden")));
        }
        let ended = |pod: &Pod| {
            matches!(pod.status.as_ref().and_then(|it| it.phase.as_deref()), Some("Succeeded" | "Failed"))
        };
        let used = self.all::<Pod>().iter().filter(|pod| !ended(pod)).count();
        match self.pod_quota.filter(|&limit| used >= limit) {
            Some(limit) => {
                let message =
                    format!("exceeded quota: q, requested: pods=1, used: pods={used}, limited: pods={limit}");
                Err(Failure::Refused(Denial::from_message(message)))
            }
            None => Ok(()),
        }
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
            let current = store.read(&Target { kind, key: key.clone() }).map(|it| Meta::of(it.metadata()));
            if current.is_some_and(|it| it.uid == meta.uid && it.version == meta.version) {
                Ok(())
            } else {
                Err(Failure::Conflict)
            }
        };
        match write {
            Write::CreatePod(pod) => self.dry_run(pod).and_then(|pod| self.create(pod)).map(Some),
            Write::DryRunPod(pod) => self.dry_run(pod).map(|pod| Some(pod.wrap())),
            Write::CreateRevision(it) => self.create((**it).clone()).map(Some),
            Write::CreateJob(it) => self.create((**it).clone()).map(Some),
            Write::EvictPod(pod) => expect(self, pod).map(|()| self.delete_pod(&key, false).and(None)),
            Write::CreateNode(it) => self.create((**it).clone()).map(Some),
            Write::CreateRegistration(it) => self.create((**it).clone()).map(Some),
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
            Write::ReplaceRevision(new) => expect(self, &Meta::of(&new.metadata))
                .map(|()| self.edit(&key, |it: &mut ControllerRevision| it.revision = new.revision)),
            Write::ReplaceRegistration(new) => expect(self, &Meta::of(&new.metadata)).map(|()| {
                self.edit_spec(&key, |it: &mut ServiceRegistration| {
                    (it.metadata, it.spec) = (new.metadata.clone(), new.spec.clone())
                })
            }),
            Write::CreateService(it) => self.create((**it).clone()).map(Some),
            Write::CreateSlice(it) => self.create((**it).clone()).map(Some),
            Write::CreateFile(it) if kind == Kind::Secret => self.create(it.to_secret()).map(Some),
            Write::CreateFile(it) => self.create(it.to_config_map()).map(Some),
            Write::ReplaceService(new) => {
                expect(self, &Meta::of(&new.metadata)).map(|()| self.edit(&key, |it| *it = (**new).clone()))
            }
            Write::ReplaceSlice(new) => {
                expect(self, &Meta::of(&new.metadata)).map(|()| self.edit(&key, |it| *it = (**new).clone()))
            }
            Write::ReplaceFile(new) => expect(self, &Meta::of(&new.metadata)).map(|()| match kind {
                Kind::Secret => self.edit(&key, |it| *it = new.to_secret()),
                _ => self.edit(&key, |it| *it = new.to_config_map()),
            }),
            Write::Relabel(target, owner, labels) => {
                let mut stored = self.read(target).ok_or(Failure::Conflict)?.clone();
                if stored.metadata().owner_references.iter().flatten().all(|it| *it.uid != **owner) {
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
                .map(|()| self.edit(&key, |it: &mut Job| it.status = Some((**status).clone()))),
            Write::SetNodeStatus(meta, status) => {
                expect(self, meta).map(|()| self.edit(&key, |it: &mut Node| it.status = Some(status.clone())))
            }
            Write::SetHealth(meta, health) => expect(self, meta).map(|()| {
                let status = Some(build!(ServiceRegistrationStatus { health: Some(*health) }));
                self.edit(&key, |it: &mut ServiceRegistration| it.status = status)
            }),
            Write::ClearForceDown(meta) => {
                expect(self, meta).map(|()| self.edit_spec(&key, |it: &mut Node| it.spec.force_down = false))
            }
        }
    }

    fn commit(&mut self, mut object: Stored, deleted: bool) -> Stored {
        object.metadata_mut().resource_version = Some((self.log.len() + 1).to_string());
        if deleted {
            self.objects.remove(&object.target());
        } else {
            self.objects.insert(object.target(), object.clone());
        }
        self.log.push(Change { object: object.clone(), deleted });
        object
    }
}
