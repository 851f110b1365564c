//! Picks some instances for a key, the same in a template and in the Nomad API, and on every replica.

use std::cmp::Reverse;

use sha2::{Digest, Sha256};

/// The best first. An instance's rank depends on it and the key alone, so one that comes or goes changes
/// at most one of the chosen. Another ranking would change rendered files, and so restart their tasks.
pub fn choose<T>(mut instances: Vec<T>, count: usize, key: &str, id: impl Fn(&T) -> String) -> Vec<T> {
    let key = format!("{:.32x}", digest(&[key]).finalize());
    instances.sort_by_cached_key(|instance| Reverse(digest(&[&key, &id(instance)]).finalize()));
    instances.truncate(count);
    instances
}

fn digest(parts: &[&str]) -> Sha256 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hasher
}
