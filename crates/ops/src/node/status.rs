//! One node, with its resources, allocations and Events.

use std::net::IpAddr;

use drover_api::{Node, quantity::Amount};
use drover_core::{
    object::{CPU, MEMORY, Machine, Usage},
    time::Moment,
    world::PodView,
};
use k8s_openapi::api::core::v1::{self as core, Pod};
use kube::api::ListParams;
use serde::Serialize;

use super::summary::{Related, Summary};
use crate::{
    Session,
    alloc::Alloc,
    event::{self, Event},
    session::Error,
};

#[derive(Debug, Serialize)]
pub struct Detail {
    #[serde(flatten)]
    pub node: Summary,
    pub address: Option<IpAddr>,
    pub taints: Vec<String>,
    pub resources: Vec<Resource>,
    pub allocations: Option<Vec<Alloc>>,
    pub events: Vec<Event>,
}

/// Requests are those of all pods, Drover's or not, as placement counts them.
#[derive(Debug, Serialize)]
pub struct Resource {
    pub name: String,
    pub requested: Option<String>,
    pub allocatable: String,
    pub percent: Option<u8>,
}

pub async fn status(session: &Session, name: &str) -> Result<Detail, Error> {
    let node = session.get::<Node>("", name).await?;
    let pods = session.list(None, &ListParams::default().fields(&format!("spec.nodeName={name}"))).await;
    let pods = session.optional("the pods of all namespaces, so allocations are not shown", pods)?;
    let events = event::about(session, &node).await?;
    let mut related =
        Related::read(session, &ListParams::default().fields(&format!("metadata.name={name}"))).await?;
    let summary = related.summary(&node, session.now());
    Ok(Detail::of(summary, related.machines.remove(name), pods, events))
}

impl Detail {
    fn of(node: Summary, machine: Option<core::Node>, pods: Option<Vec<Pod>>, events: Vec<Event>) -> Self {
        let facts = machine.map(|machine| Machine::new(machine).facts);
        let usage = pods.as_ref().map(|pods| {
            let mut usage = Usage::default();
            for pod in pods {
                let view = PodView::new(pod.clone(), Moment::default());
                if !view.has_ended() {
                    usage.add(&view.needs);
                }
            }
            usage.resources
        });
        let offered = facts
            .iter()
            .flat_map(|facts| facts.allocatable.iter())
            .filter(|(_, amount)| *amount > Amount::default());
        let resources = offered.map(|(name, whole)| {
            let is_bytes = name == MEMORY || name == "ephemeral-storage" || name.starts_with("hugepages-");
            let text = |amount: Amount| {
                if is_bytes { amount.in_whole_mebibytes().as_bytes() } else { amount.to_string() }
            };
            let requested = usage.as_ref().map(|usage| usage.get(name));
            Resource {
                name: name.to_owned(),
                requested: requested.map(text),
                allocatable: text(whole),
                percent: requested.map(|amount| (amount.share_of(whole) * 100.0).round() as u8),
            }
        });
        let mut resources: Vec<_> = resources.collect();
        resources.sort_by_key(|resource| ![CPU, MEMORY].contains(&resource.name.as_str()));
        let allocations = pods.map(|pods| {
            let mut all: Vec<_> =
                pods.iter().filter_map(Alloc::of).map(|alloc| alloc.on(node.phase)).collect();
            all.sort_by_cached_key(Alloc::order);
            all
        });
        let taints = facts.iter().flat_map(|facts| &facts.taints).map(|taint| match &taint.value {
            Some(value) => format!("{}={value}:{}", taint.key, taint.effect),
            None => format!("{}:{}", taint.key, taint.effect),
        });
        let (taints, address) = (taints.collect(), facts.as_ref().and_then(|facts| facts.address));
        Self { node, address, taints, resources, allocations, events }
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;
    use crate::fixtures::{self, pod};

    #[test]
    fn every_live_pod_takes_room_and_only_a_jobs_is_an_allocation() {
        let node = fixtures::node("", "phase: Ready", "type: Ready, status: 'True', reason: r, message: m");
        let machine = yaml("status: {allocatable: {cpu: '1', memory: 1Gi, hugepages-2Mi: '0'}}");
        let mut foreign = pod("other", 0, "cc", "n1", "Running");
        foreign.metadata.owner_references = None;
        let pods = vec![pod("web", 0, "aa", "n1", "Running"), pod("web", 1, "bb", "n1", "Failed"), foreign];
        let detail = Detail::of(Summary::of(&node, false, None), Some(machine), Some(pods), Vec::new());
        let resources: serde_json::Value = yaml(
            "[{name: cpu, requested: 200m, allocatable: '1', percent: 20},
              {name: memory, requested: 64Mi, allocatable: 1Gi, percent: 6}]",
        );
        assert_eq!(serde_json::json!(detail.resources), resources);
        let names: Vec<_> = detail.allocations.iter().flatten().map(|alloc| &alloc.name).collect();
        assert_eq!(names, ["web-0", "web-1"]);
    }
}
