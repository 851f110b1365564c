//! Kubernetes' node selectors and tolerations, which nothing else enforces for a pod bound directly.

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PodSpec, Taint};

use crate::{object::Machine, world::NODE_NAME_FIELD};

pub fn selects(selector: &NodeSelector, machine: &Machine) -> bool {
    selector.node_selector_terms.iter().any(|term| term_matches(term, machine))
}

/// An empty term matches nothing.
pub fn term_matches(term: &NodeSelectorTerm, machine: &Machine) -> bool {
    let labels = term
        .match_expressions
        .iter()
        .flatten()
        .map(|requirement| (requirement, machine.facts.labels.get(&requirement.key).map(|v| &**v)));
    let name = |key: &str| (key == NODE_NAME_FIELD).then_some(&*machine.meta.key.name);
    let mut all = labels
        .chain(term.match_fields.iter().flatten().map(|requirement| (requirement, name(&requirement.key))))
        .peekable();
    all.peek().is_some() && all.all(|(requirement, value)| meets(requirement, value))
}

fn meets(requirement: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let values = requirement.values.as_deref().unwrap_or_default();
    let listed = value.is_some_and(|value| values.iter().any(|listed| listed == value));
    let order = || Some(value?.parse::<i64>().ok()?.cmp(&values.first()?.parse().ok()?));
    match requirement.operator.as_str() {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => order().is_some_and(|order| order.is_gt()),
        "Lt" => order().is_some_and(|order| order.is_lt()),
        _ => false,
    }
}

pub fn tolerates(spec: &PodSpec, taint: &Taint) -> bool {
    let text = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
    spec.tolerations.iter().flatten().any(|toleration| {
        text(&toleration.effect).is_none_or(|effect| effect == taint.effect)
            && text(&toleration.key).is_none_or(|key| key == taint.key)
            && (toleration.operator.as_deref() == Some("Exists")
                || text(&toleration.value) == text(&taint.value))
    })
}
