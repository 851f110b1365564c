//! Keeps the [`Fleet`] current. Its watches start with the first request that needs them, so a replica that serves
//! only the catalog never holds one.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use drover_core::{
    object::{Kind, Namespace, Version},
    time::Moment,
};
use drover_ops::{
    cluster::{News, connection::Connection},
    fleet::{self, Fleet, Record},
};
use tokio::{
    sync::{mpsc, watch},
    time::{sleep, timeout},
};

use super::reply::ApiError;
use crate::{
    clock::Clock,
    watcher::{Message, Watcher},
};

/// Each change wakes every blocked query, so changes are handed on together.
const PACE: Duration = Duration::from_millis(20);
const BATCH: usize = 1024;
/// For the first lists of a large cluster.
const FIRST_LIST: Duration = Duration::from_secs(30);
/// For a write to come back through its watch.
const ECHO: Duration = Duration::from_secs(5);

struct Heard(Kind, News<Record>);

impl Message for Heard {
    type Object = Record;

    fn decode(kind: Kind, json: &str, _: Moment) -> Result<Record, serde_json::Error> {
        Record::decode(kind, json)
    }

    fn version(record: &Record) -> Version {
        record.version()
    }

    fn of(kind: Kind, _: Option<&Namespace>, news: News<Record>) -> Option<Self> {
        Some(Self(kind, news))
    }
}

pub struct Mirror {
    connection: Arc<Connection>,
    /// The one namespace that may be watched, if not all may.
    namespace: Option<Namespace>,
    clock: Clock,
    fleet: OnceLock<watch::Receiver<Fleet>>,
}

impl Mirror {
    pub fn new(connection: Arc<Connection>, namespace: Option<Namespace>, clock: Clock) -> Self {
        Self { connection, namespace, clock, fleet: OnceLock::new() }
    }

    /// The fleet, once these kinds are current in it. What may be out of date is never served.
    pub async fn current(&self, kinds: &[Kind]) -> Result<watch::Receiver<Fleet>, ApiError> {
        let mut fleet = self.fleet.get_or_init(|| self.start()).clone();
        let is_live = |fleet: &Fleet| kinds.iter().all(|&kind| fleet.is_live(kind, self.clock.moment()));
        let has_listed = kinds.iter().all(|&kind| fleet.borrow().position(kind) > 0);
        let waited = timeout(if has_listed { ECHO } else { FIRST_LIST }, fleet.wait_for(is_live)).await;
        if !waited.is_ok_and(|seen| seen.is_ok()) {
            return Err(ApiError::Unavailable("this server has lost its watch of the cluster".to_owned()));
        }
        Ok(fleet)
    }

    /// Rises with each change. `None` until some request has needed the fleet.
    pub fn latest(&self) -> Option<u64> {
        Some(self.fleet.get()?.borrow().latest())
    }

    /// What is written in another namespace could not be followed.
    pub fn check_covers(&self, namespace: &str) -> Result<(), ApiError> {
        match self.namespace.as_deref().filter(|own| *own != namespace) {
            Some(own) => Err(ApiError::Forbidden(format!(
                "this proxy serves only the namespace {own}; for {namespace}, start one with --namespace"
            ))),
            None => Ok(()),
        }
    }

    /// Waits until a write is in the fleet, so that the writer's next read shows it.
    pub async fn catch_up(&self, kind: Kind, written: Option<&str>) {
        let Ok(mut fleet) = self.current(&[kind]).await else { return };
        let _ =
            timeout(ECHO, fleet.wait_for(|fleet| fleet.position(kind) >= Version::parse(written).0)).await;
    }

    fn start(&self) -> watch::Receiver<Fleet> {
        let (updates, mut heard) = mpsc::channel(BATCH);
        for kind in fleet::KINDS {
            let namespace = self.namespace.clone().filter(|_| !matches!(kind, Kind::Node | Kind::Machine));
            let (connection, updates) = (self.connection.clone(), updates.clone());
            let watcher =
                Watcher { kind, namespace, connection, clock: self.clock, updates, relist: Arc::default() };
            tokio::spawn(watcher.run());
        }
        let ((sender, receiver), clock) = (watch::channel(Fleet::default()), self.clock);
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while heard.recv_many(&mut batch, BATCH).await > 0 {
                sender.send_modify(|fleet| {
                    batch.drain(..).for_each(|Heard(kind, news)| fleet.observe(kind, news, clock.moment()));
                });
                sleep(PACE).await;
            }
        });
        receiver
    }
}
