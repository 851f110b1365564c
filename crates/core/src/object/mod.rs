//! The value types that all else is made of: how objects are named, who owns them, and what they take.

mod id;
mod instance;
mod labels;
mod machine;
pub mod names;
mod needs;
pub mod owner;

pub use self::{
    id::{Key, Kind, Meta, Namespace, NodeName, Target, TemplateHash, Uid, Version},
    instance::{AssignedPort, Failures, FileMarks, Instance, Window},
    labels::Labels,
    machine::Machine,
    needs::{CPU, HostPort, MEMORY, Needs, Resources, Usage, is_sidecar, protocol_named},
    owner::Owner,
};

pub fn set_member<T: Clone + Ord>(set: &mut std::collections::BTreeSet<T>, member: &T, is_member: bool) {
    if is_member {
        set.insert(member.clone());
    } else {
        set.remove(member);
    }
}
