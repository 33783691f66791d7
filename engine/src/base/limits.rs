use sealstone_platform::{Error, ErrorKind, Result};

/// The longest key, in bytes.
pub const MAX_KEY_BYTES: usize = 65_535;
/// The longest value, in bytes.
pub const MAX_VALUE_BYTES: usize = 256 << 20;
/// The largest batch: its keys and values, plus 16 bytes for each operation or requirement.
pub const MAX_BATCH_BYTES: usize = 1 << 30;

/// The most keyspaces that a store can have.
pub const MAX_KEYSPACES: usize = 4096;
/// The longest name of a keyspace, in bytes.
pub const MAX_KEYSPACE_NAME_BYTES: usize = 255;

/// The largest block size that can be configured.
pub(crate) const MAX_BLOCK_BYTES: usize = 1 << 20;
pub(crate) const BATCH_OVERHEAD_BYTES: usize = 16;
/// An exclusive bound may be a key followed by a zero byte.
pub(crate) const MAX_BOUND_BYTES: usize = MAX_KEY_BYTES + 1;

#[inline]
pub(crate) fn check_key(key: &[u8]) -> Result<()> {
    check("key", key.len(), MAX_KEY_BYTES, "shorten or hash it")
}

#[inline]
pub(crate) fn check_value(value: &[u8]) -> Result<()> {
    check("value", value.len(), MAX_VALUE_BYTES, "split it over several keys")
}

pub(crate) fn check_batch(bytes: usize) -> Result<()> {
    check("batch", bytes, MAX_BATCH_BYTES, "commit it in parts")
}

pub(crate) fn check_keyspace_name(name: &str) -> Result<()> {
    if name.is_empty() {
        return Err(Error::new(ErrorKind::InvalidInput, "a keyspace's name is empty; give it one"));
    }
    check("keyspace name", name.len(), MAX_KEYSPACE_NAME_BYTES, "shorten it")
}

#[inline]
fn check(what: &str, bytes: usize, limit: usize, advice: &str) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    let message = format!("a {what} of {bytes} bytes is over the limit of {limit}; {advice}");
    Err(Error::new(ErrorKind::InvalidInput, message))
}
