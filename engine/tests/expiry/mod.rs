//! Entries that expire, and the time by which they do.

mod clocks;
mod entries;
mod space;
mod support;
