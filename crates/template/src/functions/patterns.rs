//! Functions on regular expressions. A search cannot be interrupted, so its worst case is paid first.

use std::collections::BTreeMap;

use regex::{Captures, Match};

use super::{Call, CallResult, Function, makes};
use crate::{
    fault::Fault,
    limits::{Budget, Buffer},
    pattern::{self, Pattern},
    value::Value,
};

pub const FUNCTIONS: &[Function] = &[
    makes("regexMatch", 2..=2, is_match),
    makes("regexReplaceAll", 3..=3, |call| replace(call, call.text(1)?, call.text(2)?)),
    makes("sprig_regexMatch", 2..=2, is_match),
    makes("sprig_regexReplaceAll", 3..=3, |call| replace(call, call.text(2)?, call.text(1)?)),
    makes("sprig_regexReplaceAllLiteral", 3..=3, |call| {
        replace(call, &call.text(2)?.replace('$', "$$"), call.text(1)?)
    }),
    makes("sprig_regexFind", 2..=2, |call| Ok(Value::text(find(call, 1)?.first().map_or("", Match::as_str)))),
    makes("sprig_regexFindAll", 3..=3, |call| {
        Value::texts(find(call, most(call)?)?.iter().map(Match::as_str))
    }),
    makes("sprig_regexSplit", 3..=3, split),
];

/// Whether the function's first argument is a regular expression.
pub fn takes_pattern(name: &str) -> bool {
    FUNCTIONS.iter().any(|function| function.name == name)
}

const KEPT_PATTERNS: usize = 16;

/// Those compiled lately in this pass: a pattern in a loop is paid for once.
#[derive(Default)]
pub struct Patterns(BTreeMap<String, Pattern>);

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
    let mut left = budget.steps_left();
    let compiled = pattern::compile(source, &mut left);
    budget.step(budget.steps_left() - left)?;
    compiled.map_err(|error| match error {
        pattern::Error::Invalid(_) | pattern::Error::Ambiguous => {
            Fault::Invalid("the regular expression is not valid")
        }
        pattern::Error::TooLarge => Fault::Invalid("the regular expression is too large"),
        pattern::Error::TooCostly => Fault::Steps,
    })
}

fn is_match(call: &mut Call) -> CallResult {
    let (source, text) = (call.text(0)?, call.text(1)?);
    let pattern = call.state.patterns.get(source, &mut call.state.budget)?;
    call.state.budget.step(text.len() * pattern.steps_per_byte)?;
    Ok(Value::Bool(pattern.regex.is_match(text)))
}

/// The third argument, which sets no limit if it is negative.
fn most(call: &Call) -> Result<usize, Fault> {
    Ok(call.int(2)?.try_into().unwrap_or(usize::MAX))
}

fn find<'a>(call: &mut Call<'a, '_, '_>, most: usize) -> Result<Vec<Match<'a>>, Fault> {
    let (source, text) = (call.text(0)?, call.text(1)?);
    let budget = &mut call.state.budget;
    let pattern = call.state.patterns.get(source, budget)?;
    let (mut matches, mut found) = (pattern.regex.find_iter(text), Vec::new());
    while found.len() < most {
        budget.step(1 + (text.len() - found.last().map_or(0, Match::end)) * pattern.steps_per_byte)?;
        let Some(next) = matches.next() else { break };
        found.push(next);
    }
    Ok(found)
}

fn split(call: &mut Call) -> CallResult {
    let text = call.text(1)?;
    let Some(cuts) = most(call)?.checked_sub(1) else { return Value::list([]) };
    // An empty match at either end cuts nothing off.
    let is_cut = |found: &Match| found.end() > 0 && found.start() < text.len();
    let (mut parts, mut done) = (Vec::new(), 0);
    for found in find(call, cuts.saturating_add(1))?.into_iter().filter(is_cut).take(cuts) {
        parts.push(&text[done..found.start()]);
        done = found.end();
    }
    parts.push(&text[done..]);
    Value::texts(parts)
}

fn replace(call: &mut Call, replacement: &str, text: &str) -> CallResult {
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
