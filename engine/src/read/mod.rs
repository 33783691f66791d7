//! Range reads of one keyspace: the merge of its memtables and sorted runs.
//!
//! ```text
//! Scan                  skips deleted keys, and opens only the values that it yields
//!  └ MergingCursor      orders the entries of all sources by key, newest first
//!     └ SourceCursor    one for each memtable and sorted run of a ReadView
//!        ├ MemtableCursor
//!        └ RunCursor    one TableCursor after another
//! ```
//!
//! Flushes and compactions use the same [`MergingCursor`]. [`has_changed`] is the conflict check of
//! a transaction. A point read needs no merge, and is `KeyspaceVersion::get`.

mod changes;
mod dead_stretch;
mod estimate;
mod merge;
mod run_cursor;
mod scan;
mod source;
mod view;

pub(crate) use changes::has_changed;
pub use estimate::Estimate;
pub(crate) use merge::MergingCursor;
pub(crate) use scan::Scan;
pub(crate) use source::SourceCursor;
pub(crate) use view::{Overlay, ReadView};
