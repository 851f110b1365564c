//! Decides which registrations on unreachable nodes are taken out of service before those nodes are Down.
//!
//! The fault may be in the leader's own network, so a service always keeps a passing instance. If several nodes are
//! accused and no lease bears that out yet, it keeps half of them.

use std::collections::{BTreeMap, BTreeSet};

use drover_api::Health;

use super::{Link, NodeView, RegistrationView, Subject, World};
use crate::object::{Key, NodeName};

/// This is an index: it follows from the rows, and is brought up to date whenever their changes are taken.
#[derive(Debug, Default)]
pub(super) struct Withholding {
    pub unreachable_nodes: BTreeSet<NodeName>,
    /// The registrations of each service.
    withheld: BTreeMap<Key, BTreeSet<Key>>,
}

impl World {
    pub fn withholds(&self, registration: &RegistrationView) -> bool {
        let service = || Some(registration.meta.key.sibling(&registration.spec.as_ref()?.service));
        let withheld = &self.withholding.withheld;
        !withheld.is_empty()
            && service()
                .and_then(|name| withheld.get(&name))
                .is_some_and(|keys| keys.contains(&registration.meta.key))
    }

    /// Decides again for each service that has changed. Returns the registrations for which the answer is new.
    pub(super) fn review_withholding(&mut self) -> Vec<Key> {
        let mut changed = Vec::new();
        if self.withholding.unreachable_nodes.is_empty() && self.withholding.withheld.is_empty() {
            return changed;
        }
        for subject in self.touched.subjects.union(&self.touched.growing_services) {
            let Subject::Service(service) = subject else { continue };
            let withheld = self.to_withhold(service);
            let before = self.withholding.withheld.remove(service).unwrap_or_default();
            changed.extend(before.symmetric_difference(&withheld).cloned());
            if !withheld.is_empty() {
                self.withholding.withheld.insert(service.clone(), withheld);
            }
        }
        changed
    }

    fn to_withhold(&self, service: &Key) -> BTreeSet<Key> {
        let (mut accused, mut others) = (Vec::new(), 0);
        for registration in self.registrations.linked(Link::Service(service.clone())) {
            match self.node_of(registration).filter(|node| node.status.unreachable || node.is_down()) {
                Some(node) if node.status.unreachable => accused.push((&registration.meta.key, node)),
                None if registration.health == Some(Health::Passing) && !registration.meta.deleting => {
                    others += 1
                }
                _ => {}
            }
        }
        let is_one_node = accused.array_windows().all(|[(_, one), (_, next)]| one.meta.key == next.meta.key);
        let is_plausible = is_one_node || accused.len() <= others;
        accused.retain(|(_, node)| others > 0 && (is_plausible || !node.is_only_unreachable()));
        accused.into_iter().map(|(key, _)| key.clone()).collect()
    }

    fn node_of(&self, registration: &RegistrationView) -> Option<&NodeView> {
        self.node(&registration.node().or_else(|| self.pods.get(&registration.pod()?)?.node.clone())?)
    }
}
