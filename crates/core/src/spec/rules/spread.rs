//! Scores a node by how much its value of an attribute is still owed instances.

use std::collections::BTreeMap;

use super::{Counts, attribute::Attribute};

#[derive(Clone, Debug)]
pub struct SpreadRule {
    pub attribute: Attribute,
    pub weight: f64,
    /// Percentages by value. Empty for an even spread.
    pub targets: BTreeMap<String, u8>,
}

impl SpreadRule {
    /// From -1 to 1. `counts` has an entry for every value that could take an instance.
    pub fn score(&self, value: Option<&str>, counts: &Counts, total: u16) -> f64 {
        let Some(value) = value else { return -1.0 };
        let score =
            if self.targets.is_empty() { even(value, counts) } else { self.targeted(value, counts, total) };
        score.clamp(-1.0, 1.0)
    }

    fn targeted(&self, value: &str, counts: &Counts, total: u16) -> f64 {
        let (percent, used): (u32, u32) = match self.targets.get(value) {
            Some(&percent) => (percent.into(), counts.get(value).copied().unwrap_or(0)),
            None => {
                let unlisted = counts.iter().filter(|(value, _)| !self.targets.contains_key(&***value));
                let assigned = self.targets.values().map(|&percent| u32::from(percent)).sum();
                (100u32.saturating_sub(assigned), unlisted.map(|(_, count)| count).sum())
            }
        };
        let desired = f64::from(percent) / 100.0 * f64::from(total);
        let score = (desired - f64::from(used + 1)) / desired;
        // One past a large target is only a small fraction over it, which packing would outweigh.
        if f64::from(used) >= desired { -1.0 } else { score }
    }
}

fn even(value: &str, counts: &Counts) -> f64 {
    let (least, most) = (counts.values().min(), counts.values().max());
    match counts.get(value) {
        _ if least == most => 0.0,
        used if used == least => 1.0,
        _ => -1.0,
    }
}
