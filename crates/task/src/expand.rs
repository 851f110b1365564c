//! Fills in variables that the kubelet did not know.

use std::collections::BTreeMap;

pub type Variables = BTreeMap<String, String>;

/// Replaces each `$(NAME)` that names one of the variables, in a text that the kubelet has been over already.
pub fn remaining(text: &str, variables: &Variables) -> String {
    let mut parts = text.split("$(");
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once(')').and_then(|(name, rest)| Some((variables.get(name)?, rest))) {
            Some((value, rest)) => filled.extend([value, rest]),
            None => filled.extend(["$(", part]),
        }
    }
    filled
}

/// As the kubelet would, for a text that it has not seen: there `$$` is `$`.
pub fn whole(text: &str, variables: &Variables) -> String {
    text.split("$$").map(|stretch| remaining(stretch, variables)).collect::<Vec<_>>().join("$")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_known_names_are_filled_in_and_values_stay_text() {
        let variables =
            Variables::from([("A".to_owned(), "$(B)".to_owned()), ("B".to_owned(), "b".to_owned())]);
        assert_eq!(remaining("$(A)-$(date)-$$-$(B", &variables), "$(B)-$(date)-$$-$(B");
        assert_eq!(whole("$$(B) $$$(B)", &variables), "$(B) $b");
    }
}
