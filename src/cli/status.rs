//! `drover status`: the cluster at a glance. It shows as much as the user may read.

use drover_ops::{
    leader::{self, DEFAULT_LEASE_NAME, Leader},
    status::{self, JobState, Jobs, Nodes, Overview, Services},
};
use k8s_openapi::jiff::Timestamp;

use super::{
    Connect, Error, Exit,
    node::status::{heartbeat_line, phase_line, scheduling_line},
    output::{Line, Output, Page, Table, Tone, ago},
    service,
};

/// A glance ends here. The data for programs has them all.
const ROWS: usize = 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Look in every namespace [default, unless --namespace or NOMAD_NAMESPACE names one]
    #[arg(short = 'A', long)]
    all_namespaces: bool,

    /// The controller's --lease-name
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LEASE_NAME)]
    lease_name: String,

    #[command(flatten)]
    output: Output,
}

pub async fn run(args: Args, connect: &Connect) -> Result<Exit, Error> {
    let session = connect.open_anywhere().await?;
    let named = connect.named_namespace()?;
    let namespace = if args.all_namespaces { None } else { named.as_deref() };
    let overview = status::overview(&session, namespace, &args.lease_name).await?;
    args.output.show(&overview, |overview| page(overview, session.now()))?;
    Ok(Exit::Success)
}

fn page(overview: &Overview, now: Timestamp) -> Page {
    let forbidden = || Line::toned(Tone::Faint, "unknown").and(": you may not list them");
    let mut page = Page::default();
    page.fields([
        ("Server", Line::plain(&overview.server)),
        ("Leader", leader_line(&overview.leader, now)),
        ("Nodes", overview.nodes.as_ref().map_or_else(forbidden, nodes_line)),
        ("Jobs", overview.jobs.as_ref().map_or_else(forbidden, jobs_line)),
        ("Services", overview.services.as_ref().map_or_else(forbidden, services_line)),
    ]);
    if overview.leader.is_absent() {
        let warning = "With no leader nothing is placed or replaced, and these states may be out of date.";
        page.line("").line(Line::toned(Tone::Bad, warning));
    }
    if let Some(unlinked) = overview.nodes.as_ref().map(|nodes| nodes.unlinked).filter(|&count| count > 0) {
        let warning = format!(
            "Drover has no link to {unlinked} of the nodes, so a failover from them waits for their lease. \
             `drover node status` shows which."
        );
        page.line("").line(Line::toned(Tone::Warn, warning));
    }
    page.section(
        "Nodes to look at",
        overview.nodes.as_ref().map(|nodes| nodes_table(nodes, now)).unwrap_or_default(),
    );
    page.section("Jobs to look at", overview.jobs.as_ref().map(jobs_table).unwrap_or_default());
    page.section("Services to look at", overview.services.as_ref().map(services_table).unwrap_or_default());
    page
}

fn leader_line(leader: &Leader, now: Timestamp) -> Line {
    let (holder, lease) =
        (leader.holder.as_deref().unwrap_or_default(), leader.lease.as_deref().unwrap_or_default());
    let when = leader.last_renewal.map_or_else(|| "never".to_owned(), |renewal| ago(now, renewal.time));
    let (tone, word, rest) = match leader.state {
        leader::State::Leading => (Tone::Good, holder, format!(" (Lease {lease}, renewed {when})")),
        leader::State::Expired => {
            (Tone::Bad, "none", format!(": {holder} last renewed Lease {lease} {when}"))
        }
        leader::State::Released => (Tone::Bad, "none", format!(": Lease {lease} was given back")),
        leader::State::Missing => {
            (Tone::Bad, "none found", ": no controller has run, or it has another --lease-name".into())
        }
        leader::State::Forbidden => (Tone::Faint, "unknown", ": you may not read its Lease".into()),
    };
    Line::toned(tone, word).and(rest)
}

fn nodes_line(nodes: &Nodes) -> Line {
    let brake = if nodes.braked { "; the brake is on, as most nodes are silent or not ready" } else { "" };
    let counts = [
        (nodes.ready, "Ready", Tone::Good),
        (nodes.suspect, "Suspect", Tone::Warn),
        (nodes.down, "Down", Tone::Bad),
        (nodes.unknown, "not judged yet", Tone::Warn),
    ];
    tally(counts).and(Line::toned(Tone::Bad, brake))
}

fn nodes_table(nodes: &Nodes, now: Timestamp) -> Page {
    let mut table = Table::new(["NAME", "STATUS", "HEARTBEAT", "SCHEDULING", "WHY"]);
    for node in nodes.attention.iter().take(ROWS) {
        let message = node.message.as_ref().filter(|_| node.reason.as_deref() != Some("LeaseRenewed"));
        let why = Line::or_dash(message.or(node.drain_message.as_ref()));
        table.row([
            Line::plain(&node.name),
            phase_line(node),
            heartbeat_line(node, now),
            scheduling_line(node),
            why,
        ]);
    }
    cut(table, nodes.attention.len())
}

fn jobs_line(jobs: &Jobs) -> Line {
    let counts = [
        (jobs.ready, "Ready", Tone::Good),
        (jobs.reconciling, "Reconciling", Tone::Warn),
        (jobs.stalled, "Stalled", Tone::Bad),
    ];
    tally(counts).and(within(jobs.namespace.as_deref()))
}

fn jobs_table(jobs: &Jobs) -> Page {
    let mut table = Table::new(["NAMESPACE", "NAME", "STATUS", "REASON", "WHY"]);
    for job in jobs.attention.iter().take(ROWS) {
        let tone = if job.state == JobState::Stalled { Tone::Bad } else { Tone::Warn };
        let state = Line::toned(tone, format!("{:?}", job.state));
        table.row([
            (&job.namespace).into(),
            (&job.name).into(),
            state,
            (&job.reason).into(),
            (&job.message).into(),
        ]);
    }
    cut(table, jobs.attention.len())
}

fn services_line(services: &Services) -> Line {
    let counts = [
        (services.passing, "passing", Tone::Good),
        (services.degraded, "degraded", Tone::Warn),
        (services.critical, "critical", Tone::Bad),
    ];
    tally(counts).and(within(services.namespace.as_deref()))
}

fn services_table(services: &Services) -> Page {
    cut(service::list(services.attention.iter().take(ROWS), true), services.attention.len())
}

fn tally<const N: usize>(counts: [(usize, &str, Tone); N]) -> Line {
    let present = counts.into_iter().filter(|(count, ..)| *count > 0);
    let parts = present.map(|(count, word, tone)| Line::toned(tone, format!("{count} {word}")));
    parts.reduce(|all, next| all.and(", ").and(next)).unwrap_or_else(|| "none".into())
}

fn within(namespace: Option<&str>) -> String {
    namespace.map(|namespace| format!(" (in namespace {namespace})")).unwrap_or_default()
}

fn cut(table: Table, rows: usize) -> Page {
    let mut page = Page::from(table);
    if rows > ROWS {
        page.line(format!("and {} more", rows - ROWS));
    }
    page
}

#[cfg(test)]
mod tests {
    use drover_ops::{heartbeat::Heartbeat, node::Summary};
    use drover_testkit::yaml;

    use super::*;

    #[test]
    fn the_leaders_line_says_who_leads_or_who_led() {
        let line = |state| {
            let last_renewal = Some(Heartbeat { time: Timestamp::UNIX_EPOCH, age_seconds: 2 });
            let leader =
                Leader { state, holder: Some("a".into()), lease: Some("ns/drover".into()), last_renewal };
            leader_line(&leader, Timestamp::from_second(2).unwrap()).to_string()
        };
        assert_eq!(line(leader::State::Leading), "a (Lease ns/drover, renewed 2s ago)");
        assert_eq!(line(leader::State::Expired), "none: a last renewed Lease ns/drover 2s ago");
        assert_eq!(line(leader::State::Released), "none: Lease ns/drover was given back");
    }

    #[test]
    fn the_brake_is_named_and_a_long_list_is_cut() {
        let node = |phase: &str, reason: &str| {
            let condition = format!(
                "type: Ready, status: 'True', reason: {reason}, message: m, lastTransitionTime: '1970-01-01T00:00:00Z'"
            );
            let node = format!(
                "{{metadata: {{}}, spec: {{}}, status: {{phase: {phase}, conditions: [{{{condition}}}]}}}}"
            );
            Summary::of(&yaml(&node), false, None)
        };
        let all = (0..25).map(|_| node("Suspect", "Braked")).chain([node("Ready", "LeaseRenewed")]);
        let nodes = Nodes::of(all.collect());
        assert_eq!(
            nodes_line(&nodes).to_string(),
            "1 Ready, 25 Suspect; the brake is on, as most nodes are silent or not ready"
        );
        assert_eq!(nodes_table(&nodes, Timestamp::UNIX_EPOCH).words().last().unwrap(), "and 5 more");
    }
}
