//! Sets of numbers that stay ranges, in text and in memory: `0-20000,32000-65535` costs two pairs.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A set of numbers, written as sorted, comma-separated ranges: `0-3,7`.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Ranges(Vec<(u16, u16)>);

/// Why a text is not a list of ranges.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RangesError {
    /// A bound is not a number that fits.
    #[error("{0:?} is not a number from 0 to 65535")]
    Bound(String),
    /// A range ends before it starts.
    #[error("the range {0}-{1} is reversed")]
    Reversed(u16, u16),
}

impl Ranges {
    fn merged(mut spans: Vec<(u16, u16)>) -> Self {
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        Self(spans)
    }

    /// Whether `number` is in the set.
    pub fn contains(&self, number: u16) -> bool {
        let candidate = self.0.partition_point(|&(_, last)| last < number);
        self.0.get(candidate).is_some_and(|&(first, _)| first <= number)
    }

    /// The members, in order.
    pub fn iter(&self) -> impl Iterator<Item = u16> + Clone + '_ {
        self.0.iter().flat_map(|&(first, last)| first..=last)
    }

    #[doc(hidden)]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[doc(hidden)]
    pub fn len(&self) -> usize {
        self.0.iter().map(|&(first, last)| usize::from(last - first) + 1).sum()
    }

    /// The members that are not in `other`, at a cost in ranges rather than members.
    #[doc(hidden)]
    pub fn without(&self, other: &Self) -> Self {
        let mut left = Vec::new();
        for &(first, last) in &self.0 {
            let mut next = Some(first);
            for &(hole_first, hole_last) in other.0.iter().filter(|hole| hole.1 >= first && hole.0 <= last) {
                left.extend(next.filter(|&from| from < hole_first).map(|from| (from, hole_first - 1)));
                next = hole_last.checked_add(1);
            }
            left.extend(next.filter(|&from| from <= last).map(|from| (from, last)));
        }
        Self(left)
    }
}

impl FromIterator<u16> for Ranges {
    fn from_iter<I: IntoIterator<Item = u16>>(numbers: I) -> Self {
        Self::merged(numbers.into_iter().map(|number| (number, number)).collect())
    }
}

impl FromStr for Ranges {
    type Err = RangesError;

    fn from_str(text: &str) -> Result<Self, RangesError> {
        let bound = |text: &str| text.trim().parse().map_err(|_| RangesError::Bound(text.to_owned()));
        let span = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            match (bound(first)?, bound(last)?) {
                (first, last) if first > last => Err(RangesError::Reversed(first, last)),
                span => Ok(span),
            }
        };
        if text.is_empty() {
            return Ok(Self::default());
        }
        text.split(',').map(span).collect::<Result<_, _>>().map(Self::merged)
    }
}

impl TryFrom<String> for Ranges {
    type Error = RangesError;

    fn try_from(text: String) -> Result<Self, RangesError> {
        text.parse()
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, &(first, last)) in self.0.iter().enumerate() {
            let comma = if position == 0 { "" } else { "," };
            if first == last { write!(f, "{comma}{first}")? } else { write!(f, "{comma}{first}-{last}")? }
        }
        Ok(())
    }
}

impl From<Ranges> for String {
    fn from(ranges: Ranges) -> Self {
        ranges.to_string()
    }
}

const SYNTAX: &str = "^([0-9]{1,5}(-[0-9]{1,5})?(, ?[0-9]{1,5}(-[0-9]{1,5})?)*)?$";

impl JsonSchema for Ranges {
    fn schema_name() -> Cow<'static, str> {
        "Ranges".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "pattern": SYNTAX })
    }
}

/// Port numbers as users write them, which the API server checks for order and size.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub struct PortRanges(pub Ranges);

impl JsonSchema for PortRanges {
    fn schema_name() -> Cow<'static, str> {
        "PortRanges".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 1024,
            "pattern": SYNTAX,
            "x-kubernetes-validations": [
                {
                    "rule": "self.findAll('[0-9]+').all(port, int(port) <= 65535)",
                    "message": "a port is over 65535",
                },
                {
                    "rule": "self.findAll('[0-9]+-[0-9]+').all(r, int(r.split('-')[0]) <= int(r.split('-')[1]))",
                    "message": "a range is reversed: write the lower port first",
                },
            ],
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_wide_range_costs_its_own_length() {
        let ranges: Ranges = "32000-65535, 0-20000,22".parse().unwrap();
        assert_eq!(ranges.0, [(0, 20000), (32000, 65535)]);
        assert_eq!(ranges.to_string(), "0-20000,32000-65535");
        assert_eq!(ranges.len(), 53537);
    }

    #[test]
    fn errors_name_the_bad_part() {
        let error = |text: &str| text.parse::<Ranges>().unwrap_err().to_string();
        assert_eq!(error("1,90-80"), "the range 90-80 is reversed");
        assert_eq!(error("1-70000"), "\"70000\" is not a number from 0 to 65535");
    }

    fn numbers() -> impl Strategy<Value = BTreeSet<u16>> {
        prop::collection::btree_set(prop_oneof![0..20u16, 65520..=65535u16], 0..30)
    }

    proptest! {
        #[test]
        fn ranges_behave_as_sets(a in numbers(), b in numbers(), probe in 0..20u16) {
            let (left, right): (Ranges, Ranges) = (a.iter().copied().collect(), b.iter().copied().collect());
            prop_assert_eq!(left.contains(probe), a.contains(&probe));
            prop_assert_eq!(left.without(&right), a.difference(&b).copied().collect());
            prop_assert_eq!(left.to_string().parse::<Ranges>().unwrap(), left);
        }
    }
}
