//! Updates of a typed value under an encoded key, which the blocking and the asynchronous handle share.

use sealstone_platform::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::value;
use crate::Keyspace;

/// Returns the new value. If the old one does not decode, it stays.
pub(in crate::api) fn update<V: Serialize + DeserializeOwned>(
    keyspace: &Keyspace,
    key: &[u8],
    change: impl FnOnce(Option<V>) -> Option<V>,
) -> Result<Option<V>> {
    let mut new = None;
    keyspace.try_update(key, |stored| {
        new = change(value::decode_found(stored)?);
        new.as_ref().map(value::encode).transpose()
    })?;
    Ok(new)
}

pub(in crate::api) fn take<V: Serialize + DeserializeOwned>(
    keyspace: &Keyspace,
    key: &[u8],
) -> Result<Option<V>> {
    let mut taken = None;
    update(keyspace, key, |old| {
        taken = old;
        None
    })?;
    Ok(taken)
}
