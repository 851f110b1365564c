//! Holds a blocking query until there is something to tell.
//!
//! A client may bring an index that this replica has not reached. Either the replica lags behind the one
//! that the client came from, or the index is from another history: Nomad's, or etcd's before a restore.
//! A working watch tells the two apart, since it would soon get there. That takes [`CATCH_UP`], however
//! short a wait the client has asked for.

use std::time::Duration;

use drover_core::{object::Version, observe::LONGEST_QUIET, time::Moment};
use tokio::sync::watch;

use super::reply::Problem;
use crate::{
    catalog::{Directory, shelf::Stamp},
    cluster::clock::Clock,
};

/// After this long, a watch that counts as live has spoken since the query came.
pub const CATCH_UP: Duration = LONGEST_QUIET.saturating_add(Duration::from_secs(1));

#[derive(Debug)]
struct Hold {
    known: Version,
    deadline: Moment,
    ahead_since: Option<Moment>,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Answer,
    Until(Moment),
    /// An answer would take the client back to a state older than its own.
    Behind,
}

impl Hold {
    fn judge(&mut self, stamp: Stamp, now: Moment) -> Verdict {
        let is_ahead = self.known > stamp.position;
        self.ahead_since = is_ahead.then(|| self.ahead_since.unwrap_or(now));
        let until = self.ahead_since.map_or(self.deadline, |since| since + CATCH_UP);
        if stamp.index > self.known {
            Verdict::Answer
        } else if now < until {
            Verdict::Until(until)
        } else if is_ahead && !stamp.is_live(now) {
            Verdict::Behind
        } else {
            Verdict::Answer
        }
    }
}

/// Returns when the index that `stamp` reads has passed `known`, or after `wait` if the replica has reached it.
pub async fn for_change(
    mut directory: watch::Receiver<Directory>,
    clock: Clock,
    (known, wait): (Version, Duration),
    stamp: impl Fn(&Directory) -> Option<Stamp>,
) -> Result<(), Problem> {
    let mut hold = Hold { known, deadline: clock.moment() + wait, ahead_since: None };
    loop {
        let stamp = stamp(&directory.borrow_and_update()).ok_or(Problem::Unsynced)?;
        match hold.judge(stamp, clock.moment()) {
            Verdict::Answer => return Ok(()),
            Verdict::Behind => return Err(Problem::Behind),
            Verdict::Until(moment) => tokio::select! {
                Ok(()) = directory.changed() => {}
                () = clock.sleep_until(Some(moment)) => {}
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::secs;

    use super::*;

    fn at(seconds: u64) -> Moment {
        Moment(secs(seconds))
    }

    fn hold() -> Hold {
        Hold { known: Version(50), deadline: at(300), ahead_since: None }
    }

    fn stamp(index: u64, position: u64, heard: u64) -> Stamp {
        Stamp { index: Version(index), position: Version(position), heard: at(heard) }
    }

    #[test]
    fn a_query_is_held_until_its_index_is_passed_or_its_wait_ends_even_in_an_outage() {
        assert_eq!(hold().judge(stamp(50, 60, 0), at(0)), Verdict::Until(at(300)));
        assert_eq!(hold().judge(stamp(61, 61, 0), at(1)), Verdict::Answer);
        assert_eq!(hold().judge(stamp(50, 60, 0), at(300)), Verdict::Answer);
    }

    #[test]
    fn a_replica_that_catches_up_holds_the_query_as_any_other() {
        let mut hold = hold();
        assert_eq!(hold.judge(stamp(40, 45, 0), at(0)), Verdict::Until(at(8)));
        assert_eq!(hold.judge(stamp(50, 50, 2), at(8)), Verdict::Until(at(300)));
    }

    #[test]
    fn an_index_from_another_history_gets_the_current_state_and_a_cut_off_replica_gives_none() {
        for (heard, verdict) in [(5, Verdict::Answer), (0, Verdict::Behind)] {
            let mut hold = hold();
            hold.judge(stamp(40, 45, 0), at(0));
            assert_eq!(hold.judge(stamp(40, 45, heard), at(8)), verdict);
        }
    }

    #[test]
    fn a_short_wait_does_not_get_an_older_state_from_a_replica_that_was_just_cut_off() {
        let short = || Hold { deadline: at(1), ..hold() };
        let (mut cut_off, mut lagging) = (short(), short());
        for hold in [&mut cut_off, &mut lagging] {
            hold.judge(stamp(40, 45, 0), at(0));
            assert_eq!(hold.judge(stamp(40, 45, 0), at(1)), Verdict::Until(at(8)));
        }
        assert_eq!(cut_off.judge(stamp(40, 45, 0), at(8)), Verdict::Behind);
        assert_eq!(lagging.judge(stamp(50, 50, 2), at(2)), Verdict::Answer);
    }
}
