//! Encodes keys, prefixes and ranges, and refuses those whose bytes would stand for another key.
//!
//! A key's bytes do not record its types. So the writer lists the scalars that it wrote, the reader
//! lists those that the key type asks for, and the two lists are compared.

use std::any::type_name;
use std::ops::{Bound, RangeBounds};

use sealstone_platform::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::KeyError;
use super::format::Scalar;
use super::{reader, writer};
use crate::api::typed::error::undecodable;

type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

/// Encodes a key to look up or delete. `Q` is `K` or a borrowed form of it.
pub fn encode<K: Serialize + DeserializeOwned, Q: Serialize + ?Sized>(key: &Q) -> Result<Vec<u8>> {
    let (bytes, _) = encode_and_read_back::<K, Q>(key).map_err(invalid_key::<K>)?;
    Ok(bytes)
}

/// Like [`encode`], where the compiler has not checked that `Q` is a form of `K`.
pub fn encode_borrowed<K: Serialize + DeserializeOwned, Q: Serialize + ?Sized>(
    key: &Q,
) -> Result<Vec<u8>> {
    let (bytes, _) = encode_and_read_back::<K, Q>(key).map_err(|_| {
        let message = format!(
            "a {} cannot stand for a {}; give all the key's fields in their own types or borrowed, \
             and an integer literal its suffix",
            type_name::<Q>(),
            type_name::<K>()
        );
        Error::new(ErrorKind::InvalidInput, message)
    })?;
    Ok(bytes)
}

/// Encodes a key to store. It also checks that a scan will give the same key back.
pub fn encode_to_store<K: Serialize + DeserializeOwned, Q: Serialize + ?Sized>(
    key: &Q,
) -> Result<Vec<u8>> {
    let (bytes, read_back) = encode_and_read_back::<K, Q>(key).map_err(invalid_key::<K>)?;
    let rewritten = writer::write(&read_back).map_err(invalid_key::<K>)?.bytes;

    // A hash set comes back in another order, so the same bytes in any order will do.
    if rewritten == bytes || sorted(&rewritten) == sorted(&bytes) {
        return Ok(bytes);
    }
    Err(invalid_key::<K>(KeyError("it would be read back as another key")))
}

/// Encodes the first `fields` of a `K`, and checks that they have the types that `K` begins with.
pub fn encode_prefix<K: DeserializeOwned, P: Serialize + ?Sized>(fields: &P) -> Result<Vec<u8>> {
    let given = writer::write(fields).map_err(invalid_key::<P>)?;

    // The read normally fails: where the prefix ends, or at a value that no key has.
    let read = reader::read_start::<K>(&given.bytes);
    let is_too_long = read.key.is_ok() && given.scalars.len() > read.scalars.len();
    let mut pairs = given.scalars.iter().zip(&read.scalars);
    let types_match = pairs.all(|(given, expected)| can_stand_for(*given, *expected));
    if types_match && !is_too_long {
        return Ok(given.bytes);
    }

    let message = format!(
        "a {} is no prefix of a {}; give the key's first fields in their own types, and an \
         integer literal its suffix",
        type_name::<P>(),
        type_name::<K>()
    );
    Err(Error::new(ErrorKind::InvalidInput, message))
}

pub fn encode_range<K: Serialize>(range: impl RangeBounds<K>) -> Result<Bounds> {
    let encode = |bound: Bound<&K>| match bound {
        Bound::Included(key) => encode_bound(key).map(Bound::Included),
        Bound::Excluded(key) => encode_bound(key).map(Bound::Excluded),
        Bound::Unbounded => Ok(Bound::Unbounded),
    };
    Ok((encode(range.start_bound())?, encode(range.end_bound())?))
}

/// Encodes one end of a range. It is a `K` itself and is not stored, so it is not read back.
pub fn encode_bound<K: Serialize>(key: &K) -> Result<Vec<u8>> {
    let encoded = writer::write(key).map_err(invalid_key::<K>)?;
    Ok(encoded.bytes)
}

pub fn decode<K: DeserializeOwned>(bytes: &[u8]) -> Result<K> {
    reader::read(bytes).map_err(|_| undecodable::<K>("key"))
}

/// Encodes `key`, reads the bytes as a `K`, and checks that both sides saw the same types.
fn encode_and_read_back<K: Serialize + DeserializeOwned, Q: Serialize + ?Sized>(
    key: &Q,
) -> Result<(Vec<u8>, K), KeyError> {
    let written = writer::write(key)?;
    let read = reader::read_start::<K>(&written.bytes);
    let read_back = read.key?;
    if written.scalars == read.scalars {
        return Ok((written.bytes, read_back));
    }

    // A type may read its own bytes as other scalars than it writes. Then it is enough that `K`
    // writes the same scalars as `Q` did, and reads all of the bytes.
    let writes_alike = written.scalars == writer::write(&read_back)?.scalars;
    if writes_alike && reader::read::<K>(&written.bytes).is_ok() {
        return Ok((written.bytes, read_back));
    }
    Err(KeyError(
        "the form given is encoded otherwise than the key itself, as a slice is for an array",
    ))
}

/// In a prefix, a number may replace what is documented to be encoded as that number. For
/// instance, a `u32` selects one variant of an enum.
fn can_stand_for(given: Scalar, expected: Scalar) -> bool {
    match (given, expected) {
        (Scalar::Unsigned { bytes: 4 }, Scalar::Variant | Scalar::Char) => true,
        (Scalar::Unsigned { bytes: 1 } | Scalar::Bool, Scalar::Marker | Scalar::Bool) => true,
        _ => given == expected,
    }
}

fn sorted(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes.sort_unstable();
    bytes
}

fn invalid_key<K: ?Sized>(cause: KeyError) -> Error {
    let message = format!("a {} cannot be a key: {cause}; use a simpler type", type_name::<K>());
    Error::new(ErrorKind::InvalidInput, message)
}
