//! Collects the warnings that the whole process emits through `tracing`.

use std::io;
use std::sync::{Mutex, Once};

static WARNINGS: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct WarningLog;

impl io::Write for WarningLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        WARNINGS.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The warnings of all tests that hold `words`, since the first call.
pub fn warnings(words: &str) -> Vec<String> {
    static LISTENING: Once = Once::new();
    LISTENING.call_once(|| {
        tracing_subscriber::fmt()
            .with_max_level(tracing::Level::WARN)
            .with_writer(|| WarningLog)
            .init();
    });
    let log = String::from_utf8(WARNINGS.lock().unwrap().clone()).unwrap();
    log.lines().filter(|line| line.contains(words)).map(Into::into).collect()
}
