//! All 16 databases, with a log of what the present command has done to them.
//!
//! The files `keys.rs`, `key_scan.rs`, `strings.rs` and `expiry.rs` have its other methods.

use super::events::{Event, EventClass, EventFilter};
use super::key::Key;
use crate::store::View;

pub(crate) struct Dataset {
    pub view: View,
    events: Vec<Event>,
    event_bytes: usize,
    /// Whether a database has been emptied, which has no event for each key.
    pub has_flushed: bool,
    /// Some events take extra work to detect, which is done only if they are wanted.
    pub filter: EventFilter,
}

impl Dataset {
    pub fn new(view: View) -> Self {
        Self {
            view,
            events: Vec::new(),
            event_bytes: 0,
            has_flushed: false,
            filter: EventFilter::default(),
        }
    }

    /// Every command that changes a key must call this.
    #[inline]
    pub fn notify(&mut self, key: &Key, class: EventClass, name: &'static str) {
        self.event_bytes += size_of::<Event>() + key.name.len();
        self.events.push(Event { key: key.clone(), class, name });
    }

    /// What the log takes in memory.
    #[inline]
    pub fn event_bytes(&self) -> usize {
        self.event_bytes
    }

    /// Moves the log to `events`, which must be empty. The two lists are swapped for their capacity.
    #[inline]
    pub fn take_events(&mut self, events: &mut Vec<Event>) {
        self.event_bytes = 0;
        std::mem::swap(&mut self.events, events);
    }

    /// Undoes the present command's writes, and forgets its events.
    pub fn roll_back(&mut self) {
        self.view.roll_back();
        self.take_events(&mut Vec::new());
        self.has_flushed = false;
    }
}
