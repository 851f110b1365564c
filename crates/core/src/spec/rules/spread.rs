//! How a group's instances are to be shared out over the values of an attribute.

use std::collections::BTreeMap;

use super::attribute::Attribute;

#[derive(Clone, Debug)]
pub struct SpreadRule {
    pub attribute: Attribute,
    pub weight: f64,
    /// Percentages by value. Empty for an even spread.
    pub targets: BTreeMap<String, u8>,
}
