//! Turns the mistakes of a first start into one clear line, and waits out a server that is merely away.

use std::time::Duration;

use drover_api::{Job, Node};
use drover_core::object::Kind;
use drover_ops::cluster::{
    connection::{self, Connection},
    failure,
};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, api::ListParams};

use super::{Error, Options};
use crate::{
    backoff::{Backoff, with_jitter},
    clock::Clock,
    watcher,
};

const DEADLINE: Duration = Duration::from_secs(5);
/// Definitions and roles that were applied a moment ago take a moment to work, and a server that is
/// starting refuses everyone for a moment.
const SECOND_CHANCES: u32 = 3;

pub async fn check(connection: &Connection, server: &str, options: &Options) -> Result<(), Error> {
    let (mut refusals, mut has_warned) = (0, false);
    let (mut backoff, clock) = (Backoff::default(), Clock::start());
    loop {
        let (kind, error) = match try_everything(connection, options).await {
            Ok(()) => return Ok(()),
            Err(failed) => failed,
        };
        let is_final =
            matches!(error.code(), Some(400 | 401 | 403 | 404)) || failure::is_bad_certificate(&error);
        if !is_final && !has_warned {
            tracing::warn!(server, %error, "cannot reach the API server, and will keep trying");
            has_warned = true;
        }
        refusals = if is_final { refusals + 1 } else { 0 };
        if refusals > SECOND_CHANCES {
            return Err(match (kind, error.code()) {
                (Some(kind @ (Kind::Job | Kind::Node | Kind::Registration)), Some(404)) => {
                    Error::MissingCrd(kind.resource())
                }
                (Some(Kind::Job | Kind::Node), Some(400)) => Error::OutdatedCrds,
                _ => Error::Rejected(server.to_owned(), error),
            });
        }
        let pause = backoff.pause(&error, clock.moment());
        tokio::time::sleep(with_jitter(pause)).await;
    }
}

async fn try_everything(
    connection: &Connection,
    options: &Options,
) -> Result<(), (Option<Kind>, connection::Error)> {
    for kind in options.settings.watched_kinds() {
        watcher::try_list(connection, kind, None, DEADLINE).await.map_err(|error| (Some(kind), error))?;
    }
    // Older definitions would drop what is stored in the status, homes too. They also lack these selectors.
    let only = |selector| ListParams::default().fields(selector).limit(1);
    let select = async |client| Ok(Api::<Job>::all(client).list_metadata(&only("spec.nomadName=")).await?);
    connection.call(DEADLINE, select).await.map_err(|error| (Some(Kind::Job), error))?;
    let select =
        async |client| Ok(Api::<Node>::all(client).list_metadata(&only("status.unreachable=true")).await?);
    connection.call(DEADLINE, select).await.map_err(|error| (Some(Kind::Node), error))?;
    let read_lease = async |client| {
        Ok(Api::<Lease>::namespaced(client, &options.lease_namespace).get_opt(&options.lease_name).await?)
    };
    connection.call(DEADLINE, read_lease).await.map(drop).map_err(|error| (None, error))
}
