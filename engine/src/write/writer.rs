use sealstone_platform::Result;

use super::Scheduler;
use super::request::{Requirement, check_requirements};
use super::throttle::{STOP_AT_TABLES, Throttle};
use super::wal_sync::WalSync;
use crate::base::lock::Lock;
use crate::base::operation::Operation;
use crate::base::sequence::Sequence;
use crate::memtable::MemtableWriter;
use crate::options::Durability;
use crate::version::{Catalog, Frozen};
use crate::wal::WalWriter;

/// The WAL is synced in the background each time the memtable's free space halves, down to this.
const MIN_PREPARATION_GAP_BYTES: usize = 256 << 10;

/// What the writer works with but does not own.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub catalog: &'a Catalog,
    pub scheduler: &'a dyn Scheduler,
    pub sync: &'a WalSync,
    pub next_wal: &'a Lock<Option<WalWriter>>,
}

/// The state behind the writer's lock.
pub(super) struct Writer {
    wal: WalWriter,
    memtable: MemtableWriter,
    pub last_sequence: Sequence,
    /// The last `Disk` commit. Nothing from it on becomes visible before it is synced.
    pub must_sync: Sequence,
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
        operations: impl IntoIterator<Item = Operation<'a>>,
        requirements: &[Requirement],
        durability: Durability,
    ) -> Result<()> {
        let tree = &*around.catalog.tree;
        self.make_room(around)?;
        if !requirements.is_empty() {
            check_requirements(tree, requirements)?;
        }
        let bytes_before = self.memtable.memory_bytes();
        for operation in operations {
            self.last_sequence = self.last_sequence.next();
            self.wal.append(self.last_sequence, &operation);
            self.memtable.apply(self.last_sequence, operation);
        }
        self.throttle.charge(self.memtable.memory_bytes() - bytes_before, tree.level0_count());
        self.must_write |= durability > Durability::Buffered;
        if durability >= Durability::Disk {
            self.must_sync = self.last_sequence;
        }
        Ok(())
    }

    /// Writes the staged commits as one record, unless all of them may wait in the buffer.
    #[inline]
    pub fn end_group(&mut self, around: Surroundings) -> Result<()> {
        if self.must_write || self.wal.buffered_bytes() >= around.catalog.options.wal_buffer_bytes {
            self.write(around)
        } else {
            self.wal.check().inspect_err(|error| around.catalog.fail(error))
        }
    }

    /// Hands every commit so far to the storage.
    #[inline]
    pub fn write(&mut self, around: Surroundings) -> Result<()> {
        self.must_write = false;
        self.wal.write_group().inspect_err(|error| around.catalog.fail(error))?;
        around.sync.written.raise(self.last_sequence);
        Ok(())
    }

    /// Makes every commit so far durable and visible.
    pub fn write_and_sync(&mut self, around: Surroundings) -> Result<()> {
        self.write(around)?;
        around.sync.sync_to(self.last_sequence).inspect_err(|error| around.catalog.fail(error))?;
        around.catalog.tree.visible.raise(self.last_sequence);
        Ok(())
    }

    #[inline]
    fn make_room(&mut self, around: Surroundings) -> Result<()> {
        let Surroundings { catalog, scheduler, .. } = around;
        if let Some(delay) = self.throttle.take_due() {
            std::thread::sleep(delay);
        }
        if catalog.tree.level0_count() >= STOP_AT_TABLES {
            scheduler.wait_until(&|| catalog.tree.level0_count() < STOP_AT_TABLES)?;
        }
        let used_bytes = self.memtable.memory_bytes();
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
        let Surroundings { catalog, scheduler, sync, next_wal } = around;
        catalog.check()?;
        if self.memtable.memory_bytes() == 0 {
            return Ok(());
        }
        scheduler.wait_until(&|| catalog.tree.view().is_ok_and(|view| view.frozen.is_none()))?;
        // Were the new WAL to reach the disk before this one, a power cut could leave a gap.
        self.write_and_sync(around)?;
        let mut next_wal = next_wal.lock();
        let wal = next_wal.take().map_or_else(|| catalog.create_wal(), Ok)?;
        drop(next_wal);

        let frozen = self.frozen();
        let buffer_bytes = catalog.options.write_buffer_bytes;
        sync.switch_to(Some(wal.wal().log.clone()));
        *self = Self::new(wal, MemtableWriter::new(buffer_bytes), self.last_sequence, buffer_bytes);
        catalog.tree.change_view(|view| {
            (view.active, view.frozen) = (self.memtable.memtable().clone(), Some(frozen));
        })?;
        scheduler.wake();
        Ok(())
    }

    pub fn frozen(&self) -> Frozen {
        Frozen {
            memtable: self.memtable.memtable().clone(),
            last_sequence: self.last_sequence,
            wal: self.wal.wal().key.name().id,
        }
    }
}
