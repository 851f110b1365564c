//! Functions that encode and decode: JSON and base64.

use base64::{
    Engine,
    engine::{
        GeneralPurpose,
        general_purpose::{STANDARD, URL_SAFE},
    },
};
use serde_json::Value as Json;

use super::{Call, CallResult, Function, makes};
use crate::{
    fault::Fault,
    limits::{self, Buffer},
    value::{MAP_OVERHEAD, MapShape, VALUE_OVERHEAD, Value},
};

pub const FUNCTIONS: &[Function] = &[
    makes("base64Encode", 1..=1, |call| encode(call, &STANDARD)),
    makes("base64Decode", 1..=1, |call| decode(call, &STANDARD)),
    makes("base64URLEncode", 1..=1, |call| encode(call, &URL_SAFE)),
    makes("base64URLDecode", 1..=1, |call| decode(call, &URL_SAFE)),
    makes("parseJSON", 1..=1, parse_json),
    makes("toJSON", 1..=1, |call| to_json(call, Style { is_pretty: false, escapes_html: true })),
    makes("toJSONPretty", 1..=1, |call| to_json(call, Style { is_pretty: true, escapes_html: true })),
    makes("toUnescapedJSON", 1..=1, |call| to_json(call, Style { is_pretty: false, escapes_html: false })),
    makes("toUnescapedJSONPretty", 1..=1, |call| {
        to_json(call, Style { is_pretty: true, escapes_html: false })
    }),
    makes("sprig_b64enc", 1..=1, |call| encode(call, &STANDARD)),
    makes("sprig_b64dec", 1..=1, |call| decode(call, &STANDARD)),
    makes("sprig_toPrettyJson", 1..=1, |call| to_json(call, Style { is_pretty: true, escapes_html: true })),
    makes("sprig_toRawJson", 1..=1, |call| to_json(call, Style { is_pretty: false, escapes_html: false })),
    makes("sprig_fromJson", 1..=1, parse_json),
    makes("sprig_toJson", 1..=1, |call| to_json(call, Style { is_pretty: false, escapes_html: true })),
];

fn encode(call: &Call, alphabet: &GeneralPurpose) -> CallResult {
    Ok(Value::text(alphabet.encode(call.text(0)?)))
}

fn decode(call: &Call, alphabet: &GeneralPurpose) -> CallResult {
    let unwrapped = call.text(0)?.replace(['\r', '\n'], "");
    let bytes = alphabet.decode(unwrapped).map_err(|_| Fault::Invalid("the string is not base64"))?;
    String::from_utf8(bytes).map(Value::text).map_err(|_| Fault::Invalid("the decoded bytes are not UTF-8"))
}

fn parse_json(call: &mut Call) -> CallResult {
    let text = call.text(0)?;
    if text.is_empty() {
        return Value::map::<&str>(MapShape::Open, []);
    }
    // The parser has no limit on size, and a few bytes of JSON can take a hundred times as many in memory.
    let overhead = |byte| match byte {
        b'{' => MAP_OVERHEAD,
        b'[' | b',' | b':' => VALUE_OVERHEAD,
        _ => 0,
    };
    let size = text.bytes().map(overhead).sum();
    if size > limits::VALUE_BYTES {
        return Err(Fault::LargeValue);
    }
    call.state.budget.read(size)?;
    from_json(serde_json::from_str(text).map_err(|_| Fault::Invalid("the string is not JSON"))?)
}

pub fn from_json(json: Json) -> CallResult {
    match json {
        Json::Null => Ok(Value::Nil),
        Json::Bool(flag) => Ok(Value::Bool(flag)),
        Json::Number(number) => {
            Ok(number.as_i64().map(Value::Int).or(number.as_f64().map(Value::Float)).unwrap_or(Value::Nil))
        }
        Json::String(text) => Ok(Value::text(text)),
        Json::Array(items) => Value::try_list(items.into_iter().map(from_json)),
        Json::Object(pairs) => {
            let pairs = pairs.into_iter().map(|(key, json)| Ok((key, from_json(json)?)));
            Value::map(MapShape::Open, pairs.collect::<Result<Vec<_>, Fault>>()?)
        }
    }
}

fn to_json(call: &Call, style: Style) -> CallResult {
    let mut out = Buffer::default();
    style.value(call.value(0), 0, &mut out)?;
    Ok(out.into())
}

/// serde_json writes only the strings, since it spells floats otherwise and would not stop at the size limit.
#[derive(Clone, Copy)]
struct Style {
    is_pretty: bool,
    /// Go's encoder does so by default.
    escapes_html: bool,
}

impl Style {
    fn value(self, value: &Value, depth: usize, out: &mut Buffer) -> Result<(), Fault> {
        match value {
            Value::Nil => out.push("null"),
            Value::Text(text) => self.string(text, out),
            Value::Item(item) => self.string(&item.value, out),
            Value::List(list) => {
                self.members("[", "]", list.items.iter().map(|item| (None, item)), depth, out)
            }
            Value::Map(map, _) => {
                self.members("{", "}", map.items.iter().map(|(key, value)| (Some(&**key), value)), depth, out)
            }
            _ => value.print(out),
        }
    }

    fn members<'a>(
        self,
        open: &str,
        close: &str,
        members: impl ExactSizeIterator<Item = (Option<&'a str>, &'a Value)>,
        depth: usize,
        out: &mut Buffer,
    ) -> Result<(), Fault> {
        let is_empty = members.len() == 0;
        out.push(open)?;
        for (index, (key, value)) in members.enumerate() {
            out.push(if index > 0 { "," } else { "" })?;
            self.line(depth + 1, out)?;
            if let Some(key) = key {
                self.string(key, out)?;
                out.push(if self.is_pretty { ": " } else { ":" })?;
            }
            self.value(value, depth + 1, out)?;
        }
        if !is_empty {
            self.line(depth, out)?;
        }
        out.push(close)
    }

    fn line(self, depth: usize, out: &mut Buffer) -> Result<(), Fault> {
        if self.is_pretty { out.push("\n").and_then(|()| out.repeat("  ", depth)) } else { Ok(()) }
    }

    fn string(self, text: &str, out: &mut Buffer) -> Result<(), Fault> {
        for letter in Json::from(text).to_string().chars() {
            match letter {
                '<' | '>' | '&' if !self.escapes_html => out.push_char(letter)?,
                '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                    out.push(&format!("\\u{:04x}", u32::from(letter)))?
                }
                _ => out.push_char(letter)?,
            }
        }
        Ok(())
    }
}
