//! All 16 databases, with a log of what the present command has done to them.
//!
//! The files `keys.rs`, `key_scan.rs`, `strings.rs` and `expiry.rs` have its other methods.

use super::events::{Event, EventClass, EventFilter};
use super::key::Key;
use crate::store::View;

pub(crate) struct Dataset {
    pub view: View,
    pub events: Vec<Event>,
    /// Whether a database has been emptied, which has no event for each key.
    pub has_flushed: bool,
    /// Some events take extra work to detect, which is done only if they are wanted.
    pub filter: EventFilter,
}

impl Dataset {
    pub fn new(view: View) -> Self {
        Self { view, events: Vec::new(), has_flushed: false, filter: EventFilter::default() }
    }

    /// Every command that changes a key must call this.
    #[inline]
    pub fn notify(&mut self, key: &Key, class: EventClass, name: &'static str) {
        self.events.push(Event { key: key.clone(), class, name });
    }

    /// Undoes the present command's writes, and forgets its events.
    pub fn roll_back(&mut self) {
        self.view.roll_back();
        self.events.clear();
        self.has_flushed = false;
    }
}
