//! JSON as text: lines that are safe to show on a terminal, compact records, and unparsed fields.

use std::fmt;
use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::{MapAccess, Visitor};
use serde::{Deserializer, Serialize};
use serde_json::ser::{Formatter, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::escape::is_terminal_control;

/// Escapes all that could control a terminal. JSON itself escapes only the characters below the space.
struct TerminalSafe;

impl Formatter for TerminalSafe {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut start = 0;
        for (at, found) in text.match_indices(is_terminal_control) {
            out.write_all(&text.as_bytes()[start..at])?;
            for unit in found.encode_utf16() {
                write!(out, "\\u{unit:04x}")?;
            }
            start = at + found.len();
        }
        out.write_all(&text.as_bytes()[start..])
    }
}

pub fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut Serializer::with_formatter(&mut *out, TerminalSafe))?;
    out.write_all(b"\n")
}

/// An object of the fields that are `Some`. Bytes that are not UTF-8 go in `NAME_base64`.
pub fn byte_fields<const N: usize>(fields: [(&str, Option<&[u8]>); N]) -> Value {
    let mut object = Map::new();
    for (name, bytes) in fields {
        let Some(bytes) = bytes else { continue };
        match str::from_utf8(bytes) {
            Ok(text) => object.insert(name.into(), text.into()),
            Err(_) => object.insert(format!("{name}_base64"), BASE64_STANDARD.encode(bytes).into()),
        };
    }
    object.into()
}

/// Valid JSON without its layout: no space between tokens, and only the escapes that JSON requires.
/// Numbers and the order of fields stay as they were written, which parsing it would not ensure.
pub fn compact(json: &str) -> String {
    let mut compacted = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(quote) = rest.find('"') {
        compacted.extend(rest[..quote].split_ascii_whitespace());
        rest = &rest[quote..];

        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
        let Some(Ok(literal)) = strings.next() else { return compacted + rest };
        let literal = literal.get();
        match serde_json::from_str::<String>(literal) {
            Ok(text) => compacted.push_str(&quoted(&text)),
            // Half of a surrogate pair can be written only as an escape.
            Err(_) => compacted.push_str(literal),
        }
        rest = &rest[literal.len()..];
    }
    compacted.extend(rest.split_ascii_whitespace());
    compacted
}

/// An object with these names and strings, in this order.
pub fn object_of<'a>(fields: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let fields: Vec<_> = fields.map(|(name, text)| quoted(name) + ":" + &quoted(text)).collect();
    format!("{{{}}}", fields.join(","))
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).expect("every string has a form in JSON")
}

/// Gives `visit` the name and the JSON of each field at the top level, in order and with any repeats.
pub fn for_each_field<'a>(
    object: &'a str,
    visit: impl FnMut(&str, &'a str),
) -> serde_json::Result<()> {
    serde_json::Deserializer::from_str(object).deserialize_map(EachField(visit))
}

struct EachField<F>(F);

impl<'de, F: FnMut(&str, &'de str)> Visitor<'de> for EachField<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<(), A::Error> {
        while let Some((name, json)) = object.next_entry::<String, &RawValue>()? {
            (self.0)(&name, json.get());
        }
        Ok(())
    }
}

/// The parser's message without its position, which is not the file's.
pub fn syntax_problem(error: &serde_json::Error) -> String {
    error.to_string().split(" at line").next().unwrap_or_default().into()
}
