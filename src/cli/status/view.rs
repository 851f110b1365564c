//! Counts of what is well, and a row with the reason for each thing that is not.

use drover_api::{Job, NodePhase};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use super::leader::Leader;
use crate::cli::{
    node::view::{Scheduling, Summary},
    output::{Line, Page, Table, Tone},
    service::{self, Service},
};

/// A glance ends here. The data for programs has them all.
const ROWS: usize = 20;

/// A part is `None` if the user may not read it.
#[derive(Debug, Serialize)]
pub struct Overview {
    pub server: String,
    pub leader: Leader,
    pub nodes: Option<Nodes>,
    pub jobs: Option<Jobs>,
    pub services: Option<Services>,
}

#[derive(Debug, Serialize)]
pub struct Nodes {
    ready: usize,
    suspect: usize,
    down: usize,
    unknown: usize,
    /// So many are silent that Drover holds back from declaring them Down.
    braked: bool,
    attention: Vec<Summary>,
}

impl Nodes {
    pub fn of(mut all: Vec<Summary>) -> Self {
        let count = |phase| all.iter().filter(|it| it.phase == phase).count();
        let (ready, suspect) = (count(Some(NodePhase::Ready)), count(Some(NodePhase::Suspect)));
        let (down, unknown) = (count(Some(NodePhase::Down)), count(None));
        let because = |it: &Summary, reason| it.reason.as_deref() == Some(reason);
        let braked = all.iter().any(|it| because(it, "Braked") || because(it, "MostNodesNotReady"));
        all.retain(|it| !because(it, "LeaseRenewed") || it.scheduling != Scheduling::Eligible);
        all.sort_by_key(|it| std::cmp::Reverse(it.phase));
        Self { ready, suspect, down, unknown, braked, attention: all }
    }

    fn line(&self) -> Line {
        let brake = if self.braked { "; the brake is on, as most nodes are silent or not ready" } else { "" };
        let counts = [
            (self.ready, "Ready", Tone::Good),
            (self.suspect, "Suspect", Tone::Warn),
            (self.down, "Down", Tone::Bad),
            (self.unknown, "not judged yet", Tone::Warn),
        ];
        tally(counts).and(Line::toned(Tone::Bad, brake))
    }

    fn table(&self, now: Timestamp) -> Page {
        let mut table = Table::new(["NAME", "STATUS", "HEARTBEAT", "SCHEDULING", "WHY"]);
        for it in self.attention.iter().take(ROWS) {
            let verdict = it.message.as_ref().filter(|_| it.reason.as_deref() != Some("LeaseRenewed"));
            let why = Line::or_dash(verdict.or(it.drain_message.as_ref()));
            table.row([
                Line::plain(&it.name),
                it.phase_line(),
                it.heartbeat_line(now),
                it.scheduling.line(),
                why,
            ]);
        }
        cut(table, self.attention.len())
    }
}

#[derive(Debug, Serialize)]
pub struct Jobs {
    /// The one namespace that was looked in.
    namespace: Option<String>,
    ready: usize,
    reconciling: usize,
    stalled: usize,
    attention: Vec<Concern>,
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
enum State {
    Stalled,
    Reconciling,
    Ready,
}

#[derive(Debug, Serialize)]
struct Concern {
    namespace: String,
    name: String,
    state: State,
    reason: String,
    message: String,
}

impl Jobs {
    pub fn of(jobs: &[Job], namespace: Option<String>) -> Self {
        let mut attention: Vec<_> = jobs.iter().filter_map(Concern::of).collect();
        attention.sort_by_key(|it| it.state);
        let count = |state| attention.iter().filter(|it| it.state == state).count();
        let (reconciling, stalled) = (count(State::Reconciling), count(State::Stalled));
        Self { namespace, ready: jobs.len() - reconciling - stalled, reconciling, stalled, attention }
    }

    fn line(&self) -> Line {
        let counts = [
            (self.ready, "Ready", Tone::Good),
            (self.reconciling, "Reconciling", Tone::Warn),
            (self.stalled, "Stalled", Tone::Bad),
        ];
        tally(counts).and(within(self.namespace.as_deref()))
    }

    fn table(&self) -> Page {
        let mut table = Table::new(["NAMESPACE", "NAME", "STATUS", "REASON", "WHY"]);
        for it in self.attention.iter().take(ROWS) {
            let tone = if it.state == State::Stalled { Tone::Bad } else { Tone::Warn };
            let state = Line::toned(tone, format!("{:?}", it.state));
            table.row([
                (&it.namespace).into(),
                (&it.name).into(),
                state,
                (&it.reason).into(),
                (&it.message).into(),
            ]);
        }
        cut(table, self.attention.len())
    }
}

impl Concern {
    fn of(job: &Job) -> Option<Self> {
        let concern = |state, reason: &str, message: &str| Self {
            namespace: job.namespace().unwrap_or_default(),
            name: job.name_any(),
            state,
            reason: reason.to_owned(),
            message: message.to_owned(),
        };
        let Some(status) =
            job.status.as_ref().filter(|it| Some(it.observed_generation) >= job.metadata.generation)
        else {
            return Some(concern(State::Reconciling, "Unseen", "no controller has seen this spec yet"));
        };
        let signs = [
            ("Stalled", "True", State::Stalled),
            ("Ready", "False", State::Reconciling),
            ("Exposed", "False", State::Ready),
            ("Rendered", "False", State::Ready),
        ];
        signs.into_iter().find_map(|(type_, value, state)| {
            let found = status.conditions.iter().find(|it| it.type_ == type_ && it.status == value)?;
            Some(concern(state, &found.reason, &found.message))
        })
    }
}

#[derive(Debug, Serialize)]
pub struct Services {
    namespace: Option<String>,
    passing: usize,
    degraded: usize,
    critical: usize,
    attention: Vec<Service>,
}

impl Services {
    pub fn of(mut all: Vec<Service>, namespace: Option<String>) -> Self {
        let total = all.len();
        all.retain(|it| it.passing < it.total);
        all.sort_by_key(|it| it.passing > 0);
        let critical = all.iter().filter(|it| it.passing == 0).count();
        Self {
            namespace,
            passing: total - all.len(),
            degraded: all.len() - critical,
            critical,
            attention: all,
        }
    }

    fn line(&self) -> Line {
        let counts = [
            (self.passing, "passing", Tone::Good),
            (self.degraded, "degraded", Tone::Warn),
            (self.critical, "critical", Tone::Bad),
        ];
        tally(counts).and(within(self.namespace.as_deref()))
    }

    fn table(&self) -> Page {
        cut(service::list(self.attention.iter().take(ROWS), true), self.attention.len())
    }
}

impl Overview {
    pub fn page(&self, now: Timestamp) -> Page {
        let forbidden = || Line::toned(Tone::Faint, "unknown").and(": you may not list them");
        let mut page = Page::default();
        page.fields([
            ("Server", Line::plain(&self.server)),
            ("Leader", self.leader.line(now)),
            ("Nodes", self.nodes.as_ref().map_or_else(forbidden, Nodes::line)),
            ("Jobs", self.jobs.as_ref().map_or_else(forbidden, Jobs::line)),
            ("Services", self.services.as_ref().map_or_else(forbidden, Services::line)),
        ]);
        if self.leader.is_absent() {
            let warning =
                "With no leader nothing is placed or replaced, and these states may be out of date.";
            page.line("").line(Line::toned(Tone::Bad, warning));
        }
        page.section("Nodes to look at", self.nodes.as_ref().map(|it| it.table(now)).unwrap_or_default());
        page.section("Jobs to look at", self.jobs.as_ref().map(Jobs::table).unwrap_or_default());
        page.section("Services to look at", self.services.as_ref().map(Services::table).unwrap_or_default());
        page
    }
}

fn tally<const N: usize>(counts: [(usize, &str, Tone); N]) -> Line {
    let present = counts.into_iter().filter(|(count, ..)| *count > 0);
    let parts = present.map(|(count, word, tone)| Line::toned(tone, format!("{count} {word}")));
    parts.reduce(|all, next| all.and(", ").and(next)).unwrap_or_else(|| "none".into())
}

fn within(namespace: Option<&str>) -> String {
    namespace.map(|it| format!(" (in namespace {it})")).unwrap_or_default()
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
    use drover_testkit::yaml;

    use super::*;
    use crate::cli::node::view::fixture;

    fn job(name: &str, seen: u8, conditions: &[(&str, &str)]) -> Job {
        let conditions = conditions.iter().map(|(type_, status)| {
            let rest = "message: m, lastTransitionTime: '1970-01-01T00:00:00Z'";
            format!("{{type: {type_}, status: '{status}', reason: {type_}Reason, {rest}}}")
        });
        let conditions = conditions.collect::<Vec<_>>().join(", ");
        yaml(&format!(
            "metadata: {{namespace: shop, name: {name}, generation: 2}}
spec: {{groups: []}}
status: {{observedGeneration: {seen}, conditions: [{conditions}]}}"
        ))
    }

    #[test]
    fn jobs_that_are_not_well_are_listed_with_the_worst_first() {
        let all = [
            job("fine", 2, &[("Ready", "True")]),
            job("hidden", 2, &[("Ready", "True"), ("Exposed", "False")]),
            job("edited", 1, &[("Ready", "True")]),
            job("stuck", 2, &[("Ready", "False"), ("Stalled", "True")]),
        ];
        let jobs = Jobs::of(&all, None);
        assert_eq!(jobs.line().to_string(), "2 Ready, 1 Reconciling, 1 Stalled");
        let rows = [
            "shop stuck Stalled StalledReason m",
            "shop edited Reconciling Unseen no controller has seen this spec yet",
            "shop hidden Ready ExposedReason m",
        ];
        assert_eq!(jobs.table().words()[1..], rows);
    }

    #[test]
    fn the_brake_is_named_and_a_long_list_is_cut() {
        let node = |phase: &str, reason: &str| {
            let condition = format!("type: Ready, status: 'True', reason: {reason}, message: m");
            Summary::of(&fixture("", &format!("phase: {phase}"), &condition), None, None)
        };
        let all = (0..25).map(|_| node("Suspect", "Braked")).chain([node("Ready", "LeaseRenewed")]);
        let nodes = Nodes::of(all.collect());
        assert_eq!(
            nodes.line().to_string(),
            "1 Ready, 25 Suspect; the brake is on, as most nodes are silent or not ready"
        );
        assert_eq!(nodes.table(Timestamp::UNIX_EPOCH).words().last().unwrap(), "and 5 more");
    }
}
