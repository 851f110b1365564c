//! Rules on where instances go: constraints, affinities and spreads.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;

const ATTRIBUTE: &str = r"^(\$\{)?(node|attr|meta|label)\.[^}]+\}?$";

/// A test that a node must pass.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.attribute) == (self.operator != 'distinct_hosts')",
        "message": "distinct_hosts takes no attribute, and every other operator needs one",
        "fieldPath": ".attribute",
    },
    {
        "rule": "self.operator == 'distinct_property' \
                 || has(self.value) != (self.operator in ['is_set', 'is_not_set', 'distinct_hosts'])",
        "message": "is_set, is_not_set and distinct_hosts take no value, and comparisons need one",
        "fieldPath": ".value",
    },
    {
        "rule": "self.operator != 'distinct_property' || !has(self.value) || self.value.matches('^[1-9][0-9]{0,3}$')",
        "message": "the value of distinct_property is the most instances for one value, from 1 to 9999",
        "fieldPath": ".value",
    },
]))]
#[non_exhaustive]
pub struct Constraint {
    /// What of the node to test: `meta.<key>`, `label.<key>`, `node.datacenter`, `node.class`, `node.pool`,
    /// `node.unique.name`, `node.unique.id`, or an `attr.` name such as `attr.cpu.arch`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 400), pattern(ATTRIBUTE))]
    pub attribute: Option<String>,

    /// How to test it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = "="))]
    pub operator: Operator,

    /// What to test it against.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub value: Option<String>,
}

/// A test that makes a node more or less attractive.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!(self.operator in ['distinct_hosts', 'distinct_property'])",
        "message": "distinct_hosts and distinct_property are constraints only",
        "fieldPath": ".operator",
    },
    {
        "rule": "has(self.value) != (self.operator in ['is_set', 'is_not_set'])",
        "message": "is_set and is_not_set take no value, and comparisons need one",
        "fieldPath": ".value",
    },
    {"rule": "self.?weight.orValue(50) != 0", "message": "a weight of 0 would have no effect", "fieldPath": ".weight"},
]))]
#[non_exhaustive]
pub struct Affinity {
    /// What of the node to test, as in a constraint.
    #[schemars(length(max = 400), pattern(ATTRIBUTE))]
    pub attribute: String,

    /// How to test it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(extend("default" = "="))]
    pub operator: Operator,

    /// What to test it against.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub value: Option<String>,

    /// From -100, to avoid the nodes that pass, to 100, to seek them. Defaults to 50.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = -100, max = 100))]
    pub weight: Option<i8>,
}

/// A wish to share instances out over the values of an attribute.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Spread {
    /// What of the node to spread over, as in a constraint.
    #[schemars(length(max = 400), pattern(ATTRIBUTE))]
    pub attribute: String,

    /// Its weight against the other spreads, from 1 to 100. Defaults to 50.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub weight: Option<u8>,

    /// Shares for particular values; the others share the rest. Without targets the spread is even.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["value"]))]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self.map(t, t.percent).sum() <= 100", "message": "the percentages add up to more than 100"},
    ]))]
    pub targets: Vec<SpreadTarget>,
}

/// The share of instances wanted on nodes with one value.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SpreadTarget {
    /// The attribute's value.
    #[schemars(length(max = 253))]
    pub value: String,
    /// The percentage of the group's count.
    #[schemars(range(max = 100))]
    pub percent: u8,
}

/// How an attribute is tested.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Operator {
    #[default]
    #[serde(rename = "=")]
    Equal,
    #[serde(rename = "==")]
    DoubleEqual,
    Is,
    #[serde(rename = "!=")]
    NotEqual,
    Not,
    #[serde(rename = "<")]
    Less,
    #[serde(rename = "<=")]
    LessOrEqual,
    #[serde(rename = ">")]
    Greater,
    #[serde(rename = ">=")]
    GreaterOrEqual,
    Regexp,
    Version,
    Semver,
    SetContains,
    SetContainsAll,
    SetContainsAny,
    IsSet,
    IsNotSet,
    DistinctHosts,
    DistinctProperty,
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Which of the nodes that fit are preferred.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Algorithm {
    #[default]
    BinPack,
    Spread,
}
