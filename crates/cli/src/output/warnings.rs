//! Shows the library's warnings about services and keys as notes, since no error reports those
//! problems until it is too late. `serve` has a log in place of this.

use std::fmt;

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::print::note;

const SHOWN_TARGETS: [&str; 2] = ["sealstone::services", "sealstone::keys"];

struct NoteLayer;

/// Call this once, at the start.
pub fn show_as_notes() {
    let wanted = Targets::new().with_target("sealstone", Level::WARN);
    let subscriber = tracing_subscriber::registry().with(NoteLayer).with(wanted);
    tracing::subscriber::set_global_default(subscriber).expect("nothing else sets one");
}

impl<S: Subscriber> Layer<S> for NoteLayer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        if !SHOWN_TARGETS.contains(&event.metadata().target()) {
            return;
        }

        let mut parts = Vec::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if matches!(field.name(), "message" | "error" | "cause" | "file" | "finding") {
                parts.push(format!("{value:?}"));
            }
        });
        note(&parts.join(": "));
    }
}
