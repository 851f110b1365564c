//! Pasting or editing a job. It runs only as it was planned: other text, or a Job that has changed since, gets a new
//! plan.

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use drover_core::object::Kind;
use drover_jobspec::WAIVERS_KEY;
use drover_ops::job::{self, Draft, Plan, PlanOptions, Remark, RunOptions, Source};
use maud::{Markup, html};
use sha2::{Digest, Sha256};

use super::{Target, actions::go_to, gutter, plan};
use crate::server::ui::{
    form::Form,
    page::{Page, Problem, Section},
    parts::{card, note, refusal},
    states::{Tone, badge},
    visit::Visit,
};

/// The prefix of the fields for what was given with `-var`.
const FLAG: &str = "flag.";
const FEWEST_ROWS: usize = 24;

/// What has been found out about the text.
#[derive(Default)]
struct Review {
    remarks: Vec<Remark>,
    plan: Option<Plan>,
    problem: Option<Problem>,
}

pub async fn open(mut visit: Visit) -> Result<Page, Problem> {
    let mut form = Form::default();
    if let Some(address) = visit.query.given("job").map(str::to_owned) {
        let target = Target::find(&mut visit, &address).await?;
        let source = job::source(&visit.call.session, &target.name()).await?;
        for (name, value) in source.variable_flags.iter().flatten() {
            form.set(&format!("{FLAG}{name}"), value);
        }
        let fields = [("source", &*source.source), ("variables", &source.variables)];
        fields.into_iter().for_each(|(name, value)| form.set(name, value));
    }
    form.set("namespace", visit.namespace());
    let lacking = visit.lacks("create", &[Kind::Job], Some(visit.namespace())).await?;
    Ok(page(&form, &Review::default(), lacking.filter(|_| form.given("source").is_none())))
}

pub async fn submit(mut visit: Visit, body: Body) -> Result<Response, Problem> {
    let (form, mut review) = (visit.form(body).await?, Review::default());
    match plan_or_run(&mut visit, &form, &mut review).await {
        Ok(Some(stored)) => return Ok(go_to(&visit, &stored).await?.into_response()),
        Ok(None) => {}
        Err(problem) => review.problem = Some(problem),
    }
    Ok(page(&form, &review, None).into_response())
}

/// Stands for all in the form that the plan depends on.
fn digest(form: &Form) -> String {
    let fields = ["source", "variables", "namespace", "keep-counts"].map(|name| form.get(name));
    hex::encode(Sha256::digest(format!("{fields:?}{:?}", form.under(FLAG))))
}

/// Returns the Job, if it was stored.
async fn plan_or_run(
    visit: &mut Visit,
    form: &Form,
    review: &mut Review,
) -> Result<Option<drover_api::Job>, Problem> {
    let source = Source {
        source: form.get("source").to_owned(),
        variables: form.get("variables").to_owned(),
        variable_flags: Some(form.under(FLAG)).filter(|flags| !flags.is_empty()),
        ..Source::default()
    };
    visit.call.move_to(form.get("namespace").trim())?;
    let reading =
        visit.call.fork().compute(async move |call| Ok(job::draft(&source, call.session.namespace())));
    let Draft { manifest, remarks } = reading.await?;
    review.remarks = remarks;
    let Some(manifest) = manifest else { return Ok(None) };
    visit.call.move_to(manifest.namespace())?;

    let options = RunOptions { preserve_counts: form.given("keep-counts").is_some(), check_index: None };
    if let Some((planned, index)) = form.get("run").split_once(':') {
        let run = RunOptions { check_index: index.parse().ok(), ..options };
        let why = if planned == digest(form) {
            match job::run(&visit.call.session, vec![manifest.clone()], run, |_, _| {}).await {
                Err(job::Error::IndexConflict { .. }) => "someone has changed the job since your plan",
                stored => return Ok(stored?.pop().map(|stored| stored.job)),
            }
        } else {
            "you have changed the text since your plan"
        };
        let words = format!("nothing was run, because {why}. Here is the new plan");
        review.problem = Some(crate::server::reply::ApiError::BadRequest(words).into());
    }
    let planning = visit.call.fork().compute(async move |call| {
        let options = PlanOptions { run: options, ..call.api.operations.plan.clone() };
        let mut plan = job::plan(&call.session, vec![manifest], options).await?.pop();
        plan.iter_mut().for_each(|plan| plan.caveats.extend(call.session.warnings()));
        Ok(plan)
    });
    review.plan = planning.await?;
    Ok(None)
}

fn page(form: &Form, review: &Review, lacking: Option<String>) -> Page {
    let (text, flags) = (form.get("source"), form.under(FLAG));
    let rows = (text.lines().count() + 2).max(FEWEST_ROWS);
    let body = html! {
        header.title { h1 { "Run a job" } }
        (note(lacking.as_deref()))
        form.editor method="post" action="/ui/jobs/run#review" {
            div.code {
                (gutter(rows))
                textarea #source name="source" rows=(rows) wrap="off" spellcheck="false" autocapitalize="off" required
                    aria-label="The job" placeholder="Paste a Nomad job file, in HCL or JSON, or a Job's manifest." { "\n" (text) }
            }
            div #review.review {
                (refusal(review.problem.as_ref().map(Problem::reason).as_deref()))
                section.card {
                    label { span { "Namespace" span.muted { " unless the job names one" } } input name="namespace" value=(form.get("namespace")) required; }
                    details open[form.given("variables").is_some() || !flags.is_empty()] {
                        summary { "HCL variables" }
                        label { "As in a variable file" textarea name="variables" rows="4" spellcheck="false" { "\n" (form.get("variables")) } }
                        @for (name, value) in &flags {
                            label { "-var " (name) textarea name={ (FLAG) (name) } rows="1" spellcheck="false" { "\n" (value) } }
                        }
                    }
                    label.check { input type="checkbox" name="keep-counts" checked[form.given("keep-counts").is_some()]; "Keep the counts that the job has now" }
                    div.buttons { button.primary[review.plan.is_none()] { "Plan" } span.muted { "A plan changes nothing." } }
                }
                @if !review.remarks.is_empty() { (card("Findings", findings(&review.remarks))) }
                @if let Some(planned) = &review.plan {
                    (card("Plan", html! {
                        (plan::summary(planned))
                        div.buttons { button.primary name="run" value={ (digest(form)) ":" (planned.check_index) } { "Run" } }
                        (plan::steps(planned))
                    }))
                }
            }
        }
    };
    Page { is_live: false, ..Page::new(Section::Jobs, "Run a job", body) }
}

fn findings(remarks: &[Remark]) -> Markup {
    html! {
        ul.concerns {
            @for remark in remarks {
                li {
                    div { @if let Some(line) = remark.line { a href="#source" data-line=(line) { "Line " (line) } } }
                    @if remark.is_refusal { (badge(Tone::Bad, "Refused")) } @else { (badge(Tone::Warn, "Warning")) }
                    p { (remark.message) }
                }
            }
        }
        @if remarks.iter().any(|remark| remark.message.contains(" --")) {
            p.note { "In place of --var, use the HCL variables above. In place of --waive, list the names under " code { (WAIVERS_KEY) } " in the job's meta." }
        }
    }
}
