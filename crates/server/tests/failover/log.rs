//! What the servers log in the test's own thread.

use std::cell::RefCell;
use std::io;

thread_local! {
    static LINES: RefCell<Vec<u8>> = RefCell::default();
}

struct ThreadLog;

impl io::Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A thread that is ending has no log any more.
        let _ = LINES.try_with(|lines| lines.borrow_mut().extend(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn logged_by(work: impl FnOnce()) -> String {
    // Another test may have set it.
    let _ = tracing_subscriber::fmt().with_writer(|| ThreadLog).try_init();
    LINES.take();
    work();
    String::from_utf8(LINES.take()).unwrap()
}
