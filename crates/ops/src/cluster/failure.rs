//! Tells the API server's refusals apart, by code, details and causes. Where those are the same for two kinds of
//! refusal, the message is read here. The one other reader is core's `Denial::from_message`, which takes a
//! quota's figures from it.

use drover_core::writes::{Denial, DenialCause, Failure};
use kube::core::Status;

use super::connection::Error;

/// The chart's admission policy says this. Its refusals have the same code and reason as an invalid pod's.
const FENCE_MESSAGE: &str = "not the Drover leader";

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Api(status) => classify(&status),
            Error::Timeout | Error::Transport(_) => Self::Unavailable(error.to_string()),
        }
    }
}

/// What an error reply to a write means.
pub fn classify(status: &Status) -> Failure {
    let message = status.message.clone();
    if message.contains(FENCE_MESSAGE) {
        return Failure::Fenced;
    }
    if is_over_budget(status) {
        return Failure::Refused(Denial { cause: DenialCause::DisruptionBudget, message });
    }
    // A missing namespace is the only way for a create to be "not found".
    let lacks_namespace = status.details.as_ref().is_some_and(|details| details.kind == "namespaces");
    // A webhook that fails, and a pod under two budgets, are reported as errors of the server with no cause of
    // their own. Both last until a user mends them.
    let is_misconfigured = message.contains("webhook") || message.contains("PodDisruptionBudget");
    match status.code {
        404 if lacks_namespace => Failure::Refused(Denial::from_message(message)),
        404 | 409 => Failure::Conflict,
        400 | 403 | 413 | 422 => Failure::Refused(Denial::from_message(message)),
        500 if is_misconfigured => Failure::Refused(Denial::from_message(message)),
        _ => Failure::Unavailable(message),
    }
}

/// A PodDisruptionBudget refused an eviction. The code, 429, otherwise means overload.
pub(super) fn is_over_budget(status: &Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    causes.any(|cause| cause.reason == "DisruptionBudget")
}

/// The user lacks the right, as opposed to admission refusing the object, which has the same code and reason.
pub fn is_access_denied(status: &Status) -> bool {
    status.code == 403 && status.message.contains("forbidden: User \"") && status.message.contains(" cannot ")
}

/// The server's certificate is not to be trusted. rustls's own error lies under layers that hide its type.
pub fn is_bad_certificate(error: &Error) -> bool {
    matches!(error, Error::Transport(cause) if cause.contains("certificate"))
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;
    use tokio_rustls::rustls::{self, CertificateError};

    use super::*;

    const BUDGET: &str =
        "{code: 429, reason: TooManyRequests, details: {causes: [{reason: DisruptionBudget}]}}";
    const QUOTA: &str = "{code: 403, reason: Forbidden, message: 'pods \"a\" is forbidden: exceeded quota: q, \
        requested: pods=1, used: pods=1, limited: pods=1'}";
    const NO_RIGHT: &str = "{code: 403, reason: Forbidden, message: 'pods is forbidden: User \"ann\" cannot \
        create resource \"pods\" in API group \"\" in the namespace \"default\"'}";

    #[test]
    fn each_reply_of_the_api_server_has_its_meaning() {
        for (status, expected) in [
            (BUDGET, "budget"),
            ("{code: 429, reason: TooManyRequests, message: Too many requests}", "unavailable"),
            ("{code: 500, message: This pod has more than one PodDisruptionBudget}", "denied"),
            (QUOTA, "quota"),
            (NO_RIGHT, "denied"),
            ("{code: 404, reason: NotFound, details: {kind: namespaces, name: shop}}", "denied"),
            ("{code: 404, reason: NotFound, details: {kind: pods, name: namespaces}}", "conflict"),
            ("{code: 409, reason: AlreadyExists}", "conflict"),
            (
                "{code: 422, reason: Invalid, message: 'denied request: not the Drover leader: only'}",
                "fenced",
            ),
            ("{code: 422, reason: Invalid, message: 'Pod \"a\" is invalid'}", "denied"),
            ("{code: 500, reason: InternalError, message: 'failed calling webhook \"a.b\"'}", "denied"),
            ("{code: 500, reason: InternalError, message: 'etcdserver: leader changed'}", "unavailable"),
        ] {
            let meaning = match classify(&yaml(status)) {
                Failure::Refused(denial) if denial.is_over_budget() => "budget",
                Failure::Refused(denial) if denial.is_over_quota() => "quota",
                Failure::Refused(_) => "denied",
                Failure::Conflict => "conflict",
                Failure::Fenced => "fenced",
                Failure::Unavailable(_) => "unavailable",
                other => panic!("{other:?}"),
            };
            assert_eq!(meaning, expected, "{status}");
        }
    }

    #[test]
    fn a_bad_certificate_is_told_from_a_server_that_is_away() {
        let untrusted = rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer);
        assert!(is_bad_certificate(&kube::Error::Service(Box::new(std::io::Error::other(untrusted))).into()));
        assert!(!is_bad_certificate(&Error::Transport("connection refused".to_owned())));
    }

    #[test]
    fn a_missing_right_is_told_from_a_refusal_by_admission() {
        assert!(is_access_denied(&yaml(NO_RIGHT)));
        assert!(!is_access_denied(&yaml(QUOTA)));
    }
}
