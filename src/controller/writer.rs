//! The one place from which Drover writes to the cluster, the leader Lease aside.
//!
//! It confirms what an action depends on, checks that we still lead, and sends one request. It chooses
//! nothing and retries nothing.

use std::{sync::Arc, time::Duration};

use drover_core::{
    condition::bounded,
    election::Leadership,
    object::{Key, Owner, Target},
    observe::decode::decode,
    world::Object,
    writes::{Account, Action, Confirm, Denial, Failure, Note, Outcome, Write},
};
use drover_ops::cluster::connection::{Connection, Error};
use k8s_openapi::api::{
    core::v1::{self as core, Pod, ServiceAccount},
    events::v1::Event,
};
use kube::{
    Client, Resource,
    api::{GetParams, ObjectList},
    core::Request,
};
use tokio::sync::watch;

use super::{
    event::event,
    request::{HttpRequest, create, evict, failed_probes, request, requests},
};
use crate::clock::Clock;

const READ_DEADLINE: Duration = Duration::from_secs(3);
/// Longer than a read's, since admission webhooks run inside it.
const WRITE_DEADLINE: Duration = Duration::from_secs(12);

#[derive(Clone)]
pub struct Writer {
    pub connection: Arc<Connection>,
    pub clock: Clock,
    pub leadership: watch::Receiver<Leadership>,
    pub identity: Arc<str>,
}

impl Writer {
    pub async fn perform(&self, action: &Action) -> Outcome {
        if let Some(account) = &action.account
            && let Err(failure) = self.provide(account).await
        {
            return Outcome { result: Err(failure), seen: Vec::new(), dry_run: None };
        }
        if let Write::DryRunPod(pod) = &action.write {
            return Outcome::of_dry_run(pod, self.dry_run(&action.write).await);
        }
        let mut seen = Vec::new();
        let result = self.confirm_and_write(action, &mut seen).await;
        Outcome { result, seen, dry_run: None }
    }

    pub async fn publish(&self, note: &Note) -> Result<(), Failure> {
        let event = event(note, &self.identity);
        let requests = Request::new(Event::url_path(&(), event.metadata.namespace.as_deref()));
        self.send(create(&requests, &event, false)?).await.map(drop)
    }

    async fn confirm_and_write(&self, action: &Action, seen: &mut Vec<Object>) -> Result<(), Failure> {
        for confirm in &action.confirm {
            let target = confirm.target();
            let dry_run = match confirm {
                Confirm::Admissible(pod, _) => Some(create(&requests(&target), pod, true)?),
                Confirm::Evictable(pod) => Some(evict(&target, pod, true)?),
                _ => None,
            };
            if let Some(request) = dry_run {
                match self.send(request).await {
                    Err(Failure::Refused(denial)) if confirm.holds_despite(&denial) => {}
                    reply => drop(reply?),
                }
                continue;
            }
            let found = self.read(&target).await.map_err(|error| Failure::Unavailable(error.to_string()))?;
            let holds = confirm.holds(found.as_ref());
            seen.extend(found);
            if !holds {
                return Err(Failure::Unconfirmed);
            }
        }
        let target = action.write.target();
        let completed = self.with_probe_answer(&action.write).await;
        let reply = self.send(request(completed.as_ref().unwrap_or(&action.write), &target)?).await?;
        // Only a pod's deletion replies with the object; that of the other kinds, with a bare status.
        if matches!(action.write, Write::DeletePod { .. }) || action.write.verb() != "delete" {
            seen.extend(decode(target.kind, &reply, self.clock.moment()).ok());
        }
        Ok(())
    }

    /// An account that exists is never adopted.
    async fn provide(&self, account: &Account) -> Result<(), Failure> {
        let key = match account {
            Account::Own(own) => Key::of(&own.metadata),
            Account::NotOf(other) => other.job.clone(),
        };
        let requests = Request::new(ServiceAccount::url_path(&(), key.namespace.as_deref()));
        let get = requests.get(&key.name, &GetParams::default()).map_err(Error::from)?;
        let read = async |client: Client| Ok(client.request::<ServiceAccount>(get).await?);
        let found = self.connection.call(READ_DEADLINE, read).await.map(|found| Owner::of(&found.metadata));
        let refuse = |why: &str| {
            Err(Failure::Refused(Denial::from_message(format!("the service account {} {why}", key.name))))
        };
        match (account, found) {
            (Account::Own(own), Ok(owner)) if owner != Owner::of(&own.metadata) => {
                refuse("is what Vault is to know this Job by, but it exists and belongs to something else")
            }
            (Account::Own(own), Err(error)) if error.code() == Some(404) => {
                self.send(create(&requests, &**own, false)?).await.map(drop)
            }
            (Account::NotOf(other), Ok(owner)) if owner.as_ref() == Some(other) => {
                refuse("is how Vault knows the Job of that name, so no other may use it")
            }
            // Without Vault, Drover has no right to accounts, and has made none.
            (Account::NotOf(_), Err(error)) if matches!(error.code(), Some(403 | 404)) => Ok(()),
            (_, found) => Ok(found.map(drop)?),
        }
    }

    async fn dry_run(&self, write: &Write) -> Result<Pod, Failure> {
        let reply = self.send(request(write, &write.target())?).await?;
        Ok(serde_json::from_str(&reply).map_err(Error::from)?)
    }

    /// A pod's failure with the answer to its last failed probe added, if its Events can be read and have one.
    async fn with_probe_answer(&self, write: &Write) -> Option<Write> {
        let Write::RecordFailure { pod, cause, halt } = write else { return None };
        let request = failed_probes(pod).ok()?;
        let list = async |client: Client| Ok(client.request::<ObjectList<core::Event>>(request).await?);
        let events = self.connection.call(READ_DEADLINE, list).await.ok()?;
        let answer = events.into_iter().max_by_key(|event| event.last_timestamp.clone())?.message?;
        let answer = Some(answer.trim()).filter(|answer| !cause.contains(answer))?;
        let cause = bounded(&format!("{cause}; {answer}"));
        Some(Write::RecordFailure { pod: pod.clone(), cause, halt: *halt })
    }

    async fn read(&self, target: &Target) -> Result<Option<Object>, Error> {
        let request = requests(target).get(&target.key.name, &GetParams::default())?;
        match self
            .connection
            .call(READ_DEADLINE, async |client| Ok(client.request_text(request).await?))
            .await
        {
            Ok(json) => Ok(Some(decode(target.kind, &json, self.clock.moment())?)),
            // A bare 404, from a proxy or a server that is still starting, says nothing of the object.
            Err(Error::Api(status))
                if status.code == 404
                    && status.details.as_ref().is_some_and(|details| details.name == *target.key.name) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// Leadership is checked here, after every wait and just before the request.
    async fn send(&self, request: HttpRequest) -> Result<String, Failure> {
        if self.leadership.borrow().term_at(self.clock.moment()).is_none() {
            return Err(Failure::Deposed);
        }
        Ok(self
            .connection
            .call(WRITE_DEADLINE, async |client| Ok(client.request_text(request).await?))
            .await?)
    }
}
