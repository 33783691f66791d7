//! `cjson.encode`.

use crate::budget::Buffer;
use crate::error::{Error, Result};
use crate::keys::Keys;
use crate::number;
use crate::run_state::{JsonSettings, NonFiniteEncoding};
use crate::vm::{Stack, Table, Value};

pub fn encode(stack: &mut Stack) -> Result<usize> {
    if stack.argument_count() != 1 {
        return Err(Error::argument(1, "expected 1 argument"));
    }
    let mut encoder =
        Encoder { output: Buffer::new(stack.budget()), settings: stack.run_state().json };
    encoder.value(stack, stack.argument(1), 0)?;
    stack.string(&encoder.output)?;
    Ok(1)
}

struct Encoder<'a> {
    output: Buffer<'a>,
    settings: JsonSettings,
}

impl Encoder<'_> {
    fn value(&mut self, stack: &mut Stack, value: Value, depth: usize) -> Result<()> {
        match value {
            Value::Nil | Value::Null => self.output.append(b"null"),
            Value::Boolean(true) => self.output.append(b"true"),
            Value::Boolean(false) => self.output.append(b"false"),
            Value::Number(value) => self.number(value),
            Value::String(text, _) => self.string(text),
            Value::Table(table) => self.table(stack, table, depth + 1),
            Value::Function(_) | Value::Thread(_) => Err(refuse(value, "type not supported")),
        }
    }

    fn table(&mut self, stack: &mut Stack, table: Table, depth: usize) -> Result<()> {
        if depth > self.settings.encode_max_depth {
            return Err(Error::message(format!("Cannot serialise, excessive nesting ({depth})")));
        }
        let keys = Keys::of(stack, table)?;
        match keys.highest_index {
            None | Some(0) => self.object(stack, table, depth),
            Some(length) if !self.is_too_sparse(length as usize, keys.count as usize) => {
                self.array(stack, table, length, depth)
            }
            Some(_) if self.settings.encodes_sparse_arrays_as_objects => {
                self.object(stack, table, depth)
            }
            Some(_) => Err(refuse(Value::Table(table), "excessively sparse array")),
        }
    }

    fn is_too_sparse(&self, length: usize, count: usize) -> bool {
        let JsonSettings { sparse_ratio, sparse_safe_length, .. } = self.settings;
        sparse_ratio > 0 && length > count * sparse_ratio && length > sparse_safe_length
    }

    fn array(&mut self, stack: &mut Stack, table: Table, length: i64, depth: usize) -> Result<()> {
        self.output.append(b"[")?;
        let start = self.output.len();
        stack.for_each_item(table, length, |stack, item| {
            self.separate(start)?;
            self.value(stack, item, depth)
        })?;
        self.output.append(b"]")
    }

    fn object(&mut self, stack: &mut Stack, table: Table, depth: usize) -> Result<()> {
        self.output.append(b"{")?;
        let start = self.output.len();
        stack.for_each(table, |stack, key, value| {
            self.separate(start)?;
            self.key(key)?;
            self.output.append(b":")?;
            self.value(stack, value, depth)
        })?;
        self.output.append(b"}")
    }

    /// Writes a comma if there is an element after `start`.
    fn separate(&mut self, start: usize) -> Result<()> {
        if self.output.len() > start { self.output.append(b",") } else { Ok(()) }
    }

    fn key(&mut self, key: Value) -> Result<()> {
        match key {
            Value::String(text, _) => self.string(text),
            Value::Number(value) => {
                self.output.append(b"\"")?;
                self.number(value)?;
                self.output.append(b"\"")
            }
            _ => Err(refuse(key, "table key must be a number or string")),
        }
    }

    fn number(&mut self, value: f64) -> Result<()> {
        match self.settings.non_finite_encoding {
            NonFiniteEncoding::Refused if !value.is_finite() => {
                Err(refuse(Value::Number(value), "must not be NaN or Inf"))
            }
            NonFiniteEncoding::Null if !value.is_finite() => self.output.append(b"null"),
            _ if value.is_nan() => self.output.append(b"nan"),
            _ => self
                .output
                .append(number::with_precision(value, self.settings.number_precision).as_bytes()),
        }
    }

    fn string(&mut self, mut text: &[u8]) -> Result<()> {
        self.output.append(b"\"")?;
        while let Some(index) =
            text.iter().position(|byte| byte.is_ascii_control() || b"\"\\/".contains(byte))
        {
            self.output.append(&text[..index])?;
            match text[index] {
                0x08 => self.output.append(b"\\b")?,
                0x0c => self.output.append(b"\\f")?,
                b'\n' => self.output.append(b"\\n")?,
                b'\r' => self.output.append(b"\\r")?,
                b'\t' => self.output.append(b"\\t")?,
                byte @ (b'"' | b'\\' | b'/') => self.output.append(&[b'\\', byte])?,
                byte => self.output.append(format!("\\u{byte:04x}").as_bytes())?,
            }
            text = &text[index + 1..];
        }
        self.output.append(text)?;
        self.output.append(b"\"")
    }
}

fn refuse(value: Value, reason: &str) -> Error {
    Error::message(format!("Cannot serialise {}: {reason}", value.type_name()))
}
