//! The store's side of an offloaded merge: sends the job, and cleans up after a failure.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sealstone_platform::{Error, ErrorKind, KeyCourier, Result};

use super::messages::Job;
use super::verify::{check_answer, open_output, refusal};
use crate::compaction::split_policy::SplitPolicy;
use crate::compaction::stream::CompactionStream;
use crate::keys::FileKey;
use crate::options::OffloadOptions;
use crate::storage::FileKind;
use crate::sync::Lock;
use crate::table::{Table, TableMeta};
use crate::types::codec::Malformed;
use crate::version::{Run, VersionSet};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);

/// A worker gets this long, plus a second for each MiB of input, even if it reports progress.
const BASE_TIMEOUT: Duration = Duration::from_secs(60);

/// The most inputs and outputs of one job. The keys of more would not fit in a courier's message.
const MAX_FILES: usize = 4096;

/// Sends a store's merges to its worker, if it has one. All of the store's compactions share this.
#[derive(Default)]
pub(crate) struct Offloader {
    /// After a worker has failed, merges are done locally until this time. The lock is a leaf.
    paused_until: Lock<Option<Instant>>,
}

impl Offloader {
    /// Has the worker merge `runs`, which must be newest first, and returns the checked outputs.
    /// `None` means that the caller must do the merge itself.
    pub(in crate::compaction) fn try_merge(
        &self,
        versions: &VersionSet,
        stream: &CompactionStream,
        runs: &[Arc<Run>],
    ) -> Option<Vec<Arc<Table>>> {
        let offload = versions.options.offload.as_ref()?;
        // The store signs the Merkle roots of a keyspace with proofs, so it must compute them
        // itself. The keys of an erasable keyspace must not outlive its secret in a worker or a courier.
        let must_stay_here = stream.keyspace.proofs || stream.keyspace.erasable;
        if must_stay_here || reads_value_files(stream, runs) || self.is_paused() {
            return None;
        }

        let input_count: usize = runs.iter().map(|run| run.tables.len()).sum();
        let output_count = max_output_tables(input_bytes(runs), stream.split_policy)
            + tables_with_range_tombstones(runs);
        if input_count + output_count > MAX_FILES {
            return None;
        }

        let mut output_keys = Vec::new();
        let outcome = match reserve_keys(versions, output_count, &mut output_keys) {
            Ok(()) => merge_remotely(versions, offload, stream, runs, &output_keys),
            Err(error) => Err(error),
        };
        match outcome {
            Ok(tables) => {
                retire_keys(versions, &output_keys[tables.len()..]);
                versions.tree.counters.offloaded_compactions.add(1);
                Some(tables)
            }
            Err(error) => {
                retire_keys(versions, &output_keys);
                self.record_failure(versions, &error);
                for key in &output_keys {
                    versions.files().delete(key.name());
                }
                None
            }
        }
    }

    fn is_paused(&self) -> bool {
        self.paused_until.lock().is_some_and(|time| Instant::now() < time)
    }

    fn record_failure(&self, versions: &VersionSet, error: &Error) {
        tracing::warn!(store = versions.files().location(), %error, "a merge is done here after all");
        versions.tree.counters.failed_offloads.add(1);
        *self.paused_until.lock() = Some(Instant::now() + PAUSE_AFTER_FAILURE);
    }
}

/// Whether the merge relocates separated values, or checks them against Merkle roots. A worker gets
/// no keys for that.
fn reads_value_files(stream: &CompactionStream, runs: &[Arc<Run>]) -> bool {
    let mut metas = runs.iter().flat_map(|run| &run.tables).map(|table| &table.meta);
    !stream.relocated.is_empty()
        || metas.any(|meta| meta.layout.proofs && !meta.value_references.is_empty())
}

fn input_bytes(runs: &[Arc<Run>]) -> u64 {
    runs.iter().map(|run| run.file_bytes).sum()
}

/// A generous estimate of how many tables the merge writes. If it needs more, the worker runs out
/// of keys and fails.
fn max_output_tables(input_bytes: u64, split_policy: &SplitPolicy) -> usize {
    let output_bytes = input_bytes + input_bytes / 4;
    let full_tables = output_bytes.div_ceil(split_policy.table_bytes) as usize;
    // A table ends short of its target size only because of a boundary.
    let short_tables = split_policy.boundaries.len().min(2 * full_tables);
    full_tables + short_tables + 1
}

/// Each may bring so many range tombstones that an output ends early.
fn tables_with_range_tombstones(runs: &[Arc<Run>]) -> usize {
    let tables = runs.iter().flat_map(|run| &run.tables);
    tables.filter(|table| table.meta.counts.range_tombstones > 0).count()
}

/// Adds `count` new file names with their data keys to `keys`. After an error, `keys` holds those
/// that were issued, which the caller must retire.
fn reserve_keys(versions: &VersionSet, count: usize, keys: &mut Vec<FileKey>) -> Result<()> {
    for _ in 0..count {
        let (key, _sealer) = versions.keyring.issue(FileKind::Table)?;
        keys.push(key);
    }
    Ok(())
}

/// Tells the data key source, if there is one, that no file uses `keys`.
fn retire_keys(versions: &VersionSet, keys: &[FileKey]) {
    let Some(data_key_client) = &versions.keyring.data_key_client else { return };
    let ids: Vec<_> = keys.iter().map(|key| key.header.dek_id).collect();
    // If this fails, the keys are retired when the store closes.
    let _ = data_key_client.retire(&ids);
}

/// Sends the job, waits for the answer and checks it. The outputs use the first of `output_keys`.
fn merge_remotely(
    versions: &VersionSet,
    OffloadOptions { compactor, courier }: &OffloadOptions,
    stream: &CompactionStream,
    runs: &[Arc<Run>],
    output_keys: &[FileKey],
) -> Result<Vec<Arc<Table>>> {
    check_courier(versions, &**courier)?;
    let job = prepare_job(versions, &**courier, stream, runs, output_keys)?;
    let job_bytes = job.encode();

    let timeout = BASE_TIMEOUT + Duration::from_secs(input_bytes(runs) >> 20);
    let started = Instant::now();
    let checkpoint = || {
        if started.elapsed() > timeout {
            return Err(refusal("it takes too long"));
        }
        (stream.checkpoint)()
    };
    let answer = compactor.run(&job_bytes, &checkpoint)?;

    let records =
        check_answer(&job, &job_bytes, &answer).map_err(|Malformed(finding)| refusal(finding))?;
    let mut tables = Vec::new();
    for (record, key) in records.into_iter().zip(output_keys) {
        tables.push(open_output(record, key, &versions.tree.tables, stream.levels)?);
    }

    if versions.epoch().number != job.epoch {
        return Err(refusal("the keys have changed meanwhile"));
    }
    Ok(tables)
}

/// Refuses a courier whose own key also unlocks one of the store's key slots.
fn check_courier(versions: &VersionSet, courier: &dyn KeyCourier) -> Result<()> {
    let store_key = versions.store_key()?;
    if store_key.slots.all().iter().any(|slot| courier.exposes(slot)) {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            "a worker could open the store with the courier's key; give the courier another",
        ));
    }
    Ok(())
}

/// Hands the data keys of the inputs and outputs to `courier`, and describes the merge.
fn prepare_job(
    versions: &VersionSet,
    courier: &dyn KeyCourier,
    stream: &CompactionStream,
    runs: &[Arc<Run>],
    output_keys: &[FileKey],
) -> Result<Job> {
    let input_keys = runs.iter().flat_map(|run| &run.tables).map(|table| &table.meta.key);
    let mut secrets = Vec::new();
    for key in input_keys.chain(output_keys) {
        if let Some(secret) = key.secret() {
            secrets.push((key.header.dek_id, secret.clone()));
        }
    }

    // The epoch is read before the keys are dispatched, so a later key change voids the answer.
    let epoch = versions.epoch().number;
    // The format is read after the outputs were issued, so none of them has a newer one.
    let format = versions.keyring.format();
    let ticket = courier.dispatch(&secrets)?;

    // The worker knows neither the store's default block size nor its memory budget.
    let options = &versions.options;
    let block_bytes = stream.keyspace.block_size.unwrap_or(options.block_bytes);
    let block_bytes = block_bytes.min(options.budget.block_bytes());

    Ok(Job {
        store: versions.keyring.store,
        format,
        epoch,
        ticket,
        keyspace: stream.keyspace.block_size(block_bytes),
        snapshots: stream.snapshots.clone(),
        purge_time: stream.purge_time,
        is_bottommost: stream.is_bottommost,
        split_policy: stream.split_policy.clone(),
        runs: runs.iter().map(|run| table_records(run)).collect(),
        outputs: output_keys.to_vec(),
    })
}

fn table_records(run: &Run) -> Vec<TableMeta> {
    run.tables.iter().map(|table| TableMeta::clone(&table.meta)).collect()
}
