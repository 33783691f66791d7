//! The store's time, by which entries expire.
//!
//! A host that sets its clock back must not revive an expired entry. So no deadline is compared with a
//! clock. It is compared with the [`StoreTime`], which follows a clock ([`source`]) only upwards.
//!
//! # How far a time has come
//!
//! | Time | Meaning | Who uses it |
//! |---|---|---|
//! | Current | The highest reading so far, or what the store had recorded | Reads and commits |
//! | Relied on | The latest that has decided an answer, such as a deadline that a read found passed | It must be recorded soon |
//! | Recorded | In the WAL, with a commit | Recovery |
//! | Settled | Recorded by a commit that has the store's default durability, and is visible | Flushes and compactions, which drop only what has expired by then |
//!
//! Each commit records the current time. If there is no commit to carry a time that has been relied on,
//! the writer makes a *tick*: a commit that changes no key. A tick takes a sequence, which is what lets
//! heartbeats and the anchor cover it. A flush or a compaction records its own time in its manifest edit.
//!
//! A store that has never had a deadline reads no clock and records no time.
//!
//! # Holds
//!
//! A commit may rest on an entry being alive, as one that extends its deadline does. While that commit
//! waits for its sync, no reader may find the entry expired, or it would seem to come back. So the writer
//! puts a *hold* on the deadline, until the commit is visible. A reader whose clock has passed a hold
//! waits for that commit.

mod source;
mod store_time;

pub(crate) use store_time::{Moment, StoreTime};
