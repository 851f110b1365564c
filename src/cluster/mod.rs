//! All contact with the cluster: watches, the cache that they fill, the one writer, and probes.

pub mod backoff;
pub mod cache;
pub mod clock;
pub mod config;
pub mod connection;
pub mod decode;
mod event;
pub mod listen;
pub mod probe;
mod proxy;
mod request;
pub mod resource;
pub mod tally;
pub mod watch;
pub mod writer;
