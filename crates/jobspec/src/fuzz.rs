//! What must hold of the evaluator for any input. The targets in `.fuzz/` run these too.

#![allow(clippy::unwrap_used, reason = "a panic is how a fuzz target reports")]

use super::input::{self, Evaluated, File, Input};

fn evaluate(bytes: &[u8]) -> Evaluated {
    input::evaluate(&Input { file: File { name: "fuzz".into(), bytes: bytes.into() }, ..Input::default() })
}

/// A file gives a job or a refusal, each finding is safe to show, and an editor on Windows changes nothing.
pub fn job_file(bytes: &[u8]) {
    let evaluated = evaluate(bytes);
    assert_eq!(evaluated.job.is_none(), evaluated.findings.iter().any(|finding| finding.is_refusal()));
    for finding in &evaluated.findings {
        assert!(!finding.message.is_empty() && !finding.advice.is_empty());
        assert!(!finding.render(false).contains(|c: char| c.is_control() && c != '\n'));
        serde_json::to_string(finding).unwrap();
    }
    if let Ok(text) = str::from_utf8(bytes)
        && !text.contains(['\r', '\u{feff}'])
        && !text.contains("uuidv4")
        && text.len() < input::LARGEST_FILE / 4
    {
        let saved = evaluate(format!("\u{feff}{}", text.replace('\n', "\r\n")).as_bytes());
        assert_eq!((saved.job, saved.findings), (evaluated.job, evaluated.findings));
    }
}

/// The same of an expression, in a job that gives it something to work on.
pub fn expression(text: &str) {
    let names = "variables {\n n = 3\n}\nlocals {\n l = [1, \"b\", null]\n m = { a = [{ b = 1.5 }] }\n}";
    job_file(format!("{names}\njob \"j\" {{\n x = {text}\n}}\n").as_bytes());
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select};

    use super::*;
    use crate::hcl::function_names;

    fn expressions() -> impl Strategy<Value = String> {
        let leaves = r#"0 -1 2 0.5 1e18 9223372036854775807 -9223372036854775808 null true "" "é%5.2f%[1]v" "7"
            "10.0.0.0/8" "::/0" "2030-01-02T03:04:05Z" "(a*)$1" var.n local.l local.m v NOMAD_X [] {}"#;
        let leaves = select(leaves.split_whitespace().map(str::to_owned).collect::<Vec<_>>());
        leaves.prop_recursive(4, 24, 3, |inner| {
            let forms = [
                "(@ + #)",
                "(@ - #)",
                "(@ * #)",
                "(@ / #)",
                "(@ % #)",
                "(@ < #)",
                "(@ == #)",
                "(!@ || -#)",
                "(@ ? # : 1)",
                "[@, #]",
                "{ (@) = # }",
                "(@)[#]",
                "(@)[*].a.*.b",
                "try(@, #)",
                "[for v in @ : #]",
                "{ for k, v in @ : k => (#)... }",
                "\"a${@}%{ for v in # ~} ${v}%{ endfor }\"",
            ];
            let call = (select(function_names()), prop::collection::vec(inner.clone(), 1..4));
            prop_oneof![
                (select(forms.to_vec()), inner.clone(), inner)
                    .prop_map(|(form, a, b)| form.replace('@', &a).replace('#', &b)),
                call.prop_map(|(name, arguments)| format!("{name}({})", arguments.join(", "))),
            ]
        })
    }

    /// A sound file with pieces of syntax put in at random places.
    fn damaged(file: &'static str) -> impl Strategy<Value = Vec<u8>> {
        let pieces =
            ["", "\"", "${", "%{", "}", "{", "[[", "]", "<<E\n", "\n", "\\", "/*", "é", "\x1b", "null"];
        let edits = prop::collection::vec((0..file.len(), 0..4usize, select(pieces.to_vec())), 1..4);
        edits.prop_map(move |edits| {
            let mut bytes = file.as_bytes().to_vec();
            for (at, length, piece) in edits {
                bytes.splice(at.min(bytes.len())..(at + length).min(bytes.len()), piece.bytes());
            }
            bytes
        })
    }

    proptest! {
        #[test]
        fn any_expression_has_a_value_or_a_refusal(text in expressions()) {
            expression(&text);
        }

        #[test]
        fn a_damaged_file_gives_a_job_or_a_refusal(
            bytes in prop_oneof![damaged(include_str!("json/web.hcl")), damaged(include_str!("json/web.json"))]
        ) {
            job_file(&bytes);
        }
    }
}
