//! Tells the API server's refusals apart.

use drover_core::writes::{BUDGET_MESSAGE, Failure};

use super::connection::Error;

/// The chart's admission policy says this. Its refusals have the same code as an invalid pod's.
const FENCE_MESSAGE: &str = "not the Drover leader";

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error.code() {
            _ if message.contains(FENCE_MESSAGE) => Self::Fenced,
            Some(409) => Self::Conflict,
            // A missing namespace is the only way for a create to be "not found".
            Some(404) if !message.starts_with("namespaces ") => Self::Conflict,
            Some(400 | 403 | 404 | 413 | 422) => Self::Refused(message),
            Some(429 | 500)
                if message.contains(BUDGET_MESSAGE) || message.contains("PodDisruptionBudget") =>
            {
                Self::Refused(message)
            }
            Some(500) if message.contains("webhook") => Self::Refused(message),
            _ => Self::Unavailable(message),
        }
    }
}
