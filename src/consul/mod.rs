//! Mirrors the registrations of some namespaces into Consul, while this replica leads.
//!
//! Each pass reads what Consul holds and writes the difference, so nothing that an earlier pass or
//! another leader did needs remembering. It is a task of its own, and nothing waits for it.

mod client;
mod diff;
mod metrics;
mod retries;
mod wire;

use std::{collections::BTreeSet, time::Duration};

use drover_core::{
    election::Leadership,
    object::Version,
    time::{Moment, doubled},
};
use drover_ops::cluster::connection::{self, Connection};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use tokio::sync::watch;

use self::{
    client::Client,
    diff::{Cluster, Write},
    retries::Retries,
};
pub use self::{client::ClientOptions, metrics::Metrics};
use crate::{
    catalog::{Catalog, QueryScope},
    clock::Clock,
};

/// Few enough that a withdrawal never waits long behind the first copy of a large catalog.
const WRITES_PER_PASS: usize = 256;
const WRITES_IN_FLIGHT: usize = 8;
/// Between passes, so that a burst of changes is read and compared once.
const PAUSE: Duration = Duration::from_millis(200);
const IDENTITY_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Options {
    pub client: ClientOptions,
    pub namespaces: BTreeSet<String>,
    /// `None` for the UID of the namespace `kube-system`, which no other cluster has by mistake.
    pub cluster: Option<String>,
    /// How often Consul is compared when nothing changes here.
    pub interval: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Consul(#[from] client::Error),
    #[error(transparent)]
    AgentOwnsNode(#[from] diff::AgentOwnsNode),
    #[error("cannot read the cluster's identity from the namespace kube-system: {0}")]
    Identity(connection::Error),
}

impl Options {
    /// Finds unusable files at the start. Consul itself may be away.
    pub fn check(&self) -> Result<(), Error> {
        Ok(Client::new(&self.client).map(drop)?)
    }
}

pub struct Mirror {
    pub options: Options,
    pub catalog: watch::Receiver<Catalog>,
    pub leadership: watch::Receiver<Leadership>,
    /// Until when the watches are fresh enough to act on.
    pub fit_until: watch::Receiver<Option<Moment>>,
    pub connection: Connection,
    pub clock: Clock,
    pub metrics: Metrics,
}

impl Mirror {
    pub async fn run(mut self) {
        let mut retries = Retries::new(self.options.interval);
        let mut failures = 0;
        loop {
            if !self.may_write() {
                self.metrics.failing.set(0);
                self.metrics.pending.set(0);
                tokio::time::sleep(PAUSE).await;
                continue;
            }
            let indexes = indexes(&self.catalog.borrow(), &self.options);
            let result = self.pass(&mut retries).await;
            self.metrics.failing.set((result.is_err() || retries.are_all_refused()).into());
            match &result {
                Err(error) if failures == 0 => {
                    tracing::warn!(%error, "cannot mirror to Consul, and will keep trying")
                }
                Ok(_) if failures > 0 => tracing::info!("the Consul mirror works again"),
                _ => {}
            }
            failures = if result.is_ok() { 0 } else { failures + 1 };
            tokio::time::sleep(doubled(PAUSE, failures, self.options.interval)).await;
            if matches!(result, Ok(Progress::Done)) {
                let change = self.catalog.wait_for(|now| self::indexes(now, &self.options) != indexes);
                drop(tokio::time::timeout(retries.until_next_retry(self.clock.moment()), change).await);
            }
        }
    }

    /// Consul has no fence. A write that still arrives late is undone by the next leader's next pass.
    fn may_write(&self) -> bool {
        let now = self.clock.moment();
        self.leadership.borrow().leads_alone_at(now)
            && self.fit_until.borrow().is_some_and(|limit| now < limit)
    }

    async fn pass(&mut self, retries: &mut Retries) -> Result<Progress, Error> {
        let cluster = self.cluster().await?;
        // A client for each pass: it has the files as they are now, and no socket that an outage has killed.
        let client = Client::new(&self.options.client)?;
        let node = cluster.node();
        let stored = client.read(&node).await?;
        let services = {
            let catalog = self.catalog.borrow();
            if indexes(&catalog, &self.options).is_none() {
                return Ok(Progress::More);
            }
            scopes(&self.options).flat_map(|scope| catalog.services().items(scope)).collect::<Vec<_>>()
        };
        let entries =
            services.iter().flat_map(|service| service.value.values()).map(|instance| &instance.entry);
        let writes = cluster.diff(entries, &stored)?;
        self.metrics.pending.set(i64::try_from(writes.len()).unwrap_or(i64::MAX));

        let now = self.clock.moment();
        let mut writes = retries.due(writes, now);
        let progress = if writes.len() > WRITES_PER_PASS { Progress::More } else { Progress::Done };
        writes.truncate(WRITES_PER_PASS);
        for batch in writes.chunks(WRITES_IN_FLIGHT) {
            if !self.may_write() {
                return Ok(Progress::More);
            }
            let results = join_all(batch.iter().map(|write| client.write(&node, write))).await;
            // Every result of the batch is recorded before the first error ends the pass.
            let mut outcome = Ok(());
            for (write, result) in batch.iter().zip(results) {
                outcome = outcome.and(self.record(write, result, retries, now));
            }
            outcome?;
        }
        Ok(progress)
    }

    /// Fails if the pass should end: a refusal concerns one entry, but anything else concerns all.
    fn record(
        &self,
        write: &Write,
        result: Result<(), client::Error>,
        retries: &mut Retries,
        began: Moment,
    ) -> Result<(), Error> {
        let (verb, id) = (write.verb(), write.id());
        let count = |result| self.metrics.writes.with_label_values(&[verb, result]).inc();
        match result {
            Ok(()) => {
                count("ok");
                tracing::debug!(verb, id, "wrote to Consul");
                self.metrics.pending.dec();
                retries.accept(write, began);
            }
            Err(error @ client::Error::Refused(..)) => {
                count("refused");
                if retries.refuse(write, began) {
                    tracing::warn!(verb, id, %error, "Consul refused an entry");
                }
            }
            Err(error) => {
                count("unavailable");
                return Err(error.into());
            }
        }
        Ok(())
    }

    async fn cluster(&mut self) -> Result<Cluster, Error> {
        if let Some(name) = &self.options.cluster {
            return Ok(Cluster(name.clone()));
        }
        let read = |client| async move {
            let uid = Api::<Namespace>::all(client).get("kube-system").await?.metadata.uid;
            uid.ok_or_else(|| connection::Error::Transport("it has no UID".to_owned()))
        };
        let uid = self.connection.call(IDENTITY_DEADLINE, read).await.map_err(Error::Identity)?;
        tracing::info!(cluster = uid, "mirroring to Consul");
        Ok(Cluster(self.options.cluster.insert(uid).clone()))
    }
}

enum Progress {
    Done,
    More,
}

fn scopes(options: &Options) -> impl Iterator<Item = QueryScope<'_>> {
    options.namespaces.iter().map(|namespace| QueryScope { namespace: Some(namespace), name: None })
}

/// `None` until the registrations have been listed, when an empty catalog says nothing.
fn indexes(catalog: &Catalog, options: &Options) -> Option<Vec<Version>> {
    scopes(options).map(|scope| Some(catalog.services().freshness(scope)?.index)).collect()
}
