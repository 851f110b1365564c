//! What a person can ask of a cluster that Drover runs, or do to it.
//!
//! Each operation is a function named after its command, such as [`job::run`], [`node::drain`] or
//! [`alloc::logs`]. It takes a [`Session`] and a typed request, and returns a typed value or error. One
//! that takes a while reports its progress to a callback or a channel. Nothing here prints.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![warn(clippy::print_stdout, clippy::print_stderr, clippy::exit)]

pub mod alloc;
pub mod cluster;
pub mod doctor;
pub mod event;
#[cfg(test)]
mod fixtures;
pub mod fleet;
pub mod heartbeat;
pub mod job;
pub mod leader;
pub mod namespace;
pub mod node;
mod not_found;
pub mod service;
pub mod session;
pub mod status;
pub mod variable;

pub use self::{not_found::NotFound, session::Session};

/// A server runs operations on any of its threads, so the build fails if one cannot move between them.
#[cfg(test)]
#[expect(dead_code)]
fn operations_are_send<'a>(
    session: &'a Session,
    options: job::PlanOptions,
    log: alloc::Log<'a>,
    process: alloc::Process<'a>,
    output: tokio::sync::mpsc::Sender<alloc::Output>,
) -> impl Send {
    async move {
        let selector = alloc::Selector::default();
        let _ = job::run(session, Vec::new(), options.run, |_, _| {}).await;
        let _ = job::plan(session, Vec::new(), options).await;
        let _ = job::status(session, "").await;
        let _ = job::stop(session, &[], |_| {}).await;
        let _ = job::wait(session, &[], Default::default(), |_| {}).await;
        let _ = node::wait(session, "", node::Goal::Drained, Default::default(), |_| {}).await;
        let _ = status::overview(session, None, "").await;
        let _ = alloc::stop(session, &selector, false).await;
        let _ = log.read(output.clone()).await;
        let _ = process.attach(None, output).await;
    }
}
