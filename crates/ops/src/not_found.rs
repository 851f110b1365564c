//! The error for a name that does not exist, with the names that may have been meant.

use std::{collections::BTreeSet, fmt};

const MOST_SUGGESTIONS: usize = 3;

#[derive(Debug, thiserror::Error)]
pub struct NotFound {
    pub noun: String,
    pub name: String,
    pub namespace: Option<String>,
    /// The known names that are a typo away or that start with `name`, the nearest first.
    pub suggestions: Vec<String>,
}

impl NotFound {
    pub(crate) fn new(
        noun: &str,
        name: &str,
        namespace: Option<&str>,
        known: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let typed = name.to_lowercase();
        let most_typos = (typed.len() / 4).clamp(1, 3);
        let mut by_distance = BTreeSet::new();
        for candidate in known {
            let candidate = candidate.as_ref();
            let distance = strsim::osa_distance(&typed, candidate);
            if distance <= most_typos || (!typed.is_empty() && candidate.starts_with(&typed)) {
                by_distance.insert((distance, candidate.to_owned()));
            }
        }
        Self {
            noun: noun.to_owned(),
            name: name.to_owned(),
            namespace: namespace.map(str::to_owned),
            suggestions: by_distance.into_iter().take(MOST_SUGGESTIONS).map(|(_, name)| name).collect(),
        }
    }
}

impl fmt::Display for NotFound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no {} \"{}\"", self.noun, self.name)?;
        if let Some(namespace) = &self.namespace {
            write!(f, " in namespace {namespace}")?;
        }
        if !self.suggestions.is_empty() {
            write!(f, "; did you mean {}?", self.suggestions.join(" or "))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_name_gets_the_near_ones() {
        let said = |name| NotFound::new("job", name, Some("shop"), ["web", "web-api", "db"]).to_string();
        assert_eq!(said("wbe"), r#"no job "wbe" in namespace shop; did you mean web?"#);
        assert_eq!(said("We"), r#"no job "We" in namespace shop; did you mean web or web-api?"#);
        assert_eq!(said("cache"), r#"no job "cache" in namespace shop"#);
    }
}
