use sealstone_platform::Result;

use super::Scheduler;
use super::request::{Condition, check_conditions};
use super::tether::Tether;
use super::throttle::{STOP_AT_RUNS, Throttle};
use super::wal_sync::WalSync;
use crate::base::lock::Lock;
use crate::base::operation::Mutation;
use crate::base::sequence::Sequence;
use crate::memtable::MemtableWriter;
use crate::options::Durability;
use crate::version::{Catalog, Frozen, Restructuring, dropped};
use crate::wal::WalWriter;

/// The WAL is synced in the background each time the memtable's free space halves, down to this.
const MIN_PREPARATION_GAP_BYTES: usize = 256 << 10;

/// What the writer works with but does not own.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub catalog: &'a Catalog,
    pub scheduler: &'a dyn Scheduler,
    pub sync: &'a WalSync,
    pub tether: Option<&'a Tether>,
    pub next_wal: &'a Lock<Option<WalWriter>>,
}

impl Surroundings<'_> {
    /// See [`Tether::anchor_to`]. Without an anchor there is nothing to do.
    #[inline]
    pub fn anchor_to(self, target: Sequence) -> Result<()> {
        self.tether.map_or(Ok(()), |tether| tether.anchor_to(self.catalog, self.sync, target))
    }

    fn has_flushed(self) -> bool {
        self.catalog.tree.view().is_ok_and(|view| view.frozen.is_none())
    }

    #[cold]
    fn stall(self, awaited: &str, is_over: &dyn Fn() -> bool) -> Result<()> {
        self.catalog.tree.meters.stalls.add(1);
        tracing::info!(store = self.catalog.files().location(), awaited, "writers wait");
        self.scheduler.wait_until(is_over)
    }
}

/// The state behind the writer's lock.
pub(super) struct Writer {
    wal: WalWriter,
    memtable: MemtableWriter,
    pub last_sequence: Sequence,
    /// The last `Disk` commit. Nothing from it on becomes visible before it is synced.
    pub must_sync: Sequence,
    /// The same for `Anchored` commits and the anchor.
    pub must_anchor: Sequence,
    /// Whether the current group has a commit that may not stay in the buffer.
    must_write: bool,
    prepare_at_bytes: usize,
    throttle: Throttle,
}

impl Writer {
    pub fn new(
        wal: WalWriter,
        memtable: MemtableWriter,
        last_sequence: Sequence,
        buffer_bytes: usize,
    ) -> Self {
        Self {
            wal,
            memtable,
            last_sequence,
            must_sync: last_sequence,
            must_anchor: Sequence::ZERO,
            must_write: false,
            prepare_at_bytes: buffer_bytes / 2,
            throttle: Throttle::default(),
        }
    }

    /// Adds a commit to the current group and to the memtable, where it is invisible so far. After
    /// an error, nothing of it was written.
    #[inline]
    pub fn stage<'a>(
        &mut self,
        around: Surroundings,
        mutations: impl Iterator<Item = Mutation<'a>> + Clone,
        conditions: &[Condition],
        durability: Durability,
    ) -> Result<Sequence> {
        let tree = &*around.catalog.tree;
        self.make_room(around)?;
        // Recovery holds a record whole, so a group of many commits must not grow without end.
        if self.wal.buffered_bytes() > around.catalog.options.budget.wal_buffer_bytes() {
            self.write(around)?;
        }
        if mutations.clone().any(|m| !self.memtable.memtables().contains_key(&m.keyspace)) {
            return Err(dropped());
        }
        if !conditions.is_empty() {
            check_conditions(tree, conditions, self.last_sequence)?;
        }
        let bytes_before = self.memtable.used_bytes();
        for mutation in mutations {
            self.last_sequence = self.last_sequence.next();
            tree.meters.committed_bytes.add_alone(mutation.operation.data_bytes() as u64);
            self.wal.append(self.last_sequence, &mutation);
            self.memtable.apply(self.last_sequence, mutation);
        }
        tree.meters.memtable_bytes.set(self.memtable.trusted_bytes() as u64);
        self.throttle.charge(self.memtable.used_bytes() - bytes_before, tree.backlog());
        self.must_write |= durability > Durability::Buffered;
        if durability >= Durability::Disk {
            self.must_sync = self.last_sequence;
            if durability == Durability::Anchored {
                self.must_anchor = self.last_sequence;
            }
        }
        Ok(self.last_sequence)
    }

    /// Writes the staged commits as one record, unless all of them may wait in the buffer.
    #[inline]
    pub fn end_group(&mut self, around: Surroundings) -> Result<()> {
        let options = &around.catalog.options;
        if self.must_write
            || self.wal.buffered_bytes()
                >= options.wal_buffer_bytes.min(options.budget.wal_buffer_bytes())
        {
            self.write(around)
        } else {
            self.wal.check().inspect_err(|error| around.catalog.fail(error))
        }
    }

    /// Hands every commit so far to the storage.
    #[inline]
    pub fn write(&mut self, around: Surroundings) -> Result<()> {
        self.must_write = false;
        let bytes = self.wal.write_group().inspect_err(|error| around.catalog.fail(error))?;
        around.catalog.tree.meters.wal_bytes.add_alone(bytes);
        around.sync.written.raise(self.last_sequence);
        around.tether.inspect(|tether| tether.awaited.raise(self.must_anchor));
        Ok(())
    }

    /// Makes every commit so far durable and visible.
    pub fn write_and_sync(&mut self, around: Surroundings) -> Result<()> {
        self.write(around)?;
        around.sync.sync_to(self.last_sequence).inspect_err(|error| around.catalog.fail(error))?;
        around.anchor_to(self.must_anchor)?;
        around.catalog.tree.visible.raise(self.last_sequence);
        Ok(())
    }

    /// Gets every commit so far into a table.
    pub fn drain(&mut self, around: Surroundings) -> Result<()> {
        self.make_room(around)?;
        self.switch(around)?;
        around.scheduler.wait_until(&|| around.has_flushed())?;
        around.catalog.check()
    }

    /// Makes `change` the next commit. The writer must have been drained. With `tether`, it is
    /// anchored before it is visible, and the store fails if it cannot be.
    pub fn restructure(
        &mut self,
        around: Surroundings,
        change: Restructuring,
        tether: Option<&Tether>,
    ) -> Result<()> {
        let (catalog, sequence) = (around.catalog, self.last_sequence.next());
        let anchor =
            || tether.map_or(Ok(()), |tether| tether.publish(catalog, around.sync, sequence));
        catalog.restructure(sequence, change, &mut self.memtable, anchor)?;
        (self.last_sequence, self.must_sync) = (sequence, sequence);
        around.sync.synced.raise(sequence);
        around.sync.written.raise(sequence);
        Ok(())
    }

    #[inline]
    fn make_room(&mut self, around: Surroundings) -> Result<()> {
        let Surroundings { catalog, scheduler, .. } = around;
        if let Some(delay) = self.throttle.take_due() {
            catalog.tree.meters.slowdowns.add(1);
            catalog.tree.meters.slowdown_micros.add(delay.as_micros() as u64);
            std::thread::sleep(delay);
        }
        if catalog.tree.backlog() >= STOP_AT_RUNS {
            around.stall("compaction", &|| catalog.tree.backlog() < STOP_AT_RUNS)?;
        }
        let used_bytes = self.memtable.used_bytes();
        if used_bytes >= self.prepare_at_bytes {
            match catalog.options.write_buffer_bytes.saturating_sub(used_bytes) {
                0 => self.switch(around)?,
                free_bytes => {
                    let is_last = free_bytes / 2 < MIN_PREPARATION_GAP_BYTES;
                    self.prepare_at_bytes =
                        used_bytes + if is_last { free_bytes } else { free_bytes / 2 };
                    scheduler.request_switch_preparation();
                }
            }
        }
        catalog.check()
    }

    /// Freezes the memtable, unless it is empty, and goes on in a new one with a new WAL.
    #[cold]
    pub fn switch(&mut self, around: Surroundings) -> Result<()> {
        around.catalog.check()?;
        if self.memtable.used_bytes() == 0 {
            return Ok(());
        }
        let create = || around.catalog.create_wal();
        self.switch_with(around, |prepared, _| prepared.take().map_or_else(create, Ok))
    }

    /// Freezes the memtable, and goes on in the WAL that `choose` returns. That is given the prepared
    /// one, which is dropped with the old WAL if it is left, and the last commit, which is synced.
    pub fn switch_with(
        &mut self,
        around: Surroundings,
        choose: impl FnOnce(&mut Option<WalWriter>, Sequence) -> Result<WalWriter>,
    ) -> Result<()> {
        let Surroundings { catalog, scheduler, sync, next_wal, .. } = around;
        if !around.has_flushed() {
            around.stall("a flush", &|| around.has_flushed())?;
        }
        // Were the new WAL to reach the disk before this one, a power cut could leave a gap.
        self.write_and_sync(around)?;
        let mut next_wal = next_wal.lock();
        let wal = choose(&mut next_wal, self.last_sequence)?;
        let unused = next_wal.take();
        drop(next_wal);

        let frozen = self.frozen(unused.as_ref());
        let buffer_bytes = catalog.options.write_buffer_bytes;
        sync.switch_to(Some(wal.wal().log.clone()));
        let memtable =
            MemtableWriter::for_store(&catalog.options, frozen.memtables.keys().copied());
        *self = Self::new(wal, memtable, self.last_sequence, buffer_bytes);
        catalog.tree.change_view(|view| view.freeze(frozen, &self.memtable))?;
        catalog.tree.meters.memtable_bytes.set(0);
        scheduler.wake();
        Ok(())
    }

    /// `unused` is a later WAL that stays empty.
    pub fn frozen(&self, unused: Option<&WalWriter>) -> Frozen {
        Frozen {
            memtables: self.memtable.memtables().clone(),
            memory_bytes: self.memtable.trusted_bytes(),
            last_sequence: self.last_sequence,
            wal: unused.unwrap_or(&self.wal).wal().key.name().id,
        }
    }
}
