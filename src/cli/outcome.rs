//! How a command ends: with an exit code, or with an error that fits on one line.

use std::process::ExitCode;

use drover_api::GoDuration;
use drover_ops::cluster::config;
use kube::core::Status;

/// The end of a command that did its part. An [`Error`] exits with 1, and a mistake in the arguments with 2.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Exit {
    Success,
    /// What the command waited for ended badly.
    Failed,
    /// The command stopped waiting. The work goes on in the cluster.
    Unfinished,
    /// A code that the command documents itself, such as that of a remote process.
    Code(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Success => 0,
            Exit::Failed => 3,
            Exit::Unfinished => 4,
            Exit::Code(code) => code,
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The reader of standard output has left, as `head` does. It is not reported.
    #[error("standard output is closed")]
    Closed,
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error("cannot reach the API server at {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("no answer from the API server at {server} within {deadline}")]
    Timeout { server: String, deadline: GoDuration },
    #[error("the API server at {0} does not accept your credentials")]
    Unauthorized(String),
    #[error("Drover is not installed in this cluster: its resource definitions are missing")]
    NotInstalled,
    /// The API server's own words, which for a refusal name the user, the verb and the resource.
    #[error("{}", .0.message)]
    Api(Box<Status>),
    /// The API server answers, but a node behind it does not.
    #[error("{0}")]
    Node(String),
    #[error("{0}")]
    Unknown(String),
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub fn new(message: impl ToString) -> Self {
        Self::Other(message.to_string())
    }

    /// There is no `noun` of this name. Those of `known` that it may be a slip for are suggested.
    pub fn unknown(
        noun: &str,
        name: &str,
        namespace: Option<&str>,
        known: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let place = namespace.map(|it| format!(" in namespace {it}")).unwrap_or_default();
        let near = near(name, known);
        let hint =
            if near.is_empty() { String::new() } else { format!("; did you mean {}?", near.join(" or ")) };
        Self::Unknown(format!("no {noun} \"{name}\"{place}{hint}"))
    }

    /// The HTTP status with which the API server refused.
    pub fn code(&self) -> Option<u16> {
        if let Self::Api(status) = self { Some(status.code) } else { None }
    }

    /// Whether a command that is waiting for something should ask again.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable { .. } | Self::Timeout { .. })
            || self.code().is_some_and(|code| code == 429 || code >= 500)
    }
}

impl From<kube::core::request::Error> for Error {
    fn from(error: kube::core::request::Error) -> Self {
        Self::new(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::new(format!("malformed JSON: {error}"))
    }
}

/// The three nearest names at most, of those that are a slip away or that start with `name`.
fn near(name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    let name = name.to_lowercase();
    let ranked = known.into_iter().filter_map(|it| {
        let (it, slips) = (it.as_ref(), (name.len() / 4).clamp(1, 3));
        let distance = strsim::osa_distance(&name, it);
        (distance <= slips || !name.is_empty() && it.starts_with(&name)).then(|| (distance, it.to_owned()))
    });
    ranked.collect::<std::collections::BTreeSet<_>>().into_iter().take(3).map(|(_, it)| it).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_name_gets_the_near_ones() {
        let said = |name| Error::unknown("job", name, Some("shop"), ["web", "web-api", "db"]).to_string();
        assert_eq!(said("wbe"), r#"no job "wbe" in namespace shop; did you mean web?"#);
        assert_eq!(said("We"), r#"no job "We" in namespace shop; did you mean web or web-api?"#);
        assert_eq!(said("cache"), r#"no job "cache" in namespace shop"#);
    }
}
