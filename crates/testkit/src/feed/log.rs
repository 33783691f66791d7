//! The commits that were made, in the form in which the feed must yield them.

use std::collections::VecDeque;
use std::fmt;

use sealstone::{Bytes, ChangeCursor, ChangeKind, Db, Result};

use crate::model::{Effect, Effects, end_key, first_key, prefix_end, successor};

/// The feed cuts the bounds of a load to this length.
const MAX_LOAD_BOUND_BYTES: usize = 256;

/// Like [`sealstone::Change`], but it can be built, and it prints its keys and values.
#[derive(Clone, PartialEq)]
pub struct Change {
    /// The keyspace's name.
    pub keyspace: String,
    /// What it does there.
    pub kind: ChangeKind,
}

/// Commits in order, none of which is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FeedLog(pub VecDeque<Vec<Change>>);

/// What a feed has yielded, up to its last commit or to an error.
pub struct FeedRead {
    /// The commits.
    pub log: FeedLog,
    /// The sequence of the last of them, or else of the cursor.
    pub last_sequence: u64,
    /// How it ended.
    pub outcome: Result<()>,
}

impl FeedLog {
    /// Adds a commit, unless it is empty.
    pub fn push(&mut self, changes: Vec<Change>) {
        for change in changes.iter().filter(|change| change.kind == ChangeKind::EraseKeyspace) {
            self.conceal(&change.keyspace);
        }
        if !changes.is_empty() {
            self.0.push_back(changes);
        }
    }

    /// Makes the writes so far to `keyspace` unreadable, as the loss of its secret does.
    pub fn conceal(&mut self, keyspace: &str) {
        use ChangeKind::{Delete, DeleteRange, Put};
        for change in self.0.iter_mut().flatten().filter(|change| change.keyspace == keyspace) {
            if matches!(change.kind, Put { .. } | Delete { .. } | DeleteRange { .. }) {
                change.kind = ChangeKind::Unreadable;
            }
        }
    }
}

impl FeedRead {
    /// Reads every commit after `cursor`.
    pub fn after(db: &Db, cursor: &ChangeCursor) -> Self {
        let mut read =
            Self { log: FeedLog::default(), last_sequence: cursor.sequence(), outcome: Ok(()) };
        read.outcome = read.read_all(db, cursor);
        read
    }

    /// Panics unless it has all of `expected`, or a prefix of that and an error. Returns the error.
    #[track_caller]
    pub fn check(self, expected: &FeedLog) -> Result<()> {
        for (index, commit) in self.log.0.iter().enumerate() {
            assert_eq!(Some(commit), expected.0.get(index), "commit {index} of the feed is wrong");
        }
        self.outcome?;
        assert_eq!(self.log.0.len(), expected.0.len(), "the feed has ended early");
        Ok(())
    }

    fn read_all(&mut self, db: &Db, cursor: &ChangeCursor) -> Result<()> {
        let mut feed = db.changes(cursor)?;
        while let Some(commit) = feed.next_ready()? {
            assert!(commit.sequence() > self.last_sequence, "the feed has gone back");
            self.last_sequence = commit.sequence();
            self.log.0.push_back(changes_yielded(&commit));
        }
        Ok(())
    }
}

/// The changes of a commit that a feed has yielded.
pub fn changes_yielded(commit: &sealstone::Commit) -> Vec<Change> {
    let convert = |change: &sealstone::Change| Change {
        keyspace: change.keyspace.to_string(),
        kind: change.kind.clone(),
    };
    commit.changes().iter().map(convert).collect()
}

/// The changes that the feed must yield for a commit.
pub fn changes_of(effects: &Effects) -> Vec<Change> {
    let change = |name: &str, kind| Change { keyspace: name.into(), kind };
    if let Some(options) = effects.loaded_into
        && let Some((name, Effect::Put { key: first, .. })) = effects.list.first()
        && let Some((_, Effect::Put { key: last, .. })) = effects.list.last()
    {
        // An erasable keyspace's keys are nowhere but under its secret, not even as bounds.
        let anywhere = ChangeKind::Load { start: Bytes::new(), end: None };
        let kind = if options.erasable { anywhere } else { load_between(first, last) };
        return vec![change(name, kind)];
    }
    effects.list.iter().map(|(name, effect)| change(name, kind_of(effect))).collect()
}

fn kind_of(effect: &Effect) -> ChangeKind {
    match effect.clone() {
        Effect::Put { key, value, deadline } => {
            ChangeKind::Put { key: key.into(), value: value.into(), deadline }
        }
        Effect::Delete(key) => ChangeKind::Delete { key: key.into() },
        Effect::DeleteRange(bounds) => ChangeKind::DeleteRange {
            start: first_key(&bounds).into(),
            end: end_key(&bounds).map(Bytes::from),
        },
        Effect::Create(_) => ChangeKind::CreateKeyspace,
        Effect::SetOptions(_) => ChangeKind::SetKeyspaceOptions,
        Effect::Drop => ChangeKind::DropKeyspace,
        Effect::Erase => ChangeKind::EraseKeyspace,
    }
}

fn load_between(first: &[u8], last: &[u8]) -> ChangeKind {
    let start = first.get(..MAX_LOAD_BOUND_BYTES).unwrap_or(first);
    let end = match last.get(..MAX_LOAD_BOUND_BYTES) {
        Some(prefix) => prefix_end(prefix),
        None => Some(successor(last).into()),
    };
    ChangeKind::Load { start: Bytes::copy_from_slice(start), end }
}

impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {:?}", self.keyspace, self.kind)?;
        match &self.kind {
            ChangeKind::Put { key, value, deadline } => {
                write!(f, " {key:?} {value:?} {deadline:?}")
            }
            ChangeKind::Delete { key } => write!(f, " {key:?}"),
            ChangeKind::DeleteRange { start, end } | ChangeKind::Load { start, end } => {
                write!(f, " {start:?}..{end:?}")
            }
            _ => Ok(()),
        }
    }
}
