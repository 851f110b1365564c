//! Functions on regular expressions. A search cannot be interrupted, so its worst case is paid first.

use std::collections::BTreeMap;

use regex::{Captures, Regex, RegexBuilder};

use super::{Call, Function, Outcome, makes};
use crate::plan::template::{
    fault::Fault,
    limits::{Budget, Buffer},
    value::Value,
};

pub const FUNCTIONS: &[Function] = &[
    makes("regexMatch", 2..=2, is_match),
    makes("regexReplaceAll", 3..=3, |call| replace(call, call.text(1)?, call.text(2)?)),
    makes("sprig_regexMatch", 2..=2, is_match),
    makes("sprig_regexReplaceAll", 3..=3, |call| replace(call, call.text(2)?, call.text(1)?)),
];

const PATTERN_BYTES: usize = 1024;
/// A search keeps every group's position for every state.
const GROUPS: usize = 32;
/// The sizes that are tried in turn. The first that fits tells how slow a search can be.
const PROGRAM_BYTES: [usize; 4] = [4 << 10, 16 << 10, 64 << 10, 256 << 10];
/// Ignoring case in a class visits each of its characters, of which there may be a million.
const FOLDING_STEPS: usize = 25_000;
const KEPT_PATTERNS: usize = 16;

/// Those compiled lately in this pass: a pattern in a loop is paid for once.
#[derive(Default)]
pub struct Patterns(BTreeMap<String, Pattern>);

struct Pattern {
    regex: Regex,
    steps_per_byte: usize,
}

impl Patterns {
    fn get(&mut self, source: &str, budget: &mut Budget) -> Result<&Pattern, Fault> {
        if !self.0.contains_key(source) {
            if self.0.len() == KEPT_PATTERNS {
                self.0.clear();
            }
            self.0.insert(source.to_owned(), compile(source, budget)?);
        }
        Ok(&self.0[source])
    }
}

fn compile(source: &str, budget: &mut Budget) -> Result<Pattern, Fault> {
    const TOO_LARGE: Fault = Fault::Invalid("the regular expression is too large");
    if source.len() > PATTERN_BYTES {
        return Err(TOO_LARGE);
    }
    let mut flags = source.split("(?").skip(1).filter_map(|it| it.split([':', ')', '<']).next());
    let folded = if flags.any(|it| it.contains('i')) { source.matches('[').count() } else { 0 };
    let ascii = with_ascii_classes(source);
    for size in PROGRAM_BYTES {
        budget.step(size / 8 + source.len() + folded * FOLDING_STEPS)?;
        match RegexBuilder::new(&ascii).size_limit(size).dfa_size_limit(size).nest_limit(32).build() {
            Ok(regex) if regex.captures_len() > GROUPS + 1 => break,
            Ok(regex) => return Ok(Pattern { regex, steps_per_byte: size / PROGRAM_BYTES[0] }),
            Err(regex::Error::CompiledTooBig(_)) => {}
            Err(_) => return Err(Fault::Invalid("the regular expression is not valid")),
        }
    }
    Err(TOO_LARGE)
}

/// In Go, `\d`, `\s`, `\w` and `\b` know only ASCII.
fn with_ascii_classes(source: &str) -> String {
    let mut out = String::new();
    let mut letters = source.chars();
    while let Some(letter) = letters.next() {
        match if letter == '\\' { letters.next() } else { None } {
            Some('d') => out.push_str("[[:digit:]]"),
            Some('D') => out.push_str("[[:^digit:]]"),
            Some('s') => out.push_str("[[:space:]]"),
            Some('S') => out.push_str("[[:^space:]]"),
            Some('w') => out.push_str("[[:word:]]"),
            Some('W') => out.push_str("[[:^word:]]"),
            Some('b') => out.push_str(r"(?-u:\b)"),
            // Plain characters in Go, and word boundaries in Rust.
            Some(plain @ ('<' | '>')) => out.push(plain),
            escaped => out.extend([letter].into_iter().chain(escaped)),
        }
    }
    out
}

fn is_match(call: &mut Call) -> Outcome {
    let (source, text) = (call.text(0)?, call.text(1)?);
    let pattern = call.state.patterns.get(source, &mut call.state.budget)?;
    call.state.budget.step(text.len() * pattern.steps_per_byte)?;
    Ok(Value::Bool(pattern.regex.is_match(text)))
}

fn replace(call: &mut Call, replacement: &str, text: &str) -> Outcome {
    let source = call.text(0)?;
    let budget = &mut call.state.budget;
    let pattern = call.state.patterns.get(source, budget)?;
    let mut matches = pattern.regex.captures_iter(text);
    let (mut out, mut done) = (Buffer::default(), 0);
    loop {
        // Each search may read to the end, however near its match is.
        budget.step(1 + replacement.len() + (text.len() - done) * pattern.steps_per_byte)?;
        let Some(groups) = matches.next() else { break };
        let whole = groups.get_match();
        out.push(&text[done..whole.start()])?;
        expand(&groups, replacement, &mut out)?;
        done = whole.end();
    }
    out.push(&text[done..])?;
    Ok(out.into())
}

/// One reference at a time, since the library would expand them all with no limit on size.
fn expand(groups: &Captures, replacement: &str, out: &mut Buffer) -> Result<(), Fault> {
    for (index, part) in replacement.split("$$").enumerate() {
        out.push(if index > 0 { "$" } else { "" })?;
        let mut pieces = part.split('$');
        out.push(pieces.next().unwrap_or_default())?;
        for piece in pieces {
            let mut expanded = String::new();
            groups.expand(&format!("${piece}"), &mut expanded);
            out.push(&expanded)?;
        }
    }
    Ok(())
}
