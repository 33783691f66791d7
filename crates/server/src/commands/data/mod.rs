//! The commands that only read and write keys, with a file for each family.

pub(super) mod bits;
pub(super) mod expiry;
pub(super) mod hashes;
pub(super) mod keys;
pub(super) mod lcs;
pub(super) mod list_pops;
pub(super) mod lists;
mod multi_key;
mod random;
pub(super) mod ranges;
pub(super) mod scans;
pub(super) mod set_algebra;
pub(super) mod sets;
pub(super) mod sort;
pub(super) mod sorted_set_algebra;
pub(super) mod sorted_set_pops;
pub(super) mod sorted_set_ranges;
pub(super) mod sorted_sets;
mod stream_arguments;
pub(super) mod stream_claims;
pub(super) mod stream_groups;
pub(super) mod stream_info;
pub(super) mod stream_reads;
pub(super) mod streams;
pub(super) mod strings;
