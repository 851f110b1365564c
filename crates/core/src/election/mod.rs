//! Leader election on one Lease, as a state machine with no I/O.
//!
//! Every write is a compare-and-swap. A follower times, on its own clock, how long the Lease has gone
//! unchanged. A leader counts its term from before its renewal was sent, and ends it well before any
//! follower could have finished counting.
//!
//! A follower does not wait for that if the holder has missed a renewal and can no longer be reached. Either alone is
//! not enough, or two replicas that are cut from each other would take the Lease back and forth. The two terms may then
//! overlap, so until the old one has run out, the new leader does only what is harmless to do twice.

mod holder;
#[cfg(test)]
mod tests;

use std::{net::SocketAddr, time::Duration};

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::{Timestamp, Unit},
};

use self::holder::{ADDRESS, Holder};
use crate::time::{Moment, Now};

/// A missed renewal is half of the evidence for an early takeover, so renewals are never rarer than this.
const MAX_RENEWAL_PERIOD: Duration = Duration::from_secs(1);
/// How long the holder gets to accept a connection.
pub const PROBE_DEADLINE: Duration = Duration::from_millis(300);
/// A Lease that claims more than this was not written by Drover, and must not lock it out for long.
const MAX_FOREIGN_DURATION: Duration = Duration::from_secs(300);

#[derive(Clone, Debug)]
pub enum Call {
    Read,
    /// The caller fills in the name.
    Create(Box<Lease>),
    Replace(Box<Lease>),
    /// Connect to the holder, within [`PROBE_DEADLINE`].
    Probe(SocketAddr),
}

#[derive(Clone, Debug)]
pub enum Reply {
    Found(Box<Lease>),
    /// A read found no Lease.
    Missing,
    /// A write lost the race.
    Conflict,
    /// No answer, or an error. A write may still have happened.
    Failed,
    /// Whether the holder accepted the connection.
    Probed(bool),
}

/// One unbroken stretch of leading.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Term(u64);

/// What the rest of the process needs to know. It carries its own expiry, so it cannot go stale.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Leadership {
    term: Term,
    leads_until: Option<Moment>,
    /// When the API server last showed that it works.
    pub contact: Option<Moment>,
    /// Until then, the last leader may still believe that it leads.
    pub exclusive_from: Moment,
}

impl Leadership {
    pub fn term_at(&self, now: Moment) -> Option<Term> {
        self.leads_until.is_some_and(|deadline| now < deadline).then_some(self.term)
    }

    pub fn leads_alone_at(&self, now: Moment) -> bool {
        self.term_at(now).is_some() && now >= self.exclusive_from
    }

    pub fn leads_until(&self) -> Option<Moment> {
        self.leads_until
    }
}

#[derive(Debug)]
pub struct Election {
    identity: String,
    /// Where the other replicas can connect to this one.
    address: Option<SocketAddr>,
    duration: Duration,
    leadership: Leadership,
    holder: Holder,
    /// The Lease as last seen; `None` if there is none.
    lease: Option<Box<Lease>>,
    /// It may have changed since, so the next call is a read.
    must_read: bool,
    /// Until when someone else may believe that they lead.
    taken_until: Moment,
    /// The `acquireTime` that we wrote. The name alone could be another process's, or our last life's.
    acquired: Option<Timestamp>,
    /// When the call in flight was sent.
    sent: Moment,
    /// Whether the call in flight claims the Lease.
    is_claiming: bool,
    /// Our last write failed and nobody else's has succeeded: reads alone do not show a working server.
    unwritable: bool,
    next_call: Moment,
}

impl Election {
    pub fn new(identity: String, address: Option<SocketAddr>, duration: Duration) -> Self {
        Self {
            identity,
            address,
            duration,
            holder: Holder::default(),
            leadership: Leadership::default(),
            lease: None,
            must_read: true,
            taken_until: Moment::default(),
            acquired: None,
            sent: Moment::default(),
            is_claiming: false,
            unwritable: false,
            next_call: Moment::default(),
        }
    }

    pub fn leadership(&self) -> Leadership {
        self.leadership
    }

    pub fn next_call(&self) -> Moment {
        self.next_call
    }

    /// How long to wait for a reply: short enough for a leader to try again within its term.
    pub fn call_deadline(&self) -> Duration {
        (self.duration / 5).clamp(Duration::from_millis(500), Duration::from_secs(2))
    }

    /// The next call. A replica that is not `fit` stops leading at once, and gives the Lease back.
    pub fn call(&mut self, fit: bool, now: &Now) -> Call {
        if !fit {
            self.leadership.leads_until = None;
        }
        let is_free = now.moment >= self.taken_until || self.holder.take_proof_of_death();
        let claims = !self.must_read && fit && (self.is_ours() || is_free);
        self.sent = now.moment;
        self.is_claiming = claims;
        let wall = now.wall.round(Unit::Microsecond).unwrap_or(now.wall);
        match self.lease.clone() {
            _ if self.must_read => Call::Read,
            Some(lease) if claims => Call::Replace(self.claim(lease, wall)),
            None if claims => Call::Create(self.claim(Box::default(), wall)),
            Some(mut lease) if self.is_ours() && now.moment >= self.taken_until => {
                lease.spec.get_or_insert_default().holder_identity = None;
                Call::Replace(lease)
            }
            _ => self.holder.take_probe().map_or(Call::Read, Call::Probe),
        }
    }

    pub fn reply(&mut self, reply: Reply, now: Moment) {
        if let Reply::Probed(has_answered) = reply {
            let is_dead = self.holder.probed(has_answered, self.sent);
            self.next_call = if is_dead { now } else { self.next_read(now) };
            return;
        }
        let was_reread = std::mem::take(&mut self.must_read);
        match reply {
            Reply::Found(lease) => self.observe(Some(lease), now),
            Reply::Missing => self.observe(None, now),
            Reply::Conflict | Reply::Failed | Reply::Probed(_) => {
                self.must_read = true;
                self.unwritable |= self.is_claiming && matches!(reply, Reply::Failed);
                self.next_call = self.sent + self.renewal_period() / 4;
                return;
            }
        }
        if !self.unwritable {
            self.leadership.contact = Some(now);
        }
        if self.is_claiming && self.is_ours() {
            if self.leadership.term_at(now).is_none() {
                self.leadership.term.0 += 1;
            }
            self.leadership.exclusive_from = self.taken_until;
            self.leadership.leads_until = Some(self.sent + self.duration * 7 / 10);
            self.next_call = self.sent + self.renewal_period();
        } else if self.is_ours() || now >= self.taken_until {
            // It is ours to write. An unfit replica only reads, and must not spin doing so.
            self.next_call = if was_reread { now } else { now + self.renewal_period() / 4 };
        } else {
            self.next_call = if self.holder.review(now) { now } else { self.next_read(now) };
        }
    }

    fn next_read(&self, now: Moment) -> Moment {
        let ahead = [self.taken_until, self.holder.overdue_at].into_iter().filter(|&time| time > now);
        ahead.fold(now + self.renewal_period() / 2, Moment::min)
    }

    /// Whether the Lease is ours to give back, or may be: a claim that got no reply can have succeeded. One that was
    /// taken early is kept until the old term is over, since our successor might know nothing of that term.
    pub fn may_release(&self, now: Moment) -> bool {
        (self.is_ours() || (self.must_read && self.acquired.is_some())) && now >= self.taken_until
    }

    pub fn is_unwritable(&self) -> bool {
        self.unwritable
    }

    fn renewal_period(&self) -> Duration {
        renewal_period(self.duration)
    }

    fn spec(&self) -> Option<&LeaseSpec> {
        self.lease.as_ref()?.spec.as_ref()
    }

    fn holder_name(&self) -> Option<&str> {
        self.spec()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
    }

    fn is_ours(&self) -> bool {
        let acquired = self.spec().and_then(|spec| spec.acquire_time.as_ref()).map(|time| time.0);
        self.holder_name() == Some(&self.identity) && acquired.is_some() && acquired == self.acquired
    }

    fn claim(&mut self, mut lease: Box<Lease>, wall: Timestamp) -> Box<Lease> {
        let is_renewal = self.is_ours();
        let annotations = lease.metadata.annotations.get_or_insert_default();
        annotations.remove(ADDRESS);
        annotations.extend(self.address.map(|address| (ADDRESS.to_owned(), address.to_string())));
        let spec = lease.spec.get_or_insert_default();
        if !is_renewal {
            // Kept across attempts, so that we recognize one whose reply was lost.
            spec.acquire_time = Some(MicroTime(*self.acquired.get_or_insert(wall)));
            spec.holder_identity = Some(self.identity.clone());
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
        }
        spec.lease_duration_seconds = self.duration.as_secs().try_into().ok();
        spec.renew_time = Some(MicroTime(wall));
        lease
    }

    fn observe(&mut self, lease: Option<Box<Lease>>, now: Moment) {
        let version =
            |lease: &Option<Box<Lease>>| lease.as_ref().map(|lease| lease.metadata.resource_version.clone());
        if version(&lease) == version(&self.lease) {
            return;
        }
        let was_leading = self.leadership.term_at(now).is_some();
        self.lease = lease;
        self.unwritable = false;
        let seconds = self.spec().and_then(|spec| spec.lease_duration_seconds?.try_into().ok());
        let duration = seconds.map_or(self.duration, Duration::from_secs).min(MAX_FOREIGN_DURATION);
        self.taken_until = match (&self.lease, self.holder_name()) {
            _ if self.is_ours() => {
                self.holder = Holder::default();
                return;
            }
            (Some(_), Some(_)) => now + duration,
            (Some(_), None) => now,
            // Deleting the Lease does not tell its holder, so only the holder may make it again at once.
            (None, _) if was_leading => now.max(self.leadership.exclusive_from),
            (None, _) => now + duration,
        };
        self.leadership.leads_until = None;
        self.acquired = None;
        let overdue_at = now + renewal_period(duration) * 5 / 4;
        let own = self.address.filter(|_| self.holder_name() == Some(&self.identity));
        self.holder.renewed(self.lease.as_deref(), own, overdue_at);
    }
}

fn renewal_period(duration: Duration) -> Duration {
    (duration / 5).min(MAX_RENEWAL_PERIOD)
}
