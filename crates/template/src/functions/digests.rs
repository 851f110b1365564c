//! Functions that hash a string, and print the digest in hexadecimal.

use hmac::{Hmac, Mac};
use md5::{Digest as _, Md5};
use sha1::Sha1;
use sha2::{Digest as _, Sha256, Sha512};

use super::{Call, CallResult, Function, makes};
use crate::{fault::Fault, value::Value};

pub const FUNCTIONS: &[Function] = &[
    makes("md5sum", 1..=1, |call| in_hex(&Md5::digest(call.text(0)?))),
    makes("sha256Hex", 1..=1, |call| in_hex(&Sha256::digest(call.text(0)?))),
    makes("hmacSHA256Hex", 2..=2, hmac),
    makes("sprig_sha1sum", 1..=1, |call| in_hex(&Sha1::digest(call.text(0)?))),
    makes("sprig_sha256sum", 1..=1, |call| in_hex(&Sha256::digest(call.text(0)?))),
    makes("sprig_sha512sum", 1..=1, |call| in_hex(&Sha512::digest(call.text(0)?))),
];

fn in_hex(digest: &[u8]) -> CallResult {
    Ok(Value::text(hex::encode(digest)))
}

/// The key comes last.
fn hmac(call: &mut Call) -> CallResult {
    let mac = Hmac::<Sha256>::new_from_slice(call.text(1)?.as_bytes());
    let mac = mac.map_err(|_| Fault::Invalid("the key cannot be used"))?;
    in_hex(&mac.chain_update(call.text(0)?).finalize().into_bytes())
}
