//! A replica's requests on their way to the store and back: the election's calls, and the writer's reads
//! and writes. Each leg can be slow or lost, and a request that is sent arrives even if its sender dies.

use std::time::Duration;

use drover_core::{
    election::{Call, PROBE_DEADLINE, Reply, Term},
    liveness::Timing,
    object::NodeName,
    writes::{Action, Confirm, Failure, Outcome, Write},
};
use drover_testkit::{millis, secs};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};

use crate::{
    Sim,
    host::Host,
    replica::Pid,
    store::{Storable, Stored},
};

/// An action being carried out.
struct PendingAction {
    pid: Pid,
    term: Option<Term>,
    action: Action,
    confirmed: usize,
    seen: Vec<Stored>,
}

impl Sim {
    /// Sends one request. `serve` runs at the server if it arrives; `then` runs in the process, with
    /// `None` if no reply came by the deadline.
    fn request<T: 'static>(
        &mut self,
        pid: Pid,
        deadline: Duration,
        serve: impl FnOnce(&mut Self) -> T + 'static,
        then: impl FnOnce(&mut Self, Option<T>) + 'static,
    ) {
        let (loss, delay) = (self.replicas[pid.replica].link.loss, self.replicas[pid.replica].link.delay);
        let [(out, out_lost), (back, back_lost)] =
            [(); 2].map(|()| (millis(1) + self.up_to(millis(5)) + self.up_to(delay), self.rng.f64() < loss));
        if !self.is_connected(pid.replica) || out_lost {
            return self.on(pid, deadline, |sim| then(sim, None));
        }
        if back_lost || out + back >= deadline {
            self.after(out, |sim| drop(sim.api_up.then(|| serve(sim))));
            return self.on(pid, deadline, |sim| then(sim, None));
        }
        self.after(out, move |sim| {
            let reply = sim.api_up.then(|| serve(sim));
            sim.on(pid, back, |sim| then(sim, reply));
        });
    }

    pub fn campaign(&mut self, pid: Pid) {
        let (now, lease) = (self.clock(pid), self.replicas[pid.replica].lease);
        let process = self.process(pid);
        let fit = process.engine.cache().fresh_until().is_some_and(|limit| now.moment < limit);
        let (call, deadline) = (process.election.call(fit, &now), process.election.call_deadline());
        let Call::Probe(holder) = call else {
            let serve = move |sim: &mut Self| sim.serve_lease(lease, call);
            return self.request(pid, deadline, serve, move |sim, reply| {
                sim.elect(pid, reply.unwrap_or(Reply::Failed))
            });
        };
        let ends = [pid.replica, holder.port().into()].map(|replica| &self.replicas[replica]);
        let is_cut = ends.iter().any(|end| end.link.black_holed || end.link.cut_from_peer);
        let has_answered = !is_cut && ends[1].process.is_some();
        let delay = if is_cut { PROBE_DEADLINE } else { millis(1) };
        self.on(pid, delay, move |sim| sim.elect(pid, Reply::Probed(has_answered)));
    }

    fn elect(&mut self, pid: Pid, reply: Reply) {
        let (now, lease) = (self.clock(pid).moment, self.replicas[pid.replica].lease);
        self.process(pid).election.reply(reply, now);
        let leaders = self.sole_leaders().into_iter().filter(|&leader| self.replicas[leader].lease == lease);
        assert!(leaders.count() <= 1, "two replicas each lead alone on one Lease");
        let next = self.process(pid).election.next_call();
        self.on(pid, self.until(pid, next), move |sim| sim.campaign(pid));
    }

    pub fn serve_lease(&mut self, which: usize, call: Call) -> Reply {
        let stored = &mut self.leader_leases[which];
        let version = |lease: &Lease| lease.metadata.resource_version.clone();
        let mut lease = match (call, &*stored) {
            (Call::Read, stored) => return stored.clone().map_or(Reply::Missing, Reply::Found),
            (Call::Create(lease), None) => lease,
            (Call::Replace(lease), Some(stored)) if version(&lease) == version(stored) => lease,
            _ => return Reply::Conflict,
        };
        lease.metadata.resource_version = Some(self.now.as_nanos().to_string());
        Reply::Found(stored.insert(lease).clone())
    }

    pub fn perform(&mut self, pid: Pid, action: Action) {
        if let Some((node, back)) = silent_node(&action).zip(self.outage_ended) {
            let lease = self.hosts[Host::number(node).unwrap()].lease;
            let heard = self.now - back;
            assert!(
                heard >= Timing::new(Some(lease)).ttl().mul_f64(0.99),
                "{node} goes Down {heard:?} after an outage"
            );
        }
        let must_lead_alone = silent_node(&action).is_some()
            || matches!(action.write, Write::DeletePod { force: true, .. })
            || action.confirm.iter().any(|confirm| matches!(confirm, Confirm::Claimed(..)));
        assert!(
            !must_lead_alone || self.sole_leaders().contains(&pid.replica),
            "{} is sent while the last leader's term may still run",
            describe(&action.write)
        );
        let term = self.process(pid).term;
        self.proceed(PendingAction { pid, term, action, confirmed: 0, seen: Vec::new() });
    }

    /// The writer's steps: each confirmation in turn, the check of leadership, the write.
    fn proceed(&mut self, mut pending: PendingAction) {
        let pid = pending.pid;
        if self.process(pid).term != pending.term {
            return;
        }
        let Some(confirm) = pending.action.confirm.get(pending.confirmed).cloned() else {
            return match (&pending.action.write, self.node_hold) {
                (Write::CreateNode(_), Some(hold)) => {
                    let hold = hold + self.up_to(millis(500));
                    self.on(pid, hold, |sim| sim.write(pending));
                }
                _ => self.write(pending),
            };
        };
        pending.confirmed += 1;
        let goes_down = silent_node(&pending.action).is_some();
        let read = move |sim: &mut Self| sim.confirm(&confirm, goes_down);
        self.request(pid, secs(3), read, move |sim, reply| {
            let (result, found) = reply.unwrap_or((Err(timeout()), None));
            pending.seen.extend(found);
            if result.is_ok() { sim.proceed(pending) } else { sim.finish(pending, result) }
        });
    }

    fn confirm(&self, confirm: &Confirm, goes_down: bool) -> (Result<(), Failure>, Option<Stored>) {
        if let Confirm::Admissible(pod, _) = confirm {
            return match self.store.admit(pod) {
                Err(Failure::Refused(refusal)) if confirm.holds_despite(&refusal) => (Ok(()), None),
                result => (result, None),
            };
        }
        if let Confirm::Evictable(meta) = confirm {
            return (
                self.store
                    .get::<Pod>(&meta.key)
                    .map_or(Err(Failure::Conflict), |pod| self.store.may_evict(pod)),
                None,
            );
        }
        let found = self.store.read(&confirm.target()).cloned();
        let holds = confirm.holds(found.as_ref().map(|stored| stored.view(Default::default())).as_ref());
        if let (Confirm::Heartbeat(node, _), true) = (confirm, holds && goes_down) {
            let host = &self.hosts[Host::number(node).unwrap()];
            let (silence, ttl) = (self.now - host.last_renewal, Timing::new(Some(host.lease)).ttl());
            assert!(silence >= ttl.mul_f64(0.99), "{node} goes Down after only {silence:?} of silence");
        }
        (if holds { Ok(()) } else { Err(Failure::Unconfirmed) }, found)
    }

    fn write(&mut self, mut pending: PendingAction) {
        let (pid, write) = (pending.pid, pending.action.write.clone());
        if self.term_of(pid).is_none() {
            return self.on(pid, Duration::ZERO, |sim| sim.finish(pending, Err(Failure::Deposed)));
        }
        self.request(
            pid,
            secs(12),
            move |sim| sim.serve_write(pid, &write),
            move |sim, reply| {
                let result =
                    reply.unwrap_or_else(|| Err(timeout())).map(|stored| pending.seen.extend(stored));
                sim.finish(pending, result);
            },
        );
    }

    fn serve_write(&mut self, pid: Pid, write: &Write) -> Result<Option<Stored>, Failure> {
        let holder =
            self.leader_leases[0].as_ref().and_then(|lease| lease.spec.as_ref()?.holder_identity.as_deref());
        let fenced = self.fence && holder != Some(["r0", "r1"][pid.replica]);
        let result = if fenced { Err(Failure::Fenced) } else { self.store.execute(write) };
        self.writes += 1;
        if self.trace {
            self.say(&format!("r{} {} -> {:?}", pid.replica, describe(write), result.as_ref().map(drop)));
        }
        if self.rng.f64() < self.crash_after_write && self.pids().contains(&pid) {
            self.say(&format!("r{} crashes", pid.replica));
            self.start_replica(pid.replica);
        }
        result
    }

    fn finish(&mut self, pending: PendingAction, result: Result<(), Failure>) {
        let now = self.clock(pending.pid).moment;
        let process = self.process(pending.pid);
        if process.term == pending.term {
            let outcome = match &pending.action.write {
                Write::DryRunPod(sent) => {
                    let admitted = || (**pending.seen.iter().find_map(Pod::unwrap).unwrap()).clone();
                    Outcome::of_dry_run(sent, result.map(|()| admitted()))
                }
                _ => {
                    let seen = pending.seen.iter().map(|stored| stored.view(now)).collect();
                    Outcome { result, seen, dry_run: None }
                }
            };
            process.engine.finished(&pending.action.write.target(), outcome, now);
        }
    }
}

/// The node that the action marks Down for its silence alone.
fn silent_node(action: &Action) -> Option<&NodeName> {
    let Write::SetNodeStatus(_, status) = &action.write else { return None };
    let unaided = !status.confirmed_dead && status.conditions[0].reason != "NotReady";
    let falls = unaided && action.notes.iter().any(|note| note.reason == "NodeDown");
    action
        .confirm
        .iter()
        .find_map(|confirm| if let Confirm::Heartbeat(node, _) = confirm { Some(node) } else { None })
        .filter(|_| falls)
}

fn timeout() -> Failure {
    Failure::Unavailable("timeout".to_owned())
}

fn describe(write: &Write) -> String {
    let detail = match write {
        Write::SetJobStatus(_, status) => serde_json::to_string(&(
            status.deployment.as_ref().map(|deployment| deployment.state),
            &status.groups,
        ))
        .unwrap(),
        Write::SetNodeStatus(_, status) => {
            format!("{} unreachable={}", status.conditions[0].reason, status.unreachable)
        }
        Write::SetHealth(_, status) => format!("{:?} {:?}", status.health, status.provisional),
        Write::MarkSpare(_, spare) => format!("spare={spare:?}"),
        Write::CreatePod(pod) => {
            let spare = if drover_invariants::is_spare(pod) { " spare" } else { "" };
            format!("{}{spare} {:?}", drover_invariants::node_of(pod), pod.metadata.annotations)
        }
        _ => String::new(),
    };
    let target = write.target();
    format!("{} {:?} {} {detail}", write.verb(), target.kind, target.key)
}
