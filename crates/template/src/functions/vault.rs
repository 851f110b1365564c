//! Functions that read Vault. Only the pod can answer them, and all that they return is secret.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::{ANY, Call, CallResult, Function, encoding::from_json, looks_up};
use crate::{
    Answer, Query, Source,
    fault::Fault,
    value::{MapShape, Value},
};

pub const FUNCTIONS: &[Function] = &[
    looks_up(Source::Vault, "secret", 1..=ANY, |call| ask(call, record)),
    looks_up(Source::Vault, "pkiCert", 1..=ANY, |call| ask(call, certificate)),
    looks_up(Source::Vault, "secrets", 1..=1, list),
];

fn path<'a>(call: &Call<'a, '_, '_>) -> Result<&'a str, Fault> {
    match call.name_in_pod(0)?.trim().trim_matches('/') {
        "" => Err(Fault::Invalid("the path is empty")),
        path => Ok(path),
    }
}

/// The `name=value` arguments after the path.
fn written_data(call: &Call) -> Result<BTreeMap<String, String>, Fault> {
    let mut data = BTreeMap::new();
    for index in 1..call.count() {
        let pair = call.text(index)?;
        if pair.is_empty() {
            continue;
        }
        let (name, value) =
            pair.split_once('=').ok_or(Fault::Invalid("expected name=value after the path"))?;
        data.insert(name.trim().to_owned(), value.trim().to_owned());
    }
    Ok(data)
}

fn ask(call: &mut Call, make: fn(&Json) -> CallResult) -> CallResult {
    let query = Query::Secret { path: path(call)?.to_owned(), data: written_data(call)? };
    call.state.budget.make(call.values().map(Value::size).sum())?;
    call.is_secret = true;
    match call.state.ask(query)? {
        None => Ok(Value::Pending),
        Some(Answer::Json(reply)) => make(reply),
        Some(_) => Err(Fault::Absent(format!("Vault has no secret at {}", call.quoted(0)).into())),
    }
}

fn record(reply: &Json) -> CallResult {
    let auth = &reply["auth"];
    let auth = if auth.is_object() {
        let fields = [
            ("ClientToken", text(&auth["client_token"])),
            ("Accessor", text(&auth["accessor"])),
            ("Policies", Value::texts(texts(&auth["policies"]))?),
            ("Metadata", map(&auth["metadata"])?),
        ];
        Value::record(fields.into_iter().chain(lease(auth)))?
    } else {
        Value::Nil
    };
    let wrapping = &reply["wrap_info"];
    let wrapping = if wrapping.is_object() {
        let fields = [
            ("Token", text(&wrapping["token"])),
            ("TTL", Value::Int(wrapping["ttl"].as_i64().unwrap_or(0))),
            ("CreationTime", text(&wrapping["creation_time"])),
            ("WrappedAccessor", text(&wrapping["wrapped_accessor"])),
        ];
        Value::record(fields)?
    } else {
        Value::Nil
    };
    let fields = [
        ("RequestID", text(&reply["request_id"])),
        ("LeaseID", text(&reply["lease_id"])),
        ("Data", map(&reply["data"])?),
        ("Warnings", Value::texts(texts(&reply["warnings"]))?),
        ("Auth", auth),
        ("WrapInfo", wrapping),
    ];
    Value::record(fields.into_iter().chain(lease(reply)))
}

fn certificate(reply: &Json) -> CallResult {
    let data = &reply["data"];
    let fields = [
        ("Cert", pem(&data["certificate"])),
        ("Key", pem(&data["private_key"])),
        ("CA", pem(&data["issuing_ca"])),
        ("CAChain", Value::list(data["ca_chain"].as_array().into_iter().flatten().map(pem))?),
    ];
    let again = ("Data", Value::record(fields.clone())?);
    Value::record(fields.into_iter().chain([again]))
}

/// Vault leaves out the last line break.
fn pem(json: &Json) -> Value {
    Value::text(json.as_str().map(|block| format!("{}\n", block.trim_end())).unwrap_or_default())
}

fn lease(holder: &Json) -> [(&'static str, Value); 2] {
    [
        ("LeaseDuration", Value::Int(holder["lease_duration"].as_i64().unwrap_or(0))),
        ("Renewable", Value::Bool(holder["renewable"].as_bool().unwrap_or(false))),
    ]
}

fn text(json: &Json) -> Value {
    Value::text(json.as_str().unwrap_or_default())
}

fn texts(json: &Json) -> Vec<&str> {
    json.as_array().into_iter().flatten().filter_map(Json::as_str).collect()
}

fn map(json: &Json) -> CallResult {
    if json.is_object() { from_json(json.clone()) } else { Value::map::<&str>(MapShape::Open, []) }
}

fn list(call: &mut Call) -> CallResult {
    let query = Query::SecretList(path(call)?.to_owned());
    call.is_secret = true;
    let mut names = match call.state.ask(query)? {
        None => return Ok(Value::Pending),
        Some(Answer::Json(reply)) => texts(&reply["data"]["keys"]),
        Some(_) => Vec::new(),
    };
    names.sort_unstable();
    Value::texts(names)
}
