//! What the change feed should yield, and a consumer that checks it.

mod consumer;
mod filter;
mod log;

pub use self::consumer::Consumer;
pub use self::log::{Change, FeedLog, FeedRead, changes_of, changes_yielded};
