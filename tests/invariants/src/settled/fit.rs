//! Says which nodes a group may run on, and which have room for one more of its pods.

use drover_api::{Constraint, Group, JobSpec, Operator};
use k8s_openapi::api::core::v1::{self as core, PodSpec, Taint};
use kube_core::ResourceExt;

use super::answer::{Answer, Unknown};
use crate::{
    Cluster,
    cluster::PodInfo,
    room::{Demand, HostPort},
};

/// One version of a group.
pub struct Fit<'a> {
    pub cluster: &'a Cluster,
    /// The Job's UID.
    pub job: &'a str,
    pub spec: &'a JobSpec,
    pub group: &'a Group,
    /// What admission makes of the template, if a dry run has shown it.
    pub admitted: Option<&'a PodSpec>,
}

impl Fit<'_> {
    /// Whether a pod of the group belongs on the node, by the Job's and the template's own rules.
    pub fn suits(&self, node: &str) -> Answer {
        let (Some(machine), Some(settings)) = (self.cluster.machines.get(node), self.cluster.nodes.get(node))
        else {
            return Answer::No;
        };
        let template = &self.group.template.spec;
        let mut networks = self.group.ports.iter().filter_map(|port| port.host_network.as_ref());
        selects(template, machine)
            .and(self.meets_constraints(node))
            .and(networks.all(|network| settings.spec.host_network(network).is_some()))
            .and(Answer::unknown_if(has_claims(template), Unknown::Volume))
    }

    pub fn meets_constraints(&self, node: &str) -> Answer {
        let constraints = self.spec.constraints.iter().chain(&self.group.constraints);
        constraints.fold(Answer::Yes, |answer, constraint| answer.and(self.meets(constraint, node)))
    }

    /// Whether the node takes a new pod of the group, room aside.
    pub fn accepts(&self, node: &str) -> Answer {
        let Some(machine) = self.cluster.machines.get(node).filter(|_| self.cluster.is_open(node)) else {
            return Answer::No;
        };
        let pod = self.admitted.unwrap_or(&self.group.template.spec);
        let mut taints = machine.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        let is_tolerated = taints.all(|taint| taint.effect == "PreferNoSchedule" || tolerates(pod, taint));
        let has_neighbour_rules = pod.topology_spread_constraints.is_some()
            || pod.affinity.as_ref().is_some_and(|affinity| affinity.pod_affinity.is_some())
            || repels(pod)
            || self.cluster.pods.values().any(|other| other.pod.spec.as_ref().is_some_and(repels));
        self.suits(node)
            .and(selects(pod, machine))
            .and(is_tolerated)
            .and(Answer::unknown_if(has_neighbour_rules, Unknown::Scheduling))
    }

    /// Whether one more pod fits on the node, once the pod that it is `replacing` has gone.
    pub fn fits(&self, node: &str, replacing: Option<&PodInfo>) -> Answer {
        let accepts = self.accepts(node);
        if accepts == Answer::No {
            return accepts;
        }
        let others: Vec<_> = self
            .cluster
            .pods_on(node)
            .filter(|pod| replacing.is_none_or(|old| old.uid() != pod.uid()))
            .collect();
        let demand = Demand::of(self.admitted.unwrap_or(&self.group.template.spec));
        let mut statuses = self.cluster.pods.values().filter_map(|pod| pod.pod.status.as_ref());
        let is_nominated = statuses.any(|status| status.nominated_node_name.as_deref() == Some(node));
        accepts
            .and(demand.shortage(&self.cluster.machines[node], &others).is_none())
            .and(self.has_free_ports(node, demand.ports, &others))
            .and(self.stays_distinct(node, replacing))
            .and(Answer::unknown_if(is_nominated, Unknown::Scheduling))
            .and(Answer::unknown_if(self.admitted.is_none(), Unknown::Admission))
    }

    /// Whether `distinct_hosts` and `distinct_property` allow a pod on the node, beside all but `except`.
    pub fn stays_distinct(&self, node: &str, except: Option<&PodInfo>) -> Answer {
        let of_job = self.spec.constraints.iter().map(|constraint| (constraint, None));
        let of_group = self.group.constraints.iter().map(|constraint| (constraint, Some(&self.group.name)));
        let mut answer = Answer::Yes;
        for (constraint, group) in of_job.chain(of_group) {
            let attribute = match constraint.operator {
                Operator::DistinctHosts => "node.unique.name",
                Operator::DistinctProperty => constraint.attribute.as_deref().unwrap_or_default(),
                _ => continue,
            };
            let Ok(value) = self.attribute(attribute, node) else {
                answer = answer.and(Answer::Unknown(Unknown::Constraint));
                continue;
            };
            let sharing = self.cluster.pods.values().filter(|pod| {
                pod.job == self.job
                    && group.is_none_or(|group| pod.group == *group)
                    && except.is_none_or(|except| except.uid() != pod.uid())
                    && self.cluster.is_live(pod)
                    && self.attribute(attribute, pod.node()) == Ok(value)
            });
            let limit = constraint.value.as_ref().and_then(|limit| limit.parse().ok()).unwrap_or(1);
            answer = answer.and(value.is_some() && sharing.count() < limit);
        }
        answer
    }

    fn has_free_ports(&self, node: &str, mut wanted: Vec<HostPort>, others: &[&PodInfo]) -> Answer {
        let settings = &self.cluster.nodes[node].spec;
        let is_on_host = self.group.template.spec.host_network == Some(true);
        let mut answer = Answer::Yes;
        for port in &self.group.ports {
            answer = answer.and(Answer::unknown_if(port.dynamic, Unknown::HostPort));
            let Some(number) = port.static_.or(port.to.filter(|_| is_on_host)) else { continue };
            let address = port.host_network.as_ref().and_then(|network| settings.host_network(network));
            for protocol in port.protocol.and_udp(port.also_udp) {
                let address = address.map(|address| address.to_string());
                wanted.push(HostPort { number: number.into(), protocol: protocol.to_string(), address });
            }
        }
        for port in &wanted {
            let mut taken = others.iter().flat_map(|other| &other.demand.ports);
            let is_reserved =
                u16::try_from(port.number).is_ok_and(|number| settings.reserved_ports.0.contains(number));
            answer = answer
                .and(!is_reserved && !taken.clone().any(|other| other.collides_with(port)))
                .and(Answer::unknown_if(taken.any(|other| other.is_same_number(port)), Unknown::HostPort));
        }
        answer
    }

    fn meets(&self, constraint: &Constraint, node: &str) -> Answer {
        let Some(attribute) = &constraint.attribute else { return Answer::Yes };
        let expected = match constraint.value.as_deref() {
            Some(other) if other.starts_with("${") => {
                self.attribute(other, node).and_then(|value| value.ok_or(Unknown::Constraint)).map(Some)
            }
            literal => Ok(literal),
        };
        let (Ok(actual), Ok(expected)) = (self.attribute(attribute, node), expected) else {
            return Answer::Unknown(Unknown::Constraint);
        };
        match constraint.operator {
            Operator::Equal | Operator::DoubleEqual | Operator::Is => (actual == expected).into(),
            Operator::NotEqual | Operator::Not => (actual != expected).into(),
            Operator::IsSet | Operator::DistinctProperty => actual.is_some().into(),
            Operator::IsNotSet => actual.is_none().into(),
            _ => Answer::Unknown(Unknown::Constraint).and(actual.is_some()),
        }
    }

    /// `None` if the node lacks it.
    fn attribute(&self, attribute: &str, node: &str) -> Result<Option<&str>, Unknown> {
        let attribute = attribute.trim_start_matches("${").trim_end_matches('}');
        let (Some(machine), Some(settings)) = (self.cluster.machines.get(node), self.cluster.nodes.get(node))
        else {
            return Ok(None);
        };
        let value = match attribute.split_once('.') {
            Some(("meta", key)) => settings.spec.meta.get(key),
            Some(("label", key)) => machine.labels().get(key),
            Some(("node", "datacenter")) => Some(&settings.spec.datacenter),
            Some(("node", "class")) => settings.spec.class.as_ref(),
            Some(("node", "pool")) => Some(&settings.spec.pool),
            Some(("node", "unique.name")) => machine.metadata.name.as_ref(),
            _ => return Err(Unknown::Constraint),
        };
        Ok(value.map(String::as_str))
    }
}

pub fn has_claims(pod: &PodSpec) -> bool {
    pod.volumes.iter().flatten().any(|volume| volume.persistent_volume_claim.is_some())
}

fn selects(pod: &PodSpec, machine: &core::Node) -> Answer {
    let labels = machine.labels();
    let is_named = pod
        .node_name
        .as_ref()
        .is_none_or(|name| name.is_empty() || machine.metadata.name.as_ref() == Some(name));
    let is_selected = pod.node_selector.iter().flatten().all(|(key, value)| labels.get(key) == Some(value));
    let systems = pod.os.as_ref().zip(labels.get("kubernetes.io/os"));
    let affinity = pod.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let has_affinity =
        affinity.is_some_and(|rules| rules.required_during_scheduling_ignored_during_execution.is_some());
    Answer::unknown_if(has_affinity, Unknown::Scheduling)
        .and(is_named && is_selected && systems.is_none_or(|(wanted, actual)| wanted.name == *actual))
}

fn repels(pod: &PodSpec) -> bool {
    let rules = pod.affinity.as_ref().and_then(|affinity| affinity.pod_anti_affinity.as_ref());
    rules.is_some_and(|rules| rules.required_during_scheduling_ignored_during_execution.is_some())
}

fn tolerates(pod: &PodSpec, taint: &Taint) -> bool {
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    pod.tolerations.iter().flatten().any(|toleration| {
        let (key, effect) = (text(&toleration.key), text(&toleration.effect));
        (key.is_empty() || key == taint.key)
            && (effect.is_empty() || effect == taint.effect)
            && (text(&toleration.operator) == "Exists" || text(&toleration.value) == text(&taint.value))
    })
}
