//! Bounded caches: of verified objects in trusted memory, and of ciphertext in host memory.

mod blocks;
mod slots;

pub(crate) use blocks::{BlockCache, BlockId};
pub(crate) use slots::{Budget, Cached, Slots};
