//! Standard output.

use std::io::{self, BufWriter, StdoutLock, Write};

use sealstone::Iter;

use crate::escape::{Layout, write_escaped};
use crate::failure::Failure;

pub type Output = BufWriter<StdoutLock<'static>>;

fn output() -> Output {
    BufWriter::with_capacity(64 << 10, io::stdout().lock())
}

pub fn print(write: impl FnOnce(&mut Output) -> io::Result<()>) -> Result<(), Failure> {
    let mut out = output();
    write(&mut out).and_then(|()| out.flush()).map_err(Failure::of_output)
}

pub fn print_entries(
    entries: Iter,
    write: impl Fn(&mut Output, &[u8], &[u8]) -> io::Result<()>,
) -> Result<(), Failure> {
    let mut out = output();
    for entry in entries {
        let incomplete = |error| {
            Failure::from(error).reworded(|cause| format!("the output is incomplete: {cause}"))
        };
        let (key, value) = entry.map_err(incomplete)?;
        write(&mut out, &key, &value).map_err(Failure::of_output)?;
    }
    out.flush().map_err(Failure::of_output)
}

/// One line of escaped fields, with tabs between them.
pub fn write_row(out: &mut Output, fields: &[&[u8]]) -> io::Result<()> {
    for (index, field) in fields.iter().enumerate() {
        write_escaped(out, field, Layout::OneField)?;
        out.write_all(if index + 1 < fields.len() { b"\t" } else { b"\n" })?;
    }
    Ok(())
}
