//! What `transact` does between its attempts, so that contention alone does not use them up.
//!
//! | Attempt | Runs | After a conflict |
//! |---|---|---|
//! | The first | Freely | A timed one follows |
//! | Timed | Freely, to learn how long the closure takes | The transaction takes a ticket |
//! | Reserved | In its turn, with all that it has read so far reserved | It keeps its place, and reserves more |
//! | Exclusive | In its turn, with everything reserved | A setback |
//!
//! A reservation that lapses is a setback too. The transaction then gives up its place, and starts again
//! with a timed attempt. After several setbacks the closure must be causing its own conflicts, so it
//! holds up no more writers.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use sealstone_platform::Result;

use crate::commit::{Committer, Footprint, Request, Ticket};

const MAX_ATTEMPTS: u32 = 200;
/// How many reserved attempts come before an exclusive one.
const RESERVED_ATTEMPTS: u32 = 4;
const MAX_SETBACKS: u32 = 8;

/// A reservation lasts this many times as long as the longest timed attempt, plus [`MIN_PATIENCE`].
const PATIENCE_FACTOR: u32 = 4;
const MIN_PATIENCE: Duration = Duration::from_millis(50);
/// A timed attempt may itself have waited for a reservation, so patience could grow without end.
const MAX_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Retries<'a> {
    conflicts: u32,
    setbacks: u32,
    /// What the failed attempts have read.
    reads: Footprint,
    /// What they would have written.
    writes: Footprint,
    longest_timed: Duration,
    reservation: Option<Reservation<'a>>,
}

struct Reservation<'a> {
    committer: Committer<'a>,
    ticket: Ticket<'a>,
    /// How many attempts have failed with this ticket.
    conflicts: u32,
}

impl<'a> Retries<'a> {
    /// Runs one attempt up to its commit. `attempt` must take its snapshot itself.
    pub fn run<T>(&mut self, attempt: impl FnOnce() -> T) -> Result<T> {
        if self.conflicts == 0 {
            return Ok(attempt());
        }
        let Some(reservation) = &self.reservation else { return Ok(self.run_timed(attempt)) };

        let Reservation { committer, ticket, .. } = reservation;
        let reads =
            if reservation.is_exclusive() { Footprint::everything() } else { self.reads.clone() };
        committer.reserve(ticket, reads, self.writes.clone())?;

        // Only the closure has a deadline. A slow sync or a write stall is not its fault.
        ticket.set_deadline(Some(self.deadline()));
        let outcome = attempt();
        ticket.set_deadline(None);
        Ok(outcome)
    }

    /// Whether the current attempt is the last.
    pub fn is_exhausted(&self) -> bool {
        self.conflicts + 1 >= MAX_ATTEMPTS
    }

    /// Prepares the next attempt, after `request` has met a conflict.
    pub fn record_conflict(&mut self, committer: Committer<'a>, request: &Request) {
        self.conflicts += 1;
        if self.setbacks >= MAX_SETBACKS {
            return back_off();
        }
        self.reads.extend(request.spans_read());
        self.writes.extend(request.spans_written());

        match self.reservation.take() {
            None if self.conflicts == 1 => {}
            None => {
                let ticket = committer.take_ticket();
                self.reservation = Some(Reservation { committer, ticket, conflicts: 0 });
            }
            Some(failed) if failed.is_exclusive() || failed.ticket.has_lapsed() => {
                self.setbacks += 1;
            }
            Some(mut failed) => {
                failed.conflicts += 1;
                // The closure's result is dropped next, which may wait for anything too.
                failed.ticket.set_deadline(Some(self.deadline()));
                self.reservation = Some(failed);
            }
        }
    }

    fn run_timed<T>(&mut self, attempt: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let outcome = attempt();
        self.longest_timed = self.longest_timed.max(began.elapsed());
        outcome
    }

    fn deadline(&self) -> Instant {
        let patience = self.longest_timed.saturating_mul(PATIENCE_FACTOR);
        Instant::now() + patience.saturating_add(MIN_PATIENCE).min(MAX_PATIENCE)
    }
}

impl Reservation<'_> {
    fn is_exclusive(&self) -> bool {
        self.conflicts >= RESERVED_ATTEMPTS
    }
}

/// Waits a random time of up to 10 ms, so that conflicting transactions drift apart.
fn back_off() {
    let micros = RandomState::new().hash_one(()) % 10_000;
    std::thread::sleep(Duration::from_micros(micros));
}
