//! `drover node status`.

use drover_api::{Failover, NodePhase};
use drover_ops::{
    Session,
    node::{self, Detail, LinkState, Scheduling, Summary},
};
use k8s_openapi::jiff::Timestamp;

use crate::cli::{
    Error, Exit, alloc, events,
    output::{Line, Output, Page, Table, Tone, ago},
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
        let nodes = node::list(session).await?;
        args.output.show(&nodes[..], |nodes| table(nodes, session.now()).into())?;
        args.output.note_if_empty(&nodes, "nodes: the controller makes one for each Kubernetes node", None);
        return Ok(Exit::Success);
    };
    args.output.show(&node::status(session, name).await?, |detail| page(detail, session.now()))?;
    Ok(Exit::Success)
}

pub fn phase_line(node: &Summary) -> Line {
    match node.phase {
        Some(phase @ NodePhase::Ready) => Line::toned(Tone::Good, phase),
        Some(phase @ NodePhase::Suspect) => Line::toned(Tone::Warn, phase),
        Some(phase @ NodePhase::Down) => Line::toned(Tone::Bad, phase),
        None => Line::toned(Tone::Warn, "Unknown"),
    }
}

pub fn heartbeat_line(node: &Summary, now: Timestamp) -> Line {
    Line::or_dash(node.last_heartbeat.map(|heartbeat| ago(now, heartbeat.time)))
}

fn link_line(node: &Summary) -> Line {
    match node.link {
        Some(LinkState::Up) => Line::plain("Up"),
        Some(LinkState::Lost) => Line::toned(Tone::Bad, "Lost"),
        Some(LinkState::Unavailable) => Line::toned(Tone::Warn, "Unavailable"),
        None => Line::plain("-"),
    }
}

fn describe_failover(failover: &Failover, now: Timestamp) -> Option<String> {
    let start = failover.last_answer.as_ref()?.0;
    let mut parts = vec![format!("last answer {}", ago(now, start))];
    let steps = [
        ("withdrawn", &failover.withdrawn),
        ("spare running", &failover.spare_running),
        ("Down", &failover.down),
        ("serving again", &failover.serving),
    ];
    for (step, time) in steps {
        if let Some(time) = time {
            parts.push(format!("{step} after {:.1} s", time.0.duration_since(start).as_secs_f64()));
        }
    }
    Some(parts.join(", "))
}

pub fn scheduling_line(node: &Summary) -> Line {
    let tone = if node.scheduling == Scheduling::Eligible { Tone::Plain } else { Tone::Warn };
    Line::toned(tone, format!("{:?}", node.scheduling))
}

fn table(nodes: &[Summary], now: Timestamp) -> Table {
    let mut table = Table::new([
        "NAME",
        "STATUS",
        "HEARTBEAT",
        "LINK",
        "SCHEDULING",
        "DATACENTER",
        "POOL",
        "CLASS",
        "REASON",
    ]);
    for node in nodes {
        table.row([
            Line::plain(&node.name),
            phase_line(node),
            heartbeat_line(node, now),
            link_line(node),
            scheduling_line(node),
            Line::plain(&node.spec.datacenter),
            Line::plain(&node.spec.pool),
            Line::or_dash(node.spec.class.as_ref()),
            Line::or_dash(node.reason.as_ref()),
        ]);
    }
    table
}

fn page(detail: &Detail, now: Timestamp) -> Page {
    let (node, spec) = (&detail.node, &detail.node.spec);
    let after = |text: &Option<String>| text.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
    let mut fields = vec![
        ("Name", Line::plain(&node.name)),
        ("Status", phase_line(node).and(after(&node.message))),
        ("Heartbeat", heartbeat_line(node, now)),
        ("Link", link_line(node)),
        ("Scheduling", scheduling_line(node).and(after(&node.drain_message))),
        ("Address", Line::or_dash(detail.address)),
        ("Datacenter", Line::plain(&spec.datacenter)),
        ("Pool", Line::plain(&spec.pool)),
        ("Class", Line::or_dash(spec.class.as_ref())),
        ("Taints", Line::list(&detail.taints)),
    ];
    if let Some(failover) = &node.last_failover {
        fields.push(("Last failover", Line::or_dash(describe_failover(failover, now))));
    }
    if spec.force_down {
        fields.push(("Forced down", "until its lease is renewed".into()));
    }
    if !spec.host_networks.is_empty() {
        let networks = spec.host_networks.iter().map(|(name, address)| format!("{name}={address}"));
        fields.push(("Host networks", Line::list(networks)));
    }
    let mut resources = Table::new(["NAME", "REQUESTED", "ALLOCATABLE", "SHARE"]);
    for resource in &detail.resources {
        resources.row([
            Line::plain(&resource.name),
            Line::or_dash(resource.requested.as_ref()),
            Line::plain(&resource.allocatable),
            Line::or_dash(resource.percent.map(|percent| format!("{percent}%"))),
        ]);
    }
    let (mut page, mut meta) = (Page::default(), Page::default());
    meta.fields(spec.meta.iter().map(|(key, value)| (key.as_str(), value.into())));
    page.fields(fields).section("Meta", meta).section("Resources", resources);
    page.section(
        "Allocations",
        alloc::status::table(detail.allocations.as_deref().unwrap_or_default(), now, true),
    );
    page.section("Events", events::table(&detail.events, now));
    page
}

#[cfg(test)]
mod tests {
    use drover_ops::heartbeat::Heartbeat;
    use drover_testkit::yaml;

    use super::*;

    #[test]
    fn a_row_has_the_phase_and_the_age_of_the_heartbeat() {
        let node = yaml(
            "{metadata: {name: n1}, spec: {}, status: {phase: Down, conditions: [
              {type: Ready, status: 'False', reason: HostUnreachable, message: m,
               lastTransitionTime: '1970-01-01T00:00:00Z'}]}}",
        );
        let heartbeat = Heartbeat { time: Timestamp::UNIX_EPOCH, age_seconds: 42 };
        let rows = [Summary::of(&node, false, Some(heartbeat))];
        let page = Page::from(table(&rows, Timestamp::from_second(42).unwrap()));
        assert_eq!(page.words()[1], "n1 Down 42s ago Lost Eligible dc1 default - HostUnreachable");
    }
}
