use std::sync::Arc;

use sealstone_platform::Result;

use super::{OpenReport, Recovered, delete_orphans};
use crate::manifest::{Change, Epoch, Manifest};
use crate::memtable::MemtableWriter;
use crate::options::Options;
use crate::storage::FileKind;
use crate::table::{TableContext, Workshop};
use crate::version::{Catalog, Tree, adopt};
use crate::wal::WalWriter;

/// A store that is ready for its first commit.
pub(crate) struct Started {
    pub catalog: Arc<Catalog>,
    pub wal: WalWriter,
    pub memtable: MemtableWriter,
    pub epoch: Epoch,
    pub report: OpenReport,
}

impl Recovered {
    /// Flushes what was replayed, and starts a new epoch with a new manifest and WAL. No old log
    /// is appended to, so no key seals two different byte strings.
    pub fn begin_epoch(self, context: Arc<TableContext>, options: Options) -> Result<Started> {
        let Self { key, keyring, mut state, mut view, last_sequence, mut report, .. } = self;
        let files = &context.files;
        let workshop = Workshop { context: &context, keyring: &keyring, options: &options };
        let replayed = self.backlog.into_tables(workshop, &view)?;

        // The WAL's id comes after the manifest's, so a record in it proves the manifest finished.
        let header = keyring.next_header(FileKind::Manifest);
        let wal = WalWriter::create(files, &keyring)?;
        let epoch = state.lineage.successor(last_sequence)?;
        let mut edit: Vec<_> = state.wals.keys().copied().map(Change::RemoveWal).collect();
        edit.push(Change::Flushed(last_sequence));
        edit.push(Change::BeginEpoch(epoch.clone()));
        edit.push(Change::AddWal(wal.wal().key.clone()));
        edit.extend(replayed.iter().map(adopt));
        state.apply_own(&edit);
        let manifest = Manifest::create(files, header, &key, state)?;

        let store = (!report.created).then_some(key.store);
        report.deleted_files = delete_orphans(files, &self.listing, manifest.state(), store);
        report.epoch = epoch.number;

        let keyspaces = &manifest.state().keyspaces;
        let memtable = MemtableWriter::new(options.write_buffer_bytes, keyspaces.keys().copied());
        view.begin(keyspaces, &memtable);
        view.move_tables(&[], &replayed);
        let tree = Arc::new(Tree::new(view, last_sequence, context));
        let catalog =
            Arc::new(Catalog::new(tree, options, keyring, key, manifest, wal.wal().clone()));
        Ok(Started { catalog, wal, memtable, epoch, report })
    }
}
