//! All contact with the cluster: watches, the cache that they fill, the one writer, and probes.

pub mod backoff;
pub mod clock;
mod event;
pub mod listen;
pub mod probe;
mod request;
pub mod watch;
pub mod writer;
