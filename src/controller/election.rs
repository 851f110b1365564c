//! Runs the election against the API server, on a task and a connection of its own.

use std::time::Duration;

use drover_core::{
    election::{Call, Election, Leadership, PROBE_DEADLINE, Reply},
    time::Moment,
};
use drover_ops::cluster::connection::{Connection, Error};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, api::PostParams};
use tokio::{
    net::TcpStream,
    sync::{oneshot, watch},
    time::timeout,
};

use crate::clock::Clock;

/// How long a stopping replica tries to give the Lease back. If it cannot, the Lease simply expires.
const RELEASE_DEADLINE: Duration = Duration::from_millis(1500);

pub struct Candidate {
    pub election: Election,
    pub connection: Connection,
    pub clock: Clock,
    pub namespace: String,
    pub name: String,
    /// Until when the controller is fit to lead. A controller that hangs stops moving this on.
    pub fit_until: watch::Receiver<Option<Moment>>,
    /// A single value, not a queue of changes: however fast leadership flaps, no reader falls behind.
    pub leadership: watch::Sender<Leadership>,
}

impl Candidate {
    /// Campaigns until `stop`, which the caller sends once its own writes have ended.
    pub async fn run(mut self, stop: oneshot::Receiver<()>) {
        tokio::select! {
            _ = stop => {}
            () = self.campaign() => {}
        }
        // A call may have been cut short above.
        self.election.reply(Reply::Failed, self.clock.moment());
        let release = async {
            while self.election.may_release(self.clock.moment()) {
                if self.step(false).await.is_err() {
                    self.clock.sleep_until(Some(self.election.next_call())).await;
                }
            }
        };
        if timeout(RELEASE_DEADLINE, release).await.is_err() {
            tracing::warn!("could not release the leader Lease; it will expire");
        }
    }

    async fn campaign(&mut self) {
        let mut failing = false;
        loop {
            self.clock.sleep_until(Some(self.election.next_call())).await;
            let fit = self.fit_until.borrow().is_some_and(|limit| self.clock.moment() < limit);
            let result = self.step(fit).await;
            if let Err(error) = &result
                && !failing
            {
                tracing::warn!(lease = self.name, namespace = self.namespace, %error, "cannot use the leader Lease");
            }
            failing = result.is_err() || self.election.is_unwritable();
        }
    }

    async fn step(&mut self, fit: bool) -> Result<(), Error> {
        let call = self.election.call(fit, &self.clock.now());
        self.leadership.send_replace(self.election.leadership());
        let result =
            self.connection.call(self.election.call_deadline(), |client| self.send(client, call)).await;
        let (reply, result) = match result {
            Ok(reply) => (reply, Ok(())),
            Err(error) if error.code() == Some(409) => (Reply::Conflict, Ok(())),
            Err(error) => (Reply::Failed, Err(error)),
        };
        self.election.reply(reply, self.clock.moment());
        self.leadership.send_replace(self.election.leadership());
        result
    }

    async fn send(&self, client: kube::Client, call: Call) -> Result<Reply, Error> {
        let (leases, params) = (Api::<Lease>::namespaced(client, &self.namespace), PostParams::default());
        let lease = match call {
            Call::Probe(holder) => {
                let connected = timeout(PROBE_DEADLINE, TcpStream::connect(holder)).await;
                return Ok(Reply::Probed(matches!(connected, Ok(Ok(_)))));
            }
            Call::Read => leases.get_opt(&self.name).await?,
            Call::Create(mut lease) => {
                lease.metadata.name = Some(self.name.clone());
                Some(leases.create(&params, &lease).await?)
            }
            Call::Replace(lease) => Some(leases.replace(&self.name, &params, &lease).await?),
        };
        Ok(lease.map_or(Reply::Missing, |lease| Reply::Found(Box::new(lease))))
    }
}
