//! What a person can ask of a cluster that Drover runs, or do to it. Nothing here prints.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

pub mod cluster;
