//! Keeps the [`World`] moving only forwards, and knows how far it can be trusted.
//!
//! Objects arrive by watch and in the replies to our own reads and writes, in any order. Resource
//! versions decide which is newer, so a plan always sees the writes of the plans before it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::api::core::v1::Pod;

use crate::{
    object::{Key, Kind, Namespace, Target, Version},
    time::Moment,
    world::{Access, DryRunReply, Object, PodView, Stage, Touched, World},
};

/// A replica whose watch has been silent or behind for this long does not lead. It allows for one dead
/// connection and its replacement.
const STALE_AFTER: Duration = Duration::from_secs(15);
/// A watch that is this far behind a reply is not going to catch up.
const RELIST_AFTER: Duration = Duration::from_secs(8);

/// What a watch has to say.
#[derive(Clone, Debug)]
pub enum Update {
    /// All objects of a kind, at one version.
    Listed(Kind, Version, Vec<Object>),
    Changed(Object),
    /// An object's final state.
    Deleted(Object),
    /// The watch is alive, and has nothing to report up to this version.
    Progress(Kind, Option<Version>),
    /// From the watch of one namespace's Secrets: an update, or `None` if we may not watch them.
    Secrets(Namespace, Option<Box<Self>>),
}

impl Update {
    pub fn version(&self) -> Option<Version> {
        match self {
            Self::Listed(_, version, _) => Some(*version),
            Self::Changed(object) | Self::Deleted(object) => Some(object.identity().1.version),
            Self::Progress(_, version) => *version,
            Self::Secrets(_, update) => update.as_ref()?.version(),
        }
    }

    fn kind(&self) -> Kind {
        match self {
            Self::Listed(kind, ..) | Self::Progress(kind, _) => *kind,
            Self::Changed(object) | Self::Deleted(object) => object.identity().0,
            Self::Secrets(..) => Kind::Secret,
        }
    }
}

#[derive(Debug)]
struct Feed {
    /// The watch has delivered everything up to here.
    position: Version,
    heard: Moment,
    /// A version that a reply has shown and the watch has not, and when.
    behind: Option<(Version, Moment)>,
    relisting: bool,
}

#[derive(Debug)]
pub struct Cache {
    world: World,
    kinds: Vec<Kind>,
    /// A kind has a feed once it has been listed.
    feeds: BTreeMap<Kind, Feed>,
    /// The namespaces whose Secrets are watched, with a feed once they have been listed. Nothing but
    /// files depends on these, so they have no say in whether the cache is fresh.
    secret_feeds: BTreeMap<Namespace, Option<Feed>>,
}

impl Cache {
    /// It is not current until each of these kinds has been listed.
    pub fn new(kinds: Vec<Kind>) -> Self {
        let mut world = World::default();
        world.answers_dry_runs = true;
        Self { world, kinds, feeds: BTreeMap::new(), secret_feeds: BTreeMap::new() }
    }

    pub fn world(&self) -> &World {
        &self.world
    }

    pub fn take_touched(&mut self) -> Touched {
        self.world.take_touched()
    }

    /// Returns the namespaces whose Secrets are to be watched from now on, if those have changed.
    pub fn review_secrets(&mut self) -> Option<BTreeSet<Namespace>> {
        let wanted = self.world.review_secrets()?;
        if wanted.iter().eq(self.secret_feeds.keys()) {
            return None;
        }
        let mut before = std::mem::take(&mut self.secret_feeds);
        self.secret_feeds =
            wanted.iter().map(|namespace| (namespace.clone(), before.remove(namespace).flatten())).collect();
        before.keys().for_each(|namespace| self.world.set_secret_access(namespace, None));
        Some(wanted)
    }

    pub fn apply(&mut self, update: Update, now: Moment) {
        match update {
            Update::Secrets(namespace, _) if !self.secret_feeds.contains_key(&namespace) => {}
            Update::Secrets(namespace, Some(update)) => self.apply_in(&namespace, *update, now),
            Update::Secrets(namespace, None) => {
                self.world.set_secret_access(&namespace, Some(Access::Denied));
                self.secret_feeds.insert(namespace, None);
            }
            update => self.apply_in(&Namespace::default(), update, now),
        }
    }

    /// The namespace matters only for Secrets.
    fn feed(&mut self, kind: Kind, namespace: &Namespace) -> Option<&mut Feed> {
        if kind == Kind::Secret {
            self.secret_feeds.get_mut(namespace)?.as_mut()
        } else {
            self.feeds.get_mut(&kind)
        }
    }

    fn apply_in(&mut self, namespace: &Namespace, update: Update, now: Moment) {
        let (kind, version) = (update.kind(), update.version());
        if matches!(update, Update::Listed(Kind::Registration, ..)) {
            self.world.catalog_listed.get_or_insert(now);
        }
        match update {
            Update::Listed(_, version, objects) => self.replace(kind, namespace, version, objects, now),
            Update::Changed(object) if self.is_news(&object) => self.world.put(object, now),
            Update::Deleted(object)
                if self.world.meta(&object.target()).is_none_or(|known| Some(known.version) <= version) =>
            {
                // The final state of a pod says whether it is known to have stopped.
                let target = object.target();
                if kind == Kind::Pod {
                    self.world.put(object, now);
                }
                self.world.remove(&target, now);
            }
            Update::Changed(_) | Update::Deleted(_) | Update::Progress(..) | Update::Secrets(..) => {}
        }
        if let Some(feed) = self.feed(kind, namespace) {
            feed.heard = now;
            feed.position = feed.position.max(version.unwrap_or_default());
            feed.behind = feed.behind.filter(|(ahead, _)| *ahead > feed.position);
        }
    }

    /// Takes in an object from a reply. One that the watch has passed may since have been deleted.
    pub fn learn(&mut self, object: Object, now: Moment) {
        let (kind, meta) = object.identity();
        let Some(feed) = self.feed(kind, &meta.key.namespace()).filter(|feed| meta.version > feed.position)
        else {
            return;
        };
        feed.behind.get_or_insert((meta.version, now));
        if self.is_news(&object) {
            self.world.put(object, now);
        }
    }

    pub fn record_dry_run(&mut self, sent: &Pod, reply: &DryRunReply, now: Moment) {
        self.world.record_dry_run(sent, reply, now);
    }

    /// Counts a pod that we are about to create, so that its room is not given away twice.
    pub fn assume(&mut self, pod: &Pod, now: Moment) {
        self.world.put(Object::Pod(PodView::assumed(pod, now)), now);
    }

    pub fn forget_assumed(&mut self, target: &Target, now: Moment) {
        if target.kind == Kind::Pod
            && self.world.pods.get(&target.key).is_some_and(|pod| pod.stage == Stage::Assumed)
        {
            self.world.remove(target, now);
        }
    }

    pub fn is_synced(&self) -> bool {
        self.feeds.len() == self.kinds.len()
    }

    /// The last moment at which the cache is known to have kept up with this kind.
    pub fn current_at(&self, kind: Kind) -> Option<Moment> {
        self.feeds.get(&kind).map(|feed| feed.behind.map_or(feed.heard, |(_, since)| since.min(feed.heard)))
    }

    /// For how long the watch of this kind has been behind a reply.
    pub fn lag(&self, kind: Kind, now: Moment) -> Duration {
        self.feeds
            .get(&kind)
            .and_then(|feed| feed.behind)
            .map_or(Duration::ZERO, |(_, since)| now.since(since))
    }

    /// Until when the cache may be acted on, if nothing more is heard.
    pub fn fresh_until(&self) -> Option<Moment> {
        self.kinds
            .iter()
            .map(|&kind| self.current_at(kind))
            .min()
            .flatten()
            .map(|oldest| oldest + STALE_AFTER)
    }

    /// The kinds whose watches talk but do not catch up. Each is reported once.
    pub fn take_lagging(&mut self, now: Moment) -> Vec<Kind> {
        let is_lagging = |feed: &Feed| feed.behind.is_some_and(|(_, since)| now.since(since) >= RELIST_AFTER);
        let lagging = self.feeds.iter_mut().filter(|(_, feed)| !feed.relisting && is_lagging(feed));
        lagging
            .map(|(kind, feed)| {
                feed.relisting = true;
                *kind
            })
            .collect()
    }

    fn is_news(&self, object: &Object) -> bool {
        self.world.meta(&object.target()).is_none_or(|known| known.version < object.identity().1.version)
    }

    fn replace(
        &mut self,
        kind: Kind,
        namespace: &Namespace,
        version: Version,
        objects: Vec<Object>,
        now: Moment,
    ) {
        // Versions go backwards only when etcd is restored, and then the list is all that is true.
        let restored = self.feed(kind, namespace).is_some_and(|feed| version < feed.position);
        let listed: BTreeSet<_> = objects.iter().map(|object| &object.identity().1.key).collect();
        let is_covered = |key: &Key| kind != Kind::Secret || key.namespace() == *namespace;
        let rows =
            self.world.metas(kind).into_iter().filter(|meta| !meta.uid.is_empty() && is_covered(&meta.key));
        let gone = rows.filter(|meta| !listed.contains(&meta.key) && (restored || meta.version <= version));
        for target in gone.map(|meta| Target { kind, key: meta.key.clone() }).collect::<Vec<_>>() {
            self.world.remove(&target, now);
        }
        for object in objects {
            if restored || self.is_news(&object) {
                self.world.put(object, now);
            }
        }
        let feed = Feed { position: version, heard: now, behind: None, relisting: false };
        if kind == Kind::Secret {
            self.world.set_secret_access(namespace, Some(Access::Granted));
            self.secret_feeds.insert(namespace.clone(), Some(feed));
        } else {
            self.feeds.insert(kind, feed);
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::{secs, yaml};

    use super::*;

    const START: Moment = Moment(Duration::ZERO);

    fn pod(version: u64) -> Object {
        Object::Pod(PodView::new(
            yaml(&format!("metadata: {{name: p, uid: u, resourceVersion: '{version}'}}")),
            START,
        ))
    }

    fn listed(version: u64, objects: Vec<Object>) -> Cache {
        let mut cache = Cache::new(Kind::ALL.into());
        cache.apply(Update::Listed(Kind::Pod, Version(version), objects), START);
        cache
    }

    fn cached(cache: &Cache) -> Option<u64> {
        cache.world().meta(&pod(0).target()).map(|meta| meta.version.0)
    }

    #[test]
    fn a_watch_that_is_behind_a_reply_does_not_undo_it() {
        let mut cache = listed(1, vec![pod(1)]);
        cache.learn(pod(5), START);
        cache.apply(Update::Changed(pod(2)), START);
        cache.apply(Update::Deleted(pod(3)), START);
        cache.apply(Update::Listed(Kind::Pod, Version(4), Vec::new()), START);
        assert_eq!(cached(&cache), Some(5));
    }

    #[test]
    fn a_late_reply_does_not_bring_back_a_deleted_object() {
        let mut cache = listed(1, vec![pod(1)]);
        cache.apply(Update::Deleted(pod(3)), START);
        cache.learn(pod(2), START);
        assert_eq!(cached(&cache), None);
    }

    #[test]
    fn after_a_restore_of_etcd_the_list_wins() {
        let mut cache = listed(90, vec![pod(90)]);
        cache.apply(Update::Listed(Kind::Pod, Version(20), vec![pod(10)]), START);
        assert_eq!(cached(&cache), Some(10));
    }

    #[test]
    fn a_watch_that_talks_but_stays_behind_is_stale_and_listed_again() {
        let mut cache = listed(1, Vec::new());
        cache.learn(pod(5), START);
        cache.apply(Update::Progress(Kind::Pod, Some(Version(1))), Moment(secs(9)));
        assert_eq!(cache.current_at(Kind::Pod), Some(START));
        assert_eq!(cache.take_lagging(Moment(secs(9))), [Kind::Pod]);
        assert_eq!(cache.take_lagging(Moment(secs(10))), []);
    }
}
