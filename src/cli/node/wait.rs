//! Follows a Node until a change to it has an outcome.

use std::time::Duration;

use drover_api::{GoDuration, Node};
use tokio::time::Instant;

use super::view::is_observed;
use crate::cli::{
    Error, Exit, Session,
    output::{Line, Page, Progress, Tone},
};

const PERIOD: Duration = Duration::from_secs(1);
/// Longer than a change of leader takes.
const UNSEEN_LIMIT: Duration = Duration::from_secs(30);
/// Longer than an API server takes to restart.
const OUTAGE_LIMIT: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
pub enum Step {
    Waiting(Page),
    Succeeded(String),
    Failed(String),
}

/// `judge` is shown only a status that describes the present spec. A `limit` of zero is none.
pub async fn follow(
    session: &Session,
    name: &str,
    limit: Duration,
    mut judge: impl AsyncFnMut(&Node, &mut Progress) -> Result<Step, Error>,
) -> Result<Exit, Error> {
    let (mut progress, started) = (Progress::start(), Instant::now());
    let (mut seen, mut outage) = (started, None);
    let (exit, tone, outcome) = loop {
        let step = match session.find::<Node>("", name).await {
            Ok(None) => Ok(Some(Step::Failed(format!("Node {name} was deleted.")))),
            Ok(Some(node)) if is_observed(&node) => judge(&node, &mut progress).await.map(Some),
            result => result.map(|_| None),
        };
        outage = outage.filter(|_| step.is_err());
        match step {
            Ok(Some(Step::Succeeded(outcome))) => break (Exit::Success, Tone::Good, outcome),
            Ok(Some(Step::Failed(outcome))) => break (Exit::Failed, Tone::Bad, outcome),
            Ok(Some(Step::Waiting(frame))) => {
                seen = Instant::now();
                progress.show(frame);
            }
            Ok(None) if seen.elapsed() >= UNSEEN_LIMIT => {
                let outcome = "The change is stored, but no controller has acted on it; see `drover status`.";
                break (Exit::Unfinished, Tone::Warn, outcome.to_owned());
            }
            Ok(None) => {}
            Err(error) => {
                seen = Instant::now();
                if !error.is_transient() || outage.get_or_insert(seen).elapsed() >= OUTAGE_LIMIT {
                    return Err(error);
                }
                progress.show(Line::toned(Tone::Warn, format!("Trying again: {error}")));
            }
        }
        if !limit.is_zero() && started.elapsed() >= limit {
            let outcome = format!("Stopped waiting after {}. The change stays in force.", GoDuration(limit));
            break (Exit::Unfinished, Tone::Warn, outcome);
        }
        tokio::time::sleep(PERIOD).await;
    };
    if exit != Exit::Unfinished {
        progress.show(Page::default());
    }
    progress.finish(Line::toned(tone, outcome));
    Ok(exit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::tests::session_with;

    #[tokio::test]
    async fn a_timeout_of_zero_is_no_limit() {
        let session = session_with(|_| "{metadata: {}, spec: {}}").await;
        let mut steps = vec![Step::Succeeded(String::new()), Step::Waiting(Page::default())];
        let exit = follow(&session, "n1", Duration::ZERO, async |_, _| Ok(steps.pop().unwrap())).await;
        assert_eq!(exit.unwrap(), Exit::Success);
    }
}
