//! Shows the progress and the outcome of a change to a node.

use std::time::Duration;

use drover_api::GoDuration;
use drover_ops::{
    Session,
    node::{self, DrainProgress, DrainStep, Goal, NodeWaitEnd},
};

use crate::cli::{
    Error, Exit,
    output::{Line, Page, Progress, Tone},
};

pub async fn follow(session: &Session, name: &str, goal: Goal, timeout: Duration) -> Result<Exit, Error> {
    let mut screen = Progress::start();
    let ending = node::wait(session, name, goal, timeout, |progress| match progress {
        node::Progress::Draining(drain) => screen.show(drain_page(name, drain)),
        node::Progress::Left { namespace, name } => screen.log(format!("{namespace}/{name} has left")),
        node::Progress::AwaitingHeartbeat => {
            screen.show(format!("Waiting for the next heartbeat of node {name}, or for it to be overdue."));
        }
        node::Progress::Retrying(error) => {
            screen.show(Line::toned(Tone::Warn, format!("Trying again: {error}")))
        }
    });
    let (exit, message) = match ending.await? {
        NodeWaitEnd::Drained => (
            Exit::Success,
            format!("Node {name} is drained. It takes no work until `drover node drain --disable {name}`."),
        ),
        NodeWaitEnd::ConfirmedDead => (Exit::Success, format!("Node {name} is Down, and confirmed dead.")),
        NodeWaitEnd::DrainCancelled => (Exit::Failed, format!("The drain of node {name} was called off.")),
        NodeWaitEnd::NotRegistered(message) => (Exit::Failed, message),
        NodeWaitEnd::ForceDownLapsed => (
            Exit::Failed,
            format!("forceDown has lapsed: node {name} renewed its lease, or someone cleared the field."),
        ),
        NodeWaitEnd::Deleted => (Exit::Failed, format!("Node {name} was deleted.")),
        NodeWaitEnd::NoController => (
            Exit::Unfinished,
            "The change is stored, but no controller has acted on it; see `drover status`.".to_owned(),
        ),
        NodeWaitEnd::TimedOut => (
            Exit::Unfinished,
            format!("Stopped waiting after {}. The change stays in force.", GoDuration(timeout)),
        ),
    };
    let tone = match exit {
        Exit::Success => Tone::Good,
        Exit::Failed => Tone::Bad,
        _ => Tone::Warn,
    };
    if exit != Exit::Unfinished {
        screen.show(Page::default());
    }
    screen.finish(Line::toned(tone, message));
    Ok(exit)
}

fn drain_page(name: &str, drain: DrainProgress) -> Page {
    let mut page = Page::from_iter(drain.message);
    if drain.node_is_down {
        let advice = format!(
            "Node {name} is Down, so its pods cannot stop. If it is dead: `drover node down {name}`."
        );
        page.line(Line::toned(Tone::Warn, advice));
    }
    for alloc in drain.remaining {
        let step = match alloc.step {
            DrainStep::Stopping => "is stopping".into(),
            DrainStep::Finishing => "is left to finish".into(),
            DrainStep::LeavesLast => "leaves last, as a system job".into(),
            DrainStep::Blocked { reason, message } => {
                Line::toned(Tone::Warn, format!("is held up: {reason}: {message}"))
            }
            DrainStep::Queued => "is yet to move".into(),
        };
        page.line(Line::plain(format!("{}/{} ", alloc.namespace, alloc.name)).and(step));
    }
    page
}
