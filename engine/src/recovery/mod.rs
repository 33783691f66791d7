//! Opening a store. [`recover`] verifies what is there and changes none of it; only then does
//! [`Recovered::begin_epoch`] write a new manifest and delete what that makes obsolete.

mod backlog;
mod epoch;
mod orphans;
mod replay;
mod report;
mod select;

use std::sync::Arc;

use sealstone_crypto::Suite;
use sealstone_platform::{KeyProvider, Result};

pub(crate) use self::backlog::Backlog;
pub(crate) use self::orphans::{delete_orphans, is_foreign, step_over};
pub(crate) use self::replay::replay_wals;
pub use self::report::OpenReport;
#[cfg(unix)]
pub(crate) use self::select::not_a_store;
pub(crate) use self::select::{check_creation, check_nothing_foreign, newest_manifest};
use crate::base::keyspace::KeyspaceId;
use crate::base::sequence::Sequence;
use crate::freshness::{self, Heartbeat};
use crate::keyring::{Keyring, StoreKey};
use crate::manifest::{Change, KeyspaceMeta, Seal, State};
use crate::memtable::MemtableWriter;
use crate::options::Options;
use crate::storage::{FileId, Listing};
use crate::table::{Table, TableContext, Workshop};
use crate::version::View;

pub(crate) struct Recovered {
    pub key: StoreKey,
    pub keyring: Keyring,
    pub state: State,
    /// `None` for a store that is yet to be created.
    pub seal: Option<Seal>,
    /// The manifest's tables.
    pub view: View,
    pub backlog: Backlog,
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
    let (key, suite, mut state, seal) =
        match newest_manifest(files, &listing, provider, &mut report)? {
            Some(loaded) => (loaded.key, loaded.suite, loaded.state, Some(loaded.seal)),
            None => {
                check_creation(files, &listing, options, expected.is_some())?;
                report.created = true;
                (StoreKey::generate(&[provider])?, Suite::default(), State::default(), None)
            }
        };
    settle_options(&mut state, options, report.created)?;
    let known = seal.iter().map(|seal| seal.name().id).fold(state.newest_id(), FileId::max);
    let keyring =
        Keyring::new(key.store, options.suite.unwrap_or(suite), step_over(known, &listing));

    let memtables =
        MemtableWriter::new(options.write_buffer_bytes, state.keyspaces.keys().copied());
    let mut view = View::default();
    // With other memtables than the backlog's, which must be freed as they are spilled.
    view.begin(&state.keyspaces, &MemtableWriter::new(0, state.keyspaces.keys().copied()));
    add_tables(&mut view, context, &state, &listing)?;
    let (mut backlog, workshop) =
        (Backlog::new(memtables), Workshop { context, keyring: &keyring, options });
    let replayed = replay_wals(files, &state, |sequence, mutation| {
        backlog.apply(workshop, &view, sequence, mutation)
    })?;
    let last_sequence = replayed.last_sequence;
    if let Some(expected) = expected {
        freshness::check(expected, key.store, &state.lineage, last_sequence, files.location())?;
    }

    report.epoch = state.lineage.current().map_or(0, |epoch| epoch.number);
    report.sequence = last_sequence.0;
    report.replayed_operations = last_sequence.0 - state.flushed.0;
    report.torn_wal_bytes = replayed.torn_bytes;
    Ok(Recovered { key, keyring, state, seal, view, backlog, last_sequence, listing, report })
}

/// Gives the default keyspace the options that were asked for, and checks that this build can serve
/// all of the store.
pub(crate) fn settle_options(state: &mut State, options: &Options, is_new: bool) -> Result<()> {
    if let Some(wanted) = options.default_keyspace.filter(|_| !options.read_only) {
        if !is_new {
            wanted.check_change_from(&state.keyspaces[&KeyspaceId::DEFAULT].options)?;
        }
        state.apply_own(&[Change::SetKeyspace(KeyspaceMeta::of_default(wanted))]);
    }
    state.keyspaces.values().try_for_each(|meta| meta.options.validate())?;
    state.tables.values().try_for_each(|(_, meta)| meta.layout.compression.check_available())
}

/// Checks that each table is there and has its size. Its bytes are verified when they are read.
fn add_tables(
    view: &mut View,
    context: &Arc<TableContext>,
    state: &State,
    listing: &Listing,
) -> Result<()> {
    let mut tables = Vec::with_capacity(state.tables.len());
    for (position, meta) in state.tables.values() {
        let (table, name) = (Table::new(meta.clone(), context), meta.key.name());
        table.check_size(
            *listing.sizes.get(&name).ok_or_else(|| context.files.label(name).missing())?,
        )?;
        tables.push((*position, table));
    }
    view.move_tables(&[], &tables);
    let mut runs = view.spaces().flat_map(|space| space.levels.runs());
    runs.find(|run| !run.is_disjoint()).map_or(Ok(()), |run| {
        let label = context.files.label(run.tables[0].meta.key.name());
        Err(label.tampered("the tables of its level overlap"))
    })
}
