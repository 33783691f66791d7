//! The store as commands see it: a snapshot, under the writes that have not been committed yet.
//!
//! The server is its store's only writer, and runs one command at a time. So it needs none of the
//! engine's transactions, and no client ever meets a conflict. Commands write into a [`WriteSet`], which
//! all connections share, and which becomes one batch. A [`View`] has up to three layers:
//!
//! | Layer | Holds |
//! |---|---|
//! | Open | The writes of the commands that have run since the last commit began |
//! | Committing | The writes that another thread is committing |
//! | Snapshot | All that has been committed, at one time of the store. A cache of strings may stand before it |
//!
//! The view notes when a command has touched one of the first two, since its reply must then wait for
//! their commits. Nothing here knows Redis's types.
//!
//! A commit that has failed may still take effect later, as when the anchor comes back. A write that was made
//! without it could then undo a part of it. So the view is *in doubt* after a failure, and takes no writes until
//! the store has been synced.

mod keyspace;
mod merge;
mod snapshot;
mod span;
mod span_set;
mod string_cache;
#[cfg(test)]
mod tests;
mod value;
mod view;
mod write_set;

pub(crate) use keyspace::KeyspaceId;
pub(crate) use merge::merge;
pub(crate) use snapshot::Source;
pub(crate) use span::{Direction, Span};
pub(crate) use value::{LAST_DEADLINE, Millis, Value};
pub(crate) use view::{Fetch, View};
pub(crate) use write_set::WriteSet;
