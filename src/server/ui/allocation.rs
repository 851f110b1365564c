//! One allocation: its tasks, what they use, its Events, and one task's log.

use axum::extract::Path;
use drover_api::quantity::Amount;
use drover_ops::{
    alloc::{self, Detail, Role, Selector, State, Task},
    fleet::{AllocRecord, Fleet},
};
use maud::{Markup, html};

use super::{
    allocations::{self, KINDS, Row},
    links, logs,
    page::{Page, Problem, Section},
    parts::{ago, bar, bytes, card, cores, events, facts, note, or_dash, sentence, table},
    states::{Tone, alloc_badge, alloc_tone, badge},
    visit::Visit,
};
use crate::server::reply::ApiError;

/// As lists show an ID.
const SHORT_ID: usize = 8;
const NOT_FOUND: ApiError = ApiError::NotFound("there is no such allocation among those that you may see");

fn find<'a>(fleet: &'a Fleet, id: &str) -> Result<Row<'a>, ApiError> {
    let mut found =
        fleet.allocs(None).filter(|(_, record)| id.len() >= SHORT_ID && record.id().starts_with(id));
    found.next().filter(|_| found.next().is_none()).ok_or(NOT_FOUND)
}

/// Moves to the allocation's namespace, and returns what the operations know it by.
pub async fn enter(visit: &mut Visit, id: &str) -> Result<Selector, Problem> {
    let alloc = visit.call.locate(KINDS, |fleet| Ok(find(fleet, id)?.1.detail.alloc.clone())).await?;
    if !visit.call.may_list(KINDS, Some(&alloc.namespace)).await? {
        return Err(NOT_FOUND.into());
    }
    visit.call.move_to(&alloc.namespace)?;
    Ok(Selector { name: alloc.name, ..Selector::default() })
}

pub async fn show(visit: Visit, Path(id): Path<String>) -> Result<Page, Problem> {
    show_task(visit, Path((id, String::new()))).await
}

/// Nomad has views under a task, such as `TASK/logs`, which are all this one.
pub async fn show_task(mut visit: Visit, Path((id, task)): Path<(String, String)>) -> Result<Page, Problem> {
    let selector = enter(&mut visit, &id).await?;
    let (fleet, session) = (visit.fleet(KINDS, Some(visit.namespace())).await?, visit.session());
    let is_gone = find(&fleet.borrow(), &id)?.1.gone.is_some();
    let ask = async move {
        Ok(alloc::status(&session, alloc::find(&session, &selector, None).await?.found).await?)
    };
    let asked = if is_gone { None } else { Some(visit.memory.alloc.get(0, ask).await) };

    let (fleet, now) = (fleet.borrow(), visit.now());
    let (job, record) = find(&fleet, &id)?;
    let (alloc, name) = (fleet.summary(job, record), allocations::name(&fleet, (job, record)));
    let measured = asked.as_ref().and_then(|asked| asked.value());
    let mut about = vec![
        ("Job", links::to_job(&fleet, job)),
        ("Namespace", html! { (alloc.namespace) }),
        ("Node", links::to_node(alloc.node.as_deref())),
        ("Version", html! { (or_dash(alloc.version)) }),
        ("Created", ago(now, alloc.created)),
        ("Pod", html! { code { (alloc.name) } }),
        ("ID", html! { code { (record.id()) } }),
    ];
    if !record.detail.ports.is_empty() {
        let ports = html! { @for (name, port) in &record.detail.ports { div { (name) " " code { (or_dash(port.address)) } } } };
        about.push(("Ports", ports));
    }
    let body = html! {
        header.title { h1 { (name) } (alloc_badge(&alloc)) }
        @if let Some(message) = &alloc.message { p.callout.(alloc_tone(&alloc).class()) { (message) } }
        (facts(about))
        (card("Tasks", tasks(record, alloc.status, measured)))
        @match &asked {
            None => (card("Log", note(Some("The pod has been deleted, and its log with it.")))),
            Some(asked) => {
                (card("Log", log(&visit, record, task.split('/').next().unwrap_or_default())))
                (card("Events", asked.show(|detail| events(&detail.events, now))))
            }
        }
    };
    Ok(Page::new(Section::Allocations, name, body))
}

fn task_name<'a>(record: &'a AllocRecord, task: &'a Task) -> &'a str {
    record.task_names.get(&task.name).unwrap_or(&task.name)
}

fn tasks(record: &AllocRecord, status: State, measured: Option<&Detail>) -> Markup {
    let rows = html! {
        @for task in record.tasks() {
            @let usage = measured.and_then(|detail| detail.tasks.iter().find(|own| own.name == task.name));
            @let usage = usage.map(|own| own.usage.clone()).unwrap_or_default();
            tr id={ "task:" (task.name) } {
                td.wide {
                    strong { (task_name(record, task)) }
                    @if task.role != Role::Main { " " span.tag { (format!("{:?}", task.role).to_lowercase()) } }
                    div.why { (task.image.as_deref().unwrap_or_default()) }
                }
                td { (task_badge(task, status, record.gone.is_some())) }
                td.figure { (task.restarts) }
                td.figure { (or_dash(task.last_exit.as_ref())) }
                td.figure { (use_of(usage.cpu.as_deref(), task.requests.cpu.as_deref(), cores)) }
                td.figure { (use_of(usage.memory.as_deref(), task.limits.memory.as_deref().or(task.requests.memory.as_deref()), bytes)) }
            }
        }
    };
    let unmeasured = measured.and_then(|detail| detail.usage_error.as_deref()).map(sentence);
    html! { (table(&["Task", "State", "Restarts", "Last exit", "CPU cores", "Memory"], 6, rows)) (note(unmeasured.as_deref())) }
}

fn task_badge(task: &Task, status: State, is_gone: bool) -> Markup {
    match task.exit_code {
        Some(0) => badge(Tone::Idle, &task.state),
        Some(_) => badge(Tone::Bad, &task.state),
        None if is_gone => badge(Tone::Idle, "Gone"),
        None if status == State::Lost => badge(Tone::Warn, "Unknown"),
        None if task.is_running_unready() => badge(Tone::Busy, "Not ready"),
        None if task.is_running() => badge(Tone::Good, &task.state),
        None => badge(if task.restarts > 0 { Tone::Bad } else { Tone::Busy }, &task.state),
    }
}

fn use_of(used: Option<&str>, allowed: Option<&str>, words: fn(Amount) -> String) -> Markup {
    let [used, allowed] = [used, allowed].map(|text| text.and_then(|text| text.parse::<Amount>().ok()));
    html! {
        div.progress {
            @if let Some((used, allowed)) = used.zip(allowed) { (bar(used.share_of(allowed), Tone::Busy)) }
            (or_dash(used.map(words)))
            @if let Some(allowed) = allowed { " of " (words(allowed)) }
        }
    }
}

fn log(visit: &Visit, record: &AllocRecord, chosen: &str) -> Markup {
    let has_failed = |task: &&Task| task.exit_code.is_some_and(|code| code != 0);
    let task = (record.tasks().find(|task| task_name(record, task) == chosen))
        .or_else(|| record.tasks().find(has_failed))
        .or_else(|| record.tasks().find(|task| task.role == Role::Main));
    let Some(task) = task else { return html! {} };
    let is_previous = visit.query.given("previous").is_some();
    let address =
        |task: &Task| format!("{}/{}", links::alloc(record), links::escaped(task_name(record, task)));
    // The script opens the stream again when this changes, as it does with each run of the task.
    let source = format!(
        "{}{}?task={}&previous={is_previous}&run={}",
        logs::PATH,
        links::escaped(record.id()),
        task.name,
        task.restarts + i32::from(task.started.is_some() || task.last_exit.is_some()),
    );
    html! {
        nav.tabs aria-label="Logs" {
            @for own in record.tasks() {
                @let is_chosen = own.name == task.name;
                a href={ (address(own)) "#log" } aria-current=[(is_chosen && !is_previous).then_some("page")] { (task_name(record, own)) }
                @if own.restarts > 0 {
                    a href={ (address(own)) "?previous=1#log" } aria-current=[(is_chosen && is_previous).then_some("page")] {
                        (task_name(record, own)) ", before its restart"
                    }
                }
            }
        }
        pre #output.log data-source=(source) data-keep tabindex="0" role="log" aria-label="The task's log" {}
        p #output-state.note data-keep {}
    }
}
