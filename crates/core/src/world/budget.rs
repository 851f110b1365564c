//! A PodDisruptionBudget, which preemption keeps to where it can.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube_core::{Expression, Selector};

use super::{Link, PodView, Row};
use crate::object::Meta;

#[derive(Clone, Debug)]
pub struct DisruptionBudget {
    pub meta: Meta,
    /// `None` selects no pod.
    selector: Option<Vec<Expression>>,
    /// How many more of its pods may go, as Kubernetes last counted.
    pub allowed: usize,
}

impl DisruptionBudget {
    pub fn new(budget: PodDisruptionBudget) -> Self {
        let selector = budget.spec.and_then(|spec| Selector::try_from(spec.selector?).ok());
        let allowed = budget.status.map(|status| status.disruptions_allowed).unwrap_or_default();
        Self {
            meta: Meta::of(&budget.metadata),
            selector: selector.map(|selector| selector.into_iter().collect()),
            allowed: allowed.try_into().unwrap_or_default(),
        }
    }

    pub fn covers(&self, pod: &PodView) -> bool {
        pod.meta.key.namespace == self.meta.key.namespace
            && self
                .selector
                .as_ref()
                .is_some_and(|all| all.iter().all(|requirement| pod.labels.meet(requirement)))
    }
}

impl Row for DisruptionBudget {
    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn links(&self) -> Vec<Link> {
        vec![Link::Budgets(self.meta.key.namespace())]
    }
}
