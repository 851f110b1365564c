//! The fields in which two forms of a Job differ.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::output::{Line, Page, Tone};

/// A field that is added has no `old`, and one that is removed no `new`.
#[derive(Debug, Serialize)]
pub struct Difference {
    /// Such as `spec.groups[app].count`: the items of a list go by their names if they have any.
    pub field: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    old: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    new: Option<Value>,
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
                names.iter().position(|it| *it == name).map(|it| list[it].clone())
            };
            for &name in after.iter().chain(before.iter().filter(|it| !after.contains(it))) {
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
                json!(of.iter().filter(|it| with.contains(it)).collect::<Vec<_>>())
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
    let given = |value: &Value| (!value.is_null()).then(|| value.clone());
    found.extend((old != new).then(|| Difference {
        field: field.to_owned(),
        old: given(old),
        new: given(new),
    }));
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

pub fn draw(differences: &[Difference]) -> Page {
    let mut page = Page::default();
    for Difference { field, old, new } in differences {
        let (tone, mark) = match (old, new) {
            (None, _) => (Tone::Good, '+'),
            (_, None) => (Tone::Bad, '-'),
            _ => (Tone::Warn, '~'),
        };
        let (head, values) = (Line::toned(tone, format!("{mark} {field}:")), old.iter().chain(new));
        if values.clone().all(Value::is_string)
            && values.clone().filter_map(Value::as_str).any(|it| it.contains('\n'))
        {
            let [old, new] = [old, new].map(|it| it.as_ref().and_then(Value::as_str));
            page.line(head).append(changed_lines(old, new));
        } else {
            page.line(head.and(" ").and(values.map(Value::to_string).collect::<Vec<_>>().join(" -> ")));
        }
    }
    page
}

/// The lines from the first that differs to the last.
fn changed_lines(old: Option<&str>, new: Option<&str>) -> Page {
    let [old, new] =
        [old, new].map(|text| text.into_iter().flat_map(|it| it.split('\n')).collect::<Vec<_>>());
    let head = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    let side = |lines: &[&str], tone, mark| {
        let numbered = lines.iter().enumerate().take(lines.len() - tail).skip(head);
        Page::from_iter(
            numbered.map(|(index, line)| Line::toned(tone, format!("    {mark} {:>3}  {line}", index + 1))),
        )
    };
    let mut page = side(&old, Tone::Bad, '-');
    page.append(side(&new, Tone::Good, '+'));
    page
}

#[cfg(test)]
mod tests {
    use drover_testkit::yaml;

    use super::*;

    fn drawn(old: &str, new: &str) -> String {
        draw(&diff(&yaml(old), &yaml(new))).to_string()
    }

    #[test]
    fn named_items_are_matched_by_name() {
        let old = "env: [{name: A, value: x}, {name: B, value: z}, {name: C}]";
        let new = "env: [{name: D, value: w}, {name: A, value: v}, {name: B, value: z}]";
        assert_eq!(drawn(old, new), "+ env[D].value: \"w\"\n~ env[A].value: \"x\" -> \"v\"\n- env[C]: {}\n");
        assert_eq!(drawn(old, old), "");
    }

    #[test]
    fn no_difference_goes_unshown() {
        let order = drawn("l: [{name: a}, {name: b}]", "l: [{name: b}, {name: a}]");
        assert_eq!(order, "~ l (order): [\"a\",\"b\"] -> [\"b\",\"a\"]\n");
        assert_eq!(drawn("v: {}", "v: {emptyDir: {}}"), "+ v.emptyDir: {}\n");
        assert_eq!(drawn("args: [a]", "args: [a, b]"), "~ args: [\"a\"] -> [\"a\",\"b\"]\n");
        assert_eq!(drawn("l: [{name: a, v: 1}, {name: a}]", "l: [{name: a}]").lines().count(), 1);
    }

    #[test]
    fn long_text_shows_the_lines_that_change_and_no_control_characters() {
        let drawn = drawn(r#"t: "a\nb\nc\n""#, r#"t: "a\n\e[2J\nc\n""#);
        assert_eq!(drawn, "~ t:\n    -   2  b\n    +   2  \\u{1b}[2J\n");
    }
}
