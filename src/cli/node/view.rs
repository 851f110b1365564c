//! A node in one row: whether it is alive, when it was last heard, and whether it takes work.

use std::collections::BTreeMap;

use drover_api::{Node, NodePhase, NodeSpec};
use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1 as core},
    apimachinery::pkg::apis::meta::v1::Condition,
    jiff::Timestamp,
};
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;

use crate::cli::{
    Error, Session,
    heartbeat::Heartbeat,
    output::{Line, Table, Tone, ago},
};

const LEASE_NAMESPACE: &str = "kube-node-lease";

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub name: String,
    pub phase: Option<NodePhase>,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub last_heartbeat: Option<Heartbeat>,
    pub scheduling: Scheduling,
    /// How the drain stands, while there is one.
    pub drain_message: Option<String>,
    pub confirmed_dead: bool,
    #[serde(flatten)]
    pub spec: NodeSpec,
}

/// What an operator has said about new work, the strongest word first.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
pub enum Scheduling {
    Drained,
    Draining,
    Ineligible,
    Cordoned,
    Eligible,
}

impl Scheduling {
    pub fn line(self) -> Line {
        Line::toned(if self == Self::Eligible { Tone::Plain } else { Tone::Warn }, format!("{self:?}"))
    }
}

/// The nodes, or the one of this name, each with its Kubernetes node if the user may read that.
pub async fn read(session: &Session, nodes: &[Node]) -> Result<Vec<(Summary, Option<core::Node>)>, Error> {
    let filter = match nodes {
        [only] => ListParams::default().fields(&format!("metadata.name={}", only.name_any())),
        _ => ListParams::default(),
    };
    let machines = session.list::<core::Node>(None, &filter).await;
    let mut machines = by_name(session.optional("Kubernetes nodes, so cordons are not shown", machines)?);
    // Last, so that the time spent on the rest does not age the heartbeats.
    let leases = session.list::<Lease>(Some(LEASE_NAMESPACE), &filter).await;
    let leases = by_name(session.optional("the nodes' Leases, so heartbeats are not shown", leases)?);
    let now = session.now();
    let read = nodes.iter().map(|node| {
        let (machine, lease) = (machines.remove(&node.name_any()), leases.get(&node.name_any()));
        (Summary::of(node, machine.as_ref(), lease.and_then(|it| Heartbeat::of(it, now))), machine)
    });
    Ok(read.collect())
}

fn by_name<K: ResourceExt>(objects: Option<Vec<K>>) -> BTreeMap<String, K> {
    objects.into_iter().flatten().map(|it| (it.name_any(), it)).collect()
}

pub fn condition<'a>(node: &'a Node, type_: &str) -> Option<&'a Condition> {
    node.status.as_ref()?.conditions.iter().find(|it| it.type_ == type_)
}

/// Whether the status describes the present spec.
pub fn is_observed(node: &Node) -> bool {
    node.status.as_ref().map(|it| it.observed_generation) >= node.metadata.generation
}

impl Summary {
    pub fn of(node: &Node, machine: Option<&core::Node>, last_heartbeat: Option<Heartbeat>) -> Self {
        let ready = condition(node, "Ready");
        let drained = condition(node, "Drained").filter(|_| node.spec.drain.is_some() && is_observed(node));
        let scheduling = match &node.spec.drain {
            Some(_) if drained.is_some_and(|it| it.status == "True") => Scheduling::Drained,
            Some(_) => Scheduling::Draining,
            None if !node.spec.eligible => Scheduling::Ineligible,
            None if machine.and_then(|it| it.spec.as_ref()?.unschedulable) == Some(true) => {
                Scheduling::Cordoned
            }
            None => Scheduling::Eligible,
        };
        Self {
            name: node.name_any(),
            phase: node.status.as_ref().and_then(|it| it.phase),
            reason: ready.map(|it| it.reason.clone()),
            message: ready.map(|it| it.message.clone()),
            last_heartbeat,
            scheduling,
            drain_message: drained.map(|it| it.message.clone()),
            confirmed_dead: node.status.as_ref().is_some_and(|it| it.confirmed_dead),
            spec: node.spec.clone(),
        }
    }

    pub fn phase_line(&self) -> Line {
        match self.phase {
            Some(phase @ NodePhase::Ready) => Line::toned(Tone::Good, phase),
            Some(phase @ NodePhase::Suspect) => Line::toned(Tone::Warn, phase),
            Some(phase @ NodePhase::Down) => Line::toned(Tone::Bad, phase),
            None => Line::toned(Tone::Warn, "Unknown"),
        }
    }

    pub fn heartbeat_line(&self, now: Timestamp) -> Line {
        Line::or_dash(self.last_heartbeat.map(|it| ago(now, it.time)))
    }
}

pub fn table(nodes: &[Summary], now: Timestamp) -> Table {
    let mut table =
        Table::new(["NAME", "STATUS", "HEARTBEAT", "SCHEDULING", "DATACENTER", "POOL", "CLASS", "REASON"]);
    for it in nodes {
        table.row([
            Line::plain(&it.name),
            it.phase_line(),
            it.heartbeat_line(now),
            it.scheduling.line(),
            Line::plain(&it.spec.datacenter),
            Line::plain(&it.spec.pool),
            Line::or_dash(it.spec.class.as_ref()),
            Line::or_dash(it.reason.as_ref()),
        ]);
    }
    table
}

/// The Node `n1` at generation 2, with these fields in its spec and status, and one condition.
#[cfg(test)]
pub fn fixture(spec: &str, status: &str, condition: &str) -> Node {
    let condition = format!("{{lastTransitionTime: '1970-01-01T00:00:00Z', {condition}}}");
    drover_testkit::yaml(&format!(
        "{{metadata: {{name: n1, generation: 2}}, spec: {{{spec}}}, status: {{conditions: [{condition}], {status}}}}}"
    ))
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;
    use crate::cli::output::Page;

    #[test]
    fn a_row_has_the_verdict_and_the_age_of_the_heartbeat() {
        let node =
            fixture("", "phase: Down", "type: Ready, status: 'False', reason: HostUnreachable, message: m");
        let heartbeat = Heartbeat { time: Timestamp::UNIX_EPOCH, age_seconds: 42 };
        let rows = [Summary::of(&node, None, Some(heartbeat))];
        let page = Page::from(table(&rows, Timestamp::from_second(42).unwrap()));
        assert_eq!(page.words()[1], "n1 Down 42s ago Eligible dc1 default - HostUnreachable");
    }

    #[test]
    fn scheduling_shows_the_strongest_word_and_no_stale_one() {
        let cordoned: core::Node = yaml("spec: {unschedulable: true}");
        let drained = "type: Drained, status: 'True', reason: Drained, message: m";
        for (spec, seen, expected) in [
            ("", 2, Scheduling::Cordoned),
            ("eligible: false", 2, Scheduling::Ineligible),
            ("eligible: false, drain: {}", 2, Scheduling::Drained),
            ("drain: {}", 1, Scheduling::Draining),
        ] {
            let node = fixture(spec, &format!("observedGeneration: {seen}"), drained);
            assert_eq!(Summary::of(&node, Some(&cordoned), None).scheduling, expected);
        }
    }
}
