//! Functions on strings. The string that is worked on comes last, so that it can be piped.

use std::collections::BTreeSet;

use heck::{ToKebabCase, ToSnakeCase, ToUpperCamelCase};

use super::{ANY, Call, CallResult, Function, makes, printf};
use crate::{
    fault::Fault,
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
    makes("sprig_join", 2..=2, |call| match call.value(1) {
        Value::List(_) | Value::Nil | Value::Missing(_) => join(call),
        single => Ok(single.printed()?.into()),
    }),
    makes("sprig_splitList", 2..=2, |call| split(call.text(1)?, call.text(0)?)),
    makes("sprig_indent", 2..=2, |call| indent(call, "", |_| true)),
    makes("sprig_nindent", 2..=2, |call| indent(call, "\n", |_| true)),
    makes("sprig_contains", 2..=2, |call| Ok(Value::Bool(call.text(1)?.contains(call.text(0)?)))),
    makes("sprig_hasPrefix", 2..=2, |call| Ok(Value::Bool(call.text(1)?.starts_with(call.text(0)?)))),
    makes("sprig_hasSuffix", 2..=2, |call| Ok(Value::Bool(call.text(1)?.ends_with(call.text(0)?)))),
    makes("sprig_toString", 1..=1, |call| Ok(call.printed(call.value(0))?.into())),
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
    makes("sprig_quote", 0..=ANY, |call| words(call, printf::quote)),
    makes("sprig_squote", 0..=ANY, |call| words(call, |word, out| out.push(&format!("'{word}'")))),
    makes("sprig_cat", 0..=ANY, |call| words(call, |word, out| out.push(word))),
    makes("sprig_substr", 3..=3, |call| {
        let text = call.text(2)?;
        let start = call.int(0)?.try_into().unwrap_or(0);
        let end = call.int(1)?.try_into().unwrap_or(usize::MAX).min(text.len());
        text.get(start..end).map(Value::text).ok_or(Fault::Invalid("the index is out of range"))
    }),
    makes("sprig_abbrev", 2..=2, |call| {
        let (width, text) = (call.natural(0)?, call.text(1)?);
        if width <= "...".len() || text.chars().count() <= width {
            return Ok(Value::text(text));
        }
        Ok(Value::text(text.chars().take(width - "...".len()).collect::<String>() + "..."))
    }),
    makes("sprig_nospace", 1..=1, |call| Ok(Value::text(call.text(0)?.replace(char::is_whitespace, "")))),
    makes("sprig_snakecase", 1..=1, |call| Ok(Value::text(call.text(0)?.to_snake_case()))),
    makes("sprig_kebabcase", 1..=1, |call| Ok(Value::text(call.text(0)?.to_kebab_case()))),
    makes("sprig_camelcase", 1..=1, |call| Ok(Value::text(call.text(0)?.to_upper_camel_case()))),
    makes("sprig_split", 2..=2, |call| numbered(split(call.text(1)?, call.text(0)?)?)),
    makes("sprig_splitn", 3..=3, |call| {
        let most = call.int(1)?.try_into().unwrap_or(usize::MAX);
        numbered(Value::texts(call.text(2)?.splitn(most, call.text(0)?))?)
    }),
    makes("sprig_regexQuoteMeta", 1..=1, |call| {
        let mut out = Buffer::default();
        for letter in call.text(0)?.chars() {
            out.push(if r"\.+*?()|[]{}^$".contains(letter) { "\\" } else { "" })?;
            out.push_char(letter)?;
        }
        Ok(out.into())
    }),
];

/// The arguments with spaces between them. Sprig leaves out nil.
fn words(call: &Call, write: fn(&str, &mut Buffer) -> Result<(), Fault>) -> CallResult {
    let mut out = Buffer::default();
    for (index, value) in call.values().filter(|value| !matches!(value, Value::Nil)).enumerate() {
        out.push(if index > 0 { " " } else { "" })?;
        write(call.printed(value)?.as_str(), &mut out)?;
    }
    Ok(out.into())
}

/// A list as a map with the keys `_0`, `_1` and so on.
fn numbered(parts: Value) -> CallResult {
    let Value::List(parts) = parts else { return Ok(parts) };
    Value::map(
        MapShape::Strings,
        parts.items.iter().enumerate().map(|(index, part)| (format!("_{index}"), part.clone())),
    )
}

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
