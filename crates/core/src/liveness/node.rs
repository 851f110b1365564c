//! Keeps a Node for each Kubernetes node, and turns the monitor's verdict into its stored phase.

use std::time::Duration;

use drover_api::{Node, NodePhase, NodeSpec, NodeStatus, build, labels};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::{Doubt, Evidence, NotReady, Timing, Verdict, Vitals};
use crate::{
    condition::{self, Conditions},
    object::{Kind, Machine, NodeName},
    time::{Now, doubled},
    world::{Link, NodeView, World, drain},
    writes::{Action, Confirm, Lane, Note, Plan, Write},
};

/// Long enough for a rebooted kubelet to correct the status of its pods.
const MIN_SETTLING: Duration = Duration::from_secs(10);
const MAX_SETTLING: Duration = Duration::from_secs(300);
/// A node that stays Ready this long is no longer flapping.
const CALM: Duration = Duration::from_secs(600);

/// A phase, and what to tell people about it.
#[derive(Clone, Copy)]
struct Finding<'a> {
    phase: NodePhase,
    reason: &'a str,
    message: &'a str,
}

const fn finding(phase: NodePhase, reason: &'static str, message: &'static str) -> Finding<'static> {
    Finding { phase, reason, message }
}

const BRAKED: &str = "Braked";
const NOT_READY: &str = "NotReady";
const MOST_NOT_READY: &str = "MostNodesNotReady";
const RENEWING: Finding = finding(NodePhase::Ready, "LeaseRenewed", "The kubelet renews its lease.");
const SETTLING: Finding = finding(
    NodePhase::Ready,
    "Settling",
    "The node is back, and takes new work once it has stayed up for a while.",
);
const UNSEEN: Finding = finding(
    NodePhase::Suspect,
    "NoHeartbeatSeen",
    "Kubernetes has lost touch with the node, and Drover has not yet seen it renew its lease.",
);
const UNREGISTERED: Finding = finding(NodePhase::Down, "NotRegistered", "No Kubernetes node has this name.");
const CONFIRMED_DEAD: Finding = finding(
    NodePhase::Down,
    "ConfirmedDead",
    "The lease is silent, and forceDown or the out-of-service taint says that the node is dead.",
);

fn silence(verdict: Verdict) -> Option<Finding<'static>> {
    use NodePhase::{Down, Suspect};
    Some(match verdict {
        Verdict::Unheard | Verdict::Alive | Verdict::Late => return None,
        Verdict::Suspect(Doubt::HostAnswers) => {
            finding(Suspect, "HostAnswers", "The lease is silent, but the host answers. Its work stays.")
        }
        Verdict::Suspect(Doubt::CannotProbe) => finding(
            Suspect,
            "CannotProbe",
            "The lease is silent, and the host is not known to answer probes.",
        ),
        Verdict::Suspect(Doubt::Braked) => finding(
            Suspect,
            BRAKED,
            "Most nodes are silent, which points at the network or the control plane.",
        ),
        Verdict::Down(Evidence::HostUnreachable) => {
            finding(Down, "HostUnreachable", "The lease is silent, and the host does not answer.")
        }
        Verdict::Down(Evidence::SilentTooLong) => {
            finding(Down, "SilentTooLong", "The lease has been silent for longer than the limit.")
        }
    })
}

fn not_ready(verdict: NotReady) -> Finding<'static> {
    use NodePhase::{Down, Suspect};
    match verdict {
        NotReady::WithinLimit => finding(
            Suspect,
            NOT_READY,
            "The kubelet says that the node is not ready. Its work stays for now.",
        ),
        NotReady::Braked => finding(
            Suspect,
            MOST_NOT_READY,
            "Most nodes are not ready, which points at a fault that they share. Their work stays.",
        ),
        NotReady::TooLong => finding(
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

pub fn plan(world: &World, name: &NodeName, vitals: Option<&Vitals>, now: &Now) -> Plan {
    let machine = world.machine(name);
    let action = match (world.node(name), vitals) {
        (None, _) => machine.map(|_| create(name)),
        (Some(node), _) if node.meta.deleting => None,
        (Some(node), _) if machine.is_none() && is_disposable(world, node) => {
            let delete = Action::new(Lane::Bulk, Write::DeleteNode(node.meta.clone()));
            Some(delete.confirming([Confirm::MachineGone(name.clone())]))
        }
        (Some(node), Some(vitals)) if vitals.verdict != Verdict::Unheard => {
            Judgement { world, name, node, machine, vitals, now }.action()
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
        && world.pods.linked(link()).all(|it| it.owner.is_none())
}

/// At least a TTL, so that a node which renews once and dies again never settles.
fn settling_time(timing: Timing, flaps: u32) -> Duration {
    doubled(MIN_SETTLING.max(timing.ttl()), flaps.saturating_sub(1), MAX_SETTLING)
}

struct Judgement<'a> {
    world: &'a World,
    name: &'a NodeName,
    node: &'a NodeView,
    machine: Option<&'a Machine>,
    vitals: &'a Vitals,
    now: &'a Now,
}

impl Judgement<'_> {
    fn action(&self) -> Option<Action> {
        let (node, meta) = (self.node, &self.node.meta);
        let heartbeat = Confirm::Heartbeat(self.name.clone(), self.world.heartbeat(self.name));
        if node.is_forced_down()
            && (self.vitals.force_lapsed || (node.status.confirmed_dead && self.has_renewed()))
        {
            let note = Note::warning(
                Kind::Node,
                meta,
                "ForceDownLapsed",
                "The lease was renewed, so the node is alive.",
            );
            let clear = Action::new(Lane::Urgent, Write::ClearForceDown(meta.clone()));
            return Some(clear.confirming([heartbeat]).noting([note]));
        }

        let (finding, status) = self.status();
        if status == node.status {
            return None;
        }
        let note = match (node.status.phase, finding.phase) {
            (None, _) => None,
            (Some(before), after) if before == after => None,
            (_, NodePhase::Ready) => Some(Note::normal(Kind::Node, meta, "NodeReady", finding.message)),
            (_, phase) => Some(Note::warning(Kind::Node, meta, &format!("Node{phase}"), finding.message)),
        };
        let is_drained = |status: &NodeStatus| {
            condition::find(&status.conditions, "Drained").is_some_and(|it| it.status == "True")
        };
        let drained = is_drained(&status) && !is_drained(&node.status);
        let note = note.into_iter().chain(
            drained.then(|| Note::normal(Kind::Node, meta, "Drained", "Drover's work has left the node.")),
        );
        // A stale lease looks like death, and to a replica that lags behind another it also looks like
        // a renewal, so both directions are confirmed.
        let confirm = match self.machine {
            None if !status.confirmed_dead => Some(Confirm::MachineGone(self.name.clone())),
            _ if status.phase == Some(NodePhase::Ready) && !self.was_silent() => None,
            _ if is_about_readiness(finding.reason) && !self.was_silent() => None,
            _ => Some(heartbeat),
        };
        // The same goes for a stale `Ready` condition.
        let reporter = self.machine.filter(|_| is_about_readiness(finding.reason) || self.was_not_ready());
        Some(
            Action::new(Lane::Urgent, Write::SetNodeStatus(meta.clone(), status))
                .confirming(confirm)
                .confirming(reporter.map(|machine| Confirm::Unchanged(Kind::Machine, machine.meta.clone())))
                .noting(note),
        )
    }

    fn was_silent(&self) -> bool {
        matches!(self.node.status.phase, Some(NodePhase::Suspect | NodePhase::Down)) && !self.was_not_ready()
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
        let vouched = self.node.is_forced_down() || self.machine.is_some_and(Machine::is_out_of_service);
        vouched && (self.vitals.verdict != Verdict::Alive || self.is_still_silent())
    }

    /// The stored finding, for as long as the silence that it describes goes on. Keeping its reason too
    /// means that two replicas with different probe results have nothing to fight over.
    fn standing(&self) -> Option<Finding<'_>> {
        let ready = condition::find(&self.node.status.conditions, "Ready")?;
        let phase = self.node.status.phase.filter(|_| self.is_still_silent())?;
        let withdrawn = [CONFIRMED_DEAD.reason, UNREGISTERED.reason].contains(&ready.reason.as_str());
        Some(if withdrawn {
            finding(phase, "LeaseSilent", "The lease has not been renewed since the node went Down.")
        } else {
            Finding { phase, reason: &ready.reason, message: &ready.message }
        })
    }

    fn is_settling(&self) -> bool {
        let status = &self.node.status;
        if self.node.is_down() {
            // A Node that was applied before its machine existed has never been up.
            return status.renew_time.is_some() || (self.was_not_ready() && status.flaps > 0);
        }
        // After a wide outage the Down nodes are about to return too, and their originals with them.
        let was_braked = condition::find(&status.conditions, "Ready").is_some_and(|it| it.reason == BRAKED);
        if was_braked && self.has_renewed() && self.world.nodes.iter().any(NodeView::is_down) {
            return true;
        }
        let served =
            || self.now.poll_deadline(self.node.since + settling_time(self.vitals.timing, status.flaps));
        status.settling
            && !(status.phase == Some(NodePhase::Ready) && self.vitals.verdict == Verdict::Alive && served())
    }

    fn finding(&self) -> Finding<'_> {
        if self.is_confirmed_dead() {
            return CONFIRMED_DEAD;
        }
        let Some(machine) = self.machine else { return UNREGISTERED };
        // The worst phase wins, and of equals the last.
        let troubles = [self.unreadiness(machine), silence(self.vitals.verdict), self.standing()];
        match troubles.into_iter().flatten().max_by_key(|trouble| trouble.phase) {
            Some(worst) => worst,
            None if self.node.status.phase.is_none() && machine.facts.ready.is_none() => UNSEEN,
            None if self.is_settling() => SETTLING,
            None => RENEWING,
        }
    }

    /// A Down node stays Down for as long as it is not ready, whatever brought it there: what its kubelet last
    /// said of its pods must not put them back in the catalog. That needs no timer, so it outlasts any leader.
    fn unreadiness(&self, machine: &Machine) -> Option<Finding<'static>> {
        let is_not_ready = machine.facts.ready.map_or(self.was_not_ready(), |ready| !ready);
        if self.node.is_down() && is_not_ready {
            return Some(not_ready(NotReady::TooLong));
        }
        self.vitals.readiness.verdict.map(not_ready)
    }

    fn status(&self) -> (Finding<'_>, NodeStatus) {
        let (before, finding) = (&self.node.status, self.finding());
        let heartbeat = self.world.heartbeat(self.name).map(MicroTime).or_else(|| before.renew_time.clone());
        let calm = before.phase == Some(NodePhase::Ready) && self.now.moment.since(self.node.since) >= CALM;
        let flaps = if calm && finding.phase != NodePhase::Ready { 0 } else { before.flaps };
        let falls = finding.phase == NodePhase::Down && before.phase.is_some() && !self.node.is_down();
        let message = match &self.node.spec {
            Err(error) if finding.phase == NodePhase::Ready => &format!("The node takes no work: {error}"),
            _ => finding.message,
        };
        let conditions =
            Conditions { previous: &before.conditions, generation: self.node.meta.generation, now: self.now };
        let ready = conditions.state("Ready", finding.phase == NodePhase::Ready, finding.reason, message);
        let drained = drain::remaining(self.world, self.node).map(|left| match left[..] {
            // A misspelt name must not pass for an empty node.
            [] if self.machine.is_none() => {
                conditions.state("Drained", false, UNREGISTERED.reason, UNREGISTERED.message)
            }
            [] => conditions.state("Drained", true, "Drained", "Drover's work has left the node."),
            _ => conditions.state("Drained", false, "Draining", &drain::describe(&left)),
        });
        let status = build!(NodeStatus {
            observed_generation: self.node.meta.generation,
            phase: Some(finding.phase),
            renew_time: match finding.phase {
                NodePhase::Ready => None,
                _ if is_about_readiness(finding.reason) => None,
                // A kubelet goes on renewing after its node is deleted; that is not worth a write each time.
                _ if finding.reason == UNREGISTERED.reason && self.node.is_down() => {
                    before.renew_time.clone()
                }
                _ => heartbeat,
            },
            settling: finding.phase != NodePhase::Down && self.is_settling(),
            flaps: flaps.saturating_add(falls.into()),
            confirmed_dead: self.is_confirmed_dead(),
            conditions: [ready].into_iter().chain(drained).collect(),
        });
        (finding, status)
    }
}
