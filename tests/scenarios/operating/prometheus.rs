//! A real Prometheus on loopback, with the shipped alert rules.

use std::{collections::BTreeSet, fs, net::SocketAddr};

use anyhow::{Result, ensure};
use drover_lab::{Process, eventually};
use serde_json::{Value, json};

use super::{checker, each, text};
use crate::harness::{Cluster, PATIENCE, ROOT};

pub struct Prometheus<'a> {
    cluster: &'a Cluster,
    address: SocketAddr,
    _process: Process,
}

impl<'a> Prometheus<'a> {
    /// Scrapes each of `targets`, and gives its series that `cluster` label.
    pub async fn start(cluster: &'a Cluster, targets: &[(&str, SocketAddr)]) -> Result<Self> {
        let target =
            |(name, address): &(&str, SocketAddr)| json!({"targets": [address], "labels": {"cluster": name}});
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [format!("{ROOT}/deploy/alerts.yaml")],
            "scrape_configs": [{"job_name": "any", "static_configs": Vec::from_iter(targets.iter().map(target))}],
        });
        fs::write(cluster.dir().join("prometheus.yml"), config.to_string())?;
        let (mut command, address) = (cluster.command(checker("prometheus").await?), cluster.free_address());
        command.current_dir(cluster.dir()).arg(format!("--web.listen-address={address}"));
        Ok(Self { cluster, address, _process: cluster.spawn("prometheus", command) })
    }

    async fn ask(&self, path: &str) -> Result<Value> {
        let page = self.cluster.get(self.address, &format!("/api/v1/{path}")).await?;
        ensure!(page.status == 200, "{}", page.body);
        Ok(serde_json::from_str(&page.body)?)
    }

    /// The first series of the answer. An empty answer is an error.
    pub async fn value(&self, query: &str) -> Result<f64> {
        let encoded = String::from_iter(form_urlencoded::byte_serialize(query.as_bytes()));
        let answer = self.ask(&format!("query?query={encoded}")).await?;
        ensure!(each(&answer, "/data/result").next().is_some(), "no series");
        Ok(text(&answer, "/data/result/0/value/1").parse()?)
    }

    /// Waits until the query has an answer, as a comparison does when it holds.
    pub async fn until(&self, query: &str) -> f64 {
        eventually(query, PATIENCE, async || self.value(query).await).await
    }

    /// The alerts of a cluster that are pending or firing, leaving out those that cannot word their summary.
    pub async fn alerts(&self, cluster: &str) -> Result<BTreeSet<String>> {
        let answer = self.ask("alerts").await?;
        let alerts = each(&answer, "/data/alerts").filter(|alert| alert["labels"]["cluster"] == cluster);
        let worded = alerts.filter(|alert| !text(alert, "/annotations/summary").contains("error expanding"));
        Ok(worded.map(|alert| text(alert, "/labels/alertname").to_owned()).collect())
    }

    /// Waits until these, and no others, are the cluster's alerts.
    pub async fn until_alerts(&self, cluster: &str, names: &[&str]) {
        let wanted: BTreeSet<_> = names.iter().map(|name| format!("Drover{name}")).collect();
        eventually(&format!("the alerts are {wanted:?}"), PATIENCE, async || {
            let alerts = self.alerts(cluster).await?;
            ensure!(alerts == wanted, "{alerts:?}");
            Ok(())
        })
        .await;
    }
}
