//! The line of each field in a YAML document, so that a complaint about a field can point at it.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::Spanned;

/// A document's shape, without its values. Each branch has its step of the path, and its line.
#[derive(Debug, Default)]
pub struct Outline(BTreeMap<String, (u64, Outline)>);

impl Outline {
    /// The line of a path such as `spec.groups[0].name`, or of as much of it as the document has.
    pub fn line(&self, path: &str) -> Option<u64> {
        // A key may hold dots itself, so the longest that matches is taken.
        let (line, branch, rest) = self.0.iter().rev().find_map(|(step, (line, branch))| {
            let rest = path.strip_prefix(step)?;
            (rest.is_empty() || rest.starts_with(['.', '['])).then_some((*line, branch, rest))
        })?;
        branch.line(rest.trim_start_matches('.')).or(Some(line))
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OutlineVisitor)
    }
}

struct OutlineVisitor;

macro_rules! leaves {
    ($($visit:ident($($scalar:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $scalar)?) -> Result<Outline, E> {
            Ok(Outline::default())
        }
    )*};
}

impl<'de> Visitor<'de> for OutlineVisitor {
    type Value = Outline;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("YAML")
    }

    leaves!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));
    leaves!(visit_unit(), visit_none());

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Outline, A::Error> {
        let mut branches = BTreeMap::new();
        while let Some(item) = items.next_element::<Spanned<Outline>>()? {
            branches.insert(format!("[{}]", branches.len()), (item.defined.line(), item.value));
        }
        Ok(Outline(branches))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Outline, A::Error> {
        let mut branches = BTreeMap::new();
        while let Some((key, value)) = entries.next_entry::<Spanned<String>, Outline>()? {
            branches.insert(key.value, (key.defined.line(), value));
        }
        Ok(Outline(branches))
    }
}
