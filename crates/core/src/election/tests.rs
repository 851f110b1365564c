//! The election's rules, one call at a time. The simulation runs it under faults.

use std::time::Duration;

use drover_testkit::{millis, secs};
use k8s_openapi::api::coordination::v1::Lease;

use super::{Call, Election, Reply};
use crate::time::{Moment, at};

#[derive(Default)]
struct Server {
    lease: Option<Box<Lease>>,
    version: u32,
}

impl Server {
    fn serve(&mut self, call: Call) -> Reply {
        let current = self.lease.as_ref().and_then(|lease| lease.metadata.resource_version.clone());
        match call {
            Call::Read => self.lease.clone().map_or(Reply::Missing, Reply::Found),
            Call::Create(mut lease) | Call::Replace(mut lease)
                if lease.metadata.resource_version == current =>
            {
                self.version += 1;
                lease.metadata.resource_version = Some(self.version.to_string());
                Reply::Found(self.lease.insert(lease).clone())
            }
            _ => Reply::Conflict,
        }
    }

    /// Lets the candidate read and, if it may, write. Returns whether it then leads.
    fn visit(&mut self, election: &mut Election, time: Duration) -> bool {
        for _ in 0..3 {
            let reply = self.serve(election.call(true, &at(time)));
            election.reply(reply, Moment(time));
        }
        leads(election, time)
    }
}

fn candidate(name: &str) -> Election {
    Election::new(name.to_owned(), None, secs(10))
}

fn leads(election: &Election, time: Duration) -> bool {
    election.leadership().term_at(Moment(time)).is_some()
}

#[test]
fn a_term_is_counted_from_before_the_renewal_was_sent() {
    let (mut server, mut a) = (Server::default(), candidate("a"));
    assert!(server.visit(&mut a, secs(0)));
    let reply = server.serve(a.call(true, &at(secs(2))));
    a.reply(reply, Moment(secs(6)));
    assert!(leads(&a, millis(8999)) && !leads(&a, secs(9)));
}

#[test]
fn a_follower_waits_a_whole_duration_from_when_it_first_saw_the_lease() {
    let (mut server, mut a, mut b) = (Server::default(), candidate("a"), candidate("b"));
    server.visit(&mut a, secs(0));
    assert!(!server.visit(&mut b, secs(3600)));
    assert!(!server.visit(&mut b, millis(3_609_999)));
    assert!(server.visit(&mut b, secs(3610)));
    assert!(!server.visit(&mut a, secs(3611)));
}

#[test]
fn a_second_process_of_the_same_name_is_a_follower() {
    let mut server = Server::default();
    assert!(server.visit(&mut candidate("a"), secs(0)));
    assert!(!server.visit(&mut candidate("a"), secs(1)));
}

#[test]
fn a_claim_whose_reply_was_lost_is_recognized() {
    let (mut server, mut a) = (Server::default(), candidate("a"));
    let reply = server.serve(a.call(true, &at(secs(0))));
    a.reply(reply, Moment(secs(0)));
    server.serve(a.call(true, &at(secs(0))));
    a.reply(Reply::Failed, Moment(secs(2)));
    assert!(!leads(&a, secs(2)));
    assert!(server.visit(&mut a, secs(2)));
}

#[test]
fn an_unfit_leader_stops_before_it_releases_and_the_lease_is_free_at_once() {
    let (mut server, mut a, mut b) = (Server::default(), candidate("a"), candidate("b"));
    server.visit(&mut a, secs(0));
    server.visit(&mut b, secs(0));
    let release = a.call(false, &at(secs(1)));
    assert!(!leads(&a, secs(1)));
    server.serve(release);
    assert!(server.visit(&mut b, secs(1)));
}

#[test]
fn only_its_holder_makes_a_deleted_lease_again_at_once() {
    let (mut server, mut a, mut b) = (Server::default(), candidate("a"), candidate("b"));
    server.visit(&mut a, secs(0));
    server.visit(&mut b, secs(0));
    server.lease = None;
    assert!(!server.visit(&mut b, secs(1)));
    assert!(server.visit(&mut a, secs(2)));
}

#[test]
fn a_server_that_reads_but_cannot_write_is_not_contact() {
    let (mut server, mut a) = (Server::default(), candidate("a"));
    server.visit(&mut a, secs(0));
    for second in 1..10 {
        let call = a.call(true, &at(secs(second)));
        let reply = if matches!(call, Call::Read) { server.serve(call) } else { Reply::Failed };
        a.reply(reply, Moment(secs(second)));
    }
    assert_eq!(a.leadership().contact, Some(Moment(secs(0))));
}
