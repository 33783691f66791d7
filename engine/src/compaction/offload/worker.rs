//! The worker's side of an offloaded merge: runs one job, and answers with the tables it wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use sealstone_crypto::SecretKey;
use sealstone_platform::{DataKeyId, Error, ErrorKind, KeyCourier, Result, Storage};

use super::messages::{Job, encode_answer};
use crate::compaction::stream::CompactionStream;
use crate::compaction::subcompactions;
use crate::keys::{FileKey, Keyring};
use crate::options::{Options, ValueSeparation};
use crate::storage::Files;
use crate::table::{Table, TableContext, TableFactory, TableMeta};
use crate::types::codec::Malformed;
use crate::version::{Levels, Run};

/// All of it caches indexes. A merge reads each data block once, so it needs no block cache.
const CACHE_BYTES: usize = 16 << 20;

/// The data keys of one job's inputs and outputs.
type Secrets = BTreeMap<DataKeyId, SecretKey>;

/// Runs compactions in another process, for a store that has a
/// [`compactor`](crate::Builder::compactor). The worker and the store use the same storage.
///
/// A worker gets the data keys of each job's tables, and never the store key or that of a value file.
/// What it writes becomes part of the store only when the store has checked and installed it.
#[doc(alias("remote compaction", "offloaded compaction", "CompactionService"))]
#[derive(Clone)]
pub struct CompactionWorker {
    storage: Arc<dyn Storage>,
    courier: Arc<dyn KeyCourier>,
}

impl CompactionWorker {
    /// Creates a worker for the store in `storage`. `courier` must be able to collect the keys that
    /// the store's courier dispatches.
    pub fn new(storage: impl Storage, courier: impl KeyCourier) -> Self {
        Self { storage: Arc::new(storage), courier: Arc::new(courier) }
    }

    /// Runs one job, and returns the answer to send back to the store.
    ///
    /// It calls `progress` after every 4 MiB of work. If that fails, it deletes its outputs and
    /// returns the error.
    pub fn run(&self, job: &[u8], progress: &(dyn Fn() -> Result<()> + Sync)) -> Result<Vec<u8>> {
        let job_bytes = job;
        let job = Job::decode(job_bytes).map_err(malformed_job)?;
        job.keyspace.validate()?;
        let secrets = Secrets::from_iter(self.courier.collect(&job.ticket)?);

        let options = Options {
            cache_bytes: CACHE_BYTES,
            index_cache_bytes: Some(CACHE_BYTES),
            ..Options::default()
        };
        let files = Files::new(Box::new(self.storage.clone()));
        let context = TableContext::new(files, &options)?;

        let mut runs = Vec::new();
        for records in job.runs {
            runs.push(input_run(records, &secrets, &context)?);
        }
        let output_keys = job.outputs.into_iter().map(|key| with_secret(key, &secrets)).collect();
        let keyring = Keyring::with_reserved_keys(job.store, job.format, output_keys);

        progress()?;
        let stream = CompactionStream {
            table_factory: TableFactory { context: &context, keyring: &keyring, options: &options },
            // A worker has no keys for value files. It moves pointers, and leaves other values inline.
            keyspace: &job.keyspace.value_separation(ValueSeparation::Off),
            snapshots: job.snapshots,
            purge_time: job.purge_time,
            is_bottommost: job.is_bottommost,
            older_spans: None,
            split_policy: &job.split_policy,
            levels: &Levels::default(),
            relocated: &BTreeSet::new(),
            checkpoint: progress,
        };
        let tables = subcompactions::merge(&stream, &runs)?;

        // If the store has given up, it has deleted only the outputs that existed at that moment.
        // Failing here drops `tables`, which deletes the rest.
        progress()?;
        for table in &tables {
            table.guard.set_recorded();
        }
        let records: Vec<_> = tables.iter().map(|table| TableMeta::clone(&table.meta)).collect();
        Ok(encode_answer(job_bytes, &records, job.format))
    }
}

impl fmt::Debug for CompactionWorker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CompactionWorker").field(&self.storage.location()).finish()
    }
}

fn input_run(
    records: Vec<TableMeta>,
    secrets: &Secrets,
    context: &Arc<TableContext>,
) -> Result<Arc<Run>> {
    let mut tables = Vec::new();
    for mut record in records {
        record.layout.compression.check_available()?;
        record.key = with_secret(record.key, secrets);
        tables.push(Table::new(Arc::new(record), context));
    }
    Ok(Run::new(tables))
}

/// Completes a key record from the job with the data key that the courier delivered for it.
fn with_secret(mut key: FileKey, secrets: &Secrets) -> FileKey {
    key.set_fetched_dek(secrets.get(&key.header.dek_id).cloned());
    key
}

fn malformed_job(Malformed(finding): Malformed) -> Error {
    let message = format!("the job is malformed: {finding}; run the same version on both sides");
    Error::new(ErrorKind::InvalidInput, message)
}
