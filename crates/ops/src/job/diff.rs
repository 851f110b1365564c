//! The fields in which two forms of a Job differ.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

/// A field that is added has no `old`, and one that is removed no `new`.
#[derive(Debug, Serialize)]
pub struct Difference {
    /// Such as `spec.groups[app].count`: the items of a list go by their names if they have any.
    pub field: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<Value>,
}

pub fn diff(old: &Value, new: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    compare("", old, new, &mut found);
    found
}

fn compare(field: &str, old: &Value, new: &Value, found: &mut Vec<Difference>) {
    if old == new {
        return;
    }
    let count = found.len();
    match (keys(old), keys(new), names(old), names(new)) {
        (Some(before), Some(after), ..) => {
            for key in before.union(&after) {
                compare(format!("{field}.{key}").trim_start_matches('.'), &old[key], &new[key], found);
            }
        }
        (_, _, Some(before), Some(after)) => {
            let item = |list: &Value, names: &[&str], name| {
                names.iter().position(|other| *other == name).map(|position| list[position].clone())
            };
            for &name in after.iter().chain(before.iter().filter(|name| !after.contains(name))) {
                let (old, new) = (item(old, &before, name), item(new, &after, name));
                let [mut old, mut new] = [old, new].map(Option::unwrap_or_default);
                // The name is in the field already.
                for item in [&mut old, &mut new].into_iter().filter_map(Value::as_object_mut) {
                    item.remove("name");
                }
                compare(&format!("{field}[{name}]"), &old, &new, found);
            }
            // The order of containers and of variables matters, and a change in it replaces the pods.
            let shared = |of: &[&str], with: &[&str]| {
                json!(of.iter().filter(|name| with.contains(name)).collect::<Vec<_>>())
            };
            compare_whole(
                &format!("{field} (order)"),
                &shared(&before, &after),
                &shared(&after, &before),
                found,
            );
        }
        _ => {}
    }
    if found.len() == count {
        compare_whole(field, old, new, found);
    }
}

fn compare_whole(field: &str, old: &Value, new: &Value, found: &mut Vec<Difference>) {
    if old != new {
        let given = |value: &Value| (!value.is_null()).then(|| value.clone());
        found.push(Difference { field: field.to_owned(), old: given(old), new: given(new) });
    }
}

/// Of a map, or of nothing.
fn keys(value: &Value) -> Option<BTreeSet<&str>> {
    let keys = value.as_object().map(|map| map.keys().map(String::as_str).collect());
    keys.or_else(|| value.is_null().then(BTreeSet::new))
}

/// Of a list whose items each have one of their own, or of nothing.
fn names(value: &Value) -> Option<Vec<&str>> {
    let items = if value.is_null() { &[][..] } else { value.as_array()? };
    let names: Vec<_> = items.iter().map(|item| item["name"].as_str()).collect::<Option<_>>()?;
    (BTreeSet::from_iter(&names).len() == names.len()).then_some(names)
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;

    fn assert_diff(old: &str, new: &str, expected: &str) {
        assert_eq!(json!(diff(&yaml(old), &yaml(new))), yaml::<Value>(expected));
    }

    #[test]
    fn named_items_are_matched_by_name() {
        let old = "env: [{name: A, value: x}, {name: B, value: z}, {name: C}]";
        let new = "env: [{name: D, value: w}, {name: A, value: v}, {name: B, value: z}]";
        assert_diff(
            old,
            new,
            "[{field: 'env[D].value', new: w}, {field: 'env[A].value', old: x, new: v}, {field: 'env[C]', old: {}}]",
        );
        assert_diff(old, old, "[]");
    }

    #[test]
    fn no_difference_goes_unshown() {
        assert_diff(
            "l: [{name: a}, {name: b}]",
            "l: [{name: b}, {name: a}]",
            "[{field: l (order), old: [a, b], new: [b, a]}]",
        );
        assert_diff("v: {}", "v: {emptyDir: {}}", "[{field: v.emptyDir, new: {}}]");
        assert_diff("args: [a]", "args: [a, b]", "[{field: args, old: [a], new: [a, b]}]");
        assert_eq!(diff(&yaml("l: [{name: a, v: 1}, {name: a}]"), &yaml("l: [{name: a}]")).len(), 1);
    }
}
