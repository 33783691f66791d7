//! Encodes and decodes values, and refuses to encode one that would not be read back whole.

use std::any::type_name;

use ciborium::Value;
use sealstone_platform::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cbor::{self, INDEFINITE_MAP, MAX_DEPTH, NULL};
use super::{addresses, nulls};
use crate::api::typed::error::undecodable;

pub fn encode<V: Serialize + DeserializeOwned>(value: &V) -> Result<Vec<u8>> {
    let Some(bytes) = cbor::write(value) else {
        return Err(invalid_value::<V>("does not encode; check its Serialize implementation"));
    };

    let Some(read_back) = read::<V>(&bytes) else {
        return Err(invalid_value::<V>(&format!(
            "could not be read back; nest it at most {MAX_DEPTH} deep, and check that what its \
             Serialize implementation writes is what Deserialize takes, above all under serde's \
             flatten, tag or untagged"
        )));
    };
    if bytes.contains(&NULL) && nulls::count_in_some(value) > nulls::count_in_some(&read_back) {
        return Err(invalid_value::<V>(
            "holds Some(None) or Some of another null, which would be read back as None; use an \
             enum for it",
        ));
    }
    if loses_fields(&bytes, &read_back) {
        return Err(invalid_value::<V>(
            "would be read back without some of its fields, since serde's flatten and untagged \
             cannot read a 128-bit number, or this address; store those as strings",
        ));
    }
    Ok(bytes)
}

pub fn decode<V: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<V> {
    read(bytes).ok_or_else(|| undecodable::<V>("value"))
}

/// Decodes what a lookup has found, if anything.
pub fn decode_found<V: Serialize + DeserializeOwned>(
    found: Option<impl AsRef<[u8]>>,
) -> Result<Option<V>> {
    found.map(|bytes| decode(bytes.as_ref())).transpose()
}

/// Decodes `bytes`. If that fails or may have lost fields, it tries again with addresses as text.
fn read<V: Serialize + DeserializeOwned>(bytes: &[u8]) -> Option<V> {
    let Some(value) = cbor::read(bytes) else { return addresses::read_as_text(bytes) };

    // A flattened `Option` becomes `None`, and gives no error, if its fields do not decode.
    let may_lack_fields =
        bytes.contains(&INDEFINITE_MAP) && rewrite_if_shorter(&value, bytes).is_some();
    if may_lack_fields && let Some(repaired) = addresses::read_as_text(bytes) {
        return Some(repaired);
    }
    Some(value)
}

/// Whether serde silently fell back to `None` or to a later variant when it made `read_back` from
/// `bytes`. A type may also leave fields unread on purpose, so only two known causes count: a
/// flattened field, and a network address.
fn loses_fields<V: Serialize + DeserializeOwned>(bytes: &[u8], read_back: &V) -> bool {
    let Some(rewritten) = rewrite_if_shorter(read_back, bytes) else { return false };
    let Some(before) = cbor::read::<Value>(bytes) else { return false };
    let Some(after) = cbor::read::<Value>(&rewritten) else { return false };

    // The marker byte may also occur inside data. A `Value` is written with all its lengths stated,
    // so its bytes differ from the original only if that really has a part of indefinite length.
    let is_flattened =
        bytes.contains(&INDEFINITE_MAP) && cbor::write(&before).as_deref() != Some(bytes);
    if is_flattened && count_fields(&after) < count_fields(&before) {
        return true;
    }
    addresses::read_as_text::<V>(bytes).is_some()
}

/// The encoding of `value`, if it is shorter than the bytes that `value` was read from.
fn rewrite_if_shorter(value: &impl Serialize, read_from: &[u8]) -> Option<Vec<u8>> {
    cbor::write(value).filter(|rewritten| rewritten.len() < read_from.len())
}

/// Counts the entries of all maps in `value`, at any depth.
fn count_fields(value: &Value) -> usize {
    match value {
        Value::Map(fields) => fields.iter().map(|(_, field)| 1 + count_fields(field)).sum(),
        Value::Array(items) => items.iter().map(count_fields).sum(),
        _ => 0,
    }
}

fn invalid_value<V>(finding: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("a {} {finding}", type_name::<V>()))
}
