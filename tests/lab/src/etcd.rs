//! Runs etcd, and reads, writes and removes keys in it behind the API server's back.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Builder, process::Process, site::Site};

/// All of Kubernetes' keys start with this.
const ROOT: &str = "/registry/";
/// The first key that sorts after them.
const PAST_ROOT: &str = "/registry0";

/// etcd's limit on the operations in one transaction.
const TRANSACTION_SIZE: usize = 128;

/// Each stored object's key, such as `pods/default/web`, and the revision of its last change.
pub(crate) type Keys = BTreeMap<String, u64>;

pub(crate) struct Etcd {
    site: Arc<Site>,
    pub address: SocketAddr,
    _process: Process,
}

impl Etcd {
    pub fn start(site: Arc<Site>, options: &Builder) -> Result<Self> {
        // The API server's caches learn from these notices that they are up to date, which Kubernetes' own
        // components wait for. Frequent ones double the processor time of an idle lab.
        let notices = if options.controller_manager || options.scheduler { "1s" } else { "5s" };
        let (address, peers) = (site.network.free_address()?, site.network.free_address()?);
        let mut command = site.command(site.tools.path("etcd"));
        command.arg("--data-dir").arg(site.dir.join("etcd")).args([
            &format!("--listen-client-urls=http://{address}"),
            &format!("--advertise-client-urls=http://{address}"),
            &format!("--listen-peer-urls=http://{peers}"),
            &format!("--initial-advertise-peer-urls=http://{peers}"),
            &format!("--initial-cluster=default=http://{peers}"),
            "--unsafe-no-fsync",
            // A lone member still waits out an election before it serves.
            "--heartbeat-interval=40",
            "--election-timeout=200",
            &format!("--experimental-watch-progress-notify-interval={notices}"),
        ]);
        command.envs(options.go_limits());
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        Ok(Self { _process: site.spawn("cluster-etcd", command)?, site, address })
    }

    pub async fn keys(&self) -> Result<Keys> {
        #[derive(Deserialize)]
        struct Range {
            kvs: Vec<Entry>,
        }
        #[derive(Deserialize)]
        struct Entry {
            key: String,
            mod_revision: String,
        }

        let (start, end) = (BASE64_STANDARD.encode(ROOT), BASE64_STANDARD.encode(PAST_ROOT));
        let answer = self.call("range", json!({"key": start, "range_end": end, "keys_only": true})).await?;
        let decode = |entry: Entry| {
            let key = String::from_utf8(BASE64_STANDARD.decode(entry.key)?)?;
            Ok((key[ROOT.len()..].to_owned(), entry.mod_revision.parse()?))
        };
        serde_json::from_str::<Range>(&answer)?.kvs.into_iter().map(decode).collect()
    }

    /// No finalizer or grace period holds these up. The API server's caches see each as a deletion.
    pub async fn remove(&self, keys: &[&String]) -> Result<()> {
        let removal =
            |key| json!({"request_delete_range": {"key": BASE64_STANDARD.encode(format!("{ROOT}{key}"))}});
        for batch in keys.chunks(TRANSACTION_SIZE) {
            self.call("txn", json!({"success": batch.iter().map(removal).collect::<Vec<_>>()})).await?;
        }
        Ok(())
    }

    /// The API server reads JSON under any key, whatever it would have written there itself.
    pub async fn put(&self, key: &str, object: &Value) -> Result<()> {
        let [key, value] =
            [format!("{ROOT}{key}"), object.to_string()].map(|text| BASE64_STANDARD.encode(text));
        self.call("put", json!({"key": key, "value": value})).await.map(drop)
    }

    async fn call(&self, method: &str, request: Value) -> Result<String> {
        let page = self.site.network.post(self.address, &format!("/v3/kv/{method}"), &request).await?;
        ensure!(page.status == 200, "etcd answered {method} with {}: {}", page.status, page.body);
        Ok(page.body)
    }
}
