//! Version ranges: `>= 1.2, < 2` and `~> 1.4`. The syntax is Nomad's rather than Cargo's, and versions
//! may have any number of parts, so only the order of pre-releases comes from the semver crate.

use std::cmp::Ordering;

use semver::Prerelease;

#[derive(Clone, Debug)]
struct Version {
    parts: Vec<u64>,
    pre: Prerelease,
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches('v').split('+').next()?;
        let (numbers, pre) = text.split_once('-').unwrap_or((text, ""));
        let parts = numbers.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        Some(Self { parts, pre: Prerelease::new(&pre.replace('_', "-")).ok()? })
    }

    /// Missing parts are zero.
    fn compare_first(&self, other: &Self, parts: usize) -> Ordering {
        let padded = |version: &Self| {
            version.parts.iter().copied().chain(std::iter::repeat(0)).take(parts).collect::<Vec<_>>()
        };
        padded(self).cmp(&padded(other))
    }

    fn compare_numbers(&self, other: &Self) -> Ordering {
        self.compare_first(other, self.parts.len().max(other.parts.len()))
    }
}

type Accepts = fn(Ordering) -> bool;

/// The longer of two that start alike comes first.
const RELATIONS: [(&str, Accepts); 8] = [
    ("~>", Ordering::is_ge),
    (">=", Ordering::is_ge),
    ("<=", Ordering::is_le),
    ("!=", Ordering::is_ne),
    (">", Ordering::is_gt),
    ("<", Ordering::is_lt),
    ("=", Ordering::is_eq),
    ("", Ordering::is_eq),
];

#[derive(Clone, Debug)]
pub struct VersionRange {
    bounds: Vec<(&'static str, Accepts, Version)>,
    /// Pre-releases are simply ordered. Otherwise one is in range only of a bound on the same release.
    semantic: bool,
}

impl VersionRange {
    pub fn parse(text: &str, semantic: bool) -> Option<Self> {
        let bound = |text: &str| {
            let (sign, accepts) = RELATIONS.into_iter().find(|(sign, _)| text.trim().starts_with(sign))?;
            let version = Version::parse(text.trim().strip_prefix(sign)?)?;
            (!semantic || sign != "~>").then_some((sign, accepts, version))
        };
        Some(Self { bounds: text.split(',').map(bound).collect::<Option<_>>()?, semantic })
    }

    pub fn contains(&self, text: &str) -> bool {
        let Some(version) = Version::parse(text) else { return false };
        self.bounds.iter().all(|(sign, accepts, bound)| {
            let numbers = version.compare_numbers(bound);
            let comparable = self.semantic
                || *sign == "!="
                || version.pre.is_empty()
                || (!bound.pre.is_empty() && numbers.is_eq());
            let within =
                *sign != "~>" || version.compare_first(bound, bound.parts.len().saturating_sub(1)).is_eq();
            comparable && within && accepts(numbers.then_with(|| version.pre.cmp(&bound.pre)))
        })
    }
}
