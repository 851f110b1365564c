//! Keeps a Node for each Kubernetes node, and turns the monitor's verdict into its stored phase.

use std::time::Duration;

use drover_api::{Node, NodePhase, NodeSpec, NodeStatus, build, labels};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::{DownReason, NodeLiveness, NotReady, SuspectReason, Timing, Verdict, timeline};
use crate::{
    condition::{self, Conditions},
    object::{Kind, Machine, NodeName},
    time::{Now, doubled},
    world::{HOST_SILENT, Link, NodeView, World, drain},
    writes::{Action, Confirm, Lane, Note, Plan, Write},
};

/// Long enough for a rebooted kubelet to correct the status of its pods.
const MIN_SETTLING: Duration = Duration::from_secs(10);
const MAX_SETTLING: Duration = Duration::from_secs(300);
/// A node that stays Ready this long is no longer flapping.
const FLAP_MEMORY: Duration = Duration::from_secs(600);

/// A phase, and what to tell people about it.
#[derive(Clone, Copy)]
struct NodeState<'a> {
    phase: NodePhase,
    reason: &'a str,
    message: &'a str,
}

impl<'a> NodeState<'a> {
    const fn new(phase: NodePhase, reason: &'a str, message: &'a str) -> Self {
        Self { phase, reason, message }
    }
}

const BRAKED: &str = "Braked";
pub const HOST_UNREACHABLE: &str = "HostUnreachable";
const HOST_ANSWERS: &str = "HostAnswers";
const NOT_READY: &str = "NotReady";
const MOST_NOT_READY: &str = "MostNodesNotReady";
const RENEWING: NodeState = NodeState::new(NodePhase::Ready, "LeaseRenewed", "The kubelet renews its lease.");
const SETTLING: NodeState = NodeState::new(
    NodePhase::Ready,
    "Settling",
    "The node is back, and takes new work once it has stayed up for a while.",
);
const UNSEEN: NodeState = NodeState::new(
    NodePhase::Suspect,
    "NoHeartbeatSeen",
    "Kubernetes has lost touch with the node, and Drover has not yet seen it renew its lease.",
);
const UNREACHABLE: NodeState = NodeState::new(
    NodePhase::Suspect,
    HOST_SILENT,
    "The host has stopped answering, while others answer. Its pods stay until its lease runs out.",
);
const UNREGISTERED: NodeState =
    NodeState::new(NodePhase::Down, "NotRegistered", "No Kubernetes node has this name.");
const CONFIRMED_DEAD: NodeState = NodeState::new(
    NodePhase::Down,
    "ConfirmedDead",
    "The lease is silent, and forceDown or the out-of-service taint says that the node is dead.",
);

fn lease_state(verdict: Verdict) -> Option<NodeState<'static>> {
    use NodePhase::{Down, Suspect};
    Some(match verdict {
        Verdict::Unheard | Verdict::Alive | Verdict::Late => return None,
        Verdict::Suspect(SuspectReason::HostAnswers) => NodeState::new(
            Suspect,
            HOST_ANSWERS,
            "The lease is silent, but the host answers. Its work stays.",
        ),
        Verdict::Suspect(SuspectReason::CannotProbe) => NodeState::new(
            Suspect,
            "CannotProbe",
            "The lease is silent, and the host is not known to answer probes.",
        ),
        Verdict::Suspect(SuspectReason::Braked) => NodeState::new(
            Suspect,
            BRAKED,
            "Most nodes are silent, which points at the network or the control plane.",
        ),
        Verdict::Down(DownReason::HostUnreachable) => {
            NodeState::new(Down, HOST_UNREACHABLE, "The lease is silent, and the host does not answer.")
        }
        Verdict::Down(DownReason::SilentTooLong) => {
            NodeState::new(Down, "SilentTooLong", "The lease has been silent for longer than the limit.")
        }
    })
}

fn not_ready(verdict: NotReady) -> NodeState<'static> {
    use NodePhase::{Down, Suspect};
    match verdict {
        NotReady::WithinLimit => NodeState::new(
            Suspect,
            NOT_READY,
            "The kubelet says that the node is not ready. Its work stays for now.",
        ),
        NotReady::Braked => NodeState::new(
            Suspect,
            MOST_NOT_READY,
            "Most nodes are not ready, which points at a fault that they share. Their work stays.",
        ),
        NotReady::TooLong => NodeState::new(
            Down,
            NOT_READY,
            "The kubelet says that the node is not ready. Its containers may still be running.",
        ),
    }
}

/// Whether the reason rests on the node's `Ready` condition, and not on its lease.
fn is_about_readiness(reason: &str) -> bool {
    [NOT_READY, MOST_NOT_READY].contains(&reason)
}

pub fn plan(world: &World, name: &NodeName, liveness: Option<&NodeLiveness>, now: &Now) -> Plan {
    let machine = world.machine(name);
    let action = match (world.node(name), liveness) {
        (None, _) => machine.map(|_| create(name)),
        (Some(node), _) if node.meta.deleting => None,
        (Some(node), _) if machine.is_none() && is_disposable(world, node) => {
            let delete = Action::new(Lane::Bulk, Write::DeleteNode(node.meta.clone()));
            Some(delete.confirming([Confirm::Absent(Kind::Machine, name.key())]))
        }
        (Some(node), Some(liveness)) if liveness.verdict != Verdict::Unheard => {
            NodePlanner { world, name, node, machine, liveness, now }.action()
        }
        (Some(_), _) => None,
    };
    Plan { actions: action.into_iter().collect(), wake: now.take_alarm(), ..Plan::default() }
}

fn create(name: &NodeName) -> Action {
    let mut node = Node::new(name, NodeSpec::default());
    node.metadata.labels = Some([(labels::MANAGED_BY.0.to_owned(), labels::MANAGED_BY.1.to_owned())].into());
    Action::new(Lane::Urgent, Write::CreateNode(Box::new(node)))
}

/// While our pods or claims name a node, its Node is what says that they are lost.
fn is_disposable(world: &World, node: &NodeView) -> bool {
    let link = || Link::Node(node.meta.key.node_name());
    node.unedited
        && world.jobs.linked(link()).next().is_none()
        && world.pods.linked(link()).all(|pod| pod.owner.is_none())
}

/// At least a TTL, so that a node which renews once and dies again never settles.
fn settling_time(timing: Timing, flaps: u32) -> Duration {
    doubled(MIN_SETTLING.max(timing.ttl()), flaps.saturating_sub(1), MAX_SETTLING)
}

fn is_drained(status: &NodeStatus) -> bool {
    condition::find(&status.conditions, "Drained").is_some_and(|drained| drained.status == "True")
}

/// All that one Node's status is decided from.
struct NodePlanner<'a> {
    world: &'a World,
    name: &'a NodeName,
    node: &'a NodeView,
    machine: Option<&'a Machine>,
    liveness: &'a NodeLiveness,
    now: &'a Now,
}

impl NodePlanner<'_> {
    fn action(&self) -> Option<Action> {
        let (node, meta) = (self.node, &self.node.meta);
        if node.is_forced_down()
            && (self.liveness.force_lapsed || (node.status.confirmed_dead && self.has_renewed()))
        {
            let note = Note::warning(
                Kind::Node,
                meta,
                "ForceDownLapsed",
                "The lease was renewed, so the node is alive.",
            );
            let clear = Action::new(Lane::Urgent, Write::ClearForceDown(meta.clone()));
            return Some(clear.confirming([self.same_heartbeat()]).noting([note]));
        }

        let (state, status) = self.status();
        if status == node.status {
            return None;
        }
        let confirmations = self.confirmations(state, &status);
        let notes = self.notes(state, &status);
        let is_exclusive = state.phase == NodePhase::Down;
        let action = Action::new(Lane::Urgent, Write::SetNodeStatus(meta.clone(), Box::new(status)));
        Some(Action { is_exclusive, ..action.confirming(confirmations).noting(notes) })
    }

    fn same_heartbeat(&self) -> Confirm {
        Confirm::Heartbeat(self.name.clone(), self.world.heartbeat(self.name))
    }

    /// A stale lease looks like death, and to a replica that lags behind another it also looks like a renewal, so
    /// both directions are confirmed. The same goes for a stale `Ready` condition.
    fn confirmations(&self, state: NodeState, status: &NodeStatus) -> Vec<Confirm> {
        let rests_on_readiness = is_about_readiness(state.reason);
        let is_silent = state.phase != NodePhase::Ready && !rests_on_readiness;
        let mut confirmations = Vec::new();
        if self.machine.is_none() && !status.confirmed_dead {
            confirmations.push(Confirm::Absent(Kind::Machine, self.name.key()));
        } else if is_silent || self.was_silent() || self.node.status.unreachable {
            confirmations.push(self.same_heartbeat());
        }
        if let Some(machine) = self.machine
            && (rests_on_readiness || self.was_not_ready())
        {
            confirmations.push(Confirm::Unchanged(Kind::Machine, machine.meta.clone()));
        }
        confirmations
    }

    fn notes(&self, state: NodeState, status: &NodeStatus) -> Vec<Note> {
        let meta = &self.node.meta;
        let mut notes = Vec::new();
        if self.node.status.phase.is_some_and(|before| before != state.phase) {
            let note = if state.phase == NodePhase::Ready { Note::normal } else { Note::warning };
            notes.push(note(Kind::Node, meta, &format!("Node{}", state.phase), state.message));
        }
        if is_drained(status) && !is_drained(&self.node.status) {
            notes.push(Note::normal(Kind::Node, meta, "Drained", "Drover's work has left the node."));
        }
        notes
    }

    /// Whether its stored phase rests on its lease.
    fn was_silent(&self) -> bool {
        matches!(self.node.status.phase, Some(NodePhase::Suspect | NodePhase::Down))
            && !self.was_not_ready()
            && !self.node.is_only_unreachable()
    }

    fn was_not_ready(&self) -> bool {
        let ready = condition::find(&self.node.status.conditions, "Ready");
        ready.is_some_and(|ready| is_about_readiness(&ready.reason))
    }

    /// Only a value other than the stored one counts, so a restart of Drover revives nothing.
    fn has_renewed(&self) -> bool {
        self.world.heartbeat(self.name).is_some_and(|heartbeat| Some(heartbeat) != self.node.last_heartbeat())
    }

    fn is_still_silent(&self) -> bool {
        self.was_silent() && !self.has_renewed()
    }

    fn is_confirmed_dead(&self) -> bool {
        let is_declared_dead =
            self.node.is_forced_down() || self.machine.is_some_and(Machine::is_out_of_service);
        is_declared_dead && (self.liveness.verdict != Verdict::Alive || self.is_still_silent())
    }

    /// The stored state, for as long as the silence that it describes goes on. Keeping its reason too
    /// means that two replicas with different probe results have nothing to fight over.
    fn stored_state(&self) -> Option<NodeState<'_>> {
        let ready = condition::find(&self.node.status.conditions, "Ready")?;
        let phase = self.node.status.phase.filter(|_| self.is_still_silent())?;
        if self.liveness.is_unreachable && ready.reason == HOST_ANSWERS {
            return None;
        }
        let withdrawn = [CONFIRMED_DEAD.reason, UNREGISTERED.reason].contains(&ready.reason.as_str());
        Some(if withdrawn {
            NodeState::new(phase, "LeaseSilent", "The lease has not been renewed since the node went Down.")
        } else {
            NodeState { phase, reason: &ready.reason, message: &ready.message }
        })
    }

    fn is_settling(&self) -> bool {
        let status = &self.node.status;
        if self.node.is_down() {
            // A Node that was applied before its machine existed has never been up.
            return status.renew_time.is_some() || (self.was_not_ready() && status.flaps > 0);
        }
        // It was away for long enough to have rebooted, so its spares stay until its kubelet has reported.
        if status.unreachable && self.was_silent() && self.has_renewed() {
            return true;
        }
        // After a wide outage the Down nodes are about to return too, and their originals with them.
        let was_braked =
            condition::find(&status.conditions, "Ready").is_some_and(|ready| ready.reason == BRAKED);
        if was_braked && self.has_renewed() && self.world.nodes.iter().any(NodeView::is_down) {
            return true;
        }
        let poll_settled =
            || self.now.poll_deadline(self.node.since + settling_time(self.liveness.timing, status.flaps));
        status.settling
            && !(status.phase == Some(NodePhase::Ready)
                && self.liveness.verdict == Verdict::Alive
                && poll_settled())
    }

    fn current_state(&self) -> NodeState<'_> {
        if self.is_confirmed_dead() {
            return CONFIRMED_DEAD;
        }
        let Some(machine) = self.machine else { return UNREGISTERED };
        // The worst phase wins, and of equals the last.
        let unreachable = self.liveness.is_unreachable.then_some(UNREACHABLE);
        let candidates = [
            self.readiness_state(machine),
            unreachable,
            lease_state(self.liveness.verdict),
            self.stored_state(),
        ];
        match candidates.into_iter().flatten().max_by_key(|candidate| candidate.phase) {
            Some(worst) => worst,
            None if self.node.status.phase.is_none() && machine.facts.ready.is_none() => UNSEEN,
            None if self.is_settling() => SETTLING,
            None => RENEWING,
        }
    }

    /// A Down node stays Down for as long as it is not ready, whatever brought it there: what its kubelet last
    /// said of its pods must not put them back in the catalog. That needs no timer, so it outlasts any leader.
    fn readiness_state(&self, machine: &Machine) -> Option<NodeState<'static>> {
        let is_not_ready = machine.facts.ready.map_or(self.was_not_ready(), |ready| !ready);
        if self.node.is_down() && is_not_ready {
            return Some(not_ready(NotReady::TooLong));
        }
        self.liveness.readiness.verdict.map(not_ready)
    }

    fn status(&self) -> (NodeState<'_>, NodeStatus) {
        let (before, state) = (&self.node.status, self.current_state());
        let heartbeat = self.world.heartbeat(self.name).map(MicroTime).or_else(|| before.renew_time.clone());
        let was_stable =
            before.phase == Some(NodePhase::Ready) && self.now.moment.since(self.node.since) >= FLAP_MEMORY;
        let flaps = if was_stable && state.phase != NodePhase::Ready { 0 } else { before.flaps };
        let goes_down = state.phase == NodePhase::Down && before.phase.is_some() && !self.node.is_down();
        let message = match &self.node.spec {
            Err(error) if state.phase == NodePhase::Ready => &format!("The node takes no work: {error}"),
            _ => state.message,
        };
        let conditions =
            Conditions { previous: &before.conditions, generation: self.node.meta.generation, now: self.now };
        let ready = conditions.state("Ready", state.phase == NodePhase::Ready, state.reason, message);
        let drained = drain::remaining(self.world, self.node).map(|left| match left[..] {
            // A misspelt name must not pass for an empty node.
            [] if self.machine.is_none() => {
                conditions.state("Drained", false, UNREGISTERED.reason, UNREGISTERED.message)
            }
            [] => conditions.state("Drained", true, "Drained", "Drover's work has left the node."),
            _ => conditions.state("Drained", false, "Draining", &drain::describe(&left)),
        });
        let (failover, earlier_failovers) = if goes_down {
            (Some(timeline::begin(self.world, self.name, self.liveness, self.now)), timeline::earlier(before))
        } else {
            (before.last_failover.clone(), before.earlier_failovers.clone())
        };
        let is_down = state.phase == NodePhase::Down;
        let status = build!(NodeStatus {
            observed_generation: self.node.meta.generation,
            phase: Some(state.phase),
            renew_time: match state.phase {
                NodePhase::Ready => None,
                _ if is_about_readiness(state.reason) => None,
                // A kubelet goes on renewing after its node is deleted; that is not worth a write each time.
                _ if state.reason == UNREGISTERED.reason && self.node.is_down() => {
                    before.renew_time.clone()
                }
                _ => heartbeat,
            },
            unreachable: state.phase == NodePhase::Suspect && self.liveness.is_unreachable,
            link_down: self.liveness.is_link_down,
            last_failover: failover
                .map(|failover| timeline::advance(failover, self.world, self.name, is_down, self.now)),
            earlier_failovers,
            settling: state.phase != NodePhase::Down && self.is_settling(),
            flaps: flaps.saturating_add(goes_down.into()),
            confirmed_dead: self.is_confirmed_dead(),
            conditions: [ready].into_iter().chain(drained).collect(),
        });
        (state, status)
    }
}
