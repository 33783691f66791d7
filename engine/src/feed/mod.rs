//! The change feed: the commits after a cursor, read back from the logs.
//!
//! A writer does nothing for the feed but keep its WALs after their flush. The manifest names each with
//! its range of sequences, and also retains the commits that were made in it. A [`FeedReader`] asks the
//! manifest where the next sequence is, and reads on from there. So a sequence that is not where the
//! manifest says is tampering, and one that the manifest no longer has is `Lagged`. Neither can be a gap.
//!
//! A reader holds no file and no lock between its reads, so it holds nobody up however slow it is.

mod change;
mod cursor;
mod filter;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod reader;

pub use change::{Change, ChangeKind, Commit};
pub use cursor::ChangeCursor;
pub(crate) use cursor::FeedPosition;
pub(crate) use filter::Filter;
pub(crate) use reader::{Bookmarks, FeedReader, FeedSource, check_feed_is_on};
