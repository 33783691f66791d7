//! Builds versions from made-up table records, and writes plans as text. No table has a file.
//!
//! Keys are single letters. `table("a-f", 500)` is a table of 500 bytes with the keys from `a` to
//! `f` inclusive, and each 100 bytes are one entry. A plan reads like this:
//!
//! ```text
//! merge L0[c-d] L0[a-f] L6[a-b c-m] into L6, bottommost
//! ```
//!
//! Each pair of brackets holds the tables taken from one run, and the newest run comes first.
//!
//! The write buffer is 1,000 bytes, so level 0's target is 4,000. The target size of a table is
//! 1,600 bytes, so a table below 100 bytes is small.

use std::sync::Arc;

use bytes::Bytes;
use sealstone_crypto::Suite;

use crate::compaction::picker::{BusyLevels, pick, pick_level0};
use crate::compaction::plan::{Compaction, Input, Merge, Method};
use crate::compaction::reservation::{LevelReservation, LevelSet};
use crate::keys::{FormatVersion, Keyring, StoreId};
use crate::manifest::{KeyspaceMeta, Position};
use crate::memtable::MemtableWriter;
use crate::options::{CompactionStyle, KeyspaceOptions, Options, Sealing};
use crate::storage::{FileId, FileKind, Files, MemoryStorage};
use crate::table::{Table, TableContext, TableMeta};
use crate::types::keyspace::KeyspaceId;
use crate::types::sequence::Sequence;
use crate::types::span::{KeyBound, Span};
use crate::version::{KeyspaceVersion, Levels, PlacedTable, Version};

/// How a picker's `None` is written.
pub const NOTHING: &str = "nothing";

const ENTRY_BYTES: u64 = 100;

/// What the pickers can see of a table.
pub struct TableSpec {
    span: Span,
    file_bytes: u64,
    deletes: u64,
    old_versions: u64,
    covered_bytes: u64,
    sealing: Sealing,
}

/// `keys` is one letter, or two with a hyphen between them.
pub fn table(keys: &str, file_bytes: u64) -> TableSpec {
    let (first, last) = keys.split_once('-').unwrap_or((keys, keys));
    let start = Bytes::copy_from_slice(first.as_bytes());
    TableSpec::new(Span { start, end: KeyBound::after(last.as_bytes()) }, file_bytes)
}

impl TableSpec {
    fn new(span: Span, file_bytes: u64) -> Self {
        let sealing = Sealing::default();
        Self { span, file_bytes, deletes: 0, old_versions: 0, covered_bytes: 0, sealing }
    }

    pub fn with_deletes(self, deletes: u64) -> Self {
        Self { deletes, ..self }
    }

    pub fn with_old_versions(self, old_versions: u64) -> Self {
        Self { old_versions, ..self }
    }

    /// Adds a range tombstone that covers `covered_bytes` of the last level.
    pub fn with_range_delete(self, covered_bytes: u64) -> Self {
        Self { covered_bytes, ..self }
    }

    pub fn with_sealing(self, sealing: Sealing) -> Self {
        Self { sealing, ..self }
    }
}

/// All that the pickers read. Its methods act on the keyspace that was added last.
pub struct Lsm {
    pub version: Version,
    pub options: Options,
    pub busy: BusyLevels,
    keyspace_id: KeyspaceId,
    last_sequence: u64,
    keyring: Keyring,
    context: Arc<TableContext>,
}

impl Lsm {
    pub fn levelled() -> Self {
        Self::new(CompactionStyle::Levelled)
    }

    pub fn tiered() -> Self {
        Self::new(CompactionStyle::Tiered)
    }

    pub fn fifo(max_bytes: u64) -> Self {
        Self::new(CompactionStyle::Fifo { max_bytes })
    }

    fn new(style: CompactionStyle) -> Self {
        let options = Options {
            write_buffer_bytes: 1000,
            table_bytes: Some(1600),
            cache_bytes: 0,
            ..Options::default()
        };
        let files = Files::new(Box::new(MemoryStorage::new()));
        let mut lsm = Self {
            version: Version::default(),
            busy: BusyLevels::default(),
            keyspace_id: KeyspaceId::DEFAULT,
            last_sequence: 0,
            keyring: Keyring::new(
                StoreId([0; 16]),
                FormatVersion::V1,
                Suite::default(),
                FileId::default(),
            ),
            context: TableContext::new(files, &options).unwrap(),
            options,
        };
        lsm.add_keyspace(style);
        lsm
    }

    pub fn add_keyspace(&mut self, style: CompactionStyle) {
        self.last_sequence += 1;
        let id = KeyspaceId(self.last_sequence);
        let options = KeyspaceOptions::new().compaction(style);
        let meta = KeyspaceMeta { id, name: id.0.to_string().into(), options, secret: None };
        let memtables = MemtableWriter::new(0, [id]);
        self.version.set_keyspace(&Arc::new(meta), &memtables.memtables()[&id]);
        self.keyspace_id = id;
    }

    pub fn keyspace(&self) -> &KeyspaceVersion {
        self.version.keyspace(self.keyspace_id).unwrap()
    }

    pub fn levels(&self) -> &Levels {
        &self.keyspace().levels
    }

    /// Adds a run of one table to level 0, as the newest.
    pub fn flush(&mut self, table: TableSpec) {
        self.fill_level(0, [table]);
    }

    /// Adds a run to level 0 for each of `sizes`, which are newest first. The newest run holds only
    /// the key `a`, the next only `b`, and so on.
    pub fn flush_sizes(&mut self, sizes: &[u64]) {
        for (index, &file_bytes) in sizes.iter().enumerate().rev() {
            self.flush(TableSpec::new(Span::of_key(&[b'a' + index as u8]), file_bytes));
        }
    }

    /// Adds `tables` to `level`. In level 0 they form a new run.
    pub fn fill_level(&mut self, level: usize, tables: impl IntoIterator<Item = TableSpec>) {
        self.last_sequence += 1;
        let position = Position::new(self.keyspace_id, level, Sequence(self.last_sequence));
        let added: Vec<_> = tables.into_iter().map(|spec| (position, self.build(spec))).collect();
        self.version.move_tables(&[], &added);
    }

    /// Marks `level` as taken by a running compaction.
    pub fn reserve(&mut self, level: usize) -> LevelReservation {
        let levels = LevelSet::spanning(level, level);
        let reservation = LevelReservation { keyspace: self.keyspace_id, levels };
        self.busy.insert(reservation);
        reservation
    }

    pub fn plan(&self) -> Compaction {
        let plan = pick(self.version.keyspaces(), &self.options, &self.busy);
        plan.expect("there is something to compact")
    }

    pub fn pick(&self) -> String {
        let plan = pick(self.version.keyspaces(), &self.options, &self.busy);
        plan.as_ref().map_or(NOTHING.into(), describe)
    }

    pub fn pick_level0(&self) -> String {
        let plan = pick_level0(self.version.keyspaces(), &self.options, &self.busy);
        plan.as_ref().map_or(NOTHING.into(), describe)
    }

    /// Changes the version as if `plan` had run. A merge gives one table, with no garbage.
    pub fn apply(&mut self, plan: &Compaction) {
        let mut removed: Vec<PlacedTable> = Vec::new();
        for input in &plan.inputs {
            removed.extend(input.run.tables.iter().map(|table| (input.position, table.clone())));
        }

        let outputs = match plan.method {
            Method::Expire => Vec::new(),
            Method::Move => removed.iter().map(|(_, table)| table.clone()).collect(),
            Method::Merge(_) => {
                let span =
                    Span::enclosing(removed.iter().map(|(_, table)| &table.meta.span)).unwrap();
                vec![self.build(TableSpec::new(span, plan.input_bytes()))]
            }
        };
        let added: Vec<_> = outputs.into_iter().map(|table| (plan.output, table)).collect();
        self.version.move_tables(&removed, &added);
    }

    pub fn build(&self, spec: TableSpec) -> Arc<Table> {
        let (key, _sealer) = self.keyring.issue(FileKind::Table).unwrap();
        let mut meta = TableMeta {
            key,
            layout: KeyspaceOptions::new().sealing(spec.sealing).layout(),
            loaded_at: Sequence::ZERO,
            file_bytes: spec.file_bytes,
            root_offset: 0,
            span: spec.span,
            counts: Default::default(),
            roots: None,
            largest_value_bytes: 0,
            value_references: Box::default(),
            deadlines: None,
        };
        meta.counts.entries = spec.file_bytes / ENTRY_BYTES;
        meta.counts.deletes = spec.deletes;
        meta.counts.old_versions = spec.old_versions;
        meta.counts.range_tombstones = u64::from(spec.covered_bytes > 0);
        meta.counts.covered_bytes = spec.covered_bytes;
        Table::new(Arc::new(meta), &self.context)
    }
}

pub fn merge_of(plan: &Compaction) -> &Merge {
    let Method::Merge(merge) = &plan.method else { panic!("not a merge: {}", describe(plan)) };
    merge
}

pub fn describe(plan: &Compaction) -> String {
    let inputs = plan.inputs.iter().filter(|input| !input.run.tables.is_empty());
    let inputs = inputs.map(describe_input).collect::<Vec<_>>().join(" ");
    let level = plan.output.level;
    match &plan.method {
        Method::Expire => format!("expire {inputs}"),
        Method::Move => format!("move {inputs} to L{level}"),
        Method::Merge(merge) if merge.is_bottommost => {
            format!("merge {inputs} into L{level}, bottommost")
        }
        Method::Merge(_) => format!("merge {inputs} into L{level}"),
    }
}

fn describe_input(input: &Input) -> String {
    let tables: Vec<_> = input.run.tables.iter().map(|table| describe_keys(table)).collect();
    format!("L{}[{}]", input.position.level, tables.join(" "))
}

pub fn describe_keys(table: &Table) -> String {
    let first = char::from(table.meta.span.start[0]);
    let last = char::from(table.meta.span.end.key().unwrap()[0]);
    if first == last { first.into() } else { format!("{first}-{last}") }
}
