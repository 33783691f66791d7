//! The encoding of typed keys, whose bytes sort as a derived `Ord` sorts the keys.
//!
//! [`format`](mod@format) defines it. [`writer`] and [`reader`] are its serde serializer and
//! deserializer. [`checked`] is what the handles call: it refuses a key whose bytes would stand for
//! another key.

mod checked;
mod error;
mod format;
mod reader;
mod writer;

#[cfg(feature = "fuzzing")]
pub(super) use checked::encode_bound;
pub(in crate::api) use checked::{
    decode, encode, encode_borrowed, encode_prefix, encode_range, encode_to_store,
};
