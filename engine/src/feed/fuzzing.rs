//! Fuzzes the feed's reader, with a log whose record is sealed under a real key.

use std::collections::VecDeque;
use std::sync::Arc;

use sealstone_platform::Result;

use super::cursor::FeedPosition;
use super::filter::Filter;
use super::reader::{Bookmarks, FeedReader, FeedSource};
use crate::keys::FileKey;
use crate::manifest::fuzzing::state_with_erasable_keyspace;
use crate::manifest::{ManifestChange, ManifestState};
use crate::storage::Files;
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::wal::ChangeLog;

/// The log is said to hold the operations up to this one.
const LAST: Sequence = Sequence(8);

struct OneLog<'a> {
    files: &'a Files,
    state: ManifestState,
    log: ChangeLog,
    bookmarks: Bookmarks,
}

/// Whatever the log of `key` holds, each read must move on or fail, and the commits must be in order.
pub(crate) fn read_log(files: &Files, key: &FileKey) {
    let mut state = state_with_erasable_keyspace();
    let epoch = state.lineage.successor(Sequence::ZERO).unwrap();
    state.apply_edit(&[ManifestChange::BeginEpoch(epoch.clone())]);
    state.feed.retained_bytes = 1;
    let log = ChangeLog { key: key.clone(), first: Sequence(1), last: LAST, file_bytes: 0 };
    let source = OneLog { files, state, log, bookmarks: Bookmarks::default() };
    let _ = source.log.verify(files);

    let epoch = Arc::new(epoch);
    for (start, keys) in [(Sequence::ZERO, Span::ALL), (Sequence(2), Span::with_prefix(b"a"))] {
        let position =
            FeedPosition { store: key.header.store, epoch: epoch.clone(), sequence: start };
        let mut reader = FeedReader::new(position, Filter { keyspace_names: Vec::new(), keys });
        let mut commits = VecDeque::new();
        let mut reached = start;
        while reached < LAST && reader.read(&source, LAST, &mut commits).is_ok() {
            assert!(reader.position.sequence > reached);
            reached = reader.position.sequence;
        }
        assert!(commits.iter().is_sorted_by(|a, b| a.sequence() < b.sequence()));
        for commit in commits {
            assert!((start.0 + 1..=LAST.0).contains(&commit.sequence()));
            assert!(!commit.changes().is_empty());
        }
    }
}

impl FeedSource for OneLog<'_> {
    fn files(&self) -> &Files {
        self.files
    }

    fn bookmarks(&self) -> &Bookmarks {
        &self.bookmarks
    }

    fn read_feed<T>(&self, read: impl FnOnce(&ManifestState, &[ChangeLog]) -> T) -> Result<T> {
        Ok(read(&self.state, std::slice::from_ref(&self.log)))
    }
}
