//! Decides which variable a name means at each point of a template.

use std::collections::BTreeMap;

use crate::tree::{ROOT, Slot};

pub struct LexicalScope<'a> {
    visible: BTreeMap<&'a str, Slot>,
    /// Each live variable in the order of its slot, with the one that it hides.
    declared: Vec<(&'a str, Option<Slot>)>,
}

impl<'a> LexicalScope<'a> {
    /// Only `$` is in it.
    pub fn new() -> Self {
        Self { visible: [("", ROOT)].into(), declared: vec![("", None)] }
    }

    pub fn find(&self, name: &str) -> Option<Slot> {
        self.visible.get(name).copied()
    }

    pub fn declare(&mut self, name: &'a str) -> Slot {
        let slot = self.declared.len();
        self.declared.push((name, self.visible.insert(name, slot)));
        slot
    }

    pub fn mark(&self) -> usize {
        self.declared.len()
    }

    /// Forgets what was declared since the mark.
    pub fn leave(&mut self, mark: usize) {
        for (name, hidden) in self.declared.drain(mark..).rev() {
            match hidden {
                Some(slot) => self.visible.insert(name, slot),
                None => self.visible.remove(name),
            };
        }
    }
}
