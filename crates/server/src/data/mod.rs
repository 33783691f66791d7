//! Redis's keys and types, laid out in ordered keyspaces. `docs/formats.md` has the bytes.
//!
//! A string is one entry. Any other key is a *collection*: a small [record](record) under the key, and an
//! entry for each member under the record's id. No id is used twice, so it also serves as the key's
//! version. Deleting, replacing or renaming a collection therefore takes a few writes, whatever its size.
//!
//! A record expires like any entry. The [sweep](expiry) deletes its members afterwards.
//!
//! The library and the command line can put a string under the key of a collection. The string then
//! hides the collection, and whatever deletes or replaces the key removes both.

mod collection;
mod dataset;
mod decoder;
mod events;
mod expiry;
mod key;
mod key_scan;
mod keys;
mod list;
mod members;
mod rank_index;
mod record;
mod sorted_set;
mod stream;
mod stream_group;
mod stream_history;
mod stream_id;
mod strings;

pub(crate) use collection::Collection;
pub(crate) use dataset::Dataset;
pub(crate) use events::{Event, EventClass, EventFilter};
pub(crate) use key::{DATABASE_COUNT, Key};
pub(crate) use keys::Object;
pub(crate) use list::{End, List};
pub(crate) use members::Member;
pub(crate) use record::Kind;
pub(crate) use sorted_set::{Scored, SortedSet};
pub(crate) use stream::{Stream, StreamEntry, Trim};
pub(crate) use stream_group::{Consumer, Delivery, Group};
pub(crate) use stream_id::StreamId;
