//! The associated data with which each kind of unit is sealed. That of a value is its key.

pub(super) const KEY_BLOCK: &[u8] = b"key block";
pub(super) const PARTITION: &[u8] = b"partition";
pub(super) const ROOT: &[u8] = b"root";
pub(super) const TOMBSTONE_BLOCK: &[u8] = b"tombstone block";

// In a value file, a value is bound to its key by the key's hash inside the unit.
pub(super) const SEPARATED_VALUE: &[u8] = b"value";
pub(super) const VALUE_LENGTHS: &[u8] = b"value lengths";
