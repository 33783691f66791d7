//! Opening a store. [`recover`] verifies what is there and changes none of it; only then does
//! [`Recovered::begin_epoch`] write a new manifest and delete what that makes obsolete.

mod epoch;
mod replay;
mod report;
mod select;

use std::sync::Arc;

use sealstone_crypto::Suite;
use sealstone_platform::{KeyProvider, Result};

pub(crate) use self::replay::replay_wals;
pub use self::report::OpenReport;
#[cfg(unix)]
pub(crate) use self::select::not_a_store;
use crate::base::sequence::Sequence;
use crate::freshness::{self, Heartbeat};
use crate::keyring::{Keyring, StoreKey};
use crate::manifest::{Seal, State};
use crate::memtable::MemtableWriter;
use crate::options::Options;
use crate::storage::{FileId, Listing};
use crate::table::{Table, TableContext};
use crate::version::{Levels, Placed};

pub(crate) struct Recovered {
    pub key: StoreKey,
    pub keyring: Keyring,
    pub state: State,
    /// `None` for a store that is yet to be created.
    pub seal: Option<Seal>,
    /// The manifest's tables.
    pub levels: Levels,
    /// The commits from the WALs: those that outgrew the write buffer, and then the rest.
    spilled: Vec<Placed>,
    pub memtable: MemtableWriter,
    pub last_sequence: Sequence,
    listing: Listing,
    pub report: OpenReport,
}

/// The caller holds the storage's lock.
pub(crate) fn recover(
    context: &Arc<TableContext>,
    options: &Options,
    provider: &dyn KeyProvider,
    expected: Option<&Heartbeat>,
) -> Result<Recovered> {
    let files = &context.files;
    let listing = files.list()?;
    let mut report = OpenReport::default();
    let (key, suite, state, seal) =
        match select::newest_manifest(files, &listing, provider, &mut report)? {
            Some(loaded) => (loaded.key, loaded.suite, loaded.state, Some(loaded.seal)),
            None => {
                select::check_creation(files, &listing, options, expected.is_some())?;
                report.created = true;
                (StoreKey::generate(&[provider])?, Suite::default(), State::default(), None)
            }
        };
    let newest = newest_id(seal.as_ref(), &state, &listing);
    let keyring = Keyring::new(key.store, options.suite.unwrap_or(suite), newest);
    let levels = open_tables(context, &state, &listing)?;

    let (mut memtable, mut spilled) = (MemtableWriter::new(options.write_buffer_bytes), Vec::new());
    let replayed = replay_wals(files, &state, |sequence, operation| {
        if !options.read_only && memtable.memory_bytes() >= options.write_buffer_bytes {
            spilled.extend(crate::flush::write_table(
                context,
                &keyring,
                memtable.memtable(),
                &levels,
                Vec::new(),
            )?);
            memtable = MemtableWriter::new(options.write_buffer_bytes);
        }
        memtable.apply(sequence, operation);
        Ok(())
    })?;
    let last_sequence = replayed.last_sequence;
    if let Some(expected) = expected {
        freshness::check(expected, key.store, &state.lineage, last_sequence, files.location())?;
    }

    report.epoch = state.lineage.current().map_or(0, |epoch| epoch.number);
    report.sequence = last_sequence.0;
    report.replayed_operations = last_sequence.0 - state.flushed.0;
    report.torn_wal_bytes = replayed.torn_bytes;
    Ok(Recovered {
        key,
        keyring,
        state,
        seal,
        levels,
        spilled,
        memtable,
        last_sequence,
        listing,
        report,
    })
}

/// An id after which new files can be named. It rests on the manifest, and steps over the files
/// that a crash may have left. Names far beyond those are no crash's, and do not move it.
fn newest_id(seal: Option<&Seal>, state: &State, listing: &Listing) -> FileId {
    const MAX_ORPHANS: u64 = 1 << 24;
    let known = state.tables.keys().copied().chain(seal.map(|seal| seal.name().id));
    let known = known.fold(state.newest_wal, FileId::max);
    let listed = listing.sizes.keys().map(|name| name.id.number);
    let near = listed.filter(|number| *number <= known.number + MAX_ORPHANS);
    FileId { number: near.fold(known.number, u64::max), ..known }
}

/// Checks that each table is there and has its size. Its bytes are verified when they are read.
fn open_tables(context: &Arc<TableContext>, state: &State, listing: &Listing) -> Result<Levels> {
    let mut tables = Vec::with_capacity(state.tables.len());
    for (level, meta) in state.tables.values() {
        let (table, name) = (Table::new(meta.clone(), context), meta.key.name());
        table.check_size(
            *listing.sizes.get(&name).ok_or_else(|| context.files.label(name).missing())?,
        )?;
        tables.push((*level, table));
    }
    let levels = Levels::default().with(&[], &tables);
    if let Some(run) = levels.runs().iter().find(|run| !run.is_disjoint()) {
        let label = context.files.label(run.tables[0].meta.key.name());
        return Err(label.tampered("the tables of its level overlap"));
    }
    Ok(levels)
}
