//! A group's constraints, affinities and spreads, with its Job's, parsed once.

mod attribute;
mod check;
mod spread;
mod version;

use drover_api::{Affinity, Algorithm, Constraint, Operator, Spread};

use self::check::Check;
pub use self::{
    attribute::{Attribute, Site},
    spread::SpreadRule,
};

const DEFAULT_WEIGHT: i32 = 50;

/// What is wrong with one field of one rule.
#[derive(Debug)]
pub struct RuleError {
    pub field: &'static str,
    pub problem: String,
}

/// At most `limit` instances for each value of an attribute.
#[derive(Clone, Debug)]
pub struct Distinct {
    pub attribute: Attribute,
    pub limit: u32,
    /// It counts the instances of all of the Job's groups.
    pub job_wide: bool,
    pub text: String,
}

#[derive(Clone, Debug, Default)]
pub struct Rules {
    constraints: Vec<Check>,
    affinities: Vec<(i32, Check)>,
    /// The networks that the group's ports are published on, which a node must have.
    pub host_networks: Vec<String>,
    /// The host volumes that a node must have, each with whether it must be writable.
    pub host_volumes: Vec<(String, bool)>,
    pub needs_raw_exec: bool,
    pub distinct: Vec<Distinct>,
    pub spreads: Vec<SpreadRule>,
    pub algorithm: Algorithm,
}

fn attribute(text: &str) -> Result<Attribute, RuleError> {
    text.parse().map_err(|error| RuleError { field: "attribute", problem: format!("{error}") })
}

impl Rules {
    pub fn new(algorithm: Algorithm) -> Self {
        Self { algorithm, ..Self::default() }
    }

    pub fn constrain(&mut self, constraint: &Constraint, job_wide: bool) -> Result<(), RuleError> {
        let (operator, value) = (constraint.operator, constraint.value.as_deref());
        let attribute = || attribute(constraint.attribute.as_deref().unwrap_or_default());
        match operator {
            Operator::DistinctHosts => {
                self.distinct.push(Distinct {
                    attribute: Attribute::node_name(),
                    limit: 1,
                    job_wide,
                    text: operator.to_string(),
                });
            }
            Operator::DistinctProperty => {
                let limit = value.map_or(Ok(1), str::parse);
                let limit =
                    limit.map_err(|error| RuleError { field: "value", problem: format!("{error}") })?;
                let attribute = attribute()?;
                self.distinct.push(Distinct {
                    text: format!("{operator} {attribute}"),
                    attribute,
                    limit,
                    job_wide,
                });
            }
            _ => self.constraints.push(Check::new(attribute()?, operator, value.unwrap_or_default())?),
        }
        Ok(())
    }

    pub fn prefer(&mut self, affinity: &Affinity) -> Result<(), RuleError> {
        let check = Check::new(
            attribute(&affinity.attribute)?,
            affinity.operator,
            affinity.value.as_deref().unwrap_or_default(),
        )?;
        self.affinities.push((affinity.weight.map_or(DEFAULT_WEIGHT, i32::from), check));
        Ok(())
    }

    pub fn spread(&mut self, spread: &Spread) -> Result<(), RuleError> {
        self.spreads.push(SpreadRule {
            attribute: attribute(&spread.attribute)?,
            weight: spread.weight.map_or(DEFAULT_WEIGHT, i32::from).into(),
            targets: spread.targets.iter().map(|target| (target.value.clone(), target.percent)).collect(),
        });
        Ok(())
    }

    pub fn admits(&self, site: Site) -> bool {
        self.missing_network(site).is_none()
            && self.missing_volume(site).is_none()
            && !self.lacks_raw_exec(site)
            && self.constraints.iter().all(|check| check.passes(site))
    }

    /// The first of the constraints that look at the node alone to rule it out.
    pub fn failed_constraint(&self, site: Site) -> Option<String> {
        self.constraints.iter().find(|check| !check.passes(site)).map(Check::to_string)
    }

    pub fn missing_network(&self, site: Site) -> Option<&String> {
        self.host_networks.iter().find(|name| site.settings.host_network(name).is_none())
    }

    pub fn missing_volume(&self, site: Site) -> Option<&(String, bool)> {
        let declared = &site.settings.host_volumes;
        self.host_volumes
            .iter()
            .find(|(name, writes)| declared.get(name).is_none_or(|volume| *writes && volume.read_only))
    }

    pub fn lacks_raw_exec(&self, site: Site) -> bool {
        self.needs_raw_exec && !site.settings.raw_exec
    }

    /// Whether a pod could have to move for them.
    pub fn has_constraints(&self) -> bool {
        !self.constraints.is_empty()
            || !self.distinct.is_empty()
            || !self.host_networks.is_empty()
            || !self.host_volumes.is_empty()
            || self.needs_raw_exec
    }

    pub fn has_affinities(&self) -> bool {
        !self.affinities.is_empty()
    }

    pub fn attraction(&self, site: Site) -> Option<f64> {
        weighted(self.affinities.iter().map(|(weight, check)| (*weight, check.passes(site))))
    }
}

/// The share of the total weight that the matching preferences hold, if any match.
pub fn weighted(preferences: impl Iterator<Item = (i32, bool)>) -> Option<f64> {
    let (matched, total) = preferences.fold((0.0, 0.0), |(matched, total), (weight, matches)| {
        (matched + f64::from(if matches { weight } else { 0 }), total + f64::from(weight).abs())
    });
    (matched != 0.0).then(|| matched / total)
}
