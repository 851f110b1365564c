//! Conditions that change only when what they say changes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::time::Now;

/// Messages quote the API server and users' text; this keeps statuses bounded and fits an Event's note.
const MESSAGE_LIMIT: usize = 1000;

pub fn bounded(message: &str) -> String {
    message[..message.floor_char_boundary(MESSAGE_LIMIT)].to_owned()
}

pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// Writes the conditions of one object, keeping the transition time of those whose status is unchanged.
pub struct Conditions<'a> {
    pub previous: &'a [Condition],
    pub generation: i64,
    pub now: &'a Now,
}

impl Conditions<'_> {
    pub fn state(&self, type_: &str, holds: bool, reason: &str, message: &str) -> Condition {
        let status = if holds { "True" } else { "False" };
        let unchanged = find(self.previous, type_).filter(|previous| previous.status == status);
        Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: bounded(message),
            observed_generation: Some(self.generation),
            last_transition_time: unchanged
                .map_or(Time(self.now.wall), |previous| previous.last_transition_time.clone()),
        }
    }
}
