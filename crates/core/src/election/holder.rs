//! What a follower knows of the replica that holds the Lease: whether it renews in time, and whether it can be reached.

use std::{net::SocketAddr, time::Duration};

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};

use crate::time::Moment;

/// The annotation on the Lease that says where its holder accepts connections.
pub const ADDRESS: &str = "drover.dev/holder-address";
/// How often a holder is tried that has never answered.
const RETRY_PERIOD: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Holder {
    /// Its address and its `acquireTime`, if it has both.
    identity: Option<(SocketAddr, Timestamp)>,
    /// It had our name and our address, so it was our own last life.
    is_predecessor: bool,
    /// Only then does a failed probe say anything, since a network policy may stop them all.
    has_answered: bool,
    next_try: Moment,
    pub overdue_at: Moment,
    wants_probe: bool,
    is_dead: bool,
}

impl Holder {
    /// `own` is our address, if the holder has our name.
    pub fn renewed(&mut self, lease: Option<&Lease>, own: Option<SocketAddr>, overdue_at: Moment) {
        let identity = lease.and_then(|lease| {
            let address = lease.metadata.annotations.as_ref()?.get(ADDRESS)?.parse().ok()?;
            Some((address, lease.spec.as_ref()?.acquire_time.as_ref()?.0))
        });
        if identity != self.identity {
            let is_predecessor = identity.is_some_and(|(address, _)| Some(address) == own);
            *self = Self { identity, is_predecessor, ..Self::default() };
        }
        (self.overdue_at, self.is_dead) = (overdue_at, false);
    }

    /// To be called after each read of the Lease. Returns whether there is something to do at once.
    pub fn review(&mut self, now: Moment) -> bool {
        if self.is_predecessor {
            self.is_dead = now >= self.overdue_at && now >= self.next_try;
            self.next_try = if self.is_dead { now + RETRY_PERIOD } else { self.next_try };
            return self.is_dead;
        }
        self.wants_probe =
            self.identity.is_some() && now >= if self.has_answered { self.overdue_at } else { self.next_try };
        self.wants_probe
    }

    pub fn take_probe(&mut self) -> Option<SocketAddr> {
        self.identity.filter(|_| std::mem::take(&mut self.wants_probe)).map(|(address, _)| address)
    }

    /// Returns whether the holder is taken to be dead.
    pub fn probed(&mut self, has_answered: bool, sent: Moment) -> bool {
        self.is_dead = self.has_answered && !has_answered;
        self.has_answered |= has_answered;
        self.next_try = sent + RETRY_PERIOD;
        self.is_dead
    }

    /// The proof is good for one claim, since it grows old.
    pub fn take_proof_of_death(&mut self) -> bool {
        std::mem::take(&mut self.is_dead)
    }
}
