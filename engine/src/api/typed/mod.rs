//! Typed keyspaces, whose keys and values are serde types.
//!
//! [`keyspace`] and [`iter`] are the public handles. [`key`] encodes keys so that their bytes keep
//! their order, and [`value`] encodes values as CBOR. No error message quotes a key or a value.

mod borrowed;
mod error;
mod expiry;
#[cfg(feature = "fuzzing")]
mod fuzzing;
mod iter;
pub(super) mod key;
mod keyspace;
mod scans;
pub(super) mod update;
pub(super) mod value;

#[cfg(feature = "fuzzing")]
pub(crate) use fuzzing::fuzz;
pub use iter::{TypedIter, TypedKeys};
pub use keyspace::TypedKeyspace;
