//! What the manifest records of a table.

use sealstone_crypto::MAX_SEALED_BYTES;
use sealstone_proof::format::Roots;

use super::values::ValueReference;
use crate::keys::{FileKey, FormatVersion, HEADER_BYTES, StoreId};
use crate::options::Layout;
use crate::storage::{FileId, FileKind};
use crate::types::codec::{Decoder, Parsed, Sink, ensure};
use crate::types::deadlines::Deadlines;
use crate::types::entry_kind::EntryKind;
use crate::types::sequence::Sequence;
use crate::types::span::Span;
use crate::types::timestamp::Timestamp;

/// The error for an entry or tombstone that is newer than [`Counts::newest`]. Without that check,
/// whoever has learnt one table's key could override commits that were made after the table was
/// written.
pub(super) const TOO_NEW: &str = "it holds a later commit than the manifest records";

/// The most value files that one table points into. A pointer names its file in 16 bits.
pub(super) const MAX_VALUE_REFERENCES: usize = 1 << 16;

#[derive(Clone)]
pub(crate) struct TableMeta {
    pub key: FileKey,
    pub layout: Layout,
    /// The sequence of a bulk load's entries, which is not known yet when they are sealed. It is 0
    /// in any other table.
    pub loaded_at: Sequence,
    pub file_bytes: u64,
    /// The root runs from here to the end of the file.
    pub root_offset: u64,
    /// Covers every key and range tombstone.
    pub span: Span,
    pub counts: Counts,
    /// The roots of the table's Merkle trees, if its layout has them.
    pub roots: Option<Box<Roots>>,
    /// No value in the table itself is larger, before compression. Format 1 does not record this, and
    /// gives `u64::MAX`.
    pub largest_value_bytes: u64,
    /// The value files that its pointers name, by their index in this list. Format 1 has none.
    pub value_references: Box<[ValueReference]>,
    /// When its entries expire, if any does. Format 1 has no deadlines.
    pub deadlines: Option<Deadlines>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counts {
    pub entries: u64,
    pub deletes: u64,
    /// Entries that follow a newer version of their key.
    pub old_versions: u64,
    pub range_tombstones: u64,
    /// The size of the last level's tables that the range tombstones covered whole when this table
    /// was written. It estimates what compacting this table will free.
    pub covered_bytes: u64,
    /// The newest sequence of any entry or range tombstone.
    pub newest: Sequence,
}

impl Counts {
    #[inline]
    pub(super) fn add_entry(&mut self, sequence: Sequence, kind: EntryKind) {
        self.entries += 1;
        self.newest = self.newest.max(sequence);
        match kind {
            EntryKind::Put(..) => {}
            EntryKind::Delete => self.deletes += 1,
        }
    }

    pub(super) fn add_range_tombstone(&mut self, sequence: Sequence) {
        self.range_tombstones += 1;
        self.newest = self.newest.max(sequence);
    }

    fn encode(&self, out: &mut impl Sink) {
        out.put_varint(self.entries);
        out.put_varint(self.deletes);
        out.put_varint(self.old_versions);
        out.put_varint(self.range_tombstones);
        out.put_varint(self.covered_bytes);
        out.put_varint(self.newest.0);
    }

    fn decode(input: &mut Decoder) -> Parsed<Self> {
        Ok(Self {
            entries: input.varint()?,
            deletes: input.varint()?,
            old_versions: input.varint()?,
            range_tombstones: input.varint()?,
            covered_bytes: input.varint()?,
            newest: Sequence::decode(input)?,
        })
    }
}

impl TableMeta {
    pub fn id(&self) -> FileId {
        self.key.name().id
    }

    pub(super) fn format(&self) -> FormatVersion {
        self.key.header.format
    }

    /// The size of the table and of the separated values that it points to. Levels are measured by
    /// this, so that separating values does not keep their garbage from being found.
    pub fn data_bytes(&self) -> u64 {
        self.file_bytes + self.value_references.iter().map(|reference| reference.bytes).sum::<u64>()
    }

    /// Whether rewriting the table into the last level could make it smaller.
    pub fn has_garbage(&self) -> bool {
        let Counts { deletes, old_versions, range_tombstones, .. } = self.counts;
        deletes > 0 || old_versions > 0 || range_tombstones > 0
    }

    pub fn has_expired_entries(&self, time: Timestamp) -> bool {
        self.deadlines.is_some_and(|deadlines| deadlines.earliest <= time)
    }

    /// When its expired entries are worth a rewrite of the table.
    pub fn purge_time(&self) -> Timestamp {
        self.deadlines.map_or(Timestamp::NEVER, Deadlines::purge_time)
    }

    pub fn encode(&self, out: &mut impl Sink, store_format: FormatVersion) {
        self.key.encode(out, store_format);
        self.layout.encode(out);
        self.span.encode(out);
        out.put_varint(self.file_bytes);
        out.put_varint(self.root_offset);
        out.put_varint(self.loaded_at.0);
        self.counts.encode(out);
        if let Some(roots) = &self.roots {
            let mut encoded = Vec::new();
            roots.encode(&mut encoded);
            out.put(&encoded);
        }
        if self.format() >= FormatVersion::V2 {
            out.put_varint(self.largest_value_bytes);
            out.put_varint(self.value_references.len() as u64);
            self.value_references.iter().for_each(|reference| reference.encode(out));
            Deadlines::encode(self.deadlines, out);
        }
    }

    pub fn decode(
        input: &mut Decoder,
        store: StoreId,
        store_format: FormatVersion,
    ) -> Parsed<Self> {
        let key = FileKey::decode(input, store, store_format, FileKind::Table)?;
        let layout = Layout::decode(input)?;
        let span = Span::decode(input)?;

        let file_bytes = input.varint()?;
        let root_offset = input.varint()?;
        let fits = (HEADER_BYTES as u64..file_bytes).contains(&root_offset);
        ensure(fits && file_bytes <= MAX_SEALED_BYTES, "a table's size is out of range")?;

        let loaded_at = Sequence::decode(input)?;
        let counts = Counts::decode(input)?;
        let roots =
            if layout.proofs { Some(Box::new(input.proof_field(Roots::decode)?)) } else { None };

        let mut largest_value_bytes = u64::MAX;
        let mut references = Vec::new();
        let mut deadlines = None;
        if key.header.format >= FormatVersion::V2 {
            largest_value_bytes = input.varint()?;
            references = input.list(ValueReference::decode)?;
            deadlines = Deadlines::decode(input)?;
        }
        ensure(references.len() <= MAX_VALUE_REFERENCES, "a table has too many value files")?;
        let value_references = references.into();
        Ok(Self {
            key,
            layout,
            loaded_at,
            file_bytes,
            root_offset,
            span,
            counts,
            roots,
            largest_value_bytes,
            value_references,
            deadlines,
        })
    }
}
