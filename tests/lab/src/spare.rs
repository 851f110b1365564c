//! Passes an API server on from one lab to the next, since starting one costs more than most scenarios do.
//!
//! The next lab must not be able to tell. So a server is passed on only if its last lab did no more than add
//! plain objects, and those are removed first. Any other is stopped.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::{env, thread};

use anyhow::{Result, bail, ensure};

use crate::api_server::ApiServer;
use crate::etcd::Keys;
use crate::site::{Janitor, KEEP_LOGS, Site};
use crate::wait::{retry, secs};
use crate::{Builder, Tools};

/// An idle server takes as much processor time in two minutes as a new one takes to start.
const MOST_SPARES: usize = 2;

/// Built-in kinds, by their directories in etcd, that leave no trace in the API server once they are gone.
/// Quotas and admission policies, for example, stay in force in its caches for a while.
const PLAIN_KINDS: &[&str] = &[
    "configmaps",
    "controllerrevisions",
    "endpointslices",
    "events",
    "ipaddresses",
    "leases",
    "minions",
    "pods",
    "secrets",
    "serviceaccounts",
    "services",
];

/// The API server renews this for as long as it runs.
const OWN_LEASE: &str = "leases/kube-system/apiserver-";

/// Never dropped. The janitors clear what it holds when the process ends.
static SPARES: Mutex<VecDeque<Spare>> = Mutex::new(VecDeque::new());

/// An API server on a site of its own.
struct Spare {
    janitor: Janitor,
    server: Arc<ApiServer>,
    definitions: Option<PathBuf>,
    /// What was stored before any lab used it.
    pristine: Keys,
}

/// One lab's use of a server. Dropping it passes the server on, or in a panic prints its logs and stops it.
pub(crate) struct Loan(Option<Spare>);

impl Loan {
    /// Whether the lab wants a plain server on the host's network, whose logs nobody means to keep.
    pub fn suits(options: &Builder) -> bool {
        let has_components = options.controller_manager || options.scheduler;
        let is_special = options.isolated || has_components || !options.api_server_flags.is_empty();
        options.frugal && !is_special && env::var_os(KEEP_LOGS).is_none()
    }

    pub async fn take(tools: &Tools, options: &Builder) -> Result<(Arc<ApiServer>, Self)> {
        let spare = loop {
            match Spare::oldest_for(options) {
                Some(spare) if spare.server.is_running() && spare.clear().await? => break spare,
                Some(_) => {}
                None => break Spare::start(tools.clone(), options).await?,
            }
        };
        Ok((spare.server.clone(), Self(Some(spare))))
    }

    pub fn print_logs(&self) {
        self.0.iter().for_each(|spare| spare.janitor.print_logs());
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let Some(spare) = self.0.take().filter(|_| !thread::panicking()) else { return };
        let mut spares = SPARES.lock().unwrap();
        spares.push_back(spare);
        let surplus = (spares.len() > MOST_SPARES).then(|| spares.pop_front());
        // Stopping a server takes a moment, which other labs need not wait for.
        drop((spares, surplus));
    }
}

impl Spare {
    fn oldest_for(options: &Builder) -> Option<Self> {
        let mut spares = SPARES.lock().unwrap();
        let place = spares.iter().position(|spare| spare.definitions == options.definitions)?;
        spares.remove(place)
    }

    async fn start(tools: Tools, options: &Builder) -> Result<Self> {
        let (site, janitor) = Site::open(tools, false).await?;
        let server = ApiServer::start(Arc::new(site), options).await.inspect_err(|_| janitor.print_logs())?;
        let mut last = Keys::new();
        let pristine = retry("the API server has written its own objects", secs(60), async || {
            let now = stored(&server).await?;
            ensure!(std::mem::replace(&mut last, now.clone()) == now, "they are changing");
            Ok(now)
        })
        .await?;
        Ok(Self { janitor, server: Arc::new(server), definitions: options.definitions.clone(), pristine })
    }

    /// Removes what the last lab added. False if that would not make the server as good as new.
    async fn clear(&self) -> Result<bool> {
        // It ends on a look that finds nothing, since the last lab may have had a write in flight.
        retry("the last lab's objects are gone", secs(60), async || {
            let now = stored(&self.server).await?;
            let Some(added) = plain_additions(&self.pristine, &now) else { return Ok(false) };
            if added.is_empty() {
                return Ok(true);
            }
            self.server.etcd.remove(&added).await?;
            bail!("{added:?}")
        })
        .await
    }
}

async fn stored(server: &ApiServer) -> Result<Keys> {
    let mut keys = server.etcd.keys().await?;
    keys.retain(|key, _| !key.starts_with(OWN_LEASE));
    Ok(keys)
}

/// The keys that are new, if nothing else has changed and each is a custom resource or of a plain kind.
fn plain_additions<'a>(pristine: &Keys, now: &'a Keys) -> Option<Vec<&'a str>> {
    let is_plain = |key: &&str| {
        let directory = key.split('/').next().unwrap_or_default();
        PLAIN_KINDS.contains(&directory) || (directory.contains('.') && !directory.ends_with(".k8s.io"))
    };
    let added: Vec<_> = now.keys().filter(|key| !pristine.contains_key(*key)).map(String::as_str).collect();
    let is_intact = pristine.iter().all(|(key, revision)| now.get(key) == Some(revision));
    (is_intact && added.iter().all(is_plain)).then_some(added)
}
