//! Nomad's names, in the narrower alphabets of Kubernetes.

use sha2::{Digest as _, Sha256};

use super::{reader::At, report::Report};

pub const LABEL: usize = 63;
pub const DOMAIN: usize = 253;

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
    let digest: String = Sha256::digest(name).iter().take(4).map(|byte| format!("{byte:02x}")).collect();
    format!("{}-{digest}", label(name, longest - digest.len() - 1))
}

/// The name, if it is short enough to be a part of a longer one.
pub fn shortened(name: &str, longest: usize) -> String {
    if name.len() <= longest { name.to_owned() } else { with_digest(name, longest.min(LABEL)) }
}

/// A label that no other name has.
pub fn exact(name: &str) -> String {
    if label(name, LABEL) == name { name.to_owned() } else { with_digest(name, LABEL) }
}

/// A label that only names which differ in case and punctuation share. The caller must keep those apart.
pub fn plain(name: &str) -> String {
    let is_kept =
        name.is_ascii() && name.len() <= LABEL && name.contains(|c: char| c.is_ascii_alphanumeric());
    if is_kept { label(name, LABEL) } else { with_digest(name, LABEL) }
}

/// Labels joined by dots.
pub fn is_domain(name: &str) -> bool {
    name.len() <= DOMAIN && name.split('.').all(|part| label(part, LABEL) == part)
}

/// A label that is not yet taken.
pub fn unique(name: &str, longest: usize, is_taken: impl Fn(&str) -> bool) -> String {
    let numbered = (2..).map(|number| format!("{}-{number}", label(name, longest - 6)));
    std::iter::once(label(name, longest)).chain(numbered).find(|it| !is_taken(it)).unwrap_or_default()
}

/// The label for something that the user has named, who is told if it differs.
pub fn adopt(report: &Report, noun: &str, name: &At<String>, is_taken: impl Fn(&str) -> bool) -> String {
    let label = unique(&plain(name), LABEL, is_taken);
    announce(report, noun, name, &label);
    label
}

/// Tells the user if something has another name in the Job.
pub fn announce(report: &Report, noun: &str, name: &At<String>, label: &str) {
    if label != name.value && !name.is_empty() {
        report.warn(
            &name.span,
            format!("the {noun} {:?} is renamed to {label}", name.value),
            "to choose the name yourself, write up to 63 lower-case letters, digits and dashes",
        );
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_name_gives_a_free_label(name in "[-_.aZ9é ]{0,80}") {
            let first = label(&name, 40);
            let second = unique(&name, 40, |it| it == first);
            let shape = regex::Regex::new("^[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?$").unwrap();
            prop_assert!(shape.is_match(&first) && shape.is_match(&second) && first != second);
        }
    }
}
