//! Turns the result of a script into a reply.

use crate::error::{Error, Result};
use crate::invocation::{Failure, Protocol};
use crate::keys::Keys;
use crate::number;
use crate::run_state::MAX_DEPTH;
use crate::vm::{Stack, Table, Value};

/// The part of `bytes` that C sees.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

pub struct ReplyWriter<'r> {
    reply: &'r mut Vec<u8>,
    protocol: Protocol,
    room_bytes: usize,
}

impl<'r> ReplyWriter<'r> {
    pub fn new(reply: &'r mut Vec<u8>, protocol: Protocol, room_bytes: usize) -> Self {
        Self { reply, protocol, room_bytes }
    }

    pub fn write_value(&mut self, stack: &mut Stack, value: Value, depth: usize) -> Result<()> {
        match value {
            Value::String(bytes, _) => self.bulk(bytes),
            Value::Number(value) => self.header(b':', number::truncate(value)),
            Value::Boolean(value) => self.boolean(value, stack.run_state().protocol),
            Value::Table(_) if depth >= MAX_DEPTH => {
                self.line(b'-', b"ERR reached lua stack limit")
            }
            Value::Table(table) => stack.scope(|stack| self.table(stack, table, depth + 1)),
            Value::Nil | Value::Null | Value::Function(_) | Value::Thread(_) => self.null(),
        }
    }

    pub fn write_uncaught_error<'a>(
        &mut self,
        stack: &mut Stack<'a>,
        error: Value<'a>,
        sha: &[u8],
    ) -> Result<()> {
        let mut text = match error {
            Value::Table(table) => {
                stack.field(table, "err")?.as_bytes().unwrap_or(b"ERR unknown error").to_vec()
            }
            Value::Boolean(value) => format!("ERR {value}").into_bytes(),
            _ => [b"ERR ", stack.coerce_to_bytes(error)?.unwrap_or(error.type_name().as_bytes())]
                .concat(),
        };
        text.truncate(until_nul(&text).len());
        if let Some(position) = stack.run_state().error_position.take() {
            text.extend([b" script: ", sha, b", on ", position.as_bytes(), b"."].concat());
        }
        self.line(b'-', &text)
    }

    fn table(&mut self, stack: &mut Stack, table: Table, depth: usize) -> Result<()> {
        // Each level may keep only a few slots, so the lookups have a scope of their own.
        if stack.scope(|stack| self.try_scalar(stack, table))? {
            return Ok(());
        }
        if let Value::Table(map) = stack.field(table, "map")? {
            return self.map(stack, map, depth);
        }
        if let Value::Table(set) = stack.field(table, "set")? {
            return self.set(stack, set, depth);
        }
        let mut count = 0;
        while stack.scope(|stack| stack.item(table, count + 1).map(|item| !item.is_nil()))? {
            count += 1;
        }
        self.header(b'*', count)?;
        stack.for_each_item(table, count, |stack, item| self.write_value(stack, item, depth))
    }

    fn map(&mut self, stack: &mut Stack, map: Table, depth: usize) -> Result<()> {
        let mut missing = 2 * Keys::of(stack, map)?.count;
        match self.protocol {
            Protocol::Resp2 => self.header(b'*', missing)?,
            Protocol::Resp3 => self.header(b'%', missing / 2)?,
        }
        stack.for_each(map, |stack, key, value| {
            missing -= 2;
            self.write_value(stack, key, depth)?;
            self.write_value(stack, value, depth)
        })?;
        self.pad(missing)
    }

    fn set(&mut self, stack: &mut Stack, set: Table, depth: usize) -> Result<()> {
        let mut missing = Keys::of(stack, set)?.count;
        self.header(if self.protocol == Protocol::Resp3 { b'~' } else { b'*' }, missing)?;
        stack.for_each(set, |stack, member, _| {
            missing -= 1;
            self.write_value(stack, member, depth)
        })?;
        self.pad(missing)
    }

    /// A weak table can lose entries after they were counted, and the reply must keep to its header.
    fn pad(&mut self, missing: i64) -> Result<()> {
        (0..missing).try_for_each(|_| self.null())
    }

    /// Writes a table that stands for a single value, and says whether it was one.
    fn try_scalar(&mut self, stack: &mut Stack, table: Table) -> Result<bool> {
        if let Some(text) = stack.field(table, "err")?.as_bytes() {
            stack.budget().spend(text.len())?;
            let text = until_nul(text);
            let line_breaks =
                text.iter().rev().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
            self.line(b'-', &text[..text.len() - line_breaks])?;
        } else if let Some(text) = stack.field(table, "ok")?.as_bytes() {
            self.line(b'+', until_nul(text))?;
        } else if let Value::Number(value) = stack.field(table, "double")? {
            self.line_or_bulk(b',', double_text(value).as_bytes())?;
        } else if let Some(digits) = stack.field(table, "big_number")?.as_bytes() {
            self.line_or_bulk(b'(', digits)?;
        } else if let Value::Table(verbatim) = stack.field(table, "verbatim_string")?
            && let Some(format) = stack.field(verbatim, "format")?.as_bytes()
            && let Some(text) = stack.field(verbatim, "string")?.as_bytes()
        {
            self.verbatim_string(format, text)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn boolean(&mut self, value: bool, script_protocol: Protocol) -> Result<()> {
        match (script_protocol, self.protocol) {
            (Protocol::Resp3, Protocol::Resp3) => self.line(b'#', if value { b"t" } else { b"f" }),
            (Protocol::Resp2, _) if !value => self.null(),
            _ => self.header(b':', value.into()),
        }
    }

    fn null(&mut self) -> Result<()> {
        match self.protocol {
            Protocol::Resp2 => self.append(b"$-1\r\n"),
            Protocol::Resp3 => self.append(b"_\r\n"),
        }
    }

    fn verbatim_string(&mut self, format: &[u8], text: &[u8]) -> Result<()> {
        if self.protocol == Protocol::Resp2 {
            return self.bulk(text);
        }
        let mut prefix = *b"   :";
        let format = until_nul(&format[..format.len().min(3)]);
        prefix[..format.len()].copy_from_slice(format);
        self.header(b'=', (prefix.len() + text.len()) as i64)?;
        self.append(&prefix)?;
        self.append(text)?;
        self.append(b"\r\n")
    }

    /// Writes a type that RESP2 lacks.
    fn line_or_bulk(&mut self, kind: u8, text: &[u8]) -> Result<()> {
        if self.protocol == Protocol::Resp3 {
            return self.line(kind, text);
        }
        self.header(b'$', text.len() as i64)?;
        self.end_line(text)
    }

    fn bulk(&mut self, bytes: &[u8]) -> Result<()> {
        self.header(b'$', bytes.len() as i64)?;
        self.append(bytes)?;
        self.append(b"\r\n")
    }

    fn header(&mut self, kind: u8, number: i64) -> Result<()> {
        self.line(kind, itoa::Buffer::new().format(number).as_bytes())
    }

    fn line(&mut self, kind: u8, text: &[u8]) -> Result<()> {
        self.append(&[kind])?;
        self.end_line(text)
    }

    /// A line break in `text` would start another reply, so it becomes a space.
    fn end_line(&mut self, text: &[u8]) -> Result<()> {
        let start = self.reply.len();
        self.append(text)?;
        for byte in &mut self.reply[start..] {
            if matches!(byte, b'\r' | b'\n') {
                *byte = b' ';
            }
        }
        self.append(b"\r\n")
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.room_bytes =
            self.room_bytes.checked_sub(bytes.len()).ok_or(Error::Fatal(Failure::ReplyTooLarge))?;
        self.reply.extend_from_slice(bytes);
        Ok(())
    }
}

fn double_text(value: f64) -> String {
    if value.is_nan() {
        "nan".to_owned()
    } else if value == 0.0 && value.is_sign_negative() {
        "-0".to_owned()
    } else {
        number::shortest(value)
    }
}
