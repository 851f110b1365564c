//! Builds a value from the first document of a YAML text.
//!
//! An alias shares the value that it names, and counts towards the limits as a copy would.

use std::collections::BTreeMap;

use granit_parser::{Event, Parser, ScalarStyle};

use super::resolve;
use crate::{
    fault::Fault,
    functions::{Call, CallResult},
    limits::{self, Budget},
    value::{Fields, MAP_OVERHEAD, MapShape, VALUE_OVERHEAD, Value},
};

const NOT_YAML: Fault = Fault::Invalid("the string is not YAML");
/// The parser reads about this many bytes in the time of a step.
const BYTES_PER_STEP: usize = 4;

pub fn parse(call: &mut Call) -> CallResult {
    let text = call.text(0)?;
    if text.is_empty() {
        return Value::map::<&str>(MapShape::Open, []);
    }
    call.state.budget.step(text.len() / BYTES_PER_STEP)?;
    let events = Parser::new_from_str(text).map(|next| next.map(|(event, _)| event).map_err(|_| NOT_YAML));
    let mut reader = Reader { events, anchors: BTreeMap::new(), budget: &mut call.state.budget };
    Ok(reader.node(0)?.unwrap_or(Value::Nil))
}

struct Reader<'b, I> {
    events: I,
    anchors: BTreeMap<usize, Value>,
    budget: &'b mut Budget,
}

impl<'t, I: Iterator<Item = Result<Event<'t>, Fault>>> Reader<'_, I> {
    /// `None` at the end of a list, a map or the text.
    fn node(&mut self, depth: usize) -> Result<Option<Value>, Fault> {
        if depth > limits::NESTING {
            return Err(Fault::DeepValue);
        }
        self.budget.make(VALUE_OVERHEAD)?;
        let (anchor, value) = loop {
            match self.events.next().transpose()? {
                None | Some(Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd) => return Ok(None),
                Some(Event::Alias(anchor)) => {
                    let value = self.anchors.get(&anchor).ok_or(NOT_YAML)?;
                    self.budget.read(value.size())?;
                    return Ok(Some(value.clone()));
                }
                Some(Event::Scalar(text, style, anchor, tag)) => {
                    let is_text = match tag {
                        Some(tag) => tag.core_suffix().is_none_or(|name| name == "str"),
                        None => style != ScalarStyle::Plain,
                    };
                    let resolved = if is_text { None } else { resolve(&text) };
                    break (anchor, resolved.unwrap_or_else(|| Value::text(&text)));
                }
                Some(Event::SequenceStart(_, anchor, _)) => {
                    break (
                        anchor,
                        Value::try_list(std::iter::from_fn(|| self.node(depth + 1).transpose()))?,
                    );
                }
                Some(Event::MappingStart(_, anchor, _)) => break (anchor, self.map(depth + 1)?),
                Some(_) => {}
            }
        };
        self.anchors.insert(anchor, value.clone());
        Ok(Some(value))
    }

    fn map(&mut self, depth: usize) -> CallResult {
        let mut fields = Fields::new();
        while let Some(key) = self.node(depth)? {
            let value = self.node(depth)?.ok_or(NOT_YAML)?;
            match (&key, &value) {
                (Value::Text(key), Value::List(maps)) if &**key == "<<" => {
                    maps.items.iter().rev().try_for_each(|map| merge(&mut fields, map))?;
                }
                (Value::Text(key), map) if &**key == "<<" => merge(&mut fields, map)?,
                (Value::List(_) | Value::Map(..) | Value::Nil, _) => {
                    return Err(key.is_not("a string as a key"));
                }
                _ => drop(fields.insert(key.printed()?.as_str().into(), value)),
            }
        }
        let map = Value::map(MapShape::Open, fields)?;
        self.budget.make(MAP_OVERHEAD)?;
        Ok(map)
    }
}

fn merge(fields: &mut Fields, added: &Value) -> Result<(), Fault> {
    let Value::Map(added, _) = added else { return Err(added.is_not("a map to merge")) };
    fields.extend(added.items.clone());
    Ok(())
}
