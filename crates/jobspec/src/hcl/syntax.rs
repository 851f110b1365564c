//! Parsing, and what to tell the user when it fails.

use std::sync::Arc;

use hcl_edit::{expr::Expression, parser, structure::Body};

use super::{
    fault::{EvalResult, Fault},
    scan,
};
use crate::{
    finding::Finding,
    placeholder,
    source::{Source, Span},
};

pub fn body(source: &Arc<Source>) -> Result<Body, Finding> {
    let parsed = parse(source, parser::parse_body);
    parsed.map_err(|fault| {
        let finding = Finding::from(fault);
        finding.span.as_ref().and_then(placeholder::on_line).unwrap_or(finding)
    })
}

pub fn expression(source: &Arc<Source>) -> EvalResult<Expression> {
    parse(source, |text| parser::parse_expr(text.trim_end()))
}

/// Nomad lets the last of two equal keys in an object win, and the parser refuses them. So it is shown the
/// second under another name of the same length; keys are read from the source.
fn parse<T>(source: &Arc<Source>, parser: fn(&str) -> Result<T, parser::Error>) -> EvalResult<T> {
    let mut text = scan::prepare(source)?;
    let mut initials = 'a'..='p';
    loop {
        let error = match parser(&text) {
            Ok(parsed) => return Ok(parsed),
            Err(error) => error,
        };
        let start = text.floor_char_boundary(error.location().offset());
        let length = plain_key(&text[start..]).filter(|_| error.message().contains("redefined object key"));
        let (Some(length), Some(initial)) = (length, initials.next()) else {
            return Err(explain(source, &error));
        };
        text.replace_range(start..start + length, &format!("{initial}{}", "_".repeat(length - 1)));
    }
}

/// The length of the name, or the quoted string without escapes, that is the key of the entry at `text`.
fn plain_key(text: &str) -> Option<usize> {
    let length = match text.strip_prefix('"') {
        Some(quoted) => quoted.find(['"', '\\', '{']).filter(|end| quoted[*end..].starts_with('"'))? + 2,
        None => scan::name_length(text),
    };
    (length > 0 && text[length..].trim_start().starts_with(['=', ':'])).then_some(length)
}

fn explain(source: &Arc<Source>, error: &parser::Error) -> Fault {
    let offset = error.location().offset();
    let span = source.span(offset..offset + 1);
    let message = error.message();
    let (message, advice) = if message.contains("redefined") {
        ("this name is set twice", "remove one of the two")
    } else if message.contains("at most") {
        (message, "move parts into locals")
    } else if message.contains("escape sequence") {
        ("this is no escape sequence", r"write a backslash as \\")
    } else {
        (message, advice(&span))
    };
    Fault::new(format!("syntax error: {message}"), advice).at(&span)
}

fn advice(span: &Span) -> &'static str {
    let [before, found, after] = span.first_line();
    let line = [before, found, after].concat();
    let interpolating = before.rfind("${") > before.rfind('}');
    let directing = before.rfind("%{") > before.rfind('}') || (found == "%" && after.starts_with('{'));
    match found {
        _ if interpolating => "if this `${` is meant for a shell or another program, write it as `$${`",
        _ if directing => "if this `%{` is meant for another program, write it as `%%{`",
        "\"" if before.trim().is_empty() => {
            "a name in a block cannot be quoted; for keys that need quotes, write NAME = { \"a.b\" = ... }"
        }
        _ if line.contains("${") && after.trim_end().ends_with('{') => {
            "a block's label cannot hold `${...}`; if another tool fills it in, import what that tool writes"
        }
        _ if line.contains("{{") || line.contains("{%") => {
            "if another tool fills this in, import what that tool writes"
        }
        "{" if before.is_empty() => {
            "a block opens on the line of its name, and a job in JSON has no comments"
        }
        "`" => "remove the Markdown around the job",
        "'" | "‘" | "“" | "”" => "write strings between plain double quotes",
        "\u{a0}" => "replace this no-break space with a plain one",
        "," => "put each attribute of a block on a line of its own, without a comma",
        _ => "correct the file, which must be in HCL version 2",
    }
}
