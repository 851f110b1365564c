//! A PriorityClass: who is placed first when room is short.

use k8s_openapi::api::scheduling::v1::PriorityClass;

use super::Row;
use crate::object::Meta;

#[derive(Clone, Debug)]
pub struct Priority {
    pub meta: Meta,
    pub value: i32,
    /// It applies to pods that name no class.
    pub is_default: bool,
    pub may_preempt: bool,
}

impl Priority {
    pub fn new(class: PriorityClass) -> Self {
        Self {
            meta: Meta::of(&class.metadata),
            value: class.value,
            is_default: class.global_default == Some(true),
            may_preempt: class.preemption_policy.as_deref() != Some("Never"),
        }
    }
}

impl Row for Priority {
    fn meta(&self) -> &Meta {
        &self.meta
    }
}
