//! Why no node fits: a reason for each node, summed up in a stable order.

use std::{collections::BTreeMap, fmt};

use drover_api::quantity::Amount;

use crate::object::{CPU, HostPort, MEMORY, NodeName};

/// How many nodes are named for each reason.
const EXAMPLES: usize = 3;

/// The first check that a node failed.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Rejection {
    Short { resource: String, asked: Amount },
    PortTaken(HostPort),
    PortReserved(u16),
    NoDynamicPort,
    HostNetwork(String),
    HostVolume { name: String, writes: bool },
    RawExec,
    Constraint(String),
    PodAffinity,
    PodAntiAffinity,
    Repelled,
    TopologySpread,
    Volume,
    Taint(String),
    NodeName,
    NodeSelector,
    NodeAffinity,
    Admission,
    OperatingSystem,
    Draining,
    Ineligible,
    Cordoned,
    Settling,
    NotReady,
    Suspect,
    Down,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Short { resource, .. } => return write!(f, "short of {resource}"),
            Self::PortTaken(port) => {
                return write!(f, "with host port {}/{} taken", port.number, port.protocol);
            }
            Self::PortReserved(port) => return write!(f, "with host port {port} reserved"),
            Self::HostNetwork(name) => {
                return write!(f, "without the host network {name}, which a Node gets in spec.hostNetworks");
            }
            Self::HostVolume { name, writes } => {
                let kind = if *writes { "writable host volume" } else { "host volume" };
                return write!(f, "without the {kind} {name}, which a Node gets in spec.hostVolumes");
            }
            Self::RawExec => "closed to raw_exec, which a Node allows with spec.rawExec",
            Self::Taint(key) => return write!(f, "tainted {key}"),
            Self::Constraint(text) => return write!(f, "ruled out by {text}"),
            Self::Draining => "draining",
            Self::NoDynamicPort => "out of dynamic ports",
            Self::PodAffinity => "ruled out by pod affinity",
            Self::PodAntiAffinity => "ruled out by pod anti-affinity",
            Self::Repelled => "ruled out by another pod's anti-affinity",
            Self::TopologySpread => "ruled out by topology spread",
            Self::Volume => "out of a volume's reach",
            Self::NodeName => "ruled out by nodeName",
            Self::NodeSelector => "ruled out by nodeSelector",
            Self::NodeAffinity => "ruled out by node affinity",
            Self::Admission => "ruled out by a node selector that admission adds",
            Self::OperatingSystem => "on another operating system",
            Self::Ineligible => "ineligible",
            Self::Cordoned => "cordoned",
            Self::Settling => "settling",
            Self::NotReady => "not ready",
            Self::Suspect => "Suspect",
            Self::Down => "Down",
        })
    }
}

#[derive(Clone, Debug, Default)]
struct Tally {
    count: usize,
    examples: Vec<NodeName>,
    most_free: Amount,
}

#[derive(Clone, Debug, Default)]
pub struct Explanation(BTreeMap<Rejection, Tally>);

impl Explanation {
    /// `free` is what the node has left of the resource that it is short of.
    pub(super) fn add(&mut self, node: &NodeName, rejection: Rejection, free: Amount) {
        let tally = self.0.entry(rejection).or_default();
        tally.count += 1;
        tally.most_free = tally.most_free.max(free);
        if tally.examples.len() < EXAMPLES {
            tally.examples.push(node.clone());
        }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("there is no node");
        }
        f.write_str("no node fits")?;
        for (position, (rejection, tally)) in self.0.iter().enumerate() {
            let names = tally.examples.iter().map(|name| &**name).collect::<Vec<_>>().join(", ");
            let more = if tally.count > tally.examples.len() { ", ..." } else { "" };
            write!(
                f,
                "{} {} {rejection} ({names}{more}",
                if position == 0 { ":" } else { "," },
                tally.count
            )?;
            if let Rejection::Short { resource, asked } = rejection {
                let in_bytes =
                    resource == MEMORY || resource.contains("storage") || resource.starts_with("hugepages");
                let show = |amount: Amount| if in_bytes { amount.as_bytes() } else { amount.to_string() };
                let free = if in_bytes { tally.most_free.in_whole_mebibytes() } else { tally.most_free };
                let asked = show(*asked);
                // Whoever writes `cpu: 450` most likely meant 450m.
                let unit = if resource == CPU && !asked.ends_with('m') { " cores" } else { "" };
                write!(f, "; {asked}{unit} asked, {} free at most", show(free))?;
            }
            f.write_str(")")?;
        }
        Ok(())
    }
}
