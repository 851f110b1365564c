//! One pod's copy of one file, on its way from template to content.
//!
//! Rendering can be slow, so it is handed out as a [`Task`] and done away from the planners.

use std::{
    collections::BTreeSet,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use drover_api::sidecar::Delivery;
use drover_template::{Answer, Facts, Pass, Query, Template};

use super::variables::NO_ADDRESS;
use crate::{
    object::{Key, Uid, Version},
    spec::CONTENT,
    time::Moment,
    world::Items,
};

/// Each pass can learn of queries that depend on the last one's answers. Real templates need two to four.
const MAX_PASSES: u8 = 12;
/// Content that keeps changing takes effect after this many times the debounce.
const LONGEST_WAIT: u32 = 4;

/// One pass over a template.
#[derive(Debug)]
pub struct Task {
    pub(super) pod: Key,
    pub(super) uid: Uid,
    pub(super) file: String,
    pub(super) work: Work,
    pub(super) facts: Facts,
    pub(super) catalog: Version,
}

#[derive(Debug)]
pub(super) enum Work {
    Text(Arc<Template>),
    Variables(Arc<Template>),
    /// The pod renders this template, and is only sent the facts.
    Delivery(String),
}

#[derive(Debug)]
pub struct Done {
    pub(super) task: Task,
    asked: BTreeSet<Query>,
    result: Result<Content, String>,
}

#[derive(Debug)]
pub struct Content {
    /// Dropped once nothing is to be written, so that the leader does not hold every pod's every file.
    pub items: Option<Items>,
    pub digest: String,
}

impl Task {
    /// Blocks for as long as the template's limits allow.
    pub fn run(self) -> Done {
        let whole = |text| [(CONTENT.to_owned(), text)].into();
        let (asked, items) = match &self.work {
            Work::Text(template) | Work::Variables(template) => {
                // A fault of the template engine's must cost one file, not the controller.
                let failed =
                    || Pass { asked: BTreeSet::new(), result: Err("the template engine failed".to_owned()) };
                let Pass { asked, result } = catch_unwind(AssertUnwindSafe(|| template.render(&self.facts)))
                    .unwrap_or_else(|_| failed());
                let is_env = matches!(self.work, Work::Variables(_));
                (
                    asked,
                    result.and_then(
                        |text| if is_env { drover_template::variables(&text) } else { Ok(whole(text)) },
                    ),
                )
            }
            Work::Delivery(template) => {
                let facts = self.facts.iter().map(|(query, answer)| (query, &**answer)).collect();
                let json = serde_json::to_string(&Delivery { template: template.clone(), facts });
                (self.facts.keys().cloned().collect(), json.map(whole).map_err(|error| error.to_string()))
            }
        };
        let result = items.map(Items).map(|items| Content { digest: items.digest(), items: Some(items) });
        Done { task: self, asked, result }
    }
}

/// The outcome of a pass that was handed all that it asked for.
#[derive(Debug)]
pub struct Rendering {
    pub facts: Facts,
    /// The newest change to any registration when the facts were gathered.
    pub catalog: Version,
    pub result: Result<Content, String>,
}

impl Rendering {
    /// Whether it has read anything from a Secret.
    pub fn has_secrets(&self) -> bool {
        self.facts.values().any(|answer| match &**answer {
            Answer::Keys { secret, .. } => !secret.is_empty(),
            other => matches!(other, Answer::Variable { .. }),
        })
    }

    /// Whether it has failed for want of the pod's own address.
    pub fn lacks_address(&self) -> bool {
        self.facts
            .values()
            .any(|answer| matches!(&**answer, Answer::Unavailable(why) if why.ends_with(NO_ADDRESS)))
    }
}

#[derive(Debug, Default)]
pub struct RenderState {
    /// What the next pass is to be handed.
    pub wanted: BTreeSet<Query>,
    /// A pass is waiting or running.
    pub is_queued: bool,
    /// Its content has been dropped, and is needed again.
    pub wants_content: bool,
    /// The passes so far of a rendering that is not finished.
    passes: u8,
    pub latest: Option<Rendering>,
    pub pending: Debounce,
    /// Why it could not be stored, until it is.
    pub write_error: Option<String>,
}

impl RenderState {
    pub fn needs_pass(&self, facts: &Facts) -> bool {
        let is_same = |old: &Facts| {
            old.keys().eq(facts.keys())
                && old.values().zip(facts.values()).all(|(a, b)| Arc::ptr_eq(a, b) || a == b)
        };
        !self.is_queued
            && (self.passes > 0
                || self.wants_content
                || !self.latest.as_ref().is_some_and(|latest| is_same(&latest.facts)))
    }

    pub fn drop_content(&mut self) {
        if let Some(Rendering { result: Ok(content), .. }) = &mut self.latest {
            content.items = None;
        }
    }

    pub fn record(&mut self, done: Done) {
        let Done { task, asked, mut result } = done;
        let Task { mut facts, catalog, .. } = task;
        self.is_queued = false;
        self.passes += 1;
        if asked.iter().all(|query| facts.contains_key(query)) {
            facts.retain(|query, _| asked.contains(query));
        } else if self.passes < MAX_PASSES {
            self.wanted.extend(asked);
            return;
        } else {
            result = Err(format!("its queries depend on each other more than {MAX_PASSES} deep"));
        }
        self.wanted = facts.keys().cloned().collect();
        self.passes = 0;
        self.wants_content = false;
        self.latest = Some(Rendering { facts, catalog, result });
    }
}

/// Holds new content back until it has stopped changing.
#[derive(Debug, Default)]
pub struct Debounce(Option<PendingContent>);

#[derive(Debug)]
struct PendingContent {
    digest: String,
    first_change: Moment,
    last_change: Moment,
}

impl Debounce {
    /// Notes the content, and returns the time at which it may take effect.
    pub fn schedule(&mut self, content: &Content, debounce: Duration, now: Moment) -> Moment {
        let new = || PendingContent { digest: content.digest.clone(), first_change: now, last_change: now };
        let pending = self.0.get_or_insert_with(new);
        if pending.digest != content.digest {
            pending.digest.clone_from(&content.digest);
            pending.last_change = now;
        }
        (pending.last_change + debounce).min(pending.first_change + debounce.saturating_mul(LONGEST_WAIT))
    }

    pub fn clear(&mut self) {
        self.0 = None;
    }
}
