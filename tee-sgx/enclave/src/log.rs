//! Prints the events of the engine and the server for the host to read.
//!
//! A line has an event's message, and how often that has happened. Other fields are left out: an error may quote
//! what a service has said over TLS, and a number may tell what one command has done.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use sealstone::Clock;
use tracing::callsite::Identifier;
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

const FLOOD_WINDOW: Duration = Duration::from_secs(60);
/// How many events from one place in the code are printed in each window.
const MAX_EVENTS_OF_A_KIND: usize = 10;

pub struct Log<C, P> {
    clock: C,
    print: P,
    windows: Mutex<HashMap<Identifier, Window>>,
}

struct Window {
    start: SystemTime,
    event_count: usize,
}

#[derive(Default)]
struct Line {
    message: String,
    count: String,
}

impl<C: Clock, P: Fn(&str) + Send + Sync + 'static> Log<C, P> {
    pub fn new(clock: C, print: P) -> Self {
        Self { clock, print, windows: Mutex::default() }
    }

    fn admit(&self, kind: Identifier) -> bool {
        let now = self.clock.now().unwrap_or(SystemTime::UNIX_EPOCH);
        let new_window = || Window { start: now, event_count: 0 };
        let mut windows = self.windows.lock().unwrap_or_else(PoisonError::into_inner);
        let window = windows.entry(kind).or_insert_with(new_window);
        if now.duration_since(window.start).is_ok_and(|age| age >= FLOOD_WINDOW) {
            *window = new_window();
        }
        window.event_count += 1;
        window.event_count <= MAX_EVENTS_OF_A_KIND
    }
}

impl<C: Clock, P: Fn(&str) + Send + Sync + 'static> Subscriber for Log<C, P> {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event()
            && *metadata.level() <= Level::INFO
            && metadata.target().starts_with("sealstone")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::INFO)
    }

    fn event(&self, event: &Event) {
        let metadata = event.metadata();
        if self.admit(metadata.callsite()) {
            let mut line = Line::default();
            event.record(&mut line);
            let Line { message, count } = line;
            (self.print)(&format!("{} {}: {message}{count}", metadata.level(), metadata.target()));
        }
    }

    // No span is enabled.
    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

impl Visit for Line {
    fn record_u64(&mut self, field: &Field, value: u64) {
        if field.name() == "count" {
            self.count = format!(" count={value}");
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.name() == "message" {
            self.message = format!("{value:?}");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use sealstone::SystemClock;

    use super::*;

    #[test]
    fn no_text_is_printed_but_the_message_and_a_flood_hides_no_other_event() {
        let (sender, printed) = mpsc::channel();
        let log = Log::new(SystemClock, move |line| sender.send(line.to_owned()).unwrap());
        tracing::subscriber::with_default(log, || {
            for count in 0..100_u64 {
                tracing::warn!(target: "sealstone", count, steps = count, error = %"secret", name = "secret", "failed");
            }
            tracing::debug!(target: "sealstone", "a detail");
            tracing::error!(target: "rustls", "secret");
            tracing::error!(target: "sealstone::server", "fenced");
        });

        let lines = Vec::from_iter(printed);
        assert_eq!(lines.len(), MAX_EVENTS_OF_A_KIND + 1);
        assert_eq!(lines[3], "WARN sealstone: failed count=3");
        assert_eq!(lines[MAX_EVENTS_OF_A_KIND], "ERROR sealstone::server: fenced");
    }
}
