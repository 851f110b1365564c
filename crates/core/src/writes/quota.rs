//! Reads a ResourceQuota's refusal, whose figures are only in its text, and works out whether stopping a pod
//! would lift it.

use drover_api::quantity::Amount;
use k8s_openapi::api::core::v1::PodSpec;

use super::refusal::QUOTA_MESSAGE;
use crate::object::{Needs, Resources};

/// One pod stops, and another starts in its place. By default the two are alike.
///
/// Both are measured by their templates: what admission adds to one, it adds to the other.
#[derive(Clone, Debug, Default)]
pub struct Exchange {
    old: Charge,
    new: Charge,
}

/// What a quota charges for one pod.
#[derive(Clone, Debug, Default)]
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
    pub fn lifts(&self, refusal: &str) -> bool {
        let Some(figures) = figures(refusal) else { return false };
        figures.into_iter().all(|Figure { name, used, limit }| {
            used.plus(self.new.get(name)) <= limit.plus(self.old.get(name))
        })
    }
}

/// One resource that a quota is short of.
struct Figure<'a> {
    name: &'a str,
    used: Amount,
    limit: Amount,
}

fn figures(refusal: &str) -> Option<Vec<Figure<'_>>> {
    let (_, details) = refusal.split_once(QUOTA_MESSAGE)?;
    let (used, limits) = details.split_once(", used: ")?.1.split_once(", limited: ")?;
    let mut figures = Vec::new();
    for (used, limit) in used.split(',').zip(limits.split(',')) {
        let ((name, used), (_, limit)) = (used.split_once('=')?, limit.split_once('=')?);
        figures.push(Figure { name, used: used.parse().ok()?, limit: limit.parse().ok()? });
    }
    Some(figures)
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;

    fn refusal(used: &str, limited: &str) -> String {
        format!(
            "pods \"a\" is forbidden: exceeded quota: q, requested: {used}, used: {used}, limited: {limited}"
        )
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
        assert!(!alike.lifts("pods \"a\" is forbidden: failed quota: q: must specify cpu"));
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
