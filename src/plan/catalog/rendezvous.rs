//! Picks some instances for a key, the same in a template and in the Nomad API, and on every replica.

use std::cmp::Reverse;

use super::Entry;
use crate::plan::names::Digest;

/// The best first. An instance's rank depends on it and the key alone, so one that comes or goes changes
/// at most one of the chosen. Another ranking would change rendered files, and so restart their tasks.
pub fn choose<T>(mut instances: Vec<T>, count: usize, key: &str, entry: impl Fn(&T) -> &Entry) -> Vec<T> {
    let key = Digest::of(&[key]).hex(16);
    instances.sort_by_cached_key(|it| Reverse(Digest::of(&[&key, &entry(it).id()]).hex(8)));
    instances.truncate(count);
    instances
}
