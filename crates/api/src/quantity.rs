//! Kubernetes quantities (`100m`, `64Mi`, `1e3`) as exact integers.

use std::{fmt, str::FromStr};

/// The syntax of a quantity that is not negative, for the schema.
pub const SYNTAX: &str = r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$";

/// An amount of some resource in thousandths of its unit, rounded up as Kubernetes does.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Amount(u128);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a quantity such as 100m or 64Mi")]
pub struct QuantityError(String);

impl Amount {
    /// Kubernetes caps quantities at 2^63 units. The cap also keeps sums far from overflow.
    const MAX: u128 = i64::MAX as u128 * 1000;

    pub const fn units(count: u64) -> Self {
        Self(count as u128 * 1000)
    }

    /// Rounded down.
    pub fn whole_units(self) -> u64 {
        u64::try_from(self.0 / 1000).unwrap_or(u64::MAX)
    }

    pub fn thousandths(self) -> u64 {
        self.0.try_into().unwrap_or(u64::MAX)
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// This amount as a share of `whole`, from 0 to 1. All of nothing is taken.
    pub fn share_of(self, whole: Self) -> f64 {
        if whole.0 == 0 { 1.0 } else { (self.0 as f64 / whole.0 as f64).min(1.0) }
    }

    /// For a resource counted in bytes: rounded down to whole MiB, unless it is less than one.
    pub fn in_whole_mebibytes(self) -> Self {
        let unit = 1000 << 20;
        if self.0 < unit { self } else { Self(self.0 - self.0 % unit) }
    }

    /// For a resource counted in bytes: the largest binary unit that divides it.
    pub fn as_bytes(self) -> String {
        let bytes = self.0 / 1000;
        let unit = [("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)]
            .into_iter()
            .find(|(_, bits)| bytes > 0 && bytes.trailing_zeros() >= *bits);
        unit.map_or_else(|| self.to_string(), |(unit, bits)| format!("{}{unit}", bytes >> bits))
    }
}

/// A suffix as a power of two and a power of ten.
fn scale(suffix: &str) -> Option<(u32, i32)> {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    if let Some((power, _)) = (1..).zip(binary).find(|(_, name)| *name == suffix) {
        return Some((10 * power, 0));
    }
    if let Some((power, _)) = (-3..).zip(decimal).find(|(_, name)| *name == suffix) {
        return Some((0, 3 * power));
    }
    suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok().map(|power| (0, power.into()))
}

fn thousandths(text: &str) -> Option<u128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let (twos, tens) = scale(suffix)?;
    let digits = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(1 << twos)?;
    let tens = tens + 3 - i32::try_from(fraction.len()).ok()?;
    let factor = 10u128.saturating_pow(tens.unsigned_abs());
    Some(if tens < 0 { digits.div_ceil(factor) } else { digits.saturating_mul(factor) })
}

impl FromStr for Amount {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        thousandths(text)
            .map(|amount| Self(amount.min(Self::MAX)))
            .ok_or_else(|| QuantityError(text.to_owned()))
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_multiple_of(1000) { write!(f, "{}", self.0 / 1000) } else { write!(f, "{}m", self.0) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn quantities_parse_exactly_and_round_up() {
        let cases =
            [("100m", 100), ("0.5", 500), (".5", 500), ("2", 2000), ("1.5Ki", 1_536_000), ("1e3", 1_000_000)];
        for (text, expected) in
            cases.into_iter().chain([("1n", 1), ("1E", 10u128.pow(21)), ("1e99", Amount::MAX)])
        {
            assert_eq!(text.parse::<Amount>().unwrap(), Amount(expected), "{text}");
        }
    }

    #[test]
    fn what_is_not_a_quantity_is_refused() {
        for text in ["", "Mi", "-1", "1.2.3", "64MB", "1 Gi", "1e"] {
            assert!(text.parse::<Amount>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn bytes_print_in_the_largest_unit_that_divides_them() {
        assert_eq!("1.5Gi".parse::<Amount>().unwrap().as_bytes(), "1536Mi");
        assert_eq!("1k".parse::<Amount>().unwrap().as_bytes(), "1000");
    }

    proptest! {
        #[test]
        fn whatever_parses_prints_as_the_same_amount(text in "[0-9.]{0,45}([KMGTPE]i|[a-zE]|e-?[0-9]{1,6})?") {
            if let Ok(amount) = text.parse::<Amount>() {
                prop_assert_eq!(amount.to_string().parse::<Amount>().unwrap(), amount);
            }
        }
    }
}
