//! Respells a cron line of Nomad's in the syntax that a Job's `crons` are read in.
//!
//! The two agree on all but a few forms, and a line without those is returned as it is.

const NAMES: [&str; 19] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
    "sunday",
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
];
/// Nomad counts `*/n` from the first of these.
const YEARS: &str = "1970-2099";

/// A line that means to Drover what this one does to Nomad. One fault of Nomad's is not kept: it leaves Sunday
/// out of a range that ends on it.
pub fn from_nomad(line: &str) -> String {
    let fields: Vec<_> = line.split_whitespace().collect();
    let weekday = match fields.len() {
        5 | 6 => 4,
        7 => 5,
        _ => return line.to_owned(),
    };
    let mut respelt = Vec::new();
    for (position, field) in fields.iter().enumerate() {
        let items =
            field.split(',').filter(|item| !item.is_empty()).map(|item| match item.strip_prefix("*/") {
                Some(step) if position > weekday => format!("{YEARS}/{step}"),
                _ if position == weekday => weekdays(&with_short_names(item)),
                _ => with_short_names(item),
            });
        let items: Vec<_> = items.collect();
        let is_any = items.iter().any(|item| item == "*" || item == "?");
        respelt.push(match is_any {
            true => "*".to_owned(),
            false if items.is_empty() => (*field).to_owned(),
            false => items.join(","),
        });
    }
    // `?` is understood where it is usual, for a day or a weekday.
    let is_same = |position: usize| {
        fields[position] == respelt[position]
            || (fields[position] == "?" && [weekday - 2, weekday].contains(&position))
    };
    if (0..fields.len()).all(is_same) { line.to_owned() } else { respelt.join(" ") }
}

/// Whether a line that [`from_nomad`] has returned meets that fault.
pub fn has_range_to_sunday(line: &str) -> bool {
    let fields: Vec<_> = line.split_whitespace().collect();
    let weekdays = fields.get(if fields.len() == 7 { 5 } else { 4 }).unwrap_or(&"").to_ascii_lowercase();
    let mut ranges = weekdays.split(',').filter_map(|item| item.split('/').next()?.split_once('-'));
    ranges.any(|(first, last)| matches!(last, "7" | "07" | "sun") && !matches!(first, "0" | "00" | "sun"))
}

fn with_short_names(item: &str) -> String {
    let lower = item.to_ascii_lowercase();
    let short = NAMES.iter().fold(lower.clone(), |item, name| item.replace(name, &name[..3]));
    if short == lower { item.to_owned() } else { short }
}

/// In Nomad `1/2` counts up to Saturday, and a range may start or end on Sunday by either of its numbers.
fn weekdays(item: &str) -> String {
    let (range, step) = item.split_at(item.find('/').unwrap_or(item.len()));
    match range.split_once('-') {
        Some(("7" | "07", last)) if !matches!(last, "7" | "07") => format!("0-{last}{step}"),
        Some((first, "0" | "00")) if !matches!(first, "0" | "00") => format!("{first}-7{step}"),
        None if matches!(range, "7" | "07") && !step.is_empty() => format!("0-6{step}"),
        None if !matches!(range, "" | "*") && !step.is_empty() => format!("{range}-6{step}"),
        _ => item.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_would_be_misread_is_respelt() {
        for line in ["@daily", " 0 6 ? MAY Mon-Fri", "*/5 * L * 5#3 2030", "0 6 * *", ", é * * -/"] {
            assert_eq!(from_nomad(line), line);
        }
        for (line, respelt) in [
            ("? 7, 1 January MONDAY", "* 7 1 jan mon"),
            ("0 6 9,* * 1/2", "0 6 * * 1-6/2"),
            ("0 0 6 * * 6-0,7-2 */7", "0 0 6 * * 6-7,0-2 1970-2099/7"),
        ] {
            assert_eq!(from_nomad(line), respelt);
        }
    }
}
