//! The planners on a [`Scene`](crate::Scene), moved by hand one plan at a time.

mod catalog;
mod files;
mod heartbeats;
mod jobs;
mod placement;
mod ports;
mod preview;
mod ranking;
mod rules;
