//! `drover node status`.

use std::net::IpAddr;

use drover_api::{Node, quantity::Amount};
use drover_core::{
    object::{CPU, MEMORY, Machine, Usage},
    time::Moment,
    world::PodView,
};
use k8s_openapi::{
    api::core::v1::{self as core, Pod},
    jiff::Timestamp,
};
use kube::api::ListParams;
use serde::Serialize;

use super::view::{self, Summary};
use crate::cli::{
    Error, Exit, Session,
    alloc::view::{self as alloc, Alloc},
    events::{self, Event},
    output::{Line, Output, Page, Table},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The node's name
    node: Option<String>,
    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, session: &Session) -> Result<Exit, Error> {
    let Some(name) = &args.node else {
        let nodes = session.list(None, &ListParams::default()).await?;
        let nodes: Vec<_> = view::read(session, &nodes).await?.into_iter().map(|(it, _)| it).collect();
        args.output.show(&nodes[..], |it| view::table(it, session.now()).into())?;
        args.output.note_if_empty(&nodes, "nodes: the controller makes one for each Kubernetes node", None);
        return Ok(Exit::Success);
    };
    let node = [session.get::<Node>("", name).await?];
    let pods = session.list(None, &ListParams::default().fields(&format!("spec.nodeName={name}"))).await;
    let pods = session.optional("the pods of all namespaces, so allocations are not shown", pods)?;
    let events = events::about(session, &node[0]).await?;
    if let Some((summary, machine)) = view::read(session, &node).await?.pop() {
        args.output.show(&Detail::of(summary, machine, pods, events), |it| it.page(session.now()))?;
    }
    Ok(Exit::Success)
}

#[derive(Debug, Serialize)]
struct Detail {
    #[serde(flatten)]
    node: Summary,
    address: Option<IpAddr>,
    taints: Vec<String>,
    resources: Vec<Resource>,
    allocations: Option<Vec<Alloc>>,
    events: Vec<Event>,
}

/// Requests are those of all pods, Drover's or not, as placement counts them.
#[derive(Debug, Serialize)]
struct Resource {
    name: String,
    requested: Option<String>,
    allocatable: String,
    percent: Option<u8>,
}

impl Detail {
    fn of(node: Summary, machine: Option<core::Node>, pods: Option<Vec<Pod>>, events: Vec<Event>) -> Self {
        let facts = machine.map(|it| Machine::new(it).facts);
        let usage = pods.as_ref().map(|pods| {
            let mut usage = Usage::default();
            let views = pods.iter().map(|pod| PodView::new(pod.clone(), Moment::default()));
            views.filter(|it| !it.has_ended()).for_each(|it| usage.add(&it.needs));
            usage.resources
        });
        let offered =
            facts.iter().flat_map(|it| it.allocatable.iter()).filter(|(_, it)| *it > Amount::default());
        let resources = offered.map(|(name, whole)| {
            let is_bytes = name == MEMORY || name == "ephemeral-storage" || name.starts_with("hugepages-");
            let text =
                |it: Amount| if is_bytes { it.in_whole_mebibytes().as_bytes() } else { it.to_string() };
            let requested = usage.as_ref().map(|it| it.get(name));
            Resource {
                name: name.to_owned(),
                requested: requested.map(text),
                allocatable: text(whole),
                percent: requested.map(|it| (it.share_of(whole) * 100.0).round() as u8),
            }
        });
        let mut resources: Vec<_> = resources.collect();
        resources.sort_by_key(|it| ![CPU, MEMORY].contains(&it.name.as_str()));
        let allocations = pods.map(|pods| {
            let mut all: Vec<_> = pods.iter().filter_map(Alloc::of).map(|it| it.on(node.phase)).collect();
            all.sort_by_cached_key(Alloc::order);
            all
        });
        let taints = facts.iter().flat_map(|it| &it.taints).map(|it| match &it.value {
            Some(value) => format!("{}={value}:{}", it.key, it.effect),
            None => format!("{}:{}", it.key, it.effect),
        });
        let (taints, address) = (taints.collect(), facts.as_ref().and_then(|it| it.address));
        Self { node, address, taints, resources, allocations, events }
    }

    fn page(&self, now: Timestamp) -> Page {
        let (it, spec) = (&self.node, &self.node.spec);
        let after = |text: &Option<String>| text.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
        let mut fields = vec![
            ("Name", Line::plain(&it.name)),
            ("Status", it.phase_line().and(after(&it.message))),
            ("Heartbeat", it.heartbeat_line(now)),
            ("Scheduling", it.scheduling.line().and(after(&it.drain_message))),
            ("Address", Line::or_dash(self.address)),
            ("Datacenter", Line::plain(&spec.datacenter)),
            ("Pool", Line::plain(&spec.pool)),
            ("Class", Line::or_dash(spec.class.as_ref())),
            ("Taints", Line::list(&self.taints)),
        ];
        fields.extend(spec.force_down.then(|| ("Forced down", "until its lease is renewed".into())));
        if !spec.host_networks.is_empty() {
            let networks = spec.host_networks.iter().map(|(name, address)| format!("{name}={address}"));
            fields.push(("Host networks", Line::list(networks)));
        }
        let mut resources = Table::new(["NAME", "REQUESTED", "ALLOCATABLE", "SHARE"]);
        for it in &self.resources {
            resources.row([
                Line::plain(&it.name),
                Line::or_dash(it.requested.as_ref()),
                Line::plain(&it.allocatable),
                Line::or_dash(it.percent.map(|it| format!("{it}%"))),
            ]);
        }
        let (mut page, mut meta) = (Page::default(), Page::default());
        meta.fields(spec.meta.iter().map(|(key, value)| (key.as_str(), value.into())));
        page.fields(fields).section("Meta", meta).section("Resources", resources);
        page.section("Allocations", alloc::table(self.allocations.as_deref().unwrap_or_default(), now, true));
        page.section("Events", events::table(&self.events, now));
        page
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;
    use crate::cli::alloc::fixtures::pod;

    #[test]
    fn every_live_pod_takes_room_and_only_a_jobs_is_an_allocation() {
        let node = view::fixture("", "phase: Ready", "type: Ready, status: 'True', reason: r, message: m");
        let machine = yaml("status: {allocatable: {cpu: '1', memory: 1Gi, hugepages-2Mi: '0'}}");
        let mut foreign = pod("other", 0, "cc", "n1", "Running");
        foreign.metadata.owner_references = None;
        let pods = vec![pod("web", 0, "aa", "n1", "Running"), pod("web", 1, "bb", "n1", "Failed"), foreign];
        let detail = Detail::of(Summary::of(&node, None, None), Some(machine), Some(pods), Vec::new());
        let text = detail.page(Timestamp::UNIX_EPOCH).words().join("\n");
        assert!(text.contains("cpu 200m 1 20%\nmemory 64Mi 1Gi 6%\n\n"), "{text}");
        assert!(text.contains("shop aa web-0 web app n1 Running") && !text.contains("other"), "{text}");
    }
}
