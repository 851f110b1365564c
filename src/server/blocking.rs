//! Holds a blocking query until there is something to tell.
//!
//! A client may bring an index that this replica has not reached. Either the replica lags behind the one
//! that the client came from, or the index is from another history: Nomad's, or etcd's before a restore.
//! A working watch tells the two apart, since it would soon get there. That takes [`CATCH_UP`], however
//! short a wait the client has asked for.

use std::time::Duration;

use drover_core::{object::Version, observe::LONGEST_QUIET, time::Moment};
use tokio::sync::watch;

use super::reply::ApiError;
use crate::{
    catalog::{Catalog, Freshness},
    clock::Clock,
};

/// After this long, a watch that counts as live has spoken since the query came.
pub const CATCH_UP: Duration = LONGEST_QUIET.saturating_add(Duration::from_secs(1));

#[derive(Debug)]
struct BlockingQuery {
    known: Version,
    deadline: Moment,
    ahead_since: Option<Moment>,
}

#[derive(Debug, PartialEq)]
enum Next {
    Answer,
    WaitUntil(Moment),
    /// An answer would take the client back to a state older than its own.
    Behind,
}

impl BlockingQuery {
    fn advance(&mut self, freshness: Freshness, now: Moment) -> Next {
        let is_ahead = self.known > freshness.position;
        self.ahead_since = is_ahead.then(|| self.ahead_since.unwrap_or(now));
        let until = self.ahead_since.map_or(self.deadline, |since| since + CATCH_UP);
        if freshness.index > self.known {
            Next::Answer
        } else if now < until {
            Next::WaitUntil(until)
        } else if is_ahead && !freshness.is_live(now) {
            Next::Behind
        } else {
            Next::Answer
        }
    }
}

/// Returns when the index that `freshness` reads has passed `known`, or after `longest` if the replica has reached it.
pub async fn wait(
    mut catalog: watch::Receiver<Catalog>,
    clock: Clock,
    known: Version,
    longest: Duration,
    freshness: impl Fn(&Catalog) -> Option<Freshness>,
) -> Result<(), ApiError> {
    let mut query = BlockingQuery { known, deadline: clock.moment() + longest, ahead_since: None };
    loop {
        let freshness = freshness(&catalog.borrow_and_update()).ok_or(ApiError::Unsynced)?;
        match query.advance(freshness, clock.moment()) {
            Next::Answer => return Ok(()),
            Next::Behind => return Err(ApiError::Behind),
            Next::WaitUntil(moment) => tokio::select! {
                Ok(()) = catalog.changed() => {}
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

    fn query() -> BlockingQuery {
        BlockingQuery { known: Version(50), deadline: at(300), ahead_since: None }
    }

    fn freshness(index: u64, position: u64, heard: u64) -> Freshness {
        Freshness { index: Version(index), position: Version(position), heard: at(heard) }
    }

    #[test]
    fn a_query_is_held_until_its_index_is_passed_or_its_wait_ends_even_in_an_outage() {
        assert_eq!(query().advance(freshness(50, 60, 0), at(0)), Next::WaitUntil(at(300)));
        assert_eq!(query().advance(freshness(61, 61, 0), at(1)), Next::Answer);
        assert_eq!(query().advance(freshness(50, 60, 0), at(300)), Next::Answer);
    }

    #[test]
    fn a_replica_that_catches_up_holds_the_query_as_any_other() {
        let mut query = query();
        assert_eq!(query.advance(freshness(40, 45, 0), at(0)), Next::WaitUntil(at(8)));
        assert_eq!(query.advance(freshness(50, 50, 2), at(8)), Next::WaitUntil(at(300)));
    }

    #[test]
    fn an_index_from_another_history_gets_the_current_state_and_a_cut_off_replica_gives_none() {
        for (heard, next) in [(5, Next::Answer), (0, Next::Behind)] {
            let mut query = query();
            query.advance(freshness(40, 45, 0), at(0));
            assert_eq!(query.advance(freshness(40, 45, heard), at(8)), next);
        }
    }

    #[test]
    fn a_short_wait_does_not_get_an_older_state_from_a_replica_that_was_just_cut_off() {
        let short = || BlockingQuery { deadline: at(1), ..query() };
        let (mut cut_off, mut lagging) = (short(), short());
        for query in [&mut cut_off, &mut lagging] {
            query.advance(freshness(40, 45, 0), at(0));
            assert_eq!(query.advance(freshness(40, 45, 0), at(1)), Next::WaitUntil(at(8)));
        }
        assert_eq!(cut_off.advance(freshness(40, 45, 0), at(8)), Next::Behind);
        assert_eq!(lagging.advance(freshness(50, 50, 2), at(2)), Next::Answer);
    }
}
