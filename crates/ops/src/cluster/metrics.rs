//! Counts the requests of a connection, and how they fail.

use prometheus::{IntCounter, IntCounterVec};

use super::{connection::Error, failure::is_over_budget};

const CAUSES: [&str; 7] = ["timeout", "transport", "throttled", "server", "denied", "stale", "refused"];

#[derive(Clone)]
pub struct RequestMetrics {
    purpose: &'static str,
    requests: IntCounter,
    errors: IntCounterVec,
}

impl RequestMetrics {
    /// Every series starts at zero, since Prometheus sees no increase in one that is born at one.
    pub fn new(purpose: &'static str, requests: &IntCounterVec, errors: &IntCounterVec) -> Self {
        for cause in CAUSES {
            errors.with_label_values(&[purpose, cause]);
        }
        Self { purpose, requests: requests.with_label_values(&[purpose]), errors: errors.clone() }
    }

    pub(super) fn count(&self, error: Option<&Error>) {
        self.requests.inc();
        if let Some(error) = error {
            self.errors.with_label_values(&[self.purpose, cause(error)]).inc();
        }
    }
}

fn cause(error: &Error) -> &'static str {
    match error {
        Error::Timeout => "timeout",
        Error::Transport(_) => "transport",
        Error::Api(status) => match status.code {
            401 | 403 => "denied",
            404 | 409 | 410 => "stale",
            // An eviction that a budget refuses has the same code, and says nothing of the server.
            429 if !is_over_budget(status) => "throttled",
            500.. => "server",
            _ => "refused",
        },
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;

    #[test]
    fn each_error_has_one_of_the_known_causes() {
        let answer =
            |code: u16, message: &str| Error::Api(yaml(&format!("{{code: {code}, message: \"{message}\"}}")));
        let errors = [
            Error::Timeout,
            Error::Transport("connection refused".to_owned()),
            answer(429, "Too many requests"),
            answer(503, "shutting down"),
            answer(403, "forbidden"),
            answer(410, "too old resource version"),
            Error::Api(yaml("{code: 429, details: {causes: [{reason: DisruptionBudget}]}}")),
        ];
        assert_eq!(errors.each_ref().map(cause), CAUSES);
    }
}
