//! How a transaction's attempt, a commit that is held back and a bulk load each wait for their turn.

use sealstone_platform::Result;

use super::footprint::{Footprint, span_written};
use super::pipeline::{Committer, WriterGuard};
use super::reservations::Ticket;
use crate::options::Durability;
use crate::types::operation::Mutation;

impl<'a> Committer<'a> {
    /// Takes a place in the line of [`reservations`](super::reservations).
    pub fn take_ticket(self) -> Ticket<'a> {
        self.pipeline.reservations.take_ticket(self.context.tree.health())
    }

    /// Waits for the ticket's turn, and then until every staged commit is visible. From then on, only
    /// this thread and those with earlier tickets can write into `reads`.
    pub fn reserve(self, ticket: &Ticket, reads: Footprint, writes: Footprint) -> Result<()> {
        ticket.wait_for_turn(reads, writes)?;
        self.publish_staged(Durability::Buffered)
    }

    /// Waits until nothing in `writes` is reserved. Hold the ticket until the commit has been made.
    pub fn wait_to_write(self, writes: Footprint) -> Result<Ticket<'a>> {
        self.check_outside_update()?;
        let ticket = self.take_ticket();
        ticket.wait_for_turn(Footprint::default(), writes)?;
        Ok(ticket)
    }

    /// Takes the writer's lock at a moment when no earlier ticket has reserved what `mutations` write.
    #[cold]
    pub(super) fn lock_in_turn<'m>(
        self,
        mutations: impl Iterator<Item = Mutation<'m>>,
    ) -> Result<WriterGuard<'a>> {
        let writes = Footprint::of(mutations.map(span_written));
        let ticket = self.take_ticket();
        loop {
            ticket.wait_for_turn(Footprint::default(), writes.clone())?;
            let writer = self.pipeline.writer.lock();
            if !ticket.is_overtaken() {
                return Ok(writer);
            }
        }
    }
}
