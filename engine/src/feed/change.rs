//! What the change feed yields.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use super::cursor::{ChangeCursor, FeedPosition};

/// One commit, as the [change feed](crate::Changes) yields it.
#[derive(Clone)]
pub struct Commit {
    pub(crate) position: FeedPosition,
    pub(super) changes: Vec<Change>,
}

/// One step of a [`Commit`].
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// The name of the keyspace that it changes.
    pub keyspace: Arc<str>,
    /// What it does there.
    pub kind: ChangeKind,
}

/// What a [`Change`] does. An entry that expires, or that FIFO compaction drops, makes none.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChangeKind {
    /// A key got a value or another deadline. An update and an increment show as this too.
    Put {
        /// The key.
        key: Bytes,
        /// Its new value.
        value: Bytes,
        /// When it expires, if it does.
        deadline: Option<SystemTime>,
    },
    /// A key was deleted, whether or not it had a value.
    Delete {
        /// The key.
        key: Bytes,
    },
    /// A range of keys was deleted.
    DeleteRange {
        /// The first key of the range.
        start: Bytes,
        /// The first key after the range, if it has an end.
        end: Option<Bytes>,
    },
    /// A bulk load wrote keys in this range. Its entries are in no log, so read the range anew.
    Load {
        /// No key of the load is before this.
        start: Bytes,
        /// All its keys are before this, if it is there.
        end: Option<Bytes>,
    },
    /// The keyspace was created.
    CreateKeyspace,
    /// Its options were changed.
    SetKeyspaceOptions,
    /// It was dropped with all its entries.
    DropKeyspace,
    /// It was [erased](crate::Db::erase_keyspace).
    EraseKeyspace,
    /// The commit wrote something here, but the keyspace has been erased since.
    Unreadable,
}

impl Commit {
    /// Its changes, in order. There is at least one.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// Takes its changes.
    pub fn into_changes(self) -> Vec<Change> {
        self.changes
    }

    /// The sequence of its last operation, as [`Batch::commit_numbered`](crate::Batch::commit_numbered)
    /// returns it.
    pub fn sequence(&self) -> u64 {
        self.position.sequence.0
    }

    /// The position just after this commit. Store it together with the commit's effect, and each commit
    /// takes effect exactly once.
    pub fn cursor(&self) -> ChangeCursor {
        self.position.cursor()
    }
}

impl fmt::Debug for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Commit");
        fields.field("sequence", &self.sequence()).field("changes", &self.changes).finish()
    }
}

/// The keyspace's name is left out, since it is as secret as the data.
impl fmt::Debug for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Change").field("kind", &self.kind).finish_non_exhaustive()
    }
}

/// Keys and values are left out.
impl fmt::Debug for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Put { .. } => "Put",
            Self::Delete { .. } => "Delete",
            Self::DeleteRange { .. } => "DeleteRange",
            Self::Load { .. } => "Load",
            Self::CreateKeyspace => "CreateKeyspace",
            Self::SetKeyspaceOptions => "SetKeyspaceOptions",
            Self::DropKeyspace => "DropKeyspace",
            Self::EraseKeyspace => "EraseKeyspace",
            Self::Unreadable => "Unreadable",
        })
    }
}
