//! The changes that a manifest's edits consist of, and their encoding.

use std::sync::Arc;

use sealstone_crypto::SecretKey;
use sealstone_platform::DataKeyId;
use sealstone_trust::freshness::{Anchoring, Epoch};

use super::feed::Event;
use super::keyspace::KeyspaceMeta;
use super::position::Position;
use super::sealed_file::SealedFile;
use crate::keys::{BackupKey, ExternalKey, FileKey, FormatVersion, StoreId};
use crate::storage::{FileId, FileKind, FileName};
use crate::table::{TableMeta, ValueFileMeta};
use crate::types::codec::{Decoder, Malformed, Parsed, Sink};
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;
use crate::wal::ChangeLog;

// The tags that begin each change in a record.
const BEGIN_EPOCH: u8 = 1;
const FLUSHED: u8 = 2;
const ADD_WAL: u8 = 3;
const REMOVE_WAL: u8 = 4;
const ADD_TABLE: u8 = 5;
const REMOVE_TABLE: u8 = 6;
const SET_KEYSPACE: u8 = 7;
const REMOVE_KEYSPACE: u8 = 8;
const ENROL: u8 = 9;
const KEY_SOURCE: u8 = 10;
const RETIRING: u8 = 11;
const RETIRED: u8 = 12;
const FORMER_KEY: u8 = 13;
const SIGNING_SALT: u8 = 14;
// From format 2 on.
const COMMITTED: u8 = 15;
const ADD_VALUE_FILE: u8 = 16;
const REMOVE_VALUE_FILE: u8 = 17;
const TIME: u8 = 18;
const ADD_SEALED_FILE: u8 = 19;
const RETAIN_CHANGES: u8 = 20;
const FEED_START: u8 = 21;
const ADD_CHANGE_LOG: u8 = 22;
const ADD_EVENT: u8 = 23;
const TIME_RESETS: u8 = 24;

/// One part of an edit. An edit, which RocksDB calls a version edit, is one record and applies as a
/// whole.
#[derive(Clone)]
pub(crate) enum ManifestChange {
    BeginEpoch(Epoch),
    /// Every commit up to this one is in a table.
    Flushed(Sequence),
    /// The edit is the commit of this sequence, which the WALs skip.
    Committed {
        sequence: Sequence,
        /// The keyspace that the edit drops. The WALs may still hold earlier writes to it.
        dropped: Option<KeyspaceId>,
    },
    AddWal(FileKey),
    RemoveWal(FileId),
    AddTable(Position, Arc<TableMeta>),
    RemoveTable(FileId),
    /// It comes before the first table that points into the file.
    AddValueFile(KeyspaceId, Arc<ValueFileMeta>),
    /// It comes with the removal of the last table that points into the file.
    RemoveValueFile(FileId),
    /// Creates a keyspace, or changes its options.
    SetKeyspace(Arc<KeyspaceMeta>),
    /// Drops a keyspace together with its tables and value files.
    RemoveKeyspace(KeyspaceId),
    /// Ties the store to an anchor.
    Enrol(Anchoring),
    /// Ties the store to the data key source that has this probe key. The key seals nothing.
    KeySource(ExternalKey),
    /// This key is due to be retired. Only a snapshot says so: in an edit, removing the key's file
    /// implies it.
    Retiring(DataKeyId),
    /// The data key source has destroyed this key.
    Retired(DataKeyId),
    /// Remembers the backup key of a store key that has been replaced.
    FormerBackupKey(BackupKey),
    /// Replaces the salt from which the key that signs digests is derived.
    SigningSalt([u8; 16]),
    /// The store's time has reached this.
    Time(Timestamp),
    /// It has been set back this often.
    TimeResets(u64),
    /// How `AddTable` and `AddValueFile` are written for an erasable keyspace.
    AddSealedFile(Arc<SealedFile>),
    /// Sets how many bytes the change feed retains.
    RetainChanges(u64),
    /// The feed no longer has the commits up to this one. That drops their logs and events.
    FeedStart(Sequence),
    /// Retains a WAL that this edit removes, or replaces the log that has the same commits.
    AddChangeLog(ChangeLog),
    AddEvent(Sequence, Event),
}

impl ManifestChange {
    /// The key of the file that this change makes live, if any.
    pub fn added_key(&self) -> Option<&FileKey> {
        match self {
            Self::AddWal(key) => Some(key),
            Self::AddTable(_, meta) => Some(&meta.key),
            Self::AddValueFile(_, meta) => Some(&meta.key),
            Self::AddSealedFile(file) => Some(&file.key),
            Self::AddChangeLog(log) => Some(&log.key),
            Self::BeginEpoch(_)
            | Self::RetainChanges(_)
            | Self::FeedStart(_)
            | Self::AddEvent(..)
            | Self::Committed { .. }
            | Self::RemoveValueFile(_)
            | Self::Flushed(_)
            | Self::RemoveWal(_)
            | Self::RemoveTable(_)
            | Self::SetKeyspace(_)
            | Self::RemoveKeyspace(_)
            | Self::Enrol(_)
            | Self::KeySource(_)
            | Self::Retiring(_)
            | Self::Retired(_)
            | Self::FormerBackupKey(_)
            | Self::Time(_)
            | Self::TimeResets(_)
            | Self::SigningSalt(_) => None,
        }
    }

    /// The name of the file that this change makes live, if any.
    pub fn added_file(&self) -> Option<FileName> {
        self.added_key().map(FileKey::name)
    }

    /// Whether this change can drop a live file.
    pub fn removes_files(&self) -> bool {
        match self {
            Self::RemoveWal(_)
            | Self::RemoveTable(_)
            | Self::RemoveValueFile(_)
            | Self::FeedStart(_)
            | Self::AddChangeLog(_)
            | Self::RemoveKeyspace(_) => true,
            Self::BeginEpoch(_)
            | Self::AddSealedFile(_)
            | Self::RetainChanges(_)
            | Self::AddEvent(..)
            | Self::Committed { .. }
            | Self::AddValueFile(..)
            | Self::Flushed(_)
            | Self::AddWal(_)
            | Self::AddTable(..)
            | Self::SetKeyspace(_)
            | Self::Enrol(_)
            | Self::KeySource(_)
            | Self::Retiring(_)
            | Self::Retired(_)
            | Self::FormerBackupKey(_)
            | Self::Time(_)
            | Self::TimeResets(_)
            | Self::SigningSalt(_) => false,
        }
    }

    /// `format` is the version of the manifest that the change goes into.
    pub(super) fn encode(&self, out: &mut impl Sink, format: FormatVersion) {
        match self {
            Self::BeginEpoch(epoch) => {
                out.put_byte(BEGIN_EPOCH);
                epoch.encode(out);
            }
            Self::Flushed(sequence) => {
                out.put_byte(FLUSHED);
                out.put_varint(sequence.0);
            }
            Self::AddWal(key) => {
                out.put_byte(ADD_WAL);
                key.encode(out, format);
            }
            Self::RemoveWal(id) => {
                out.put_byte(REMOVE_WAL);
                id.encode(out);
            }
            Self::AddTable(position, meta) => {
                out.put_byte(ADD_TABLE);
                position.encode(out);
                meta.encode(out, format);
            }
            Self::RemoveTable(id) => {
                out.put_byte(REMOVE_TABLE);
                id.encode(out);
            }
            Self::Committed { sequence, dropped } => {
                assert!(format >= FormatVersion::V2, "format 1 flushes before such a commit");
                out.put_byte(COMMITTED);
                out.put_varint(sequence.0);
                // The default keyspace is never dropped, so its id stands for none.
                dropped.unwrap_or(KeyspaceId::DEFAULT).encode(out);
            }
            Self::AddValueFile(keyspace, meta) => {
                out.put_byte(ADD_VALUE_FILE);
                keyspace.encode(out);
                meta.encode(out, format);
            }
            Self::RemoveValueFile(id) => {
                out.put_byte(REMOVE_VALUE_FILE);
                id.encode(out);
            }
            Self::SetKeyspace(meta) => {
                out.put_byte(SET_KEYSPACE);
                meta.encode(out, format);
            }
            Self::RemoveKeyspace(id) => {
                out.put_byte(REMOVE_KEYSPACE);
                id.encode(out);
            }
            Self::Enrol(anchoring) => {
                out.put_byte(ENROL);
                out.put(&anchoring.enrolment);
                out.put_varint(anchoring.anchored_epoch);
            }
            Self::KeySource(probe_key) => {
                out.put_byte(KEY_SOURCE);
                probe_key.encode(out);
            }
            Self::Retiring(id) => {
                out.put_byte(RETIRING);
                out.put(&id.0);
            }
            Self::Retired(id) => {
                out.put_byte(RETIRED);
                out.put(&id.0);
            }
            Self::SigningSalt(salt) => {
                out.put_byte(SIGNING_SALT);
                out.put(salt);
            }
            Self::Time(time) => {
                assert!(format >= FormatVersion::V2, "format 1 has no deadlines");
                out.put_byte(TIME);
                time.encode(out);
            }
            Self::TimeResets(count) => {
                out.put_byte(TIME_RESETS);
                out.put_varint(*count);
            }
            Self::AddSealedFile(file) => {
                out.put_byte(ADD_SEALED_FILE);
                file.encode(out, format);
            }
            Self::RetainChanges(bytes) => {
                assert!(format >= FormatVersion::V2, "format 1 has no change feed");
                out.put_byte(RETAIN_CHANGES);
                out.put_varint(*bytes);
            }
            Self::FeedStart(sequence) => {
                out.put_byte(FEED_START);
                out.put_varint(sequence.0);
            }
            Self::AddChangeLog(log) => {
                out.put_byte(ADD_CHANGE_LOG);
                log.encode(out, format);
            }
            Self::AddEvent(sequence, event) => {
                out.put_byte(ADD_EVENT);
                out.put_varint(sequence.0);
                event.encode(out);
            }
            Self::FormerBackupKey(key) => {
                out.put_byte(FORMER_KEY);
                out.put(key.0.expose());
            }
        }
    }

    /// `format` is the version of the manifest that the change comes from.
    pub(super) fn decode(
        input: &mut Decoder,
        store: StoreId,
        format: FormatVersion,
    ) -> Parsed<Self> {
        let has_format_2 = format >= FormatVersion::V2;
        Ok(match input.byte()? {
            BEGIN_EPOCH => Self::BeginEpoch(Epoch::decode(input)?),
            FLUSHED => Self::Flushed(Sequence::decode(input)?),
            ADD_WAL => Self::AddWal(FileKey::decode(input, store, format, FileKind::Wal)?),
            REMOVE_WAL => Self::RemoveWal(FileId::decode(input)?),
            ADD_TABLE => {
                let position = Position::decode(input)?;
                let meta = TableMeta::decode(input, store, format)?;
                Self::AddTable(position, Arc::new(meta))
            }
            REMOVE_TABLE => Self::RemoveTable(FileId::decode(input)?),
            COMMITTED if has_format_2 => Self::Committed {
                sequence: Sequence::decode(input)?,
                dropped: Some(KeyspaceId::decode(input)?).filter(|id| *id != KeyspaceId::DEFAULT),
            },
            ADD_VALUE_FILE if has_format_2 => {
                let keyspace = KeyspaceId::decode(input)?;
                let meta = ValueFileMeta::decode(input, store, format)?;
                Self::AddValueFile(keyspace, Arc::new(meta))
            }
            REMOVE_VALUE_FILE if has_format_2 => Self::RemoveValueFile(FileId::decode(input)?),
            TIME if has_format_2 => Self::Time(Timestamp::decode(input)?),
            TIME_RESETS if has_format_2 => Self::TimeResets(input.varint()?),
            ADD_SEALED_FILE if has_format_2 => {
                Self::AddSealedFile(Arc::new(SealedFile::decode(input, store, format)?))
            }
            RETAIN_CHANGES if has_format_2 => Self::RetainChanges(input.varint()?),
            FEED_START if has_format_2 => Self::FeedStart(Sequence::decode(input)?),
            ADD_CHANGE_LOG if has_format_2 => {
                Self::AddChangeLog(ChangeLog::decode(input, store, format)?)
            }
            ADD_EVENT if has_format_2 => {
                Self::AddEvent(Sequence::decode(input)?, Event::decode(input)?)
            }
            SET_KEYSPACE => Self::SetKeyspace(Arc::new(KeyspaceMeta::decode(input, format)?)),
            REMOVE_KEYSPACE => Self::RemoveKeyspace(KeyspaceId::decode(input)?),
            ENROL => Self::Enrol(Anchoring {
                enrolment: *input.array()?,
                anchored_epoch: input.varint()?,
            }),
            KEY_SOURCE => Self::KeySource(ExternalKey::decode(input)?),
            RETIRING => Self::Retiring(DataKeyId(*input.array()?)),
            RETIRED => Self::Retired(DataKeyId(*input.array()?)),
            SIGNING_SALT => Self::SigningSalt(*input.array()?),
            FORMER_KEY => Self::FormerBackupKey(BackupKey(SecretKey::from_bytes(input.array()?))),
            _ => return Err(Malformed("an edit is of no known kind")),
        })
    }
}
