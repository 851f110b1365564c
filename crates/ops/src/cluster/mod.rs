//! Reaching the API server: its address, credentials and proxy, and requests with deadlines.

pub mod config;
pub mod connection;
pub mod failure;
pub mod metrics;
mod proxy;
pub mod resource;
