//! Checks a Sealstone store's answers with nothing but its public key: that they are genuine, the
//! latest as of a signed digest, and complete.
//!
//! ```
//! use sealstone_proof::{Error, Freshness, Verifier};
//!
//! /// `newest` is the highest sequence that this client has learnt of.
//! fn look_up(public_key: &str, newest: u64, proof: &[u8]) -> Result<Option<Vec<u8>>, Error> {
//!     let verifier = Verifier::new(public_key.parse()?, "default", Freshness::AtLeast(newest));
//!     verifier.digest(proof)?.get("ada", proof)
//! }
//! ```
//!
//! Time and memory are linear in the size of a proof, whoever made it.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod digest;
mod error;
#[doc(hidden)]
pub mod format;
mod key;
mod page;
mod tree;

pub use digest::{Digest, Freshness, Verifier};
pub use error::Error;
pub use key::PublicKey;
pub use page::{Entry, Page, pages};
