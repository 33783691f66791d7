//! The encoding of typed values: CBOR, with fields by name.
//!
//! [`checked`] is what the handles call. Serde and CBOR silently lose some values on the way back.
//! [`nulls`] detects one such case, and [`addresses`] repairs another.

mod addresses;
mod cbor;
mod checked;
mod nulls;

pub(in crate::api) use checked::{decode, decode_found, encode};
