//! Workloads that delete and overwrite much. The tests count work and bytes, never time.

mod dead_entries;
mod range_deletes;
mod space;
mod support;
