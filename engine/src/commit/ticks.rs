//! Records the store's time when no commit does: see [`crate::time`].

use std::iter;

use sealstone_platform::Result;

use super::context::Context;
use super::pipeline::Committer;
use super::writer::Writer;
use crate::keys::FormatVersion;
use crate::options::Durability;

impl Writer {
    /// Adds a tick to the current group, if an answer rests on a time that no commit has recorded.
    ///
    /// A store that has failed makes none. A commit that failed in the manifest may hold the next sequence.
    pub fn stage_tick_if_needed(&mut self, context: Context) -> Result<()> {
        let time = &context.tree.time;
        if !time.is_in_use() || time.relied_on() <= self.recorded_time {
            return Ok(());
        }
        context.tree.health().check_not_failed()?;
        self.recorded_time = time.time_to_record();
        self.last_sequence = self.last_sequence.next();
        self.wal.append_tick(self.last_sequence, self.recorded_time);
        self.memtables.count_tick();
        Ok(())
    }

    /// Prepares for the store's first deadline. Format 1 can hold neither that nor a time.
    #[cold]
    pub fn start_using_time(&mut self, context: Context) -> Result<()> {
        context.tree.time.now()?;
        self.require_format(context, FormatVersion::V2)?;
        context.tree.time.start_using();
        Ok(())
    }
}

impl Committer<'_> {
    /// Returns once every staged commit is visible, and they and every time that has been relied on have
    /// `durability`.
    pub fn publish_staged(self, durability: Durability) -> Result<()> {
        let stage = |writer: &mut Writer| self.stage_nothing(writer, durability);
        self.commit(iter::empty(), durability, || None, stage)?;
        Ok(())
    }

    /// Settles every time that has been relied on.
    pub fn settle_time(self) -> Result<()> {
        let time = &self.context.tree.time;
        if time.is_in_use() && time.relied_on() > time.settled() {
            self.publish_staged(self.pipeline.default_durability)?;
        }
        Ok(())
    }

    /// Like [`Committer::settle_time`], but it gives up rather than wait for a background job. So a
    /// background thread may call it.
    pub fn try_settle_time(self) -> Result<()> {
        let Self { pipeline, context } = self;
        let time = &context.tree.time;
        if !time.is_in_use() || time.relied_on() <= time.settled() {
            return Ok(());
        }
        let Some(mut slot) = pipeline.writer.try_lock() else { return Ok(()) };
        let writer = self.open_writer(&mut slot)?;
        context.tree.health().check_writable()?;
        if writer.needs_repair() {
            return Ok(());
        }

        writer.stage_tick_if_needed(context)?;
        writer.require_durability(context, pipeline.default_durability);
        writer.end_group(context)?;
        let unpublished = writer.unpublished();
        drop(slot);
        context.publisher.wait_and_publish(context.env, unpublished)
    }
}
