//! The change feed.

mod history;
mod reading;
mod support;
