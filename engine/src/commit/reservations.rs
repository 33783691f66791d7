//! The line in which contended transactions, and the commits that they hold back, wait for their turn.
//!
//! Each place in the line has a number, the keys that its holder reads, and those that it writes. While
//! it has its turn, its reads are reserved. A place gets its turn once no earlier one
//!
//! - writes what it reads, or
//! - has reserved what it writes.
//!
//! So every wait is for a smaller number, and no cycle can form inside the engine. A transaction's closure
//! may wait for anything, so while that runs, its place has a deadline after which it lapses.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use sealstone_platform::Result;

use super::footprint::Footprint;
use crate::health::Health;
use crate::sync::{Lock, wait_at_most};
use crate::types::operation::Mutation;

/// A waiter is woken when its turn comes. It looks this often for a deadline that has passed, and for a
/// store that has failed or closed.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Reservations {
    /// Whether anything is reserved. It changes under `line`. A holder passes through the writer's lock
    /// before it reads, so every later commit sees the change.
    has_any: AtomicBool,
    line: Lock<Line>,
}

#[derive(Default)]
struct Line {
    next_id: u64,
    /// In the order of their numbers.
    places: Vec<Place>,
}

struct Place {
    id: u64,
    /// All places of one thread share a number, so it waits neither for itself nor for those behind it.
    number: u64,
    thread: ThreadId,
    reads: Footprint,
    writes: Footprint,
    has_turn: bool,
    deadline: Option<Instant>,
    /// Notified when it gets its turn.
    signal: Arc<Condvar>,
}

/// A place in the line, which is given up when this is dropped.
pub(crate) struct Ticket<'a> {
    reservations: &'a Reservations,
    health: &'a Health,
    id: u64,
}

impl Reservations {
    /// Whether any of `mutations` writes a key that is reserved, by whichever thread.
    #[inline]
    pub fn cover_any<'m>(&self, mutations: impl Iterator<Item = Mutation<'m>>) -> bool {
        self.has_any.load(Relaxed) && self.search(mutations)
    }

    /// Takes the last place, or else one beside the place that this thread has already.
    pub fn take_ticket<'a>(&'a self, health: &'a Health) -> Ticket<'a> {
        let thread = thread::current().id();
        let mut line = self.line.lock();
        let id = line.next_id;
        line.next_id += 1;

        let own = line.places.iter().find(|place| place.thread == thread);
        let number = own.map_or(id, |place| place.number);
        let index = line.places.partition_point(|place| place.number <= number);
        let place = Place {
            id,
            number,
            thread,
            reads: Footprint::default(),
            writes: Footprint::default(),
            has_turn: false,
            deadline: None,
            signal: Arc::default(),
        };
        line.places.insert(index, place);
        Ticket { reservations: self, health, id }
    }

    /// How many places are waiting for their turn.
    #[cfg(test)]
    pub fn waiting(&self) -> usize {
        self.line.lock().places.iter().filter(|place| !place.has_turn).count()
    }

    #[cold]
    fn search<'m>(&self, mut mutations: impl Iterator<Item = Mutation<'m>>) -> bool {
        let line = self.line.lock();
        let reserving = line.places.iter().filter(|place| place.is_reserving());
        mutations
            .any(|mutation| reserving.clone().any(|place| place.reads.is_written_by(&mutation)))
    }

    /// Gives a turn to each place that may have one. It must follow every change to the line.
    fn advance(&self, line: &mut Line) {
        for index in 0..line.places.len() {
            if !line.places[index].has_turn && !line.must_wait(&line.places[index]) {
                let place = &mut line.places[index];
                place.has_turn = true;
                place.signal.notify_one();
            }
        }
        self.has_any.store(line.places.iter().any(Place::is_reserving), Relaxed);
    }

    fn remove_lapsed(&self, line: &mut Line) {
        let now = Instant::now();
        let count = line.places.len();
        line.places.retain(|place| place.deadline.is_none_or(|deadline| now < deadline));
        if line.places.len() < count {
            self.advance(line);
        }
    }
}

impl Ticket<'_> {
    /// Ends the current turn, if any, and waits for one with these keys. The place stays the same.
    pub(super) fn wait_for_turn(&self, reads: Footprint, writes: Footprint) -> Result<()> {
        let reservations = self.reservations;
        let mut line = reservations.line.lock();
        let Some(place) = line.find_mut(self.id) else { return Ok(()) };
        place.reads = reads;
        place.writes = writes;
        place.has_turn = false;
        place.deadline = None;
        let signal = place.signal.clone();
        reservations.advance(&mut line);

        let is_waiting = |line: &Line| line.find(self.id).is_some_and(|place| !place.has_turn);
        while is_waiting(&line) {
            self.health.check_writable()?;
            reservations.remove_lapsed(&mut line);
            if is_waiting(&line) {
                line = wait_at_most(&signal, line, CHECK_INTERVAL);
            }
        }
        Ok(())
    }

    /// Whether an earlier place has come in the way since this one got its turn.
    pub(super) fn is_overtaken(&self) -> bool {
        let line = self.reservations.line.lock();
        line.find(self.id).is_some_and(|place| line.must_wait(place))
    }

    /// From `deadline` on, any waiter may take the place out of the line.
    pub fn set_deadline(&self, deadline: Option<Instant>) {
        if let Some(place) = self.reservations.line.lock().find_mut(self.id) {
            place.deadline = deadline;
        }
    }

    pub fn has_lapsed(&self) -> bool {
        self.reservations.line.lock().find(self.id).is_none()
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let mut line = self.reservations.line.lock();
        line.places.retain(|place| place.id != self.id);
        self.reservations.advance(&mut line);
    }
}

impl Line {
    fn find(&self, id: u64) -> Option<&Place> {
        self.places.iter().find(|place| place.id == id)
    }

    fn find_mut(&mut self, id: u64) -> Option<&mut Place> {
        self.places.iter_mut().find(|place| place.id == id)
    }

    fn must_wait(&self, place: &Place) -> bool {
        let mut earlier = self.places.iter().take_while(|other| other.number < place.number);
        earlier.any(|other| other.holds_back(place))
    }
}

impl Place {
    fn is_reserving(&self) -> bool {
        self.has_turn && !self.reads.is_empty()
    }

    fn holds_back(&self, later: &Self) -> bool {
        later.reads.overlaps(&self.writes) || (self.has_turn && later.writes.overlaps(&self.reads))
    }
}
