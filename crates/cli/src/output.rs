//! Results go to standard output and all else to standard error, as text or as lines of JSON.

use std::io::{self, BufWriter, StdoutLock, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sealstone::Heartbeat;
use serde_json::{Value, json};

use crate::escape::{Layout, write_escaped};
use crate::failure::{Code, Failure};
use crate::json::write_line;

pub type Output = BufWriter<StdoutLock<'static>>;

static IS_JSON: AtomicBool = AtomicBool::new(false);

pub fn use_json(is_json: bool) {
    IS_JSON.store(is_json, Relaxed);
}

pub fn is_json() -> bool {
    IS_JSON.load(Relaxed)
}

pub fn output() -> Output {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

pub fn print(write: impl FnOnce(&mut Output) -> io::Result<()>) -> Result<(), Failure> {
    let mut out = output();
    write(&mut out).and_then(|()| out.flush()).map_err(Failure::of_output)
}

/// Prints a result in the form that was asked for.
pub fn report(
    json: impl FnOnce() -> Value,
    text: impl FnOnce(&mut Output) -> io::Result<()>,
) -> Result<(), Failure> {
    print(|out| if is_json() { write_line(out, &json()) } else { text(out) })
}

pub fn report_heartbeat(heartbeat: &Heartbeat) -> Result<(), Failure> {
    report(|| json!({ "heartbeat": heartbeat.to_string() }), |out| writeln!(out, "{heartbeat}"))
}

/// One line of escaped fields, with tabs between them.
pub fn write_row(out: &mut Output, fields: &[&[u8]]) -> io::Result<()> {
    for (index, field) in fields.iter().enumerate() {
        write_escaped(out, field, Layout::OneField)?;
        out.write_all(if index + 1 < fields.len() { b"\t" } else { b"\n" })?;
    }
    Ok(())
}

/// Tells the user something that is no result.
pub fn note(message: &str) {
    tell(message, || json!({ "note": message }));
}

/// Says why the command ends.
pub fn complain(code: Code, message: &str) {
    tell(message, || json!({ "error": message, "code": code as u8 }));
}

/// With standard error closed, there is nobody left to tell.
fn tell(message: &str, json: impl FnOnce() -> Value) {
    let mut line = Vec::new();
    let written = match is_json() {
        true => write_line(&mut line, &json()),
        false => writeln!(line, "sealstone: {message}"),
    };
    let _ = written.and_then(|()| io::stderr().write_all(&line));
}
