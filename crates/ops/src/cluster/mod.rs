//! Requests to the API server, their deadlines, and what their failures mean.

pub mod connection;
pub mod failure;
pub mod metrics;
pub mod resource;

use drover_core::object::Version;

/// What a watch has to tell of one kind.
pub enum News<T> {
    /// All that there is, as of this version.
    Listed(Version, Vec<T>),
    Changed(T),
    Deleted(T),
    /// The watch works, and has nothing else to say up to this version.
    Progress(Option<Version>),
    /// We may not read the kind.
    Refused,
}
