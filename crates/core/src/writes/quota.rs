//! What a ResourceQuota is short of, and whether stopping a pod would make room under it.

use drover_api::quantity::Amount;
use k8s_openapi::api::core::v1::PodSpec;

use super::{Denial, DenialCause};
use crate::object::{Needs, Resources};

/// The resources that a quota has too little of. The list is empty if its figures could not be read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QuotaShortage {
    pub exceeded: Vec<QuotaUsage>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QuotaUsage {
    /// As in the quota: `limits.cpu`, `requests.cpu`, `cpu` or `count/pods`.
    pub resource: String,
    pub used: Amount,
    pub limit: Amount,
}

impl QuotaShortage {
    /// Reads a text that ends like `, used: cpu=1,pods=2, limited: cpu=1,pods=2`.
    pub(super) fn parse(figures: &str) -> Option<Self> {
        let (_, figures) = figures.split_once(", used: ")?;
        let (used, limits) = figures.split_once(", limited: ")?;
        let mut exceeded = Vec::new();
        for (used, limit) in used.split(',').zip(limits.split(',')) {
            let (resource, used) = used.split_once('=')?;
            let (_, limit) = limit.split_once('=')?;
            let resource = resource.to_owned();
            exceeded.push(QuotaUsage { resource, used: used.parse().ok()?, limit: limit.parse().ok()? });
        }
        Some(Self { exceeded })
    }

    pub(super) fn includes(&self, resource: &str) -> bool {
        self.exceeded.iter().any(|usage| usage.resource == resource)
    }
}

/// One pod stops, and another starts in its place. By default the two are alike.
///
/// Both are measured by their templates: what admission adds to one, it adds to the other.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exchange {
    old: Charge,
    new: Charge,
}

/// What a quota charges for one pod.
#[derive(Clone, Debug, Default, PartialEq)]
struct Charge {
    requests: Resources,
    limits: Resources,
}

impl Charge {
    fn of(spec: &PodSpec) -> Self {
        // Limits add up as requests do, and stand in for missing ones.
        let mut limited = spec.clone();
        let containers = limited.containers.iter_mut().chain(limited.init_containers.iter_mut().flatten());
        for resources in
            containers.map(|container| &mut container.resources).chain([&mut limited.resources]).flatten()
        {
            resources.requests = None;
        }
        Self { requests: Needs::of(spec).resources, limits: Needs::of(&limited).resources }
    }

    /// `name` is as in a quota: `limits.cpu`, `requests.cpu` or `cpu`.
    fn get(&self, name: &str) -> Amount {
        match name.strip_prefix("limits.") {
            Some(resource) => self.limits.get(resource),
            None => self.requests.get(name.strip_prefix("requests.").unwrap_or(name)),
        }
    }
}

impl Exchange {
    pub fn new(old: &PodSpec, new: &PodSpec) -> Self {
        Self { old: Charge::of(old), new: Charge::of(new) }
    }

    /// Whether the new pod was refused only by a quota that will have room for it once the old one is gone.
    /// Quotas are the last step of admission, so their refusal shows that the pod has passed all the others.
    pub fn lifts(&self, denial: &Denial) -> bool {
        let DenialCause::Quota(QuotaShortage { exceeded }) = &denial.cause else { return false };
        let fits = |usage: &QuotaUsage| {
            usage.used.plus(self.new.get(&usage.resource)) <= usage.limit.plus(self.old.get(&usage.resource))
        };
        !exceeded.is_empty() && exceeded.iter().all(fits)
    }
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;

    fn refusal(used: &str, limited: &str) -> Denial {
        Denial::from_message(format!(
            "pods \"a\" is forbidden: exceeded quota: q, requested: {used}, used: {used}, limited: {limited}"
        ))
    }

    fn exchange(old: &str, new: &str) -> Exchange {
        let spec = |resources| yaml(&format!("{{containers: [{{name: main, resources: {resources}}}]}}"));
        Exchange::new(&spec(old), &spec(new))
    }

    #[test]
    fn removing_a_pod_helps_only_if_the_quota_is_not_already_overdrawn() {
        let alike = Exchange::default();
        assert!(alike.lifts(&refusal("pods=2,requests.cpu=1", "pods=2,requests.cpu=1200m")));
        assert!(!alike.lifts(&refusal("pods=2,requests.cpu=1", "pods=2,requests.cpu=900m")));
        assert!(!alike.lifts(&Denial::from_message("failed quota: q: must specify cpu")));
    }

    #[test]
    fn a_larger_pod_needs_room_for_what_it_adds() {
        let larger = exchange("{requests: {memory: 64Mi}}", "{requests: {memory: 96Mi}}");
        for name in ["memory", "requests.memory"] {
            assert!(!larger.lifts(&refusal(&format!("{name}=128Mi"), &format!("{name}=128Mi"))));
            assert!(larger.lifts(&refusal(&format!("{name}=128Mi"), &format!("{name}=160Mi"))));
        }
    }

    #[test]
    fn limits_are_counted_apart_from_requests() {
        let higher = exchange(
            "{requests: {cpu: '1'}, limits: {cpu: '1'}}",
            "{requests: {cpu: '1'}, limits: {cpu: '2'}}",
        );
        assert!(higher.lifts(&refusal("requests.cpu=2", "requests.cpu=2")));
        assert!(!higher.lifts(&refusal("limits.cpu=2", "limits.cpu=2")));
    }
}
