//! Amounts as people read them.

use k8s_openapi::jiff::Timestamp;

/// The time from `then` to `now`, in at most two units: `45s`, `3m12s`, `5h3m`, `12d`.
pub fn age(now: Timestamp, then: Timestamp) -> String {
    let seconds = now.duration_since(then).as_secs().max(0);
    let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
    let both = |large, unit, small, lesser| match small {
        0 => format!("{large}{unit}"),
        _ => format!("{large}{unit}{small}{lesser}"),
    };
    match minutes {
        ..2 => format!("{seconds}s"),
        2..10 => both(minutes, 'm', seconds % 60, 's'),
        _ if hours < 2 => format!("{minutes}m"),
        _ if days < 2 => both(hours, 'h', minutes % 60, 'm'),
        _ if days < 8 => both(days, 'd', hours % 24, 'h'),
        _ => format!("{days}d"),
    }
}

pub fn ago(now: Timestamp, then: Timestamp) -> String {
    format!("{} ago", age(now, then))
}

/// `1 node`, `2 nodes`.
pub fn count(number: impl std::fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_lose_detail_as_they_grow_and_are_never_negative() {
        let cases =
            [(-5, "0s"), (119, "119s"), (192, "3m12s"), (3000, "50m"), (7200, "2h"), (180_000, "2d2h")];
        for (seconds, text) in cases {
            assert_eq!(age(Timestamp::from_second(seconds).unwrap(), Timestamp::UNIX_EPOCH), text);
        }
    }
}
