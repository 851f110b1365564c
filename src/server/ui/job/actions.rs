//! What can be done to a job. Each action has an address that says what it would end, and a form there carries it out.

use axum::{
    body::Body,
    extract::Path,
    response::{IntoResponse, Redirect, Response},
};
use drover_api::{Job, PayloadRule};
use drover_core::object::{Key, Kind};
use drover_ops::{
    alloc::{Alloc, State},
    fleet::Fleet,
    job::{self, DispatchOptions},
};
use maud::{Markup, html};

use super::Target;
use crate::{
    server::{
        reply::ApiError,
        ui::{
            allocations::{self, KINDS},
            form::Form,
            links,
            listing::paged,
            page::{Page, Problem, Section},
            parts::{card, note, refusal},
            visit::Visit,
        },
    },
    units::count,
};

const META: &str = "meta.";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Scale,
    Promote,
    Fail,
    Revert,
    Restart,
    Stop,
    Start,
    Dispatch,
    Launch,
}

impl Action {
    const ALL: [Self; 9] = [
        Self::Scale,
        Self::Promote,
        Self::Fail,
        Self::Revert,
        Self::Restart,
        Self::Stop,
        Self::Start,
        Self::Dispatch,
        Self::Launch,
    ];

    pub fn label(self) -> &'static str {
        match self {
            Self::Scale => "Scale",
            Self::Promote => "Promote",
            Self::Fail => "Fail",
            Self::Revert => "Revert",
            Self::Restart => "Restart",
            Self::Stop => "Stop",
            Self::Start => "Start",
            Self::Dispatch => "Dispatch",
            Self::Launch => "Run now",
        }
    }

    fn segment(self) -> String {
        self.label().to_lowercase().replace(' ', "-")
    }

    fn named(segment: &str) -> Result<Self, ApiError> {
        Self::ALL
            .into_iter()
            .find(|own| own.segment() == segment)
            .ok_or(ApiError::NotFound("there is no such action"))
    }

    pub fn address(self, target: &Target) -> String {
        format!("{}/actions/{}", target.address, self.segment())
    }

    pub fn lacking(self, target: &Target) -> Option<&str> {
        if self == Self::Dispatch { target.cannot_create.as_deref() } else { target.cannot_change.as_deref() }
    }

    /// Those for the job's heading. The others stand beside the group or version that they are about.
    pub fn offered(job: &Job) -> Vec<Self> {
        match &job.spec {
            _ if job.status.as_ref().is_some_and(|status| status.result.is_some()) => Vec::new(),
            spec if spec.suspend => vec![Self::Start],
            spec if spec.periodic.is_some() => vec![Self::Launch, Self::Stop],
            spec if spec.parameterized.is_some() => vec![Self::Dispatch, Self::Stop],
            spec if spec.type_.is_batch() => vec![Self::Stop],
            _ => vec![Self::Restart, Self::Stop],
        }
    }
}

/// An action with what its form gives.
enum Request {
    Scale { group: String, count: u16 },
    Promote { version: i64 },
    Fail { version: i64 },
    Revert { to: i64, from: Option<i64> },
    Restart,
    Stop,
    Start,
    Dispatch(DispatchOptions),
    Launch,
}

impl Request {
    fn read(action: Action, form: &Form) -> Result<Self, ApiError> {
        let version = || form.parsed("version", "a whole number");
        Ok(match action {
            Action::Scale => Self::Scale {
                group: form.get("group").to_owned(),
                count: form.parsed("count", "a whole number from 0 to 65535")?,
            },
            Action::Promote => Self::Promote { version: version()? },
            Action::Fail => Self::Fail { version: version()? },
            Action::Revert => Self::Revert { to: version()?, from: form.get("from").parse().ok() },
            Action::Restart => Self::Restart,
            Action::Stop => Self::Stop,
            Action::Start => Self::Start,
            Action::Launch => Self::Launch,
            Action::Dispatch => {
                let mut meta = form.under(META);
                meta.retain(|_, value| !value.is_empty());
                let payload = form.given("payload").map(str::to_owned);
                Self::Dispatch(DispatchOptions { meta, payload, idempotency_key: None })
            }
        })
    }

    fn ends(&self, alloc: &Alloc, fleet: &Fleet, target: &Target) -> bool {
        match self {
            Self::Scale { group, count } => alloc.group == *group && alloc.index >= *count,
            Self::Promote { version } | Self::Revert { to: version, .. } => {
                !fleet.is_of_version(&target.record, alloc, *version)
            }
            Self::Fail { version } => {
                let mut groups = target.record.job.spec.groups.iter();
                groups.any(|group| group.update.auto_revert)
                    && fleet.is_of_version(&target.record, alloc, *version)
                    && !fleet.is_of_version(&target.record, alloc, version.saturating_sub(1))
            }
            Self::Restart | Self::Stop => true,
            Self::Start | Self::Dispatch(_) | Self::Launch => false,
        }
    }

    /// What it asks, and what follows. `ended` is the number of allocations that it ends, in words.
    fn describe(&self, target: &Target, ended: &str) -> (String, String) {
        let (id, spec) = (&target.id, &target.record.job.spec);
        let gradually =
            format!("This replaces {ended}, as many at a time as the job's update settings allow.");
        match self {
            Self::Scale { group, count } => (
                format!("Scale {id} to {count}?"),
                format!("The group {group} will run {}. This stops {ended}.", self::count(count, "instance")),
            ),
            Self::Promote { version } => (format!("Promote version {version} of {id}?"), gradually),
            Self::Fail { version } => (
                format!("Fail version {version} of {id}?"),
                format!(
                    "Its rollout goes no further. It is undone only if the job reverts by itself, so this stops {ended}."
                ),
            ),
            Self::Revert { to, .. } if spec.suspend => (
                format!("Revert {id} to version {to}, and start it?"),
                "That spec becomes a new version, and the job, which is stopped now, runs again.".to_owned(),
            ),
            Self::Revert { to, .. } => (
                format!("Revert {id} to version {to}?"),
                format!("That spec becomes a new version. {gradually}"),
            ),
            Self::Restart => (format!("Restart {id}?"), gradually),
            Self::Stop if spec.periodic.is_some() || spec.parameterized.is_some() => {
                (format!("Stop {id}?"), "It will start no new runs. You can start it again.".to_owned())
            }
            Self::Stop => (
                format!("Stop {id}?"),
                format!(
                    "This stops {ended}, and takes the job's services out of the catalog. You can start it again."
                ),
            ),
            Self::Start => {
                (format!("Start {id}?"), "It will run as it did before it was stopped.".to_owned())
            }
            Self::Dispatch(_) => {
                (format!("Dispatch {id}"), "This starts one run, with what you give here.".to_owned())
            }
            Self::Launch => {
                (format!("Run {id} now?"), "This starts one run. The schedule stays as it is.".to_owned())
            }
        }
    }

    /// Returns the Job that was written, which for a launch is the run.
    async fn carry_out(self, visit: &Visit, name: &str) -> Result<Job, Problem> {
        let session = &visit.call.session;
        let submitted = match self {
            Self::Scale { group, count } => job::scale(session, name, Some(&group), count, None).await?,
            Self::Promote { version } => job::promote(session, name, Some(version)).await?,
            Self::Fail { version } => job::fail(session, name, Some(version)).await?,
            Self::Revert { to, from } => job::restore(session, name, to, from).await?,
            Self::Restart => job::restart(session, name, &[]).await?,
            Self::Stop => {
                job::stop(session, &[name.to_owned()], |_| {}).await?.pop().ok_or(ApiError::Encoding)?
            }
            Self::Start => job::start(session, name).await?,
            Self::Dispatch(options) => job::dispatch(session, name, options).await?,
            Self::Launch => job::force(session, name).await?,
        };
        Ok(submitted.job)
    }
}

pub async fn ask(mut visit: Visit, Path((address, action)): Path<(String, String)>) -> Result<Page, Problem> {
    let target = Target::find(&mut visit, &address).await?;
    question(&visit, &target, Action::named(&action)?, &visit.query, None).await
}

pub async fn carry_out(
    mut visit: Visit,
    Path((address, action)): Path<(String, String)>,
    body: Body,
) -> Result<Response, Problem> {
    let (target, action) = (Target::find(&mut visit, &address).await?, Action::named(&action)?);
    let form = visit.form(body).await?;
    match Request::read(action, &form)?.carry_out(&visit, &target.name()).await {
        Ok(written) => Ok(go_to(&visit, &written).await?.into_response()),
        Err(problem) => Ok(question(&visit, &target, action, &form, Some(problem)).await?.into_response()),
    }
}

/// Leads to a Job that has just been written, once its view would show that.
pub async fn go_to(visit: &Visit, written: &Job) -> Result<Redirect, Problem> {
    let (mirror, key) = (visit.call.mirror(), Key::of(&written.metadata));
    mirror.catch_up(Kind::Job, written.metadata.resource_version.as_deref()).await;
    let fleet = mirror.current(&[]).await?;
    let fleet = fleet.borrow();
    let by_name = || links::job_named(&key.namespace(), &job::display_name(written));
    Ok(Redirect::to(&fleet.job(&key).map_or_else(by_name, |record| links::job(&fleet, record))))
}

async fn question(
    visit: &Visit,
    target: &Target,
    action: Action,
    form: &Form,
    problem: Option<Problem>,
) -> Result<Page, Problem> {
    let request = Request::read(action, form)?;
    let lacks_pods = visit.lacks("list", KINDS, Some(visit.namespace())).await?;
    if lacks_pods.is_none() {
        visit.call.mirror().current(KINDS).await?;
    }
    let (fleet, record, lacking) = (target.fleet.borrow(), &*target.record, action.lacking(target));
    let live = fleet
        .allocs_of(record)
        .filter(|own| lacks_pods.is_none() && own.detail.alloc.status < State::Stopping);
    let mut ended = Vec::from_iter(
        live.filter(|own| request.ends(&own.detail.alloc, &fleet, target)).map(|own| (record, own)),
    );
    allocations::sort(&mut ended);
    let number = match ended.len() {
        _ if lacks_pods.is_some() => "the allocations that it has to".to_owned(),
        0 => "no allocation".to_owned(),
        number => count(number, "allocation"),
    };
    let (title, consequence) = request.describe(target, &number);
    let is_destructive = !ended.is_empty() || action == Action::Stop;
    let body = html! {
        header.title { h1 { (title) } }
        (refusal(problem.as_ref().map(Problem::reason).as_deref().or(lacking)))
        form #question.card method="post" action=(action.address(target)) {
            p { (consequence) }
            (note(lacks_pods.as_deref()))
            @for name in ["group", "count", "version"] {
                @if let Some(value) = form.given(name) { input type="hidden" name=(name) value=(value); }
            }
            @if let Some(version) = record.job.status.as_ref().and_then(|status| status.version) {
                input type="hidden" name="from" value=(version);
            }
            @if action == Action::Dispatch { (parameters(&record.job, form)) }
            div.buttons {
                button.(if is_destructive { "danger" } else { "primary" }) disabled[lacking.is_some()] { (action.label()) }
                a.button href=(target.address) { "Cancel" }
            }
        }
        @if !ended.is_empty() {
            (card("What it ends", paged(&visit.query, &ended, |page| allocations::rows(&fleet, page, visit.now()))))
        }
    };
    let page = Page::new(Section::Jobs, title, body);
    Ok(Page { status: problem.map_or(page.status, |problem| problem.status()), ..page })
}

fn parameters(job: &Job, form: &Form) -> Markup {
    let Some(parameters) = &job.spec.parameterized else { return html! {} };
    let required = parameters.meta_required.iter().map(|key| (key, true));
    html! {
        @for (key, is_required) in required.chain(parameters.meta_optional.iter().map(|key| (key, false))) {
            @let field = format!("{META}{key}");
            label id={ "field:" (field) } {
                span { (key) @if !is_required { span.muted { " optional" } } }
                input name=(field) value=(form.get(&field)) placeholder=[job.spec.meta.get(key)] required[is_required];
            }
        }
        @if parameters.payload != PayloadRule::Forbidden {
            label #payload {
                span { "Payload" @if parameters.payload == PayloadRule::Optional { span.muted { " optional" } } }
                textarea name="payload" rows="6" spellcheck="false" required[parameters.payload == PayloadRule::Required] { "\n" (form.get("payload")) }
            }
        }
    }
}
