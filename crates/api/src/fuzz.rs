//! What must hold of the value parsers for any text. The `values` target in `.fuzz/` runs this too.

#![allow(clippy::unwrap_used, reason = "a panic is how a fuzz target reports")]

use super::{duration::GoDuration, quantity::Amount, ranges::Ranges};

/// The longest duration that Go, and so the API server, can hold.
const LONGEST_SECONDS: u64 = i64::MAX as u64 / 1_000_000_000;

/// No parser panics, and whatever one accepts is printed so that it reads back the same.
pub fn values(text: &str) {
    if let Ok(duration) = text.parse::<GoDuration>() {
        let again = duration.to_string().parse::<GoDuration>();
        assert!(duration.0.as_secs() > LONGEST_SECONDS || again.is_ok_and(|again| again == duration));
    }
    if let Ok(amount) = text.parse::<Amount>() {
        assert_eq!(amount.to_string().parse::<Amount>().unwrap(), amount);
    }
    if let Ok(ranges) = text.parse::<Ranges>() {
        assert_eq!(ranges.to_string().parse::<Ranges>().unwrap(), ranges);
        assert!(ranges.iter().take(100).all(|number| ranges.contains(number)));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn what_parses_reads_back(
            text in r"[-+]?([0-9]{0,22}(\.[0-9]{0,6})?(ns|µs|ms|s|m|h|Mi|e-?|-|, ?)?){1,4}|\PC{0,8}"
        ) {
            values(&text);
        }

        #[test]
        fn a_duration_is_the_sum_of_its_parts(parts in prop::array::uniform4(0..1_000_000u64)) {
            let [h, m, s, ms] = parts;
            let sum = Duration::from_millis(((h * 60 + m) * 60 + s) * 1000 + ms);
            prop_assert_eq!(format!("{h}h{m}m{s}s{ms}ms").parse::<GoDuration>().unwrap(), GoDuration(sum));
        }
    }
}
