//! An open store, as all its handles share it.
//!
//! The handles in `api` check their arguments and call this. Here the layers below are put together
//! into whole operations: opening and closing, key changes, changes of keyspaces, digests and copies.

mod close;
mod copies;
mod digest;
mod feed;
mod keys;
mod keyspaces;
mod load;
mod open;
mod read_only;
mod replica;
mod shared;
mod time;
#[cfg(feature = "volume")]
mod volume_keys;

pub(crate) use digest::SignedTrees;
pub(crate) use keys::RecoveryKeys;
pub(crate) use keyspaces::LockedKeyspace;
pub(crate) use load::LoadTables;
pub(crate) use replica::ReplicaState;
pub(crate) use shared::Store;
