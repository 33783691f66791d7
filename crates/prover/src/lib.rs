//! Builds Merkle trees, digests and proofs, for Sealstone's engine and its notary. It is no part of
//! their API.

#![forbid(unsafe_code)]
#![allow(missing_docs)]

mod ladder;
mod memory_tree;
mod secrets;
mod witness;

pub use ladder::{Accumulator, Ladder, reveal_ladder};
pub use memory_tree::MemoryTree;
pub use sealstone_proof::format;
pub use secrets::{Salts, Signer};
pub use witness::{Opening, Proof, Tree, Witness, prove};
