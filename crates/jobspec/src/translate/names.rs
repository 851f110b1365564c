//! Nomad's names, in the narrower alphabets of Kubernetes.

pub use drover_template::spelling::{LABEL, exact, label, with_digest};

use super::{reader::Spanned, report::Report};

pub const DOMAIN: usize = 253;

/// The name, if it is short enough to be a part of a longer one.
pub fn shortened(name: &str, longest: usize) -> String {
    if name.len() <= longest { name.to_owned() } else { with_digest(name, longest.min(LABEL)) }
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
    std::iter::once(label(name, longest))
        .chain(numbered)
        .find(|candidate| !is_taken(candidate))
        .unwrap_or_default()
}

/// The label for something that the user has named, who is told if it differs.
pub fn choose_label(
    report: &Report,
    noun: &str,
    name: &Spanned<String>,
    is_taken: impl Fn(&str) -> bool,
) -> String {
    let label = unique(&plain(name), LABEL, is_taken);
    warn_if_renamed(report, noun, name, &label);
    label
}

/// Tells the user if something has another name in the Job.
pub fn warn_if_renamed(report: &Report, noun: &str, name: &Spanned<String>, label: &str) {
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
            let second = unique(&name, 40, |candidate| candidate == first);
            let shape = regex::Regex::new("^[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?$").unwrap();
            prop_assert!(shape.is_match(&first) && shape.is_match(&second) && first != second);
        }
    }
}
