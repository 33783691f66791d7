//! The calls of an ordered map beyond gets, puts and scans, on every kind of handle.

#[cfg(unix)]
mod async_feed;
#[cfg(unix)]
mod async_handles;
#[cfg(unix)]
mod cached_gets;
mod cursors;
mod estimates;
mod keys_alone;
mod paging;
mod removals;
mod support;
mod typed;
