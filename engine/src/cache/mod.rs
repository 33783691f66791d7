//! The two kinds of bounded cache. `slots` keeps verified indexes and open files in trusted memory,
//! and `blocks` keeps sealed blocks in host memory.

mod blocks;
pub(crate) mod cache_only;
mod slots;

pub(crate) use blocks::{BlockCache, BlockId};
pub(crate) use slots::{CacheBudget, Cached, Slots};
