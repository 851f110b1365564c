//! The reasons to pass over a node that do not change as a group's instances are placed.

use drover_api::{NodePhase, NodeSpec};
use k8s_openapi::api::core::v1::{NodeSelector, PodSpec, PreferredSchedulingTerm, Taint};

use super::{
    Rejection,
    repulsion::Repulsion,
    score::{self, Score},
    selector::{selects, tolerates},
};
use crate::{
    object::{Key, Machine},
    spec::{TaskGroup, rules::Site},
    world::{AdmittedPod, NodeView, World},
};

const OS_LABEL: &str = "kubernetes.io/os";

/// What a node is to a group, room aside.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Suitability {
    Open,
    /// It takes no new pod now, but one that is there belongs there.
    Closed,
    /// The group's constraints or selectors rule it out.
    Unsuited,
}

/// Judges nodes for one group and template.
pub struct Filter<'a> {
    world: &'a World,
    task_group: &'a TaskGroup,
    admitted: Option<&'a PodSpec>,
    /// Where its volumes can be reached from.
    reach: Vec<&'a NodeSelector>,
}

impl<'a> Filter<'a> {
    pub fn new(
        world: &'a World,
        job: &Key,
        task_group: &'a TaskGroup,
        admitted: Option<&'a AdmittedPod>,
    ) -> Self {
        let claims = task_group.volume_claims(job).filter_map(|key| world.volume_claims.get(&key));
        let volumes = claims.filter_map(|claim| world.volumes.get(claim.volume.as_ref()?));
        let admitted = admitted.map(|pod| &*pod.spec);
        Self {
            world,
            task_group,
            admitted,
            reach: volumes.filter_map(|volume| volume.reachable_from.as_ref()).collect(),
        }
    }

    /// The node, and the terms of its score that depend on nothing else.
    pub fn judge(&self, machine: &'a Machine, repulsion: &Repulsion) -> Result<(Site<'a>, Score), Rejection> {
        let (template, rules) = (&self.task_group.spec.template.spec, &self.task_group.rules);
        let site = Site { machine, settings: open(machine, self.world.nodes.get(&machine.meta.key))? };
        suits(machine, template, &self.reach)?;
        if let Some(name) = rules.missing_network(site) {
            return Err(Rejection::HostNetwork(name.clone()));
        }
        if let Some((name, writes)) = rules.missing_volume(site) {
            return Err(Rejection::HostVolume { name: name.clone(), writes: *writes });
        }
        if rules.lacks_raw_exec(site) {
            return Err(Rejection::RawExec);
        }
        if let Some(constraint) = rules.failed_constraint(site) {
            return Err(Rejection::Constraint(constraint));
        }
        if self.admitted.is_some_and(|admitted| suits(machine, admitted, &[]).is_err()) {
            return Err(Rejection::Admission);
        }
        let is_tolerated = |taint: &Taint| {
            tolerates(template, taint) || self.admitted.is_some_and(|admitted| tolerates(admitted, taint))
        };
        tolerated(machine, is_tolerated)?;
        if repulsion.bars(machine) {
            return Err(Rejection::Repelled);
        }
        let fixed = score::fixed(machine, self.preferences(), is_tolerated).with(rules.attraction(site));
        Ok((site, fixed))
    }

    pub fn preferences(&self) -> &'a [PreferredSchedulingTerm] {
        score::preferences(self.admitted.unwrap_or(&self.task_group.spec.template.spec))
    }

    /// Admission applies to new pods alone, so what it adds can close a node, but never makes it unsuited.
    pub fn suitability(&self, machine: &'a Machine, repulsion: &Repulsion) -> Suitability {
        let is_suited = || {
            let site = self.world.site(&machine.meta.key.node_name());
            suits(machine, &self.task_group.spec.template.spec, &self.reach).is_ok()
                && site.is_none_or(|site| self.task_group.rules.admits(site))
        };
        match self.judge(machine, repulsion) {
            Ok(_) => Suitability::Open,
            Err(_) if is_suited() => Suitability::Closed,
            Err(_) => Suitability::Unsuited,
        }
    }
}

/// The node's settings, if it takes new work at all.
fn open<'a>(machine: &Machine, node: Option<&'a NodeView>) -> Result<&'a NodeSpec, Rejection> {
    let node = node.ok_or(Rejection::NotReady)?;
    match node.status.phase {
        Some(NodePhase::Down) => Err(Rejection::Down),
        Some(NodePhase::Suspect) => Err(Rejection::Suspect),
        Some(NodePhase::Ready) if node.status.settling => Err(Rejection::Settling),
        Some(NodePhase::Ready) if machine.facts.ready == Some(true) => {
            let spec = node.spec.as_ref().ok().filter(|spec| spec.eligible && !spec.force_down);
            let spec = spec.ok_or(Rejection::Ineligible)?;
            if spec.drain.is_some() {
                return Err(Rejection::Draining);
            }
            if machine.facts.cordoned { Err(Rejection::Cordoned) } else { Ok(spec) }
        }
        _ => Err(Rejection::NotReady),
    }
}

/// Whether the template, and the volumes that it claims, allow the node.
fn suits(machine: &Machine, template: &PodSpec, volumes: &[&NodeSelector]) -> Result<(), Rejection> {
    let labels = &machine.facts.labels;
    let check = |passes: bool, otherwise| if passes { Ok(()) } else { Err(otherwise) };
    let named = template.node_name.as_deref().filter(|name| !name.is_empty());
    check(named.is_none_or(|name| name == &*machine.meta.key.name), Rejection::NodeName)?;
    let selected = template.node_selector.iter().flatten().all(|(key, value)| labels.get(key) == Some(value));
    check(selected, Rejection::NodeSelector)?;
    let os = template.os.as_ref().zip(labels.get(OS_LABEL));
    check(os.is_none_or(|(wanted, actual)| wanted.name == *actual), Rejection::OperatingSystem)?;
    let affinity = template.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required =
        affinity.and_then(|affinity| affinity.required_during_scheduling_ignored_during_execution.as_ref());
    check(required.is_none_or(|selector| selects(selector, machine)), Rejection::NodeAffinity)?;
    check(volumes.iter().all(|selector| selects(selector, machine)), Rejection::Volume)
}

/// Unlike a selector, a taint keeps new pods off without saying that those already there do not belong.
fn tolerated(machine: &Machine, is_tolerated: impl Fn(&Taint) -> bool) -> Result<(), Rejection> {
    let mut barring = machine.facts.taints.iter().filter(|taint| taint.effect != "PreferNoSchedule");
    barring
        .find(|taint| !is_tolerated(taint))
        .map_or(Ok(()), |taint| Err(Rejection::Taint(taint.key.clone())))
}
