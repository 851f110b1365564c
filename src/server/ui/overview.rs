//! The cluster at a glance.

use drover_core::object::Kind;
use drover_ops::{
    alloc::Crash,
    fleet::{Fleet, JobRecord},
    job,
    leader::{self, Leader},
    status::Nodes,
};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};

use super::{
    failovers, links, nodes,
    page::{Page, Problem, Section},
    parts::{ago, card, empty, note},
    services::{self, Service},
    states::{
        JOB_STATES, NODE_STATES, SERVICE_STATES, Tone, badge, in_words, job_message, job_state, job_tone,
        node_state,
    },
    visit::Visit,
};
use crate::{server::call::Readable, units::count};

const MOST_CONCERNS: usize = 12;
/// A task with no check is ready between its crashes, and so is its Job. The kubelet's longest backoff is this long.
const CRASH_SHOWN_FOR: SignedDuration = SignedDuration::from_mins(5);
/// A larger cluster's picture has a view to itself.
const MOST_NODES_DRAWN: usize = 12;

/// Something that needs a person's attention.
struct Concern {
    tone: Tone,
    state: String,
    noun: &'static str,
    name: String,
    address: String,
    why: String,
}

pub async fn show(visit: Visit) -> Result<Page, Problem> {
    let session = visit.session();
    let find = async move { Ok(leader::find(&session, leader::DEFAULT_LEASE_NAME).await?) };
    let (leader, readable) =
        tokio::join!(visit.memory.leader.get(0, find), visit.readable_fleet(&[Kind::Job]));
    let (fleet, jobs_seen) = readable?;
    let lacks_nodes = visit.lacks("list", nodes::KINDS, None).await?;
    let pods_seen = if lacks_nodes.is_none() { Some(nodes::look(&visit).await?.1) } else { None };
    let services = services::readable(&visit).await?;

    let lacks_services = services::lacking(&visit).await?.filter(|_| services.is_empty());

    let fleet = fleet.borrow();
    let nodes = if pods_seen.is_some() { nodes::summaries(&fleet) } else { Vec::new() };
    let node_states = Vec::from_iter(nodes.iter().map(|node| node_state(node).1));
    let (job_states, mut concerns) = survey_jobs(&fleet, &jobs_seen, pods_seen.as_ref(), visit.now());
    let service_states = Vec::from_iter(services.iter().map(|service| service.state().1));
    let picture = pods_seen.as_ref().filter(|_| (1..=MOST_NODES_DRAWN).contains(&nodes.len()));
    let picture = picture.map(|seen| nodes::picture(&fleet, &nodes, seen));
    let failover = pods_seen.as_ref().and_then(|seen| failovers::latest(&visit, &fleet, seen, &services));
    let nodes = Nodes::of(nodes);
    concerns.splice(0..0, nodes.attention.iter().filter_map(node_concern));
    concerns.extend(services.iter().filter_map(service_concern));
    concerns.splice(0..0, leader.value().and_then(leader_concern));
    concerns.sort_by_key(|concern| concern.tone);

    let body = html! {
        h1.unseen { "Overview" }
        div.tallies {
            (tally("Nodes", "/ui/clients", &NODE_STATES, &node_states, lacks_nodes.as_deref()))
            (tally("Jobs", "/ui/jobs", &JOB_STATES, &job_states, None))
            (tally("Services", "/ui/services", &SERVICE_STATES, &service_states, lacks_services.as_deref()))
            section #controller.card.tally {
                h2 { "Controller" }
                (leader.show(|leader| describe_leader(&visit, leader)))
                @if lacks_nodes.is_none() { (describe_brake(&nodes)) }
            }
        }
        div.columns {
            (card("Needs attention", attention(&concerns, job_states.is_empty())))
            @if let Some(failover) = failover { (card("Latest failover", failover)) }
        }
        @if let Some(picture) = picture { (picture) }
    };
    Ok(Page::new(Section::Overview, "Overview", body))
}

/// The state of each Job that is no run of another, and what is wrong with any.
fn survey_jobs(
    fleet: &Fleet,
    seen: &Readable,
    pods_seen: Option<&Readable>,
    now: Timestamp,
) -> (Vec<&'static str>, Vec<Concern>) {
    let (mut states, mut concerns) = (Vec::new(), Vec::new());
    for record in fleet.jobs(None).filter(|record| seen.has(&record.key.namespace())) {
        let (summary, namespace) = (job::Summary::of(&record.job), record.key.namespace());
        if record.parent().is_none() {
            states.push(job_state(&record.job, &summary));
        }
        let tone = job_tone(&record.job, &summary);
        let (state, why) = if tone <= Tone::Warn {
            let problem =
                job::problems(&record.job).into_iter().next().filter(|_| summary.state == job::State::Ready);
            let why = job_message(&summary).to_owned();
            problem.map_or((summary.reason, why), |problem| (problem.reason, problem.message))
        } else if pods_seen.is_some_and(|seen| seen.has(&namespace))
            && let Some(why) = recent_crash(fleet, record, now)
        {
            ("Crashed".to_owned(), why)
        } else {
            continue;
        };
        let (name, address) =
            (links::qualified(&namespace, &fleet.nomad_id(record)), links::job(fleet, record));
        concerns.push(Concern { tone: tone.min(Tone::Warn), state, noun: "job", name, address, why });
    }
    (states, concerns)
}

fn recent_crash(fleet: &Fleet, job: &JobRecord, now: Timestamp) -> Option<String> {
    fleet.allocs_of(job).filter(|record| record.occupies().is_some()).find_map(|record| {
        let alloc = &record.detail.alloc;
        let Crash { at, task, code } = alloc.last_crash.as_ref()?;
        (now.duration_since(*at) < CRASH_SHOWN_FOR)
            .then(|| format!("{}: task {task} exited with code {code}, and has been restarted", alloc.name))
    })
}

fn leader_concern(leader: &Leader) -> Option<Concern> {
    (leader.is_absent() || leader.state == leader::State::Missing).then(|| Concern {
        tone: Tone::Bad,
        state: "No leader".to_owned(),
        noun: "the",
        name: "controller".to_owned(),
        address: "#controller".to_owned(),
        why: "Nothing is placed or replaced until a replica leads. Run drover doctor to see why none does."
            .to_owned(),
    })
}

fn node_concern(node: &drover_ops::node::Summary) -> Option<Concern> {
    let (tone, state) = node_state(node);
    let why = if tone == Tone::Busy { &node.drain_message } else { &node.message };
    (tone <= Tone::Busy).then(|| Concern {
        tone,
        state: state.to_owned(),
        noun: "node",
        name: node.name.clone(),
        address: links::node(&node.name),
        why: why.clone().unwrap_or_default(),
    })
}

fn service_concern(service: &Service) -> Option<Concern> {
    let (tone, state) = service.state();
    (tone != Tone::Good).then(|| Concern {
        tone,
        state: state.to_owned(),
        noun: "service",
        name: links::qualified(service.namespace(), service.name()),
        address: service.address(),
        why: format!("{} of {} passing", service.passing(), count(service.entries().count(), "instance")),
    })
}

fn attention(concerns: &[Concern], has_no_jobs: bool) -> Markup {
    html! {
        @if concerns.is_empty() && has_no_jobs {
            (empty("There are no jobs that you may see", html! { a href="/ui/jobs/run" { "Run one" } " from a Nomad job file or a manifest." }))
        } @else if concerns.is_empty() {
            p.calm { (badge(Tone::Good, "All is well")) " Nothing that you may see is waiting or failing." }
        }
        ul.concerns {
            @for concern in concerns.iter().take(MOST_CONCERNS) {
                li id={ "concern:" (concern.address) } {
                    div { span.muted { (concern.noun) " " } a href=(concern.address) { (concern.name) } }
                    (badge(concern.tone, &in_words(&concern.state)))
                    p { (concern.why) }
                }
            }
        }
        @if concerns.len() > MOST_CONCERNS {
            p.note { "There are " (concerns.len() - MOST_CONCERNS) " more. The counts above lead to all of them." }
        }
    }
}

fn tally(title: &str, path: &str, states: &[(&str, Tone)], all: &[&str], lacking: Option<&str>) -> Markup {
    html! {
        section.card.tally id=(title.to_lowercase()) {
            h2 { (title) }
            @if lacking.is_none() { a.total href=(path) aria-label={ "All " (all.len()) " " (title) } { (all.len()) } }
            (note(lacking))
            div.counts {
                @for (word, tone) in states {
                    @let number = all.iter().filter(|own| *own == word).count();
                    @if number > 0 { a href={ (path) "?state=" (word) } { (badge(*tone, &format!("{number} {word}"))) } }
                }
            }
        }
    }
}

fn describe_leader(visit: &Visit, leader: &Leader) -> Markup {
    let renewed = ago(visit.now(), leader.last_renewal.map(|renewal| renewal.time));
    let holder = leader.holder.as_deref().unwrap_or_default();
    html! {
        @match leader.state {
            leader::State::Leading => p.leader { (badge(Tone::Good, "Leader")) " " span title=(holder) { (holder) } },
            leader::State::Expired | leader::State::Released => p {
                (badge(Tone::Bad, "No leader")) " Its Lease was last renewed " (renewed) ", so the states here may be out of date."
            },
            leader::State::Missing => p { (badge(Tone::Bad, "No leader")) " No controller has ever led. Install the chart." },
            leader::State::Forbidden => p.note { "You may not read the leader's Lease." },
        }
    }
}

fn describe_brake(nodes: &Nodes) -> Markup {
    html! {
        @if nodes.braked {
            p { (badge(Tone::Warn, "Brake on")) " So many nodes are silent that Drover is slow to call any Down." }
        } @else {
            p title="When most nodes fall silent at once, Drover is slow to call any Down." { (badge(Tone::Idle, "Brake off")) }
        }
        @if nodes.unlinked > 0 {
            p.muted { "No link to " (count(nodes.unlinked, "node")) ", where a failover would wait for the lease." }
        }
    }
}
