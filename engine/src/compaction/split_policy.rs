//! Says where the output of a merge is cut into tables. A picker chooses it, and `output` applies
//! it.

use bytes::Bytes;

use crate::options::Options;

#[derive(Clone)]
pub(crate) struct SplitPolicy {
    /// The target size of an output table.
    pub table_bytes: u64,
    /// The first keys of the tables below the output level (RocksDB's "grandparents"), ascending.
    /// If outputs end at these keys, later compactions need not rewrite one of those tables twice.
    pub boundaries: Vec<Bytes>,
}

impl SplitPolicy {
    /// Writes a single table, unless its root would outgrow the budget of trusted memory.
    pub const NONE: Self = Self::by_size(u64::MAX);

    /// Keeps a rewritten table of `file_bytes` whole, unless it takes in values that were separated.
    pub fn for_rewrite(file_bytes: u64, options: &Options) -> Self {
        Self::by_size(options.table_bytes().max(2 * file_bytes))
    }

    pub const fn by_size(table_bytes: u64) -> Self {
        Self { table_bytes, boundaries: Vec::new() }
    }
}
