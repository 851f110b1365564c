//! One test of one attribute, as constraints and affinities make it.

use std::{borrow::Cow, cmp::Ordering, fmt};

use drover_api::Operator;
use drover_template::pattern;
use regex::Regex;

use super::{
    RuleError,
    attribute::{Attribute, Site},
    version::VersionRange,
};

/// Enough for a program of 64 KiB. It is compiled on the main loop, and each version of each Job keeps its own.
const REGEX_STEPS: usize = 16_000;

#[derive(Clone, Debug)]
enum Operand {
    Literal(String),
    Attribute(Attribute),
}

impl Operand {
    fn resolve<'a>(&'a self, site: Site<'a>) -> Option<Cow<'a, str>> {
        match self {
            Self::Literal(text) => Some(text.into()),
            Self::Attribute(attribute) => attribute.of(site),
        }
    }
}

#[derive(Clone, Debug)]
enum Test {
    Equal(Operand, bool),
    Order(Operand, fn(Ordering) -> bool),
    Matches(Regex),
    Version(VersionRange),
    ContainsAll(Vec<String>),
    ContainsAny(Vec<String>),
    Set(bool),
}

#[derive(Clone, Debug)]
pub struct Check {
    attribute: Attribute,
    test: Test,
    text: String,
}

fn members(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim)
}

impl Check {
    pub fn new(attribute: Attribute, operator: Operator, value: &str) -> Result<Self, RuleError> {
        let bad = |problem: String| RuleError { field: "value", problem };
        let operand = || match value.starts_with("${") {
            true => value.parse().map(Operand::Attribute).map_err(|error| bad(format!("{error}"))),
            false => Ok(Operand::Literal(value.to_owned())),
        };
        let range = |semantic| {
            let error = || bad(format!("{value:?} is not a {operator} range such as \">= 1.2, < 2\""));
            VersionRange::parse(value, semantic).map(Test::Version).ok_or_else(error)
        };
        let set = || match value.starts_with("${") {
            true => Err(bad(format!("{operator} takes a list, not an attribute"))),
            false => Ok(members(value).map(str::to_owned).collect()),
        };
        let test = match operator {
            Operator::Equal | Operator::DoubleEqual | Operator::Is => Test::Equal(operand()?, true),
            Operator::NotEqual | Operator::Not => Test::Equal(operand()?, false),
            Operator::Less => Test::Order(operand()?, Ordering::is_lt),
            Operator::LessOrEqual => Test::Order(operand()?, Ordering::is_le),
            Operator::Greater => Test::Order(operand()?, Ordering::is_gt),
            Operator::GreaterOrEqual => Test::Order(operand()?, Ordering::is_ge),
            Operator::Regexp => {
                let mut steps = REGEX_STEPS;
                let unusable = |cause| bad(format!("{value:?} is not a usable regular expression: {cause}"));
                Test::Matches(pattern::compile(value, &mut steps).map_err(unusable)?.regex)
            }
            Operator::Version => range(false)?,
            Operator::Semver => range(true)?,
            Operator::SetContains | Operator::SetContainsAll => Test::ContainsAll(set()?),
            Operator::SetContainsAny => Test::ContainsAny(set()?),
            Operator::IsSet => Test::Set(true),
            Operator::IsNotSet => Test::Set(false),
            // `distinct_hosts` and `distinct_property` count pods, so one node cannot pass or fail them.
            _ => {
                return Err(RuleError {
                    field: "operator",
                    problem: format!("{operator} is a constraint only"),
                });
            }
        };
        Ok(Self { text: format!("{attribute} {operator} {value}").trim_end().to_owned(), attribute, test })
    }

    pub fn passes(&self, site: Site) -> bool {
        let resolve = |operand| Operand::resolve(operand, site);
        let actual = self.attribute.of(site);
        match (&self.test, actual.as_deref()) {
            (Test::Set(wanted), actual) => actual.is_some() == *wanted,
            (Test::Equal(other, false), actual) => actual != resolve(other).as_deref(),
            (_, None) => false,
            (Test::Equal(other, true), actual) => actual == resolve(other).as_deref(),
            (Test::Order(other, accepts), Some(actual)) => {
                resolve(other).is_some_and(|value| accepts(order(actual, &value)))
            }
            (Test::Matches(regex), Some(actual)) => regex.is_match(actual),
            (Test::Version(range), Some(actual)) => range.contains(actual),
            (Test::ContainsAll(wanted), Some(actual)) => {
                wanted.iter().all(|needle| members(actual).any(|has| has == needle))
            }
            (Test::ContainsAny(wanted), Some(actual)) => {
                wanted.iter().any(|needle| members(actual).any(|has| has == needle))
            }
        }
    }
}

/// As integers if both are, else as decimals if both are, else as text.
fn order(a: &str, b: &str) -> Ordering {
    let integers = || Some(a.parse::<i64>().ok()?.cmp(&b.parse().ok()?));
    let decimals = || a.parse::<f64>().ok()?.partial_cmp(&b.parse().ok()?);
    integers().or_else(decimals).unwrap_or_else(|| a.cmp(b))
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_would_hold_up_the_main_loop_is_refused() {
        let check = |value: &str| Check::new("meta.a".parse().unwrap(), Operator::Regexp, value);
        assert!(check(r"(?i)^[\w.-]{1,63}$").is_ok() && check("^[a-z0-9.-]{1,253}$").is_ok());
        for (class, cause) in [(r"\p{Any}{0}", "too much work"), (r"[a\W]{0}", "too much work")] {
            let problem = check(&format!("(?i){}", class.repeat(100))).unwrap_err().problem;
            assert!(problem.contains(cause), "{problem}");
        }
    }
}
