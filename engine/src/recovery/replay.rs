//! Reads the commits back from the WALs, and checks that each is in a WAL that may hold it.
//!
//! A key change flushes first, so the new epoch's manifest names no WAL whose key is in an earlier
//! manifest. Version 0.1.0 did not flush. After its rotations the manifest still names the old WALs,
//! to which the holder of a removed key can append. So no commit of the new epoch may come from one.
//!
//! Format 1 does not record which WAL is an epoch's first, so two checks take the place of that:
//!
//! - A WAL that holds a commit from before the epoch is an old one, and may hold no later commit.
//! - The epoch's first WAL is among those that the manifest's first record names. The host cannot forge
//!   its records, but can empty it. So if the epoch's commits begin in a WAL before an empty one of
//!   these, they may be forged. One rare crash of version 0.1.0 looks the same, so this is refused only
//!   if the store is checked against a heartbeat or an anchor.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use sealstone_platform::{Error, ErrorKind, Result};

use crate::manifest::ManifestState;
use crate::storage::{FileId, FileName, Files};
use crate::types::keyspace::KeyspaceId;
use crate::types::operation::Mutation;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;
use crate::wal::{self, ChangeLog, Content, Logged, OperationOpener};

/// How a replay ended.
pub(crate) struct Replayed {
    pub last_sequence: Sequence,
    pub torn_bytes: u64,
}

/// One pass over a manifest's WALs.
#[derive(Default)]
pub(crate) struct Replay {
    /// The latest time that a commit has recorded.
    pub time: Timestamp,
    /// The locked keyspaces whose operations were left out.
    pub unreadable: BTreeSet<KeyspaceId>,
    opener: OperationOpener,
    /// The WALs that hold a commit, with their sequences.
    written: BTreeMap<FileId, RangeInclusive<Sequence>>,
    /// The last WAL that holds a commit from before the current epoch.
    last_old: Option<FileId>,
    /// The first WAL that holds a commit of the current epoch.
    first_new: Option<FileName>,
}

impl Replay {
    /// Passes every mutation after the flushed ones to `apply`, in order. It leaves out those whose
    /// keyspace is locked, or has been dropped since.
    pub fn run(
        &mut self,
        files: &Files,
        state: &ManifestState,
        mut apply: impl FnMut(Sequence, Mutation) -> Result<()>,
    ) -> Result<Replayed> {
        let mut replayed = Replayed { last_sequence: state.flushed, torn_bytes: 0 };
        let mut torn_wal: Option<FileName> = None;
        for key in state.wals.values() {
            if let Some(torn) = torn_wal
                && wal::holds_record(files, key.name())?
            {
                let finding = "its end is damaged, though it was synced before the next WAL began";
                return Err(files.label(torn).tampered(finding));
            }

            let admit_and_apply = |logged: Logged| {
                let sequence = logged.sequence;
                match self.admit(files, state, key.name(), logged)? {
                    Some(mutation) => apply(sequence, mutation),
                    None => Ok(()),
                }
            };
            let skip = |last| state.unflushed_commits.skip_after(last);
            let torn_bytes =
                wal::replay(files, key, &mut replayed.last_sequence, skip, admit_and_apply)?;
            replayed.torn_bytes += torn_bytes;
            if torn_bytes > 0 {
                torn_wal.get_or_insert(key.name());
            }
        }

        Self::check_complete(files, state, replayed.last_sequence)?;
        Ok(replayed)
    }

    /// Fails if the WALs end at `last`, though the manifest shows that later commits were synced.
    pub fn check_complete(files: &Files, state: &ManifestState, last: Sequence) -> Result<()> {
        let synced = state.epoch_began_after().max(state.last_recorded_commit());
        match state.wals.values().next() {
            Some(oldest) if last < synced => {
                Err(files.label(oldest.name()).tampered("it lacks commits that were synced"))
            }
            _ => Ok(()),
        }
    }

    /// Checks an operation that was read from `wal`, and returns the mutation to apply, if there is one.
    /// Operations must be passed in order.
    pub fn admit<'a>(
        &'a mut self,
        files: &Files,
        state: &ManifestState,
        wal: FileName,
        Logged { sequence, time, content, .. }: Logged<'a>,
    ) -> Result<Option<Mutation<'a>>> {
        let keyspace = match &content {
            Content::Mutation(mutation) => mutation.keyspace,
            Content::Sealed(sealed) => sealed.keyspace,
            Content::Tick => KeyspaceId::DEFAULT,
        };
        let meta = state.keyspaces.get(&keyspace);
        if meta.is_none() && !state.unflushed_commits.drops_after(keyspace, sequence) {
            return Err(files.label(wal).tampered("it writes to an unknown keyspace"));
        }
        self.check_sequence(files, state, wal, sequence)?;
        self.time = self.time.max(time.unwrap_or_default());

        let Some(meta) = meta else { return Ok(None) };
        match (content, &meta.secret) {
            (Content::Tick, _) => Ok(None),
            (Content::Mutation(mutation), None) => Ok(Some(mutation)),
            (Content::Sealed(sealed), Some(secret)) => {
                let Some(key) = secret.key() else {
                    self.unreadable.insert(keyspace);
                    return Ok(None);
                };
                let opened = self.opener.open(sequence, &sealed, key);
                opened.map(Some).map_err(|fault| files.label(wal).malformed(fault))
            }
            (Content::Mutation(_), Some(_)) | (Content::Sealed(_), None) => {
                Err(files.label(wal).tampered("an operation is not sealed as its keyspace is"))
            }
        }
    }

    /// The last operation that has been admitted.
    pub fn last_sequence(&self) -> Sequence {
        self.written.values().map(|sequences| *sequences.end()).max().unwrap_or_default()
    }

    /// The WALs of `state` as far as they have been read, for the change feed.
    pub fn change_logs(&self, state: &ManifestState) -> Vec<ChangeLog> {
        let logs = self.written.iter().filter_map(|(id, sequences)| {
            let key = state.wals.get(id)?.clone();
            Some(ChangeLog {
                key,
                first: *sequences.start(),
                last: *sequences.end(),
                file_bytes: 0,
            })
        });
        logs.collect()
    }

    fn check_sequence(
        &mut self,
        files: &Files,
        state: &ManifestState,
        wal: FileName,
        sequence: Sequence,
    ) -> Result<()> {
        if state.unflushed_commits.contains(sequence) {
            return Err(files.label(wal).tampered("it repeats a commit that the manifest holds"));
        }
        if sequence <= state.epoch_began_after() {
            self.last_old = Some(wal.id);
        } else if self.last_old >= Some(wal.id) {
            return Err(files.label(wal).tampered("it goes on after the key change that ended it"));
        } else {
            self.first_new.get_or_insert(wal);
        }
        let sequences = self.written.entry(wal.id).or_insert(sequence..=sequence);
        *sequences = *sequences.start()..=sequence;
        Ok(())
    }

    /// Fails if a removed key could have written commits of the current epoch. Call this after the
    /// last operation, if the store is checked against a heartbeat or an anchor.
    pub fn check_origin(&self, files: &Files, state: &ManifestState) -> Result<()> {
        let Some(wal) = self.first_new else { return Ok(()) };
        let mut later = state.inherited_wals.iter().filter(|id| **id > wal.id);
        if later.all(|id| self.written.contains_key(id)) {
            return Ok(());
        }
        let message = format!(
            "a removed key could have forged the commits in {}; put the latest copy back. If this is \
             the latest copy, as Sealstone 0.1.0 left it in a crash, accept it as it is: open it once \
             without the heartbeat, or replace the anchor's record",
            files.label(wal)
        );
        Err(Error::new(ErrorKind::Rollback, message))
    }
}
