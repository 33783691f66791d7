//! The vocabulary that every other module shares.

pub(crate) mod breaker;

pub(crate) mod cursor;
pub(crate) mod fences;
pub(crate) mod keyspace;
pub(crate) mod leaves;
pub(crate) mod limits;
pub(crate) mod lock;
pub(crate) mod operation;

pub(crate) mod span;
pub(crate) mod tombstones;
pub(crate) mod turns;

pub(crate) use sealstone_trust::{codec, sequence};
