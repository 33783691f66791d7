//! The order of the engine's locks.
//!
//! A thread may wait for a lock only while every lock that it holds is further up this list. A
//! lock's type names its rank. One that names none is a [`LEAF`].
//!
//! The two `SingleFlight`s of the commit pipeline block like locks, and are not checked. Both come after
//! [`DELETION`] and before [`ANCHOR`], and the one for anchoring comes before the one for syncing.
//!
//! The test builds check the order at each call of `lock`, so that a violation fails a test even
//! where it would rarely deadlock. Other builds do not check: a user's storage or anchor may be built
//! on a second store, whose locks are then taken under this one's.

/// Held for the whole of a close.
pub(crate) const CLOSE: u8 = 0;
/// Held from reading the store key until it has been replaced.
pub(crate) const KEY_CHANGE: u8 = 1;
/// Held while a digest hashes the memtables.
pub(crate) const DIGEST: u8 = 2;
/// Held while a replica refreshes.
pub(crate) const REPLICA: u8 = 3;
/// The WAL, the memtables and the last sequence. Without background threads, its holder also flushes
/// and compacts, and so takes every lock below.
pub(crate) const WRITER: u8 = 4;
/// One transaction's reads and writes. An update's closure may use a transaction.
pub(crate) const TRANSACTION: u8 = 5;
/// Held while obsolete files are deleted and their data keys retired.
pub(crate) const DELETION: u8 = 6;
/// Which background jobs are running. It is released while a job runs.
pub(crate) const SCHEDULER: u8 = 7;
/// The WAL that has been prepared for the next switch.
pub(crate) const NEXT_WAL: u8 = 8;
/// The manifest, from an edit until the version that follows from it is installed.
pub(crate) const MANIFEST: u8 = 9;
/// Held during each call to the anchor.
pub(crate) const ANCHOR: u8 = 10;
/// The list of snapshots.
pub(crate) const SNAPSHOTS: u8 = 11;
/// Held while the current version is copied, changed and replaced.
pub(crate) const VERSION: u8 = 12;
/// No ranked lock is taken under a leaf. The few leaves that nest say so where they are declared.
pub(crate) const LEAF: u8 = 13;

/// Records, until it is dropped, that this thread holds a lock of this rank.
pub(super) struct Held<const RANK: u8>(());

const IS_CHECKED: bool = cfg!(all(debug_assertions, any(test, feature = "lock-order")));

thread_local! {
    /// How many locks of each rank this thread holds.
    static HELD: [std::cell::Cell<u16>; LEAF as usize + 1] =
        const { [const { std::cell::Cell::new(0) }; LEAF as usize + 1] };
}

impl<const RANK: u8> Held<RANK> {
    /// For a lock that this thread is about to wait for.
    #[inline]
    pub fn in_order() -> Self {
        // A second panic during unwinding would abort, and hide the first.
        if IS_CHECKED && RANK != LEAF && !std::thread::panicking() {
            let blocker =
                (RANK..=LEAF).find(|rank| HELD.with(|held| held[*rank as usize].get() > 0));
            if let Some(blocker) = blocker {
                panic!("a lock of rank {RANK} is taken under one of rank {blocker}");
            }
        }
        Self::in_any_order()
    }

    /// For a lock that was taken without waiting, which cannot deadlock.
    #[inline]
    pub fn in_any_order() -> Self {
        if IS_CHECKED {
            HELD.with(|held| held[RANK as usize].update(|count| count + 1));
        }
        Self(())
    }
}

impl<const RANK: u8> Drop for Held<RANK> {
    #[inline]
    fn drop(&mut self) {
        if IS_CHECKED {
            HELD.with(|held| held[RANK as usize].update(|count| count - 1));
        }
    }
}
