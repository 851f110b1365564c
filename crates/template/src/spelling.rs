//! Spells a name of Nomad's as a DNS label. The importer names services so, and lookups must find them so.

use sha2::{Digest as _, Sha256};

pub const LABEL: usize = 63;

/// Lower-case letters, digits and inner dashes.
pub fn label(name: &str, longest: usize) -> String {
    let lower = name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let trimmed = lower.trim_start_matches('-');
    match trimmed[..trimmed.len().min(longest)].trim_end_matches('-') {
        "" => "unnamed".to_owned(),
        label => label.to_owned(),
    }
}

/// The name's label, and a digest of the whole name, which tells it from all others that have that label.
pub fn with_digest(name: &str, longest: usize) -> String {
    let digest = hex::encode(&Sha256::digest(name)[..4]);
    format!("{}-{digest}", label(name, longest - digest.len() - 1))
}

/// A label that no other name has.
pub fn exact(name: &str) -> String {
    if label(name, LABEL) == name { name.to_owned() } else { with_digest(name, LABEL) }
}
