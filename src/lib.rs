//! Drover runs Nomad-style jobs on Kubernetes.
//!
//! The library exposes the resource types in [`api`], for programs that read or write them, and the
//! entry point of the `drover` command.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod backoff;
mod catalog;
mod cli;
mod clock;
mod consul;
mod controller;
mod kubeconfig;
mod listen;
mod pem;
mod server;
mod units;
mod watcher;

#[doc(inline)]
pub use drover_api as api;

pub use self::cli::main;
