//! Passes an API server on from one lab to the next, since starting one costs more than most scenarios do.
//!
//! The next lab must not be able to tell. So it takes a server only if the last lab wrote nothing but plain
//! objects of its own, and removes those first. It stops any other that it finds.

use std::{
    collections::VecDeque,
    path::PathBuf,
    sync::{Arc, Mutex},
    thread,
};

use anyhow::{Result, bail, ensure};

use crate::{
    Builder, Mark, Tools, Write,
    api_server::ApiServer,
    etcd::Keys,
    site::{Janitor, Site},
    wait::{retry, secs},
};

/// An idle server takes as much processor time in two minutes as a new one takes to start.
const MOST_SPARES: usize = 2;

/// Built-in resources that leave no trace in the API server once they are gone. Custom ones leave none
/// either. Quotas and admission policies, for example, stay in force in its caches for a while.
const PLAIN_RESOURCES: &[&str] = &[
    "configmaps",
    "controllerrevisions",
    "endpointslices",
    "events",
    "leases",
    "nodes",
    "pods",
    "secrets",
    "selfsubjectaccessreviews",
    "serviceaccounts",
    "services",
    "subjectaccessreviews",
    "tokenreviews",
];

/// The API server renews this for as long as it runs.
const OWN_LEASE: &str = "leases/kube-system/apiserver-";

/// Never dropped. The janitors clear what it holds when the process ends.
static SPARES: Mutex<VecDeque<Spare>> = Mutex::new(VecDeque::new());

/// An API server on a site of its own.
struct Spare {
    janitor: Janitor,
    server: Arc<ApiServer>,
    /// A restart changes it.
    pid: Option<u32>,
    definitions: Option<PathBuf>,
    /// What was stored before any lab used it.
    pristine: Keys,
}

/// One lab's use of a server. Dropping it offers the server to the next lab, or in a panic stops it.
pub(crate) struct Loan(Option<Spare>);

impl Loan {
    /// Whether the lab is frugal, and wants only a plain server on the host's network.
    pub fn suits(options: &Builder) -> bool {
        let has_components = options.controller_manager || options.scheduler;
        options.frugal && !options.isolated && !has_components && options.api_server_flags.is_empty()
    }

    /// The server's logs start afresh, among those of `site`.
    pub async fn take(site: &Site, options: &Builder) -> Result<(Arc<ApiServer>, Self)> {
        let mut spare = loop {
            match Spare::oldest_for(options) {
                Some(spare) if spare.clear().await => break spare,
                Some(_) => {}
                None => break Spare::start(site.tools.clone(), options).await?,
            }
        };
        spare.janitor.hand_logs_to(site)?;
        Ok((spare.server.clone(), Self(Some(spare))))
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
        let starting = async {
            let server = ApiServer::start(Arc::new(site), options).await?;
            let mut last = Keys::new();
            retry("the API server has written its own objects", secs(60), async || {
                let before = std::mem::replace(&mut last, stored(&server).await?);
                ensure!(before == last, "they are changing");
                Ok(())
            })
            .await?;
            anyhow::Ok((Arc::new(server), last))
        };
        let (server, pristine) = starting.await.inspect_err(|_| janitor.print_logs())?;
        let definitions = options.definitions.clone();
        Ok(Self { janitor, pid: server.pid(), server, definitions, pristine })
    }

    /// Removes what the last lab added. False if that does not make the server as good as new.
    async fn clear(&self) -> bool {
        // It ends on a look that finds nothing, since the last lab may have had a write in flight.
        let cleared = retry("the last lab's objects are gone", secs(10), async || {
            let now = stored(&self.server).await?;
            if !self.is_unharmed(&now)? {
                return Ok(false);
            }
            let added: Vec<_> = now.keys().filter(|key| !self.pristine.contains_key(*key)).collect();
            if added.is_empty() {
                return Ok(true);
            }
            self.server.etcd.remove(&added).await?;
            bail!("{added:?}")
        });
        cleared.await.unwrap_or(false)
    }

    /// The audit log, unlike etcd, also shows what was created and deleted again.
    fn is_unharmed(&self, now: &Keys) -> Result<bool> {
        let writes = self.server.audit.writes(Mark::default())?;
        Ok(self.server.pid() == self.pid
            && self.pristine.iter().all(|(key, revision)| now.get(key) == Some(revision))
            && writes.iter().all(is_plain))
    }
}

async fn stored(server: &ApiServer) -> Result<Keys> {
    let mut keys = server.etcd.keys().await?;
    keys.retain(|key, _| !key.starts_with(OWN_LEASE));
    Ok(keys)
}

fn is_plain(write: &Write) -> bool {
    let is_custom = write.group.contains('.') && !write.group.ends_with(".k8s.io");
    is_custom || PLAIN_RESOURCES.contains(&&*write.resource)
}
