//! Registers a simulated node, and renews its Lease.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1::Node},
    apimachinery::pkg::apis::meta::v1::{MicroTime, Time},
    jiff::Timestamp,
};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::{Machine, RETRY};

const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

pub(super) struct Heart {
    machine: Arc<Machine>,
    /// The boot in which the node last registered. As with a kubelet, a deleted Node stays deleted until the next.
    registered: Option<u32>,
    uid: String,
    /// The Lease as last written, which saves a read.
    lease: Option<Lease>,
    /// A renewal was missed, so Kubernetes may have marked the node's conditions Unknown.
    lapsed: bool,
    /// What the node's `Ready` condition was last told.
    is_ready: bool,
}

impl Heart {
    /// Registers the node, and gives it its first Lease.
    pub async fn start(machine: Arc<Machine>) -> Result<Self> {
        let mut heart = Self {
            machine,
            registered: None,
            uid: String::new(),
            lease: None,
            lapsed: false,
            is_ready: true,
        };
        heart.report().await?;
        Ok(heart)
    }

    pub async fn beat(mut self) {
        let period = Duration::from_secs(self.machine.lease_seconds.into()) / 4;
        // Nodes that joined together still renew at different moments, as real ones do.
        let phase = (f64::from(self.machine.address.port()) * 0.618).fract();
        let mut next = Instant::now() + period.mul_f64(1.0 - phase / 2.0);
        loop {
            tokio::select! {
                () = sleep_until(next) => {}
                () = self.machine.reconnected.notified() => {}
            }
            let began = Instant::now();
            self.lapsed = self.report().await.is_err();
            next = began + if self.lapsed { RETRY.min(period) } else { period };
        }
    }

    async fn report(&mut self) -> Result<()> {
        let boot = self.machine.state().boots;
        if self.registered != Some(boot) {
            self.lapsed |= !self.register().await?;
            self.registered = Some(boot);
        }
        self.renew().await?;
        let is_ready = !self.machine.state().runtime_stopped;
        let has_changed = std::mem::replace(&mut self.is_ready, is_ready) != is_ready;
        if self.lapsed || has_changed {
            self.post_status().await?;
        }
        Ok(())
    }

    /// Returns whether the Node had to be created.
    async fn register(&mut self) -> Result<bool> {
        let Machine { spec, client, .. } = &*self.machine;
        let nodes = Api::<Node>::all(client.clone());
        let existing = self.machine.send(nodes.get_opt(&spec.name)).await?;
        if let Some(node) = existing {
            self.uid = node.uid().unwrap_or_default();
            return Ok(false);
        }
        let mut labels = spec.labels.clone();
        // A label's value is shorter than a node's name can be.
        let hostname = format!("{:.63}", spec.name);
        let hostname = hostname.trim_end_matches(['.', '-']);
        for (key, value) in [("hostname", hostname), ("os", "linux"), ("arch", ARCHITECTURE)] {
            labels.entry(format!("kubernetes.io/{key}")).or_insert_with(|| value.to_owned());
        }
        let node = serde_json::from_value(json!({
            "metadata": {"name": spec.name, "labels": labels},
            "spec": {"taints": spec.taints},
            "status": self.status(),
        }))?;
        self.uid =
            self.machine.send(nodes.create(&PostParams::default(), &node)).await?.uid().unwrap_or_default();
        Ok(true)
    }

    async fn renew(&mut self) -> Result<()> {
        let name = &self.machine.spec.name;
        let leases = Api::<Lease>::namespaced(self.machine.client.clone(), "kube-node-lease");
        let known = match self.lease.take() {
            Some(lease) => Some(lease),
            None => self.machine.send(leases.get_opt(name)).await?,
        };
        let now = MicroTime(Timestamp::now() + self.machine.state().clock_offset);
        let lease = serde_json::from_value(json!({
            "metadata": {
                "name": name,
                "resourceVersion": known.as_ref().and_then(Lease::resource_version),
                "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": self.uid}],
            },
            "spec": {"holderIdentity": name, "leaseDurationSeconds": self.machine.lease_seconds, "renewTime": now},
        }))?;
        let params = PostParams::default();
        self.lease = Some(match known {
            Some(_) => self.machine.send(leases.replace(name, &params, &lease)).await?,
            None => self.machine.send(leases.create(&params, &lease)).await?,
        });
        Ok(())
    }

    async fn post_status(&self) -> Result<()> {
        let nodes = Api::<Node>::all(self.machine.client.clone());
        let patch = Patch::Merge(json!({"status": self.status()}));
        let post = async {
            match nodes.patch_status(&self.machine.spec.name, &PatchParams::default(), &patch).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
                other => other.map(drop),
            }
        };
        self.machine.send(post).await
    }

    fn status(&self) -> Value {
        let Machine { spec, address, .. } = &*self.machine;
        let now = Time(Timestamp::now());
        let conditions = [
            ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
            ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
            ("PIDPressure", "False", "KubeletHasSufficientPID"),
            if self.is_ready { ("Ready", "True", "KubeletReady") } else { ("Ready", "False", "KubeletNotReady") },
        ]
        .map(|(kind, status, reason)| {
            json!({"type": kind, "status": status, "reason": reason, "lastHeartbeatTime": now, "lastTransitionTime": now})
        });
        json!({
            "capacity": spec.allocatable,
            "allocatable": spec.allocatable,
            "conditions": conditions,
            "addresses": [{"type": "InternalIP", "address": address.ip()}, {"type": "Hostname", "address": spec.name}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": address.port()}},
            "nodeInfo": {
                "architecture": ARCHITECTURE,
                "operatingSystem": "linux",
                "osImage": "Simulated",
                "kubeletVersion": "v1.34.3",
                "bootID": format!("boot-{}", self.machine.state().boots),
            },
        })
    }
}
