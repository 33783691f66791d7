//! What Sealstone's engine and its volume share: key slots, heartbeats, the anchor's protocol, and the
//! encodings beneath them. Use it through the crate `sealstone`; only what that exports is API.

#![forbid(unsafe_code)]
#![allow(missing_docs)]

pub mod codec;
pub mod freshness;
pub mod keys;
#[cfg(unix)]
pub mod local;
pub mod sequence;
