//! Sums up what the keepers need, and tells the controller. It answers through the pod's files, never here.

use std::{
    fs,
    sync::{Mutex, MutexGuard, PoisonError},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use drover_api::sidecar::{REPORT_PATH, Services, paths};
use drover_template::Query;

use super::TICK;
use crate::http::{self, Trust};

pub type Report = drover_api::sidecar::Report<Query>;

/// A new leader knows nothing of the last one's reports, so one that asks for anything is sent again this often.
const REPEAT: Duration = Duration::from_secs(10);
/// A standby refuses a report, and the next connection may reach the leader.
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// Longer than a change of leader.
const AWAY_AFTER: Duration = Duration::from_secs(30);
const PATIENCE: Duration = Duration::from_secs(5);
const SHORTCUT_PATIENCE: Duration = Duration::from_secs(2);

/// What one keeper has to say after a step.
#[derive(Clone, Debug, Default)]
pub struct Status {
    /// The first of its files that has never had content.
    pub waiting_for: Option<String>,
    pub report: Report,
}

pub struct Reports(Mutex<State>);

struct State {
    /// `None` for a keeper that has not taken a step yet.
    statuses: Vec<Option<Status>>,
    /// Since when something has been asked for that the controller has not heard.
    unheard_since: Option<Instant>,
    failure: Option<String>,
}

impl Reports {
    pub fn new(keepers: usize) -> Self {
        Self(Mutex::new(State { statuses: vec![None; keepers], unheard_since: None, failure: None }))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, keeper: usize, status: Status) {
        let mut state = self.state();
        let before = state.statuses[keeper].take().unwrap_or_default().report;
        if let Some(problem) =
            status.report.problem.as_ref().filter(|_| status.report.problem != before.problem)
        {
            eprintln!("{problem}");
        }
        if status.report.restarts != before.restarts {
            state.unheard_since = (!status.report.restarts.is_empty()).then(Instant::now);
        }
        state.statuses[keeper] = Some(status);
    }

    pub fn is_ready(&self) -> bool {
        self.state()
            .statuses
            .iter()
            .all(|status| status.as_ref().is_some_and(|status| status.waiting_for.is_none()))
    }

    pub fn waiting_for(&self) -> String {
        let (report, state) = (self.sum(), self.state());
        let file = state.statuses.iter().flatten().find_map(|status| status.waiting_for.as_ref());
        let unheard = state.failure.clone().filter(|_| !report.queries.is_empty());
        report.problem.or(unheard).or(file.map(|file| format!("it waits for {file}"))).unwrap_or_default()
    }

    pub fn is_controller_away(&self) -> bool {
        self.state().unheard_since.is_some_and(|since| since.elapsed() > AWAY_AFTER)
    }

    fn sum(&self) -> Report {
        let mut sum = Report::default();
        for Status { report, .. } in self.state().statuses.iter().flatten().cloned() {
            sum.queries.extend(report.queries);
            if !report.restarts.is_empty() {
                sum.restarts.extend(report.restarts);
                sum.turns = report.turns;
            }
            sum.problem = sum.problem.or(report.problem);
        }
        sum
    }

    /// Never returns, unless the pod has no token to send reports with.
    pub fn send_to(&self, controller: &str, services: &Services, has_run_before: bool) {
        // Even an empty report is sent, if it replaces that of an earlier run.
        let mut last = if has_run_before { None } else { Some(Report::default()) };
        let (mut sent, mut pause) = (Instant::now(), FIRST_RETRY);
        // After a node's death, DNS and the controller's Service lead there too, until Kubernetes has noticed.
        let mut shortcut = services.creator.map(|address| format!("http://{address}"));
        while fs::exists(paths::TOKENS).unwrap_or_default() {
            let report = self.sum();
            if Some(&report) == last.as_ref() && (report == Report::default() || sent.elapsed() < REPEAT) {
                self.state().unheard_since = None;
                sleep(TICK);
                continue;
            }
            shortcut = shortcut.filter(|creator| send(&report, creator, services, SHORTCUT_PATIENCE).is_ok());
            let failure =
                if shortcut.is_some() { None } else { send(&report, controller, services, PATIENCE).err() };
            let failure = failure
                .map(|error| format!("the controller at {controller} does not take its report: {error:#}"));
            let mut state = self.state();
            state.unheard_since = failure.as_ref().map(|_| state.unheard_since.unwrap_or_else(Instant::now));
            state.failure = failure;
            let has_failed = state.failure.is_some();
            drop(state);
            if has_failed {
                // It may have arrived all the same.
                last = None;
                sleep(pause);
                pause = LONGEST_RETRY.min(pause * 3 / 2);
            } else {
                (last, sent, pause) = (Some(report), Instant::now(), FIRST_RETRY);
            }
        }
    }
}

fn send(report: &Report, controller: &str, services: &Services, patience: Duration) -> Result<()> {
    let token = fs::read_to_string(format!("{}/controller", paths::TOKENS))?;
    let agent = http::agent(Trust::Authorities(services.authorities.as_deref()), patience);
    let request = agent.post(format!("{}{REPORT_PATH}", controller.trim_end_matches('/')));
    let status = request
        .header("authorization", format!("Bearer {token}"))
        .send(serde_json::to_vec(report)?)?
        .status();
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}
