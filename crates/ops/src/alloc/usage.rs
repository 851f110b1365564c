//! What an allocation's tasks use: from the metrics API where there is one, or else from the kubelet.

use std::collections::BTreeMap;

use drover_api::quantity::Amount;
use drover_core::object::{CPU, MEMORY};
use http::Request;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{AllocPod, Error, kubelet::Kubelet};
use crate::{Session, session};

/// CPU and memory as Kubernetes quantities, such as `250m` and `64Mi`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Amounts {
    pub cpu: Option<String>,
    pub memory: Option<String>,
}

impl Amounts {
    pub(super) fn of(quantities: Option<&BTreeMap<String, Quantity>>) -> Self {
        let get = |name| Some(quantities?.get(name)?.0.clone());
        Self { cpu: get(CPU), memory: get(MEMORY) }
    }

    /// Measurements come in nanocores and bytes.
    fn rounded(self) -> Self {
        let parse = |text: Option<String>| text?.parse::<Amount>().ok();
        Self {
            cpu: parse(self.cpu).map(|amount| amount.to_string()),
            memory: parse(self.memory).map(|amount| amount.in_whole_mebibytes().as_bytes()),
        }
    }
}

/// By task.
pub type Usage = BTreeMap<String, Amounts>;

/// The error says why nothing is known.
pub async fn read(session: &Session, found: &AllocPod) -> Result<Usage, Error> {
    let kubelet = Kubelet::of(session, &found.alloc).await?;
    let (namespace, name) = (&found.alloc.namespace, &found.alloc.name);
    // A metrics server that is installed and broken is as slow to fail as a dead node.
    let metrics = get(session, format!("/apis/metrics.k8s.io/v1beta1/namespaces/{namespace}/pods/{name}"));
    if let Ok(Ok(metrics)) = tokio::time::timeout(session.deadline() / 4, metrics).await {
        return Ok(from_metrics(metrics));
    }
    let path = format!("/api/v1/nodes/{}/proxy/stats/summary?only_cpu_and_memory=true", kubelet.node);
    let summary = kubelet.ask(get(session, path)).await.map_err(|error| match error {
        Error::Session(cause) if cause.is_forbidden() => Error::UsageForbidden,
        Error::Session(cause @ session::Error::Api(_)) => {
            Error::UsageRefused { node: kubelet.node.to_owned(), cause }
        }
        error => error,
    })?;
    let usage = from_summary(summary, found.pod.metadata.uid.as_deref().unwrap_or_default());
    if usage.is_empty() { Err(Error::Unmeasured) } else { Ok(usage) }
}

async fn get<T: DeserializeOwned>(session: &Session, path: String) -> Result<T, session::Error> {
    session.send(Request::get(path).body(Vec::new())?).await
}

#[derive(Deserialize)]
struct PodMetrics {
    containers: Vec<ContainerMetrics>,
}

#[derive(Deserialize)]
struct ContainerMetrics {
    name: String,
    usage: BTreeMap<String, Quantity>,
}

fn from_metrics(metrics: PodMetrics) -> Usage {
    metrics.containers.into_iter().map(|task| (task.name, Amounts::of(Some(&task.usage)).rounded())).collect()
}

#[derive(Deserialize)]
struct Summary {
    pods: Option<Vec<PodStats>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodStats {
    pod_ref: PodRef,
    containers: Option<Vec<ContainerStats>>,
}

#[derive(Deserialize)]
struct PodRef {
    uid: String,
}

#[derive(Deserialize)]
struct ContainerStats {
    name: String,
    cpu: Option<Stats>,
    memory: Option<Stats>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stats {
    usage_nano_cores: Option<u64>,
    working_set_bytes: Option<u64>,
}

fn from_summary(summary: Summary, uid: &str) -> Usage {
    let pods = summary.pods.into_iter().flatten().filter(|pod| pod.pod_ref.uid == uid);
    let tasks = pods.flat_map(|pod| pod.containers.into_iter().flatten()).map(|task| {
        let cpu = task.cpu.and_then(|stats| stats.usage_nano_cores).map(|cores| format!("{cores}n"));
        let memory = task.memory.and_then(|stats| stats.working_set_bytes).map(|bytes| bytes.to_string());
        (task.name, Amounts { cpu, memory }.rounded())
    });
    tasks.collect()
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;
    use crate::{
        alloc::Alloc,
        fixtures::{pod, session_with},
    };

    #[tokio::test]
    async fn the_metrics_api_spares_the_kubelet() {
        let session = session_with(|uri| match uri {
            "/apis/drover.dev/v1alpha1/nodes/n1" => "{metadata: {}, spec: {}}",
            "/apis/metrics.k8s.io/v1beta1/namespaces/shop/pods/web-0" => {
                "containers: [{name: main, usage: {cpu: 5m}}]"
            }
            other => panic!("{other}"),
        });
        let pod = pod("web", 0, "aa", "n1", "Running");
        let found = AllocPod { alloc: Alloc::of(&pod).unwrap(), pod };
        assert_eq!(read(&session.await, &found).await.unwrap()["main"].cpu.as_deref(), Some("5m"));
    }

    #[test]
    fn both_sources_give_the_same_figures() {
        let metrics = from_metrics(yaml("containers: [{name: a, usage: {cpu: 12400000n, memory: 5300Ki}}]"));
        let summary = yaml(
            "pods:
  - {podRef: {uid: other}, containers: [{name: b}]}
  - podRef: {uid: ours}
    containers: [{name: a, cpu: {usageNanoCores: 12400000}, memory: {workingSetBytes: 5427200}}]",
        );
        assert_eq!(metrics["a"], Amounts { cpu: Some("13m".into()), memory: Some("5Mi".into()) });
        assert_eq!(from_summary(summary, "ours"), metrics);
    }
}
