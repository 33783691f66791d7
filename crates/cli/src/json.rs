//! Lines of JSON that cannot steer a terminal.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};
use serde_json::{Map, Value};

use crate::escape::steers_terminal;

/// JSON itself escapes only the control characters below the space.
struct Tame;

impl Formatter for Tame {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut start = 0;
        for (at, found) in text.match_indices(steers_terminal) {
            out.write_all(&text.as_bytes()[start..at])?;
            found.encode_utf16().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
            start = at + found.len();
        }
        out.write_all(&text.as_bytes()[start..])
    }
}

pub fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut Serializer::with_formatter(&mut *out, Tame))?;
    out.write_all(b"\n")
}

/// An object of the fields that are there. Bytes that are not UTF-8 go in `NAME_base64`.
pub fn byte_fields<const N: usize>(fields: [(&str, Option<&[u8]>); N]) -> Value {
    let field = |(name, bytes): (&str, Option<&[u8]>)| {
        Some(match str::from_utf8(bytes?) {
            Ok(text) => (name.into(), text.into()),
            Err(_) => (format!("{name}_base64"), BASE64_STANDARD.encode(bytes?).into()),
        })
    };
    fields.into_iter().filter_map(field).collect::<Map<_, _>>().into()
}
