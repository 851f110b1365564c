//! The Jobs, allocations and nodes, as one set of watches has shown them. A server answers all of its callers from this
//! copy, so that a thousand of them cost the API server no more than one. It does not know who may see what.

mod occupancy;
mod records;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use drover_api::{Job, JobSpec, Node, NodePhase, labels};
use drover_core::{
    object::{Key, Kind, Machine},
    observe::LONGEST_QUIET,
    time::Moment,
};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use self::records::Content;
pub use self::{
    occupancy::Occupancy,
    records::{AllocRecord, JobRecord, Record, RevisionRecord, Room, group_name, task_name},
};
use crate::{
    alloc::{Alloc, State},
    cluster::News,
    job, node,
};

pub const KINDS: [Kind; 5] = [Kind::Job, Kind::Revision, Kind::Pod, Kind::Node, Kind::Machine];
/// Of each field that lists show of a submitted job, in bytes of JSON. Every Job keeps these in memory.
const LARGEST_LISTED: usize = 16 << 10;
const JOURNAL_LENGTH: usize = 4096;
/// For how long, and how many, allocations are remembered once their pods have gone.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
const MOST_REMEMBERED: usize = 10_000;

/// What a blocking query waits on.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Scope {
    /// Jobs and their allocations: of one Job, of a namespace, and of all.
    Job(Key),
    Namespace(String),
    Everywhere,
    /// One node with its allocations.
    Node(String),
    Nodes,
}

#[derive(Clone, Debug)]
pub enum Change {
    Job { record: Arc<JobRecord>, is_deleted: bool, has_new_spec: bool, has_new_deployment_state: bool },
    Alloc(Arc<AllocRecord>),
    Node { node: Arc<Node>, is_deleted: bool },
}

#[derive(Default)]
pub struct Fleet {
    jobs: BTreeMap<Key, Arc<JobRecord>>,
    /// These three are in the order of their Jobs, and then of their own names.
    runs: BTreeSet<(Key, Key)>,
    revisions: BTreeMap<(Key, String), (String, RevisionRecord)>,
    allocs: BTreeMap<(Key, String), Arc<AllocRecord>>,
    nodes: BTreeMap<String, Arc<Node>>,
    machines: BTreeMap<String, Machine>,
    /// The pods that are no Job's, each with its node.
    foreign: BTreeMap<Key, (String, Room)>,
    /// The Job of each revision and pod that is kept, since a deletion may come without the object.
    owners: BTreeMap<(Kind, Key), Key>,
    remembered: VecDeque<(Moment, (Key, String))>,
    indexes: BTreeMap<Scope, u64>,
    latest: u64,
    journal: VecDeque<(u64, Change)>,
    /// The journal has every change after this index.
    horizon: u64,
    watches: BTreeMap<Kind, Watch>,
}

#[derive(Clone, Copy, Default)]
struct Watch {
    heard: Moment,
    position: u64,
}

impl Fleet {
    pub fn observe(&mut self, kind: Kind, news: News<Record>, now: Moment) {
        let position = match news {
            News::Listed(version, records) => {
                let is_first = !self.watches.contains_key(&kind);
                let listed: BTreeSet<_> = records.iter().map(|record| record.meta.key.clone()).collect();
                for key in self.keys(kind).into_iter().filter(|key| !listed.contains(key)) {
                    self.put(kind, key, None, version.0, now);
                }
                // One index for all, so that it stays close to those of other replicas.
                let before = self.latest;
                for record in records {
                    self.latest = before;
                    self.put(kind, record.meta.key, record.content, version.0, now);
                }
                self.latest = version.0.max(before + 1);
                if is_first {
                    (self.horizon, self.journal) = (self.latest, VecDeque::new());
                }
                version.0
            }
            News::Changed(Record { meta, content }) => {
                self.put(kind, meta.key, content, meta.version.0, now);
                meta.version.0
            }
            News::Deleted(Record { meta, content }) => {
                // A pod's last state says how it has ended.
                if kind == Kind::Pod {
                    self.put(kind, meta.key.clone(), content, meta.version.0, now);
                }
                self.put(kind, meta.key, None, meta.version.0, now);
                meta.version.0
            }
            News::Progress(version) => version.map_or(self.position(kind), |version| version.0),
            News::Refused => {
                self.watches.remove(&kind);
                return;
            }
        };
        self.watches.insert(kind, Watch { heard: now, position });
        self.forget(now);
    }

    /// Whether the kind has been listed, and its watch has spoken lately.
    pub fn is_live(&self, kind: Kind, now: Moment) -> bool {
        self.watches.get(&kind).is_some_and(|watch| now.since(watch.heard) <= LONGEST_QUIET)
    }

    /// The resourceVersion that the kind's watch has reached.
    pub fn position(&self, kind: Kind) -> u64 {
        self.watches.get(&kind).map_or(0, |watch| watch.position)
    }

    /// Rises with each change in the scope. It is a resourceVersion, or just above one.
    pub fn index(&self, scope: &Scope) -> u64 {
        match (self.indexes.get(scope), scope) {
            (Some(&index), _) => index,
            (None, Scope::Job(key)) => self.index(&Scope::Namespace(key.namespace().to_string())),
            (None, Scope::Node(_)) => self.index(&Scope::Nodes),
            (None, _) => 1,
        }
    }

    pub fn latest(&self) -> u64 {
        self.latest
    }

    /// The changes after an index, and whether those are all that there were.
    pub fn changes_after(&self, index: u64) -> (Vec<(u64, Change)>, bool) {
        let start = self.journal.partition_point(|(own, _)| *own <= index);
        (self.journal.range(start..).cloned().collect(), index >= self.horizon)
    }

    pub fn job(&self, key: &Key) -> Option<&Arc<JobRecord>> {
        self.jobs.get(key)
    }

    /// Those of a namespace, or with `None` of all.
    pub fn jobs<'a>(&'a self, namespace: Option<&'a str>) -> impl Iterator<Item = &'a Arc<JobRecord>> {
        self.jobs.values().filter(move |record| is_in(&record.key, namespace))
    }

    pub fn namespaces(&self) -> BTreeSet<String> {
        self.jobs.keys().map(|key| key.namespace().to_string()).collect()
    }

    /// By its ID in Nomad, or else by its name.
    pub fn job_named(&self, namespace: &str, id: &str) -> Option<&Arc<JobRecord>> {
        let by_name = self.jobs.get(&Key::new(namespace, id));
        let has_id = |record: &&Arc<JobRecord>| self.nomad_id(record) == id;
        by_name
            .filter(has_id)
            .or_else(|| self.jobs.values().filter(|record| is_in(&record.key, Some(namespace))).find(has_id))
    }

    /// A run's is its parent's, a slash, and what Nomad would put there.
    pub fn nomad_id(&self, record: &JobRecord) -> String {
        let (job, Some(parent)) = (&record.job, self.parent_id(record)) else {
            return job::display_name(&record.job);
        };
        let scheduled =
            job.annotations().get(labels::SCHEDULED_FOR).and_then(|time| time.parse::<Timestamp>().ok());
        match scheduled {
            Some(time) => format!("{parent}/periodic-{}", time.as_second()),
            None => {
                let created = job.creation_timestamp().map_or(0, |time| time.0.as_second());
                format!("{parent}/dispatch-{created}-{:.8}", job.uid().unwrap_or_default())
            }
        }
    }

    pub fn parent_id(&self, record: &JobRecord) -> Option<String> {
        let parent = record.parent()?;
        let stored = || Some(job::display_name(&self.jobs.get(&parent)?.job));
        Some(record.job.spec.nomad_name.clone().or_else(stored).unwrap_or_else(|| parent.name.to_string()))
    }

    pub fn runs_of<'a>(&'a self, parent: &'a Key) -> impl Iterator<Item = &'a Arc<JobRecord>> {
        let runs =
            self.runs.range((parent.clone(), Key::default())..).take_while(move |(own, _)| own == parent);
        runs.filter_map(|(_, run)| self.jobs.get(run))
    }

    pub fn revisions_of<'a>(&'a self, record: &'a JobRecord) -> impl Iterator<Item = &'a RevisionRecord> {
        let all = self
            .revisions
            .range((record.key.clone(), String::new())..)
            .take_while(|((job, _), _)| *job == record.key);
        all.filter(|(_, (uid, _))| record.job.metadata.uid.as_ref() == Some(uid))
            .map(|(_, (_, revision))| revision)
    }

    /// The spec that has its groups, which a dispatch's own does not.
    pub fn spec_of<'a>(&'a self, record: &'a JobRecord) -> &'a JobSpec {
        let own = &record.job.spec;
        let pinned = || self.revisions_of(record).next().map(|revision| &revision.parsed.spec);
        let parents = || Some(&self.jobs.get(&record.parent()?)?.job.spec);
        if own.dispatch.is_some() { pinned().or_else(parents).unwrap_or(own) } else { own }
    }

    /// Those of a namespace, or with `None` of all, as far as their Jobs still exist.
    pub fn allocs<'a>(
        &'a self,
        namespace: Option<&'a str>,
    ) -> impl Iterator<Item = (&'a JobRecord, &'a AllocRecord)> {
        self.jobs(namespace).flat_map(|job| self.allocs_of(job).map(|alloc| (&**job, alloc)))
    }

    pub fn allocs_of<'a>(&'a self, record: &'a JobRecord) -> impl Iterator<Item = &'a AllocRecord> {
        let all = self
            .allocs
            .range((record.key.clone(), String::new())..)
            .take_while(|((job, _), _)| *job == record.key);
        all.map(|(_, alloc)| &**alloc)
            .filter(|alloc| record.job.metadata.uid.as_deref() == Some(&*alloc.owner.uid))
    }

    /// The allocation, with what its node's phase and its Job's versions say of it.
    pub fn summary(&self, job: &JobRecord, record: &AllocRecord) -> Alloc {
        let phase = record.detail.alloc.node.as_ref().and_then(|node| self.phase(node));
        let mut alloc = record.detail.alloc.clone().on(phase.filter(|_| record.gone.is_none()));
        job::mark_version(
            &mut alloc,
            &job.job,
            self.revisions_of(job).map(|stored| (stored.number, &*stored.parsed)),
        );
        alloc
    }

    /// Whether that version of its Job would leave the allocation as it is.
    pub fn is_of_version(&self, job: &JobRecord, alloc: &Alloc, version: i64) -> bool {
        let number = job.job.status.as_ref().map_or(version, |status| job::current_number(status, version));
        let stored = self.revisions_of(job).find(|stored| stored.number == number);
        stored
            .and_then(|stored| stored.parsed.group(&alloc.group))
            .is_some_and(|group| group.hash == alloc.template)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.nodes.values()
    }

    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        self.nodes.get(name)
    }

    /// Without its heartbeat, which no watch here follows.
    pub fn node_summary(&self, node: &Node) -> node::Summary {
        let is_cordoned = self.machine(&node.name_any()).is_some_and(|machine| machine.facts.cordoned);
        node::Summary::of(node, is_cordoned, None)
    }

    pub fn machine(&self, name: &str) -> Option<&Machine> {
        self.machines.get(name)
    }

    fn phase(&self, node: &str) -> Option<NodePhase> {
        self.nodes.get(node)?.status.as_ref()?.phase
    }

    fn keys(&self, kind: Kind) -> Vec<Key> {
        match kind {
            Kind::Job => self.jobs.keys().cloned().collect(),
            Kind::Node => self.nodes.keys().map(|name| Key::global(name)).collect(),
            Kind::Machine => self.machines.keys().map(|name| Key::global(name)).collect(),
            _ => {
                let owned = self.owners.keys().filter(|(own, _)| *own == kind).map(|(_, key)| key);
                owned.chain(self.foreign.keys().filter(|_| kind == Kind::Pod)).cloned().collect()
            }
        }
    }

    /// Takes in an object, or with `None` its end.
    fn put(&mut self, kind: Kind, key: Key, content: Option<Content>, version: u64, now: Moment) {
        let name = key.name.to_string();
        if kind == Kind::Pod {
            self.foreign.remove(&key);
        }
        let (scopes, change) = match (kind, content) {
            (_, Some(Content::Foreign(node, room))) => {
                // It may have been a Job's, until its owner was taken off.
                self.put(kind, key.clone(), None, version, now);
                self.foreign.insert(key, (node, room));
                return;
            }
            (_, Some(Content::Job(job))) => self.put_job(key, *job, now),
            (_, Some(Content::Revision(owner, revision))) => {
                self.owners.insert((kind, key), owner.job.clone());
                self.revisions.insert((owner.job.clone(), name), (owner.uid.to_string(), revision));
                (self.scopes_of(&owner.job, None), None)
            }
            (_, Some(Content::Alloc(alloc))) => {
                self.owners.insert((kind, key), alloc.owner.job.clone());
                self.put_alloc(*alloc)
            }
            (_, Some(Content::Node(node))) => {
                let node = Arc::new(*node);
                self.nodes.insert(name.clone(), node.clone());
                (vec![Scope::Nodes, Scope::Node(name)], Some(Change::Node { node, is_deleted: false }))
            }
            (_, Some(Content::Machine(machine))) => {
                // Most of a node's changes are to what nobody here is shown.
                let old = self.machines.insert(name.clone(), (*machine).clone());
                if old.is_some_and(|old| old.facts == machine.facts) {
                    return;
                }
                (vec![Scope::Nodes, Scope::Node(name)], None)
            }
            (Kind::Job, None) => {
                let Some(record) = self.jobs.remove(&key) else { return };
                record.parent().map(|parent| self.runs.remove(&(parent, key.clone())));
                self.indexes.remove(&Scope::Job(key.clone()));
                let change = Change::Job {
                    record,
                    is_deleted: true,
                    has_new_spec: false,
                    has_new_deployment_state: false,
                };
                (self.scopes_of(&key, None), Some(change))
            }
            (Kind::Node, None) => {
                self.indexes.remove(&Scope::Node(name.clone()));
                (
                    vec![Scope::Nodes],
                    self.nodes.remove(&name).map(|node| Change::Node { node, is_deleted: true }),
                )
            }
            (Kind::Machine, None) => return drop(self.machines.remove(&name)),
            (_, None) => {
                let Some(job) = self.owners.remove(&(kind, key)) else { return };
                if kind == Kind::Revision {
                    return drop(self.revisions.remove(&(job, name)));
                }
                let Some(last) = self.allocs.get(&(job.clone(), name.clone())) else { return };
                let mut ended = AllocRecord { gone: Some(now), ..(**last).clone() };
                let on_its_node = ended.detail.alloc.clone().on(ended
                    .detail
                    .alloc
                    .node
                    .as_ref()
                    .and_then(|node| self.phase(node)));
                ended.detail.alloc.status = match on_its_node.status {
                    status @ (State::Failed | State::Lost) if !ended.is_asked_to_stop => status,
                    _ => State::Complete,
                };
                self.remembered.push_back((now, (job, name)));
                self.put_alloc(ended)
            }
        };
        // The watches of two kinds overtake each other, and no change may hide behind the index of another.
        self.latest = version.max(self.latest + 1);
        self.indexes.extend(scopes.into_iter().map(|scope| (scope, self.latest)));
        self.journal.extend(change.map(|change| (self.latest, change)));
    }

    fn put_job(&mut self, key: Key, job: Job, now: Moment) -> (Vec<Scope>, Option<Change>) {
        let old = self.jobs.get(&key).filter(|old| {
            (old.job.metadata.generation, &old.job.metadata.uid)
                == (job.metadata.generation, &job.metadata.uid)
        });
        let is_quiet = |old: &&Arc<JobRecord>| !job::has_moved(old.job.status.as_ref(), job.status.as_ref());
        let progress =
            |job: &Job| job.status.as_ref().map(|status| (status.updated, status.ready, status.completed));
        let is_stuck = |old: &&Arc<JobRecord>| progress(&job) <= progress(&old.job);
        let (moved, progressed) = (
            old.filter(is_quiet).map_or(now, |old| old.moved),
            old.filter(is_stuck).map_or(now, |old| old.progressed),
        );
        let has_new_spec = old.is_none();
        let is_done = job::check_settled(&job, Default::default())
            .is_some_and(|end| end.ending == job::JobWaitEnd::Done);
        let has_settled = is_done || old.is_some_and(|old| old.has_settled);
        let outline = match old.filter(|old| old.job.metadata.annotations == job.metadata.annotations) {
            Some(old) => old.outline.clone(),
            None => job::Submission::of(&job).map(|mut submission| {
                let is_listed =
                    |key: &str| ["Name", "Priority", "Datacenters", "NodePool", "Meta"].contains(&key);
                submission
                    .job
                    .0
                    .retain(|key, value| is_listed(key) && value.to_string().len() <= LARGEST_LISTED);
                Arc::new(submission.job)
            }),
        };
        let record = Arc::new(JobRecord { key: key.clone(), job, outline, moved, progressed, has_settled });
        let before = self.jobs.insert(key.clone(), record.clone());
        self.runs.extend(record.parent().map(|parent| (parent, key.clone())));
        let rollout = |record: &JobRecord| {
            let status = record.job.status.as_ref()?;
            Some((status.deployment.clone()?, status.updated, status.ready))
        };
        let has_new_deployment_state = rollout(&record) != before.and_then(|before| rollout(&before));
        (
            self.scopes_of(&key, None),
            Some(Change::Job { record, is_deleted: false, has_new_spec, has_new_deployment_state }),
        )
    }

    fn put_alloc(&mut self, mut alloc: AllocRecord) -> (Vec<Scope>, Option<Change>) {
        // However a task ends once it has been told to, that is no failure.
        let before = self.allocs.get(&(alloc.owner.job.clone(), alloc.detail.alloc.name.clone()));
        let was_stopped = before.is_some_and(|before| {
            before.id() == alloc.id()
                && matches!(before.detail.alloc.status, State::Stopping | State::Complete)
        });
        if was_stopped && alloc.detail.alloc.status == State::Failed {
            alloc.detail.alloc.status = State::Complete;
        }
        let alloc = Arc::new(alloc);
        self.allocs.insert((alloc.owner.job.clone(), alloc.detail.alloc.name.clone()), alloc.clone());
        (self.scopes_of(&alloc.owner.job, alloc.detail.alloc.node.as_ref()), Some(Change::Alloc(alloc)))
    }

    fn scopes_of(&self, job: &Key, node: Option<&String>) -> Vec<Scope> {
        let mut scopes = vec![Scope::Everywhere, Scope::Namespace(job.namespace().to_string())];
        scopes.extend(self.jobs.get(job).map(|_| Scope::Job(job.clone())));
        scopes.extend(node.map(|node| Scope::Node(node.clone())));
        scopes
    }

    fn forget(&mut self, now: Moment) {
        while self.journal.len() > JOURNAL_LENGTH {
            self.horizon = self.journal.pop_front().map_or(self.horizon, |(index, _)| index);
        }
        while let Some((gone, key)) = self.remembered.front().cloned()
            && (self.remembered.len() > MOST_REMEMBERED || now.since(gone) > REMEMBERED_FOR)
        {
            self.remembered.pop_front();
            if self.allocs.get(&key).is_some_and(|alloc| alloc.gone.is_some()) {
                self.allocs.remove(&key);
            }
        }
    }
}

fn is_in(key: &Key, namespace: Option<&str>) -> bool {
    namespace.is_none_or(|wanted| key.namespace.as_deref() == Some(wanted))
}
