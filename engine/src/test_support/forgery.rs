//! For the tamper tests: forges a store's files with data keys that an attacker has learnt.

use std::collections::BTreeMap;
use std::sync::Arc;

use sealstone_platform::{DataKeyId, DataKeySource, KeyProvider, Result, Storage};

use crate::keys::{DataKeyClient, FileKey};
use crate::log::{LogReader, forge_frame};
use crate::manifest;
use crate::options::Options;
use crate::recovery::data_keys::fetch_all_keys;
use crate::storage::{FileKind, Files};
use crate::table::{Table, TableContext, TableForgery, TableMeta, ValueFileMeta, forge_value_file};
use crate::types::entry_kind::EntryKind;
use crate::types::keyspace::KeyspaceId;
use crate::types::operation::{Mutation, Operation};
use crate::types::timestamp::Timestamp;

/// The key and the value of every forged commit.
pub const FORGED: &[u8] = b"forged";

/// The keys of some tables, value files and WALs, by file name.
#[derive(Default)]
pub struct StolenKeys {
    wals: BTreeMap<String, FileKey>,
    tables: BTreeMap<String, Arc<TableMeta>>,
    value_files: BTreeMap<String, Arc<ValueFileMeta>>,
}

/// The plaintext of the newest manifest and of all logs that it names, as the holder of the store's key
/// and of its data keys can get it. The manifest's plaintext has the bounds and the key of each table.
pub fn decrypt_logs(
    storage: impl Storage,
    provider: &dyn KeyProvider,
    data_keys: impl DataKeySource,
) -> Result<Vec<u8>> {
    let files = Files::new(Box::new(storage));
    let (name, _) = files.list()?.newest_manifest().expect("there is a store");
    let mut loaded = manifest::load(&files, name, &provider)?.expect("its manifest is finished");
    let client = DataKeyClient::new(Arc::new(data_keys), loaded.key.store);
    fetch_all_keys(&files, &mut loaded.state, Some(&client))?;

    let mut plain = Vec::new();
    loaded.fingerprint.for_each_record(&files, &loaded.key, |record| plain.extend(record))?;
    for key in loaded.state.file_keys().filter(|key| key.name().kind.is_log()) {
        let file = files.open(key.name())?;
        let opener = key.opener(&file.label)?;
        let mut log = LogReader::new(&file, file.size()?, &key.header.encode(), opener)?;
        while let Some(record) = log.next_record()? {
            plain.extend(record);
        }
    }
    Ok(plain)
}

impl StolenKeys {
    /// Takes the keys from each manifest in `storage` that `provider` opens.
    pub fn steal(&mut self, storage: impl Storage, provider: &dyn KeyProvider) -> Result<()> {
        let files = Files::new(Box::new(storage));
        for name in files.list()?.of_kind(FileKind::Manifest) {
            let Ok(Some(loaded)) = manifest::load(&files, name, &provider) else { continue };
            for key in loaded.state.wals.into_values() {
                self.wals.insert(key.name().to_string(), key);
            }
            for (_, meta) in loaded.state.tables.into_values() {
                self.tables.insert(meta.key.name().to_string(), meta);
            }
            for (_, meta) in loaded.state.value_files.into_values() {
                self.value_files.insert(meta.key.name().to_string(), meta);
            }
        }
        Ok(())
    }

    /// Forgets every key but these.
    pub fn retain(&mut self, ids: &[DataKeyId]) {
        self.wals.retain(|_, key| ids.contains(&key.header.dek_id));
        self.tables.retain(|_, meta| ids.contains(&meta.key.header.dek_id));
        self.value_files.retain(|_, meta| ids.contains(&meta.key.header.dek_id));
    }

    /// Whether it has the key of the file `name`.
    pub fn opens(&self, name: &str) -> bool {
        self.wals.contains_key(name)
            || self.tables.contains_key(name)
            || self.value_files.contains_key(name)
    }

    /// A record to append to the WAL `name`, with a put of [`FORGED`] for each sequence in
    /// `after + 1..=last`.
    pub fn forge_record(
        &self,
        storage: impl Storage,
        name: &str,
        after: u64,
        last: u64,
    ) -> Result<Vec<u8>> {
        let key = &self.wals[name];
        let file = Files::new(Box::new(storage)).open(key.name())?;
        let opener = || key.opener(&file.label);
        let mut genuine = LogReader::new(&file, file.size()?, &key.header.encode(), opener()?)?;
        while genuine.next_record()?.is_some() {}

        let operation =
            Operation::Point { key: FORGED, kind: EntryKind::Put(FORGED, Timestamp::NEVER) };
        let put = Mutation { keyspace: KeyspaceId::DEFAULT, operation };
        let mut record = (after + 1).to_le_bytes().to_vec();
        for _ in after..last {
            put.encode(&mut record);
        }
        forge_frame(&opener()?, key.name().id, genuine.end(), &record)
    }

    /// The table `name` with a bit flipped in each value that is sealed separately. With
    /// `postdates`, each key's newest version and the last range tombstone also get the highest
    /// sequence that takes as many bytes.
    pub fn forge_table(
        &self,
        storage: impl Storage,
        name: &str,
        postdates: bool,
    ) -> Result<Vec<u8>> {
        let options = Options { cache_bytes: 0, ..Options::default() };
        let context = TableContext::new(Files::new(Box::new(storage)), &options)?;
        let forgery =
            if postdates { TableForgery::ValuesAndSequences } else { TableForgery::Values };
        Table::new(self.tables[name].clone(), &context).forge_copy(forgery)
    }

    /// The value file `name` with a bit flipped in each value.
    pub fn forge_value_file(&self, storage: impl Storage, name: &str) -> Result<Vec<u8>> {
        forge_value_file(&self.value_files[name], &Files::new(Box::new(storage)))
    }
}
