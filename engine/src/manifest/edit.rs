use std::sync::Arc;

use super::{Epoch, KeyspaceMeta, Position};
use crate::base::codec::{Decoder, Malformed, Parsed, Sink};
use crate::base::keyspace::KeyspaceId;
use crate::base::sequence::Sequence;
use crate::keyring::{FileKey, StoreId};
use crate::storage::{FileId, FileKind};
use crate::table::TableMeta;

const BEGIN_EPOCH: u8 = 1;
const FLUSHED: u8 = 2;
const ADD_WAL: u8 = 3;
const REMOVE_WAL: u8 = 4;
const ADD_TABLE: u8 = 5;
const REMOVE_TABLE: u8 = 6;
const SET_KEYSPACE: u8 = 7;
const REMOVE_KEYSPACE: u8 = 8;

/// One part of an edit. An edit is one record, and applies as a whole.
#[derive(Clone)]
pub(crate) enum Change {
    BeginEpoch(Epoch),
    /// Every commit up to this one is in a table.
    Flushed(Sequence),
    AddWal(FileKey),
    RemoveWal(FileId),
    AddTable(Position, Arc<TableMeta>),
    RemoveTable(FileId),
    /// Creates a keyspace, or changes its options.
    SetKeyspace(Arc<KeyspaceMeta>),
    /// Its tables go with it.
    RemoveKeyspace(KeyspaceId),
}

impl Change {
    pub(super) fn encode(&self, out: &mut impl Sink) {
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
                key.encode(out);
            }
            Self::RemoveWal(id) => {
                out.put_byte(REMOVE_WAL);
                id.encode(out);
            }
            Self::AddTable(position, meta) => {
                out.put_byte(ADD_TABLE);
                position.encode(out);
                meta.encode(out);
            }
            Self::RemoveTable(id) => {
                out.put_byte(REMOVE_TABLE);
                id.encode(out);
            }
            Self::SetKeyspace(meta) => {
                out.put_byte(SET_KEYSPACE);
                meta.encode(out);
            }
            Self::RemoveKeyspace(id) => {
                out.put_byte(REMOVE_KEYSPACE);
                id.encode(out);
            }
        }
    }

    pub(super) fn decode(input: &mut Decoder, store: StoreId) -> Parsed<Self> {
        Ok(match input.byte()? {
            BEGIN_EPOCH => Self::BeginEpoch(Epoch::decode(input)?),
            FLUSHED => Self::Flushed(Sequence::decode(input)?),
            ADD_WAL => Self::AddWal(FileKey::decode(input, store, FileKind::Wal)?),
            REMOVE_WAL => Self::RemoveWal(FileId::decode(input)?),
            ADD_TABLE => {
                Self::AddTable(Position::decode(input)?, Arc::new(TableMeta::decode(input, store)?))
            }
            REMOVE_TABLE => Self::RemoveTable(FileId::decode(input)?),
            SET_KEYSPACE => Self::SetKeyspace(Arc::new(KeyspaceMeta::decode(input)?)),
            REMOVE_KEYSPACE => Self::RemoveKeyspace(KeyspaceId::decode(input)?),
            _ => return Err(Malformed("an edit is of no known kind")),
        })
    }
}
