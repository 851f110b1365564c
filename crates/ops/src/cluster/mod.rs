//! Requests to the API server, their deadlines, and what their failures mean.

pub mod connection;
pub mod failure;
pub mod metrics;
pub mod resource;
