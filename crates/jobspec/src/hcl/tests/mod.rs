mod expressions;
mod files;
mod functions;
mod limits;
mod structure;
mod variables;

use serde_json::{Value as Json, json};

use crate::{
    finding::Finding,
    input::{File, Input, evaluate},
    json::tests::outline,
};

fn file(name: &str, text: &str) -> File {
    File { name: name.into(), bytes: text.into() }
}

fn input(text: &str) -> Input {
    Input { file: file("job.hcl", text), ..Input::default() }
}

/// A job whose attribute `x`, on line 2, is this expression.
fn holding(expression: &str) -> Input {
    input(&format!("job \"j\" {{\nx = {expression}\n}}\n"))
}

#[track_caller]
fn job(input: &Input) -> Json {
    let evaluated = evaluate(input);
    outline(&evaluated.job.unwrap_or_else(|| panic!("{:#?}", evaluated.findings)).body)
}

#[track_caller]
fn value(expression: &str) -> Json {
    job(&holding(expression))["x"].take()
}

/// The one finding about this input, which must be a refusal on `line` that says `words`.
#[track_caller]
fn refused(input: &Input, line: impl Into<Option<usize>>, words: &str) -> Finding {
    let evaluated = evaluate(input);
    let [finding] = &evaluated.findings[..] else { panic!("{words}: {:#?}", evaluated.findings) };
    assert!(evaluated.job.is_none() && finding.is_refusal());
    assert!(format!("{} {}", finding.message, finding.advice).contains(words), "{words}: {finding:#?}");
    assert_eq!(finding.span.as_ref().map(|span| span.line()), line.into(), "{finding:#?}");
    finding.clone()
}

/// Each line is `EXPRESSION ==> JSON`, or `EXPRESSION =/> WORDS OF THE REFUSAL`.
#[track_caller]
fn check(table: &str) {
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if let Some((expression, words)) = line.split_once(" =/> ") {
            refused(&holding(expression), 2, words);
        } else {
            let (expression, expected) = line.split_once(" ==> ").unwrap();
            assert_eq!(value(expression), serde_json::from_str::<Json>(expected).unwrap(), "{expression}");
        }
    }
}
