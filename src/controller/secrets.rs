//! Runs one watch of Secrets for each namespace that needs them, and none for any other.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use drover_core::{
    object::{Kind, Namespace},
    observe::cache::Update,
};
use drover_ops::cluster::connection::Connection;
use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinError, JoinSet},
};

use crate::{clock::Clock, watcher::Watcher};

pub struct SecretWatches {
    connection: Arc<Connection>,
    clock: Clock,
    updates: mpsc::Sender<Update>,
    running: BTreeMap<Namespace, AbortHandle>,
    tasks: JoinSet<()>,
}

impl SecretWatches {
    pub fn new(connection: Arc<Connection>, clock: Clock, updates: mpsc::Sender<Update>) -> Self {
        Self { connection, clock, updates, running: BTreeMap::new(), tasks: JoinSet::new() }
    }

    pub fn watch_only(&mut self, namespaces: BTreeSet<Namespace>) {
        for (_, task) in self.running.extract_if(.., |namespace, _| !namespaces.contains(namespace)) {
            task.abort();
        }
        for namespace in namespaces {
            self.running.entry(namespace.clone()).or_insert_with(|| {
                let (connection, updates) = (self.connection.clone(), self.updates.clone());
                let (kind, namespace, clock) = (Kind::Secret, Some(namespace), self.clock);
                self.tasks.spawn(
                    Watcher { kind, namespace, connection, clock, updates, relist: Arc::default() }.run(),
                )
            });
        }
    }

    /// Returns when a watch has panicked.
    pub async fn failure(&mut self) -> JoinError {
        loop {
            match self.tasks.join_next().await {
                Some(Err(error)) if error.is_panic() => return error,
                Some(_) => {}
                None => std::future::pending().await,
            }
        }
    }
}
