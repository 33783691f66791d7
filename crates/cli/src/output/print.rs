//! Prints results, notes and errors in the form that the user asked for.

use std::io::{self, BufWriter, StdoutLock, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::failure::{Code, Failure};
use crate::format::escape::{Layout, write_escaped};
use crate::format::json::write_line;

pub type Output = BufWriter<StdoutLock<'static>>;

static IS_JSON: AtomicBool = AtomicBool::new(false);

pub fn set_json(is_json: bool) {
    IS_JSON.store(is_json, Relaxed);
}

pub fn is_json() -> bool {
    IS_JSON.load(Relaxed)
}

pub(super) fn buffered_stdout() -> Output {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

/// Writes to standard output, and flushes it.
pub fn print(write: impl FnOnce(&mut Output) -> io::Result<()>) -> Result<(), Failure> {
    let mut out = buffered_stdout();
    write(&mut out).map_err(Failure::stdout)?;
    out.flush().map_err(Failure::stdout)
}

/// Prints a result as JSON or as text.
pub fn report(
    json: impl FnOnce() -> Value,
    text: impl FnOnce(&mut Output) -> io::Result<()>,
) -> Result<(), Failure> {
    print(|out| if is_json() { write_line(out, &json()) } else { text(out) })
}

/// Writes one line of escaped fields, with tabs between them.
pub fn write_row(out: &mut impl Write, fields: &[&[u8]]) -> io::Result<()> {
    for (index, field) in fields.iter().enumerate() {
        write_escaped(out, field, Layout::OneField)?;
        out.write_all(if index + 1 < fields.len() { b"\t" } else { b"\n" })?;
    }
    Ok(())
}

/// Tells the user something that is not a result.
pub fn note(message: &str) {
    print_to_stderr(message, || json!({ "note": message }));
}

/// Says why the command ends.
pub fn print_error(code: Code, message: &str) {
    print_to_stderr(message, || json!({ "error": message, "code": code as u8 }));
}

fn print_to_stderr(message: &str, json: impl FnOnce() -> Value) {
    // The line is written in one piece, so that lines of several threads do not mix.
    let mut line = Vec::new();
    let formatted = if is_json() {
        write_line(&mut line, &json())
    } else {
        writeln!(line, "sealstone: {message}")
    };
    if formatted.is_ok() {
        // If standard error is closed, there is nowhere to report that.
        let _ = io::stderr().write_all(&line);
    }
}
