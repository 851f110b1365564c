//! Shows the fields in which two forms of a Job differ.

use drover_ops::job::Difference;
use serde_json::Value;

use crate::cli::output::{Line, Page, Tone};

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
            && values.clone().filter_map(Value::as_str).any(|text| text.contains('\n'))
        {
            let [old, new] = [old, new].map(|value| value.as_ref().and_then(Value::as_str));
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
        [old, new].map(|text| text.into_iter().flat_map(|text| text.split('\n')).collect::<Vec<_>>());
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
    use drover_ops::job::diff;
    use drover_testkit::yaml;

    use super::*;

    fn drawn(old: &str, new: &str) -> String {
        draw(&diff(&yaml(old), &yaml(new))).to_string()
    }

    #[test]
    fn each_field_is_marked_as_added_changed_or_removed() {
        assert_eq!(drawn("{b: x, c: {}}", "{a: 1, b: v}"), "+ a: 1\n~ b: \"x\" -> \"v\"\n- c: {}\n");
    }

    #[test]
    fn long_text_shows_the_lines_that_change_and_no_control_characters() {
        let drawn = drawn(r#"t: "a\nb\nc\n""#, r#"t: "a\n\e[2J\nc\n""#);
        assert_eq!(drawn, "~ t:\n    -   2  b\n    +   2  \\u{1b}[2J\n");
    }
}
