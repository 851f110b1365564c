//! Encodings, hashes and identifiers.

use std::{
    hash::{BuildHasher, RandomState},
    rc::Rc,
    sync::LazyLock,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::Regex;
use sha1::Digest as _;
use uuid::{Builder, Uuid};

use super::{Call, EvalResult, Fault, Function, Val, yaml};

pub(super) const FUNCTIONS: &[Function] = &[
    ("base64decode", 1..=1, |call| {
        let bytes = BASE64_STANDARD.decode(call.text(0)?.replace(['\r', '\n'], ""));
        let bytes = bytes.map_err(|_| "the text is not in Base64")?;
        Ok(String::from_utf8(bytes).map_err(|_| "the result is not UTF-8 text")?.into())
    }),
    ("base64encode", 1..=1, |call| Ok(BASE64_STANDARD.encode(&*call.text(0)?).into())),
    ("csvdecode", 1..=1, csvdecode),
    ("jsondecode", 1..=1, |call| {
        let json = call.text(0)?;
        call.budget.spend(json.len() * 8)?;
        Val::from_json(&serde_json::from_str(&json).map_err(|error| error.to_string())?)
    }),
    ("jsonencode", 1..=1, |call| Ok(call[0].to_json().into())),
    ("md5", 1..=1, |call| Ok(hex::encode(md5::Md5::digest(&*call.text(0)?)).into())),
    ("sha1", 1..=1, |call| Ok(hex::encode(sha1::Sha1::digest(&*call.text(0)?)).into())),
    ("sha256", 1..=1, |call| Ok(hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&*call.text(0)?)).into())),
    ("sha512", 1..=1, |call| Ok(hex::encode(<sha2::Sha512 as sha2::Digest>::digest(&*call.text(0)?)).into())),
    ("urlencode", 1..=1, |call| Ok(drover_template::url_encode(&call.text(0)?).into())),
    // The standard library keys each hasher from the system's entropy.
    ("uuidv4", 0..=0, |_| {
        let random = Uuid::from_u64_pair(RandomState::new().hash_one(0), RandomState::new().hash_one(1));
        Ok(Builder::from_random_bytes(random.into_bytes()).into_uuid().to_string().into())
    }),
    ("uuidv5", 2..=2, uuidv5),
    ("yamldecode", 1..=1, yaml::decode),
    ("yamlencode", 1..=1, |call| Ok(yaml::encode(&call[0]).into())),
];

fn uuidv5(call: &Call) -> EvalResult<Val> {
    let namespace = match &*call.text(0)? {
        "dns" => Uuid::NAMESPACE_DNS,
        "url" => Uuid::NAMESPACE_URL,
        "oid" => Uuid::NAMESPACE_OID,
        "x500" => Uuid::NAMESPACE_X500,
        other => Uuid::try_parse(other).map_err(|_| call[0].mismatch("dns, url, oid, x500 or a UUID"))?,
    };
    let digest = sha1::Sha1::new().chain_update(namespace).chain_update(&*call.text(1)?).finalize();
    let [bytes @ .., _, _, _, _]: [u8; 20] = digest.into();
    Ok(Builder::from_sha1_bytes(bytes).into_uuid().to_string().into())
}

/// CSV in which quotes only enclose whole fields. The library guesses at any other, and Nomad refuses it.
static WELL_QUOTED: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"^(?:(?:(?:"[^"]*")+|[^",\n]*)(?:[,\n]|$))*$"#).ok());

fn csvdecode(call: &Call) -> EvalResult<Val> {
    let text = call.text(0)?.replace("\r\n", "\n");
    call.budget.spend(text.len() * 8)?;
    if !WELL_QUOTED.as_ref().is_some_and(|pattern| pattern.is_match(&text)) {
        return Err("a quote is never closed, or is in the middle of a field".into());
    }
    let mut records = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .terminator(csv::Terminator::Any(b'\n'))
        .from_reader(text.as_bytes())
        .into_records()
        .map(|record| record.map_err(|_| Fault::from("the text is not CSV")));
    let header: Vec<Rc<str>> = records.next().ok_or("there is no header")??.iter().map(Rc::from).collect();
    Val::try_list(records.map(|record| {
        let fields = record?;
        if fields.len() != header.len() {
            return Err(format!("a row has {} fields, and the header {}", fields.len(), header.len()).into());
        }
        Val::map(header.iter().cloned().zip(fields.iter().map(Val::from)).collect())
    }))
}
