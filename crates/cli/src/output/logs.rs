//! A server's log: `tracing` events on standard error, as text or JSON, with floods left out.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::io;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use tracing::callsite::Identifier;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::print::{is_json, set_json};
use super::progress;

/// The target of the events about an operator's own actions. None of those is left out.
pub const OPERATOR: &str = "sealstone::operator";

const FLOOD_WINDOW: Duration = Duration::from_secs(60);
/// How many different events of one kind are logged in each window.
const MAX_EVENTS_OF_A_KIND: usize = 10;

#[derive(Args)]
#[command(next_help_heading = "Logs")]
pub struct LogOptions {
    /// How the log on standard error is written [default: text; json with --json]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    log_format: Option<LogFormat>,
    /// The least severe events that are logged
    #[arg(long, value_name = "LEVEL", default_value = "info", ignore_case = true)]
    log_level: LogLevel,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
}

/// Leaves out repeated events, since each request to a failing store may cause one. Each place in the
/// code is a kind of its own, so a flood of one alarm hides no other.
#[derive(Default)]
struct FloodFilter(Mutex<HashMap<Identifier, Window>>);

struct Window {
    start: Instant,
    /// The fields of the events that have been logged since `start`.
    logged: Vec<String>,
}

impl LogOptions {
    /// Call this once, at the start.
    pub fn start(&self) {
        if let Some(format) = self.log_format {
            // Notes and the final error share the stream.
            set_json(format == LogFormat::Json);
        }
        progress::turn_off();

        // Reporting a failed write would panic, since that goes to standard error too.
        let lines =
            tracing_subscriber::fmt::layer().with_writer(io::stderr).log_internal_errors(false);
        let lines =
            if is_json() { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
        let wanted = Targets::new().with_target("sealstone", Level::from(self.log_level));
        let subscriber =
            tracing_subscriber::registry().with(lines).with(FloodFilter::default()).with(wanted);
        tracing::subscriber::set_global_default(subscriber).expect("nothing else sets one");
    }
}

/// Runs `work` without logging the events of this thread.
pub fn unlogged<T>(work: impl FnOnce() -> T) -> T {
    tracing::subscriber::with_default(tracing_subscriber::registry(), work)
}

impl<S: Subscriber> Layer<S> for FloodFilter {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let metadata = event.metadata();
        if metadata.target() == OPERATOR || *metadata.level() == Level::DEBUG {
            return true;
        }

        let mut fields = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| {
            let _ = write!(fields, "{value:?} ");
        });

        let now = Instant::now();
        let mut windows = self.0.lock().expect("nothing panics under this lock");
        let window = windows.entry(metadata.callsite()).or_insert_with(|| Window::starting_at(now));
        window.admit(fields, now)
    }
}

impl Window {
    fn starting_at(start: Instant) -> Self {
        Self { start, logged: Vec::new() }
    }

    /// Returns whether an event with these fields is to be logged, and if so records that it was.
    fn admit(&mut self, fields: String, now: Instant) -> bool {
        if now.duration_since(self.start) >= FLOOD_WINDOW {
            *self = Self::starting_at(now);
        }
        let is_admitted =
            self.logged.len() < MAX_EVENTS_OF_A_KIND && !self.logged.contains(&fields);
        if is_admitted {
            self.logged.push(fields);
        }
        is_admitted
    }
}

impl From<LogLevel> for Level {
    fn from(level: LogLevel) -> Self {
        match level {
            LogLevel::Error => Self::ERROR,
            LogLevel::Warn => Self::WARN,
            LogLevel::Info => Self::INFO,
            LogLevel::Debug => Self::DEBUG,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;

    struct Counter(Arc<AtomicUsize>);

    impl<S: Subscriber> Layer<S> for Counter {
        fn on_event(&self, _: &Event<'_>, _: Context<'_, S>) {
            self.0.fetch_add(1, Relaxed);
        }
    }

    #[test]
    fn a_flood_of_one_alarm_hides_no_other() {
        let count = Arc::new(AtomicUsize::new(0));
        let subscriber = tracing_subscriber::registry().with(Counter(count.clone()));
        let _default = tracing::subscriber::set_default(subscriber.with(FloodFilter::default()));

        for file in 0..1000 {
            tracing::error!(file, "tampered");
        }
        assert_eq!(count.load(Relaxed), MAX_EVENTS_OF_A_KIND);
        tracing::error!("fenced");
        assert_eq!(count.load(Relaxed), MAX_EVENTS_OF_A_KIND + 1);
    }

    #[test]
    fn the_same_event_is_logged_once_in_each_window() {
        let start = Instant::now();
        let mut window = Window::starting_at(start);
        let mut seconds = vec![0, 1, 59, 60, 61, 500];
        seconds.retain(|second| window.admit("same".into(), start + Duration::from_secs(*second)));
        assert_eq!(seconds, [0, 60, 500]);
    }
}
