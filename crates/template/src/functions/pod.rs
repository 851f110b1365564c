//! Functions that read what only the pod can see.

use super::{Call, CallResult, Function, looks_up};
use crate::{Answer, Query, Source, fault::Fault, value::Value};

pub const FUNCTIONS: &[Function] = &[looks_up(Source::Pod, "file", 1..=1, file)];

fn file(call: &mut Call) -> CallResult {
    let path = call.name_in_pod(0)?.trim();
    if path.is_empty() {
        return Ok(Value::text(""));
    }
    // It may be a key or a token.
    call.is_secret = true;
    match call.state.ask(Query::File(path.to_owned()))? {
        None => Ok(Value::Pending),
        Some(Answer::Text(content)) => Ok(Value::text(content)),
        Some(_) => Err(Fault::Absent(format!("there is no file at {}", call.quoted(0)).into())),
    }
}
