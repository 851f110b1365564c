//! Encodings, hashes and identifiers.

use std::hash::{BuildHasher, RandomState};

use base64::{Engine, prelude::BASE64_STANDARD};
use sha1::Digest as _;

use super::{Call, Fault, Function, Outcome, Val, yaml};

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
    ("md5", 1..=1, |call| Ok(hex(&md5::Md5::digest(&*call.text(0)?)).into())),
    ("sha1", 1..=1, |call| Ok(hex(&sha1::Sha1::digest(&*call.text(0)?)).into())),
    ("sha256", 1..=1, |call| Ok(hex(&<sha2::Sha256 as sha2::Digest>::digest(&*call.text(0)?)).into())),
    ("sha512", 1..=1, |call| Ok(hex(&<sha2::Sha512 as sha2::Digest>::digest(&*call.text(0)?)).into())),
    ("urlencode", 1..=1, |call| {
        let encode = |byte: u8| match byte {
            b' ' => "+".to_owned(),
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        };
        Ok(call.text(0)?.bytes().map(encode).collect::<String>().into())
    }),
    // The standard library keys each hasher from the system's entropy.
    ("uuidv4", 0..=0, |_| {
        Ok(uuid(4, &[0, 1].map(|half| RandomState::new().hash_one(half).to_be_bytes()).concat()))
    }),
    ("uuidv5", 2..=2, uuidv5),
    ("yamldecode", 1..=1, yaml::decode),
    ("yamlencode", 1..=1, |call| Ok(yaml::encode(&call[0]).into())),
];

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn uuid(version: u8, random: &[u8]) -> Val {
    let mut bytes = [0; 16];
    bytes.iter_mut().zip(random).for_each(|(byte, random)| *byte = *random);
    bytes[6] = bytes[6] & 0x0f | version << 4;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex(&bytes[group])).join("-").into()
}

fn uuidv5(call: &Call) -> Outcome<Val> {
    // The namespaces of RFC 9562.
    let digits = match &*call.text(0)? {
        "dns" => "6ba7b8109dad11d180b400c04fd430c8".to_owned(),
        "url" => "6ba7b8119dad11d180b400c04fd430c8".to_owned(),
        "oid" => "6ba7b8129dad11d180b400c04fd430c8".to_owned(),
        "x500" => "6ba7b8149dad11d180b400c04fd430c8".to_owned(),
        other => other.replace('-', ""),
    };
    let namespace = u128::from_str_radix(&digits, 16).ok().filter(|_| digits.len() == 32);
    let namespace = namespace.ok_or_else(|| call[0].mismatch("dns, url, oid, x500 or a UUID"))?;
    Ok(uuid(5, &sha1::Sha1::digest([&namespace.to_be_bytes(), call.text(1)?.as_bytes()].concat())))
}

fn csvdecode(call: &Call) -> Outcome<Val> {
    let text = call.text(0)?.replace("\r\n", "\n");
    let mut rest = text.trim_start_matches('\n');
    if rest.is_empty() {
        return Err("there is no header".into());
    }
    call.budget.spend(text.len() * 8)?;
    let header: Vec<std::rc::Rc<str>> = record(&mut rest)?.into_iter().map(Into::into).collect();
    Val::try_list(std::iter::from_fn(|| (!rest.is_empty()).then(|| record(&mut rest))).map(|fields| {
        let fields = fields?;
        if fields.len() != header.len() {
            return Err(format!("a row has {} fields, and the header {}", fields.len(), header.len()).into());
        }
        Val::map(header.iter().cloned().zip(fields.into_iter().map(Val::from)).collect())
    }))
}

/// Reads one record of RFC 4180, and the empty lines after it.
fn record(rest: &mut &str) -> Outcome<Vec<String>> {
    let mut fields = Vec::new();
    loop {
        let mut field = String::new();
        if rest.starts_with('"') {
            let mut parts = Vec::new();
            while let Some(quoted) = rest.strip_prefix('"') {
                let (part, after) =
                    quoted.split_once('"').ok_or_else(|| Fault::from("a quote is never closed"))?;
                parts.push(part);
                *rest = after;
            }
            field = parts.join("\"");
        } else {
            let (plain, after) = rest.split_at(rest.find([',', '\n', '"']).unwrap_or(rest.len()));
            field.push_str(plain);
            *rest = after;
        }
        fields.push(field);
        match rest.chars().next() {
            Some(',') => *rest = &rest[1..],
            Some('\n') | None => {
                *rest = rest.trim_start_matches('\n');
                return Ok(fields);
            }
            Some(_) => return Err("a quote is in the middle of a field".into()),
        }
    }
}
