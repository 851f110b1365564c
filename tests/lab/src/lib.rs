//! A Kubernetes cluster on one machine, made to be broken.
//!
//! Every [`Lab`] has a real etcd and a real API server. Its [`Node`]s are simulated or real, and take
//! the same faults either way. A [`Gateway`] is one client's own, breakable way to the API server.
//!
//! A call whose failure a scenario may want to see (`kubectl`, an HTTP request, starting up) returns
//! a `Result`. Any other call fails only when the lab itself is broken, and panics.

mod api_server;
mod audit;
mod browser;
mod builder;
pub mod checkout;
mod commands;
mod control_plane;
mod dns;
mod etcd;
mod gateway;
mod lab;
mod listener;
mod network;
mod node;
mod outside;
mod pki;
mod process;
mod real;
mod release;
mod router;
mod simulated;
mod site;
mod spare;
pub mod story;
mod tools;
mod traffic;
mod wait;

pub use anyhow::{Error, Result};
pub use audit::{Mark, Write};
pub use browser::Browser;
pub use builder::Builder;
pub use gateway::{Fault, Gateway, Identity, Requests};
pub use lab::Lab;
pub use network::Page;
pub use node::{Node, NodeSpec, RunningPod};
pub use process::{Process, Usage};
pub use real::{Hosts, Image, real_nodes_possible};
pub use release::{Release, Replica, is_pod_address};
pub use router::Router;
pub use simulated::SimulatedPod;
pub use tools::Tools;
pub use traffic::{Tally, Traffic};
pub use wait::{CheckResult, eventually, holds, secs};
