use std::sync::Arc;

use sealstone_platform::Result;

use super::{OpenReport, Recovered};
use crate::flush::write_table;
use crate::keyring::{FileHeader, HEADER_BYTES, StoreId};
use crate::manifest::{Change, Epoch, Manifest};
use crate::memtable::MemtableWriter;
use crate::options::Options;
use crate::storage::{FileKind, FileName, Files};
use crate::table::TableContext;
use crate::version::{Catalog, Tree, View};
use crate::wal::WalWriter;

/// A store that is ready for its first commit.
pub(crate) struct Started {
    pub catalog: Arc<Catalog>,
    pub wal: WalWriter,
    pub memtable: MemtableWriter,
    pub store: StoreId,
    pub epoch: Epoch,
    pub report: OpenReport,
}

impl Recovered {
    /// Flushes what was replayed, and starts a new epoch with a new manifest and WAL. No old log
    /// is appended to, so no key seals two different byte strings.
    pub fn begin_epoch(self, context: Arc<TableContext>, options: Options) -> Result<Started> {
        let Self {
            key, keyring, mut state, levels, mut spilled, last_sequence, mut report, ..
        } = self;
        let files = &context.files;
        spilled.extend(write_table(
            &context,
            &keyring,
            self.memtable.memtable(),
            &levels,
            Vec::new(),
        )?);
        drop(self.memtable);

        // The WAL's id comes after the manifest's, so a record in it proves the manifest finished.
        let header = keyring.next_header(FileKind::Manifest);
        let wal = WalWriter::create(files, &keyring)?;
        let epoch = state.lineage.successor(last_sequence)?;
        let mut edit: Vec<_> = state.wals.keys().copied().map(Change::RemoveWal).collect();
        edit.push(Change::Flushed(last_sequence));
        edit.push(Change::BeginEpoch(epoch.clone()));
        edit.push(Change::AddWal(wal.wal().key.clone()));
        for (level, table) in &spilled {
            // Even a manifest that fails may be what the next open finds.
            table.set_obsolete(false);
            edit.push(Change::AddTable { level: *level, meta: table.meta.clone() });
        }
        state.apply_own(&edit);
        let manifest = Manifest::create(files, header, &key, state)?;

        let orphans = self.listing.sizes.keys().filter(|name| !manifest.state().names(**name));
        let ours = orphans.filter(|name| report.created || !is_foreign(files, **name, key.store));
        report.deleted_files = ours.filter(|name| files.delete(**name)).count();
        report.epoch = epoch.number;

        let memtable = MemtableWriter::new(options.write_buffer_bytes);
        let levels = Arc::new(levels.with(&[], &spilled));
        let view = View { active: memtable.memtable().clone(), frozen: None, levels };
        let (store, tree) = (key.store, Arc::new(Tree::new(view, last_sequence, context)));
        let catalog =
            Arc::new(Catalog::new(tree, options, keyring, key, manifest, wal.wal().clone()));
        Ok(Started { catalog, wal, memtable, store, epoch, report })
    }
}

/// Whether a file with one of our names says that it belongs to another store.
fn is_foreign(files: &Files, name: FileName, store: StoreId) -> bool {
    let mut header = [0; HEADER_BYTES];
    files.open(name).and_then(|file| file.read(0, &mut header)).is_ok()
        && FileHeader::decode(&header).is_ok_and(|header| header.store != store)
}
