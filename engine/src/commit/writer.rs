//! The state behind the writer's lock: the WAL, the memtables and the last sequence.

use std::sync::Arc;

use sealstone_platform::{Error, ErrorKind, Result};

use super::conditions::{Condition, check_conditions};
use super::context::Context;
use super::counter::LastIncrement;
use super::environment::Work;
use super::errors::not_repaired;
use super::publisher::Unpublished;
use super::throttle::{STOP_AT_RUNS, Throttle};
use crate::keys::{FormatVersion, StoreKey};
use crate::memtable::MemtableWriter;
use crate::options::Durability;
use crate::time::Moment;
use crate::types::operation::Mutation;
use crate::types::sequence::Sequence;
use crate::types::timestamp::Timestamp;
use crate::version::{FrozenMemtables, ManifestCommit, ManifestCommitHooks};
use crate::wal::{OperationSealers, WalWriter};

/// The WAL is synced in the background each time the write buffer's free space halves, down to this.
/// So little is left for the switch itself to sync.
const MIN_PREPARATION_GAP_BYTES: usize = 256 << 10;

pub(super) struct Writer {
    pub wal: WalWriter,
    pub memtables: MemtableWriter,
    /// It has the secret of each erasable keyspace that takes writes.
    sealers: OperationSealers,
    pub last_sequence: Sequence,
    /// The last time that a commit has recorded.
    pub recorded_time: Timestamp,
    /// The same, among the commits that will have the store's default durability.
    settled_time: Timestamp,
    /// The last commit of a group that ended without an error. It may still be in the WAL's buffer.
    pub last_accepted: Sequence,
    /// The last `Disk` or `Anchored` commit.
    must_sync: Sequence,
    /// The last `Anchored` commit.
    must_anchor: Sequence,
    /// Whether the current group has a commit that may not stay in the WAL's buffer.
    must_write: bool,
    /// When the memtables reach this size, the writer prepares their switch. If they are full, it makes it.
    prepare_at_bytes: usize,
    throttle: Throttle,
    pub repair: Option<Repair>,
    /// It is cleared at each switch of memtables, because a FIFO keyspace can drop a flushed value
    /// without a commit.
    pub last_increment: LastIncrement,
}

/// What a failed write has left to do before the next commit. See [`super::repair`].
#[derive(Clone, Copy)]
pub(super) enum Repair {
    /// The frozen memtables hold commits that are in no WAL. Nothing may go into the next WAL before
    /// they are flushed, or a crash would leave a gap.
    Flush {
        /// Held at the visible sequence. The commits are invisible until they are flushed, so the
        /// flush must keep the versions that they overwrite.
        snapshot: Moment,
    },
    /// The host may keep a manifest that has the failed commit, whose sequence now goes to another.
    /// In a new epoch, no later heartbeat accepts that manifest.
    NewEpoch,
}

impl Writer {
    pub fn new(
        wal: WalWriter,
        memtables: MemtableWriter,
        sealers: OperationSealers,
        last_sequence: Sequence,
        recorded_time: Timestamp,
        write_buffer_bytes: usize,
    ) -> Self {
        Self {
            wal,
            memtables,
            last_sequence,
            sealers,
            recorded_time,
            settled_time: recorded_time,
            last_accepted: last_sequence,
            must_sync: last_sequence,
            must_anchor: Sequence::ZERO,
            must_write: false,
            prepare_at_bytes: write_buffer_bytes / 2,
            throttle: Throttle::default(),
            repair: None,
            last_increment: LastIncrement::default(),
        }
    }

    /// Every commit so far, with what it needs before it is visible.
    #[inline]
    pub fn unpublished(&self) -> Unpublished {
        Unpublished {
            last: self.last_sequence,
            must_sync: self.must_sync,
            must_anchor: self.must_anchor,
            settled_time: self.settled_time,
        }
    }

    /// Adds a commit to the current group and to the memtables, and returns its last sequence. After
    /// an error, nothing of the commit was written.
    #[inline(always)]
    pub fn stage<'a>(
        &mut self,
        context: Context,
        mutations: impl Iterator<Item = Mutation<'a>> + Clone,
        conditions: &[Condition],
        durability: Durability,
    ) -> Result<Sequence> {
        let tree = context.tree;
        self.make_room(context)?;
        // Recovery holds a record whole, so a group of many commits must not grow without end.
        if self.wal.buffered_bytes() > context.options.budget.wal_buffer_bytes() {
            self.write(context)?;
        }

        let mut count = 0;
        let mut has_deadline = false;
        for mutation in mutations.clone() {
            if !self.memtables.memtables().contains_key(&mutation.keyspace) {
                return Err(tree.version()?.keyspace_gone(mutation.keyspace));
            }
            count += 1;
            has_deadline |= mutation.operation.has_deadline();
        }
        if !conditions.is_empty() {
            self.check_conditions(context, conditions, durability)?;
        }
        if has_deadline && !tree.time.is_in_use() {
            self.start_using_time(context)?;
        }

        self.sealers.prepare(mutations.clone().map(|mutation| mutation.keyspace))?;

        if count == 0 {
            self.stage_tick_if_needed(context)?;
        } else {
            let time = tree.time.time_to_record();
            let new_time = (time > self.recorded_time).then_some(time);
            self.recorded_time = time;
            self.memtables.deadlines.written_at = time;
            self.wal.begin_commit(self.last_sequence.next(), count, new_time);
        }
        let bytes_before = self.memtables.used_bytes();
        for mutation in mutations {
            self.last_sequence = self.last_sequence.next();
            tree.counters.committed_bytes.add_exclusive(mutation.operation.data_bytes() as u64);
            self.wal.append(&mutation, &mut self.sealers);
            self.memtables.apply(self.last_sequence, mutation);
        }
        tree.counters.memtable_bytes.set(self.memtables.trusted_bytes() as u64);
        self.throttle.charge(self.memtables.used_bytes() - bytes_before, tree.level0_backlog());

        self.require_durability(context, durability);
        Ok(self.last_sequence)
    }

    /// Keeps every commit so far invisible until it has `durability`.
    #[inline]
    pub fn require_durability(&mut self, context: Context, durability: Durability) {
        self.must_write |= durability >= Durability::Os;
        if durability >= Durability::Disk {
            self.must_sync = self.last_sequence;
        }
        if durability >= Durability::Anchored {
            self.must_anchor = self.last_sequence;
        }
        if durability >= context.default_durability {
            self.settled_time = self.recorded_time;
        }
    }

    /// Writes the staged commits as one record, unless all of them may wait in the WAL's buffer.
    #[inline(always)]
    pub fn end_group(&mut self, context: Context) -> Result<()> {
        if context.tree.time.is_in_use() {
            context.tree.time.cancel_holds_after(self.last_sequence);
        }
        if self.repair.is_some() {
            // The repair has failed, so earlier commits are still in no file.
            return Err(not_repaired(context.tree.location()));
        }
        let options = context.options;
        let buffer_bytes = options.wal_buffer_bytes.min(options.budget.wal_buffer_bytes());
        if self.must_write || self.wal.buffered_bytes() >= buffer_bytes {
            self.write(context)?;
        } else {
            self.wal.check().inspect_err(|error| context.tree.fail_unless_shortage(error))?;
        }
        self.last_accepted = self.last_sequence;
        Ok(())
    }

    /// Hands every commit so far to the storage.
    #[inline(always)]
    pub fn write(&mut self, context: Context) -> Result<()> {
        self.must_write = false;
        let written = self.wal.write_group();
        let bytes = written.inspect_err(|error| context.tree.fail_unless_shortage(error))?;
        context.tree.counters.wal_bytes.add_exclusive(bytes);
        context.publisher.record_written(self.unpublished());
        Ok(())
    }

    /// Makes every commit so far durable and visible.
    pub fn write_and_sync(&mut self, context: Context) -> Result<()> {
        self.write(context)?;
        context.publisher.sync_to(self.last_sequence)?;
        context.publisher.wait_and_publish(context.env, self.unpublished())
    }

    /// Gets every commit so far into a table.
    pub fn flush(&mut self, context: Context) -> Result<()> {
        self.make_room(context)?;
        self.switch_memtables(context)?;
        context.wait_for_flush()?;
        context.tree.health().check_writable()
    }

    /// Makes every commit so far durable and visible, so that a commit in the manifest can follow.
    pub fn sync_before_manifest_commit(&mut self, context: Context) -> Result<()> {
        // A bulk load adds a run to level 0, so it is held back like any other commit.
        self.make_room(context)?;
        self.write_and_sync(context)
    }

    /// Makes `commit` the next commit. Every earlier one must be durable and visible.
    ///
    /// With `Anchored` durability it is anchored before it is visible, and the store fails if it cannot be.
    pub fn commit_in_manifest(
        &mut self,
        context: Context,
        commit: ManifestCommit,
        durability: Durability,
    ) -> Result<()> {
        let Context { env, publisher, .. } = context;
        let sequence = self.last_sequence.next();
        let hooks = ManifestCommitHooks {
            anchor: &|| match durability {
                Durability::Anchored => publisher.swap(env, sequence),
                _ => Ok(()),
            },
            publish: &|| publisher.publish_manifest_commit(sequence),
        };
        let keyspace = commit.keyspace();
        let committed = env.commit_in_manifest(sequence, commit, &mut self.memtables, hooks);
        committed.inspect_err(|cause| self.record_failed_edit(cause))?;
        let meta = context.tree.keyspace(keyspace).ok().map(|keyspace| keyspace.meta.clone());
        self.sealers.set_secret(keyspace, meta.as_ref().and_then(|meta| meta.secret_key()));

        self.last_sequence = sequence;
        self.must_sync = sequence;
        Ok(())
    }

    /// Goes on in a new epoch, manifest and WAL, under `new_key` if there is one. Every commit must have
    /// been flushed.
    pub fn begin_epoch(&mut self, context: Context, new_key: Option<StoreKey>) -> Result<()> {
        let anchor = context.publisher.anchor.as_ref();
        let anchored_epoch = anchor.map_or(0, |anchor| anchor.anchored_epoch());

        let mut next_wal = context.next_wal.lock();
        let begun = context.env.begin_epoch(new_key, self.last_sequence, anchored_epoch);
        self.wal = begun.inspect_err(|cause| self.record_failed_edit(cause))?;
        // The new manifest does not list the prepared WAL.
        *next_wal = None;
        context.publisher.wal.switch_to(self.wal.wal().log.clone());
        Ok(())
    }

    /// Raises the store to `format`, and replaces a WAL that is older.
    pub fn require_format(&mut self, context: Context, format: FormatVersion) -> Result<()> {
        if self.wal.format() < format {
            context.env.raise_format(format)?;
            self.flush(context)?;
            self.begin_epoch(context, None)?;
        }
        Ok(())
    }

    /// Freezes the memtables, unless they are empty, and goes on in new ones with a new WAL.
    #[cold]
    pub fn switch_memtables(&mut self, context: Context) -> Result<()> {
        context.tree.health().check_writable()?;
        if self.memtables.used_bytes() == 0 {
            return Ok(());
        }
        context.stall_for_flush()?;
        // If the new WAL reached the disk before this one, a power cut could leave a gap.
        self.write_and_sync(context)?;
        let wal = context.take_next_wal()?;
        context.publisher.wal.switch_to(wal.wal().log.clone());
        self.freeze(context, wal)
    }

    /// Hands the memtables over to be flushed, and goes on in empty ones and in `wal`.
    pub fn freeze(&mut self, context: Context, wal: WalWriter) -> Result<()> {
        let Context { tree, options, env, .. } = context;
        let frozen = self.frozen(context, &self.wal);
        self.wal = wal;
        self.memtables = MemtableWriter::for_store(options, frozen.memtables.keys().copied());
        self.prepare_at_bytes = options.write_buffer_bytes / 2;
        self.throttle = Throttle::default();
        self.last_increment = LastIncrement::default();

        tree.install_version(|version| version.freeze(frozen, &self.memtables))?;
        tree.counters.memtable_bytes.set(0);
        env.schedule_work();
        Ok(())
    }

    /// The memtables as a flush takes them. That flush drops `last_wal` and every WAL before it.
    pub fn frozen(&self, context: Context, last_wal: &WalWriter) -> FrozenMemtables {
        FrozenMemtables {
            memtables: self.memtables.memtables().clone(),
            memory_bytes: self.memtables.trusted_bytes(),
            last_sequence: self.last_sequence,
            time: context.tree.time.time_to_record(),
            wal: last_wal.wal().key.name().id,
            unwritten: self.wal.unwritten_group().map(Arc::new),
        }
    }

    /// A conflict may rest on an entry's expiry, which must then be as durable as the commit would have been.
    fn check_conditions(
        &mut self,
        context: Context,
        conditions: &[Condition],
        durability: Durability,
    ) -> Result<()> {
        let time = &context.tree.time;
        let checked = check_conditions(context.tree, conditions, self.last_sequence);
        let is_conflict = checked.as_ref().is_err_and(|error| error.kind() == ErrorKind::Conflict);
        if is_conflict && time.relied_on() > self.settled_time {
            self.stage_tick_if_needed(context)?;
            self.require_durability(context, durability);
        }
        checked
    }

    /// After a shortage the store has not failed, but the edit may be in the manifest.
    fn record_failed_edit(&mut self, cause: &Error) {
        if cause.is_shortage() {
            self.repair = Some(Repair::NewEpoch);
        }
    }

    /// Waits, if it must, until the store can take another commit.
    #[inline]
    fn make_room(&mut self, context: Context) -> Result<()> {
        let tree = context.tree;
        self.repair_if_needed(context)?;
        if let Some(delay) = self.throttle.take_due() {
            tree.counters.slowdowns.add(1);
            tree.counters.slowdown_micros.add(delay.as_micros() as u64);
            std::thread::sleep(delay);
        }
        if tree.level0_backlog() >= STOP_AT_RUNS {
            context.stall(Work::Compaction, &|| tree.level0_backlog() < STOP_AT_RUNS)?;
        }
        if self.memtables.used_bytes() >= self.prepare_at_bytes {
            self.switch_or_prepare(context)?;
        }
        tree.health().check_writable()
    }

    /// Switches the memtables if they are full, and otherwise has that switch prepared.
    #[cold]
    fn switch_or_prepare(&mut self, context: Context) -> Result<()> {
        let used_bytes = self.memtables.used_bytes();
        let free_bytes = context.options.write_buffer_bytes.saturating_sub(used_bytes);
        if free_bytes == 0 {
            return self.switch_memtables(context);
        }
        let is_last = free_bytes / 2 < MIN_PREPARATION_GAP_BYTES;
        let gap_bytes = if is_last { free_bytes } else { free_bytes / 2 };
        self.prepare_at_bytes = used_bytes + gap_bytes;
        context.env.request_wal_preparation();
        Ok(())
    }
}
