//! Functions on strings. The string that is worked on comes last, so that it can be piped.

use std::collections::BTreeSet;

use super::{ANY, Call, CallResult, Function, makes, printf};
use crate::{
    limits::Buffer,
    value::{MapShape, Value},
};

pub const FUNCTIONS: &[Function] = &[
    makes("toLower", 1..=1, lower),
    makes("toUpper", 1..=1, upper),
    makes("toTitle", 1..=1, title),
    makes("trimSpace", 1..=1, trim_space),
    makes("trim", 2..=2, trim),
    makes("trimPrefix", 2..=2, trim_prefix),
    makes("trimSuffix", 2..=2, trim_suffix),
    makes("replaceAll", 3..=3, replace),
    makes("join", 2..=2, join),
    makes("split", 2..=2, |call| match call.text(1)?.trim() {
        "" => Value::list([]),
        text => split(text, call.text(0)?),
    }),
    makes("splitToMap", 3..=3, |call| {
        let (between, within) = (call.text(0)?, call.text(1)?);
        // Parts that are no pairs leave nothing in the result to pay for.
        call.state.budget.step(call.text(2)?.matches(between).count())?;
        let pairs = call.text(2)?.trim().split(between).filter_map(|pair| pair.split_once(within));
        Value::map(MapShape::Strings, pairs.map(|(key, value)| (key, Value::text(value))))
    }),
    makes("indent", 2..=2, |call| indent(call, "", |line| !line.is_empty())),
    makes("sprig_lower", 1..=1, lower),
    makes("sprig_upper", 1..=1, upper),
    makes("sprig_title", 1..=1, title),
    makes("sprig_trim", 1..=1, trim_space),
    makes("sprig_trimAll", 2..=2, trim),
    makes("sprig_trimPrefix", 2..=2, trim_prefix),
    makes("sprig_trimSuffix", 2..=2, trim_suffix),
    makes("sprig_replace", 3..=3, replace),
    makes("sprig_join", 2..=2, join),
    makes("sprig_splitList", 2..=2, |call| split(call.text(1)?, call.text(0)?)),
    makes("sprig_indent", 2..=2, |call| indent(call, "", |_| true)),
    makes("sprig_nindent", 2..=2, |call| indent(call, "\n", |_| true)),
    makes("sprig_contains", 2..=2, |call| Ok(Value::Bool(call.text(1)?.contains(call.text(0)?)))),
    makes("sprig_hasPrefix", 2..=2, |call| Ok(Value::Bool(call.text(1)?.starts_with(call.text(0)?)))),
    makes("sprig_hasSuffix", 2..=2, |call| Ok(Value::Bool(call.text(1)?.ends_with(call.text(0)?)))),
    makes("sprig_toString", 1..=1, |call| Ok(call.value(0).printed()?.into())),
    makes("sprig_repeat", 2..=2, |call| {
        let mut out = Buffer::default();
        out.repeat(call.text(1)?, call.natural(0)?)?;
        Ok(out.into())
    }),
    makes("sprig_trunc", 2..=2, |call| {
        let (count, letters) = (call.int(0)?, call.text(1)?.chars());
        let kept = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX);
        let skipped = if count < 0 { letters.clone().count().saturating_sub(kept) } else { 0 };
        Ok(Value::text(letters.skip(skipped).take(kept).collect::<String>()))
    }),
    makes("sprig_quote", 0..=ANY, |call| {
        let mut out = Buffer::default();
        for (index, value) in call.values().enumerate() {
            out.push(if index > 0 { " " } else { "" })?;
            printf::quote(value.printed()?.as_str(), &mut out)?;
        }
        Ok(out.into())
    }),
    makes("sprig_squote", 1..=1, |call| Ok(Value::text(format!("'{}'", call.value(0).printed()?.as_str())))),
];

fn lower(call: &mut Call) -> CallResult {
    Ok(Value::text(call.text(0)?.to_lowercase()))
}

fn upper(call: &mut Call) -> CallResult {
    Ok(Value::text(call.text(0)?.to_uppercase()))
}

fn title(call: &mut Call) -> CallResult {
    let mut out = String::new();
    let mut in_word = false;
    for letter in call.text(0)?.chars() {
        if in_word {
            out.push(letter);
        } else {
            out.extend(letter.to_uppercase());
        }
        in_word = letter.is_alphanumeric() || letter == '_';
    }
    Ok(Value::text(out))
}

fn trim_space(call: &mut Call) -> CallResult {
    Ok(Value::text(call.text(0)?.trim()))
}

fn trim(call: &mut Call) -> CallResult {
    call.state.budget.step(call.text(0)?.len() + call.text(1)?.len() / 8)?;
    let unwanted: BTreeSet<char> = call.text(0)?.chars().collect();
    Ok(Value::text(call.text(1)?.trim_matches(|letter| unwanted.contains(&letter))))
}

fn trim_prefix(call: &mut Call) -> CallResult {
    let text = call.text(1)?;
    Ok(Value::text(text.strip_prefix(call.text(0)?).unwrap_or(text)))
}

fn trim_suffix(call: &mut Call) -> CallResult {
    let text = call.text(1)?;
    Ok(Value::text(text.strip_suffix(call.text(0)?).unwrap_or(text)))
}

fn replace(call: &mut Call) -> CallResult {
    let (old, new, text) = (call.text(0)?, call.text(1)?, call.text(2)?);
    let mut out = Buffer::default();
    for (index, part) in text.split(old).enumerate() {
        call.state.budget.step(1)?;
        out.push(if index > 0 { new } else { "" })?;
        out.push(part)?;
    }
    Ok(out.into())
}

fn join(call: &mut Call) -> CallResult {
    let separator = call.text(0)?;
    let mut out = Buffer::default();
    for (index, value) in call.list(1)?.iter().enumerate() {
        out.push(if index > 0 { separator } else { "" })?;
        value.print(&mut out)?;
    }
    Ok(out.into())
}

fn split(text: &str, separator: &str) -> CallResult {
    // Rust finds an empty separator at both ends too, and Go does not.
    Value::texts(text.split(separator).filter(|part| !(separator.is_empty() && part.is_empty())))
}

fn indent(call: &mut Call, start: &str, is_indented: fn(&str) -> bool) -> CallResult {
    let width = call.natural(0)?;
    let mut out = Buffer::default();
    for (index, line) in call.text(1)?.split('\n').enumerate() {
        call.state.budget.step(1)?;
        out.push(if index > 0 { "\n" } else { start })?;
        out.repeat(" ", if is_indented(line) { width } else { 0 })?;
        out.push(line)?;
    }
    Ok(out.into())
}
