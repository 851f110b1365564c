//! What the standing connection to one kubelet, its *link*, has shown.
//!
//! A link that falls quiet may be no more than a busy or restarting kubelet, so it only starts the probes.

use std::{net::SocketAddr, time::Duration};

use crate::{object::NodeName, time::Moment};

/// A renewal that reaches us this soon after the link fell quiet may have been sent before.
const RENEWAL_LAG: Duration = Duration::from_secs(2);

/// A link to open in place of any that the node has. With no address, the node is to have none.
#[derive(Clone, Debug)]
pub struct LinkOrder {
    pub node: NodeName,
    pub address: Option<SocketAddr>,
}

/// A link has begun or ceased to answer, or its first try has failed.
#[derive(Clone, Debug)]
pub struct LinkReport {
    pub node: NodeName,
    pub address: SocketAddr,
    pub is_up: bool,
    pub last_answer: Option<Moment>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    /// It has never worked, or the lease has shown that its silence means nothing.
    #[default]
    Unusable,
    Opening,
    Up,
    QuietSince(Moment),
}

#[derive(Debug, Default)]
pub struct NodeLink {
    pub address: Option<SocketAddr>,
    state: State,
    /// As of its last report. `None` if it has never worked.
    pub last_answer: Option<Moment>,
    /// When the lease last showed that its silence meant nothing.
    contradicted: Moment,
}

impl NodeLink {
    pub fn open(address: Option<SocketAddr>) -> Self {
        Self { address, state: address.map_or(State::Unusable, |_| State::Opening), ..Self::default() }
    }

    pub fn record(&mut self, report: &LinkReport, now: Moment) {
        self.last_answer = report.last_answer;
        self.state = match self.state {
            _ if report.is_up => State::Up,
            State::Up => State::QuietSince(now),
            State::Opening => State::Unusable,
            unchanged => unchanged,
        };
    }

    pub fn is_up(&self) -> bool {
        self.state == State::Up
    }

    pub fn has_worked(&self) -> bool {
        self.last_answer.is_some()
    }

    /// Whether it would show a cut at once, or has stopped doing so only within this time.
    pub fn has_worked_within(&self, time: Duration, now: Moment) -> bool {
        self.has_worked() && (self.state != State::Unusable || now < self.contradicted + time)
    }

    /// Whether it tells, or is about to tell, all that a routine probe would.
    pub fn replaces_probes(&self, is_host_trusted: bool) -> bool {
        self.state == State::Opening || (self.is_up() && is_host_trusted)
    }

    pub fn quiet_since(&self) -> Option<Moment> {
        if let State::QuietSince(since) = self.state { Some(since) } else { None }
    }

    /// Whether a renewal that is seen now may be the last act of a node that has since died.
    pub fn has_just_fallen_quiet(&self, now: Moment) -> bool {
        self.quiet_since().is_some_and(|since| now < since + RENEWAL_LAG)
    }

    /// The node has renewed its lease, so a quiet link says nothing until it has answered again.
    pub fn contradict(&mut self, now: Moment) {
        if self.quiet_since().is_some() {
            (self.state, self.contradicted) = (State::Unusable, now);
        }
    }
}
