//! Updates and increments: commits that compute a key's new value under the writer's lock.

use std::iter;
use std::panic::resume_unwind;

use bytes::Bytes;
use sealstone_platform::{Error, Result};

use super::counter::add_to_counter;
use super::errors::called_in_update;
use super::outcome::Staged;
use super::pipeline::Committer;
use super::queue::Job;
use super::writer::Writer;
use crate::options::Durability;
use crate::types::entry_kind::{EntryKind, Stored};
use crate::types::keyspace::KeyspaceId;
use crate::types::limits::Limits;
use crate::types::operation::{Mutation, Operation};
use crate::types::timestamp::Timestamp;

/// The key that an update or an increment reads and writes. Its size has been checked.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub keyspace: KeyspaceId,
    pub key: &'a [u8],
}

impl Committer<'_> {
    /// Commits what `change` makes of the latest value, with the default durability. `change` must check
    /// the size of its result. If it panics, the panic goes on once the writer's lock is released.
    pub fn update<E: From<Error>>(
        self,
        target: Target,
        change: impl FnOnce(Option<&[u8]>) -> Result<Option<Bytes>, E>,
    ) -> Result<Option<Bytes>, E> {
        let durability = self.pipeline.default_durability;
        // Both live out here, so that neither is dropped under the lock.
        let mut change = Some(change);
        let mut answer = None;

        let stage = |writer: &mut Writer| {
            self.prepare_to_read(writer)?;
            let old = self.read_latest(writer, target)?;
            let deadline = self.deadline_after_change(target, old.as_ref())?;
            let change = change.take().expect("a commit is staged once");
            let old_value = old.as_ref().map(|old| &old.value[..]);
            let new = self.pipeline.updating_thread.run(|| change(old_value));
            let kind = match answer.insert(new) {
                Ok(Ok(Some(value))) => EntryKind::Put(&value[..], deadline),
                Ok(Ok(None)) if old.is_some() => EntryKind::Delete,
                _ => return self.stage_nothing(writer, durability),
            };
            writer.stage(self.context, target.writing(kind), &[], durability).map(Staged::Written)
        };
        // The closure cannot be sent to a leader, so an update never joins the queue.
        let committed = self.commit(target.as_writes(), durability, || None, stage);

        let answer = answer.transpose().unwrap_or_else(|panic| resume_unwind(panic));
        committed?;
        answer.expect("the closure has run")
    }

    /// Gives the latest value another deadline, with the default durability. Returns whether there is one.
    pub fn set_deadline(
        self,
        target: Target,
        deadline: Timestamp,
        limits: &Limits,
    ) -> Result<bool> {
        let durability = self.pipeline.default_durability;
        let mut has_value = false;
        let stage = |writer: &mut Writer| {
            self.prepare_to_read(writer)?;
            let old = self.read_latest(writer, target)?;
            has_value = old.is_some();
            let Some(old) = old.filter(|old| old.deadline != deadline) else {
                return self.stage_nothing(writer, durability);
            };
            // The value may have been written under higher limits.
            limits.check_entry(target.key, &old.value)?;
            let put = target.writing(EntryKind::Put(&old.value, deadline));
            writer.stage(self.context, put, &[], durability).map(Staged::Written)
        };
        self.commit(target.as_writes(), durability, || None, stage)?;
        Ok(has_value)
    }

    /// Adds `delta` to a counter with the default durability, and returns the sum.
    pub fn increment(self, target: Target, delta: i64) -> Result<i64> {
        let Target { keyspace, key } = target;
        let durability = self.pipeline.default_durability;
        let to_job = || Some(Job::Increment { keyspace, key: key.into(), delta });
        let stage = |writer: &mut Writer| self.stage_increment(writer, target, delta);
        match self.commit(target.as_writes(), durability, to_job, stage)? {
            Staged::Incremented(sum) => Ok(sum),
            _ => unreachable!("an increment gives a sum or an error"),
        }
    }

    /// Fails in the closure of one of this store's updates, whose thread holds the writer's lock. Call it
    /// before waiting for that lock, or for one that comes before it.
    pub fn check_outside_update(self) -> Result<()> {
        if self.pipeline.updating_thread.is_current() {
            return Err(called_in_update(self.context.tree.location()));
        }
        Ok(())
    }

    pub(super) fn stage_increment(
        self,
        writer: &mut Writer,
        target: Target,
        delta: i64,
    ) -> Result<Staged> {
        let durability = self.pipeline.default_durability;
        let Target { keyspace, key } = target;
        self.prepare_to_read(writer)?;
        let cached = writer.last_increment.value_of(keyspace, key, writer.last_sequence);
        let (sum, deadline) = if let Some(old) = cached {
            (add_to_counter(Some(old), delta), Timestamp::NEVER)
        } else {
            let old = self.read_latest(writer, target)?;
            let deadline = self.deadline_after_change(target, old.as_ref())?;
            (add_to_counter(old.as_ref().map(|old| &old.value[..]), delta), deadline)
        };
        let sum = match sum {
            Ok(sum) => sum,
            Err(refusal) => {
                self.stage_nothing(writer, durability)?;
                return Ok(Staged::Refused(refusal));
            }
        };
        let value = sum.to_be_bytes();
        let put = target.writing(EntryKind::Put(&value, deadline));
        let sequence = writer.stage(self.context, put, &[], durability)?;
        if deadline.is_never() {
            writer.last_increment.set(keyspace, key, sequence, value);
        }
        Ok(Staged::Incremented(sum))
    }

    /// Stages an empty commit, whose publication makes every earlier one as durable as `durability`.
    pub(super) fn stage_nothing(
        self,
        writer: &mut Writer,
        durability: Durability,
    ) -> Result<Staged> {
        writer.stage(self.context, iter::empty(), &[], durability)?;
        Ok(Staged::Nothing)
    }

    /// Settles whether the commits of a failed write have happened.
    fn prepare_to_read(self, writer: &mut Writer) -> Result<()> {
        writer.repair_if_needed(self.context)?;
        self.context.tree.health().check_writable()
    }

    /// The value after every staged commit, visible yet or not, unless it has expired.
    fn read_latest(self, writer: &Writer, target: Target) -> Result<Option<Stored>> {
        let tree = self.context.tree;
        let last = writer.last_sequence;
        let Some(found) = tree.get_at(target.keyspace, target.key, last)? else { return Ok(None) };
        let is_alive =
            found.deadline.is_never() || tree.hold_deadline(found.deadline, last.next())?;
        Ok(is_alive.then_some(found))
    }

    /// An entry keeps its deadline, and a new one gets its keyspace's default.
    fn deadline_after_change(self, target: Target, old: Option<&Stored>) -> Result<Timestamp> {
        let tree = self.context.tree;
        match old {
            Some(old) => Ok(old.deadline),
            None => tree.default_deadline(target.keyspace, || tree.time.now()),
        }
    }
}

impl<'a> Target<'a> {
    /// Stands for the write while its value is not known. Reservations look only at the key.
    pub(super) fn as_writes(self) -> impl Iterator<Item = Mutation<'a>> + Clone {
        self.writing(EntryKind::Delete)
    }

    fn writing(self, kind: EntryKind<&'a [u8]>) -> impl Iterator<Item = Mutation<'a>> + Clone {
        let operation = Operation::Point { key: self.key, kind };
        iter::once(Mutation { keyspace: self.keyspace, operation })
    }
}
