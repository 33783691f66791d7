//! Turns the reply of a command into a Lua value.

use std::str::FromStr;

use crate::error::{Error, Result};
use crate::run_state::MAX_DEPTH;
use crate::vm::{Stack, Table, Value};

pub fn read_reply<'a>(stack: &mut Stack<'a>, reply: &[u8]) -> Result<Value<'a>> {
    Reader { rest: reply }.value(stack, 0)
}

/// Makes `{name = value}`.
pub fn wrap<'a>(stack: &mut Stack<'a>, name: &str, value: Value) -> Result<Table<'a>> {
    let table = stack.new_table()?;
    stack.set_field(table, name, value)?;
    Ok(table)
}

/// Makes `{err = text}`. A text of one word has no error code, and gets `ERR`.
pub fn error_table<'a>(stack: &mut Stack<'a>, text: &[u8]) -> Result<Table<'a>> {
    let (code, mut message) = match memchr::memchr(b' ', text) {
        Some(space) => text.split_at(space + 1),
        None => (&b"ERR "[..], text),
    };
    while let [b'\r' | b'\n', rest @ ..] | [rest @ .., b'\r' | b'\n'] = message {
        message = rest;
    }
    let text = stack.string(&[code, message].concat())?;
    wrap(stack, "err", text)
}

fn wrap_string<'a>(stack: &mut Stack<'a>, name: &str, bytes: &[u8]) -> Result<Table<'a>> {
    let string = stack.string(bytes)?;
    wrap(stack, name, string)
}

struct Reader<'r> {
    rest: &'r [u8],
}

impl<'r> Reader<'r> {
    fn value<'a>(&mut self, stack: &mut Stack<'a>, depth: usize) -> Result<Value<'a>> {
        if depth > MAX_DEPTH {
            return Err(malformed());
        }
        let end = memchr::memchr(b'\r', self.rest).ok_or_else(malformed)?;
        let (&kind, line) = self.take_line(end)?.split_first().ok_or_else(malformed)?;
        let table = match kind {
            b'$' | b'*' if line == b"-1" => return Ok(Value::Boolean(false)),
            b'$' => return stack.string(self.take_line(parse(line)?)?),
            b':' => return Ok(Value::Number(parse::<i64>(line)? as f64)),
            b'#' => return Ok(Value::Boolean(line == b"t")),
            b'_' => return Ok(Value::Nil),
            b'+' => wrap_string(stack, "ok", line)?,
            b'(' => wrap_string(stack, "big_number", line)?,
            b',' => wrap(stack, "double", Value::Number(parse(line)?))?,
            b'-' => {
                let table = error_table(stack, line)?;
                stack.set_field(table, "ignore_error_stats_update", Value::Boolean(true))?;
                table
            }
            b'=' => self.verbatim_string(stack, parse(line)?)?,
            b'*' | b'~' | b'%' => self.aggregate(stack, kind, parse(line)?, depth)?,
            _ => return Err(malformed()),
        };
        Ok(Value::Table(table))
    }

    fn aggregate<'a>(
        &mut self,
        stack: &mut Stack<'a>,
        kind: u8,
        count: i64,
        depth: usize,
    ) -> Result<Table<'a>> {
        let table = stack.new_table()?;
        for index in 1..=count {
            stack.scope(|stack| {
                let element = self.value(stack, depth + 1)?;
                match kind {
                    b'*' => stack.set_item(table, index, element),
                    b'~' => stack.set(table, element, Value::Boolean(true)),
                    _ => {
                        let value = self.value(stack, depth + 1)?;
                        stack.set(table, element, value)
                    }
                }
            })?;
        }
        match kind {
            b'*' => Ok(table),
            b'~' => wrap(stack, "set", Value::Table(table)),
            _ => wrap(stack, "map", Value::Table(table)),
        }
    }

    fn verbatim_string<'a>(&mut self, stack: &mut Stack<'a>, length: usize) -> Result<Table<'a>> {
        let (prefix, text) =
            self.take_line(length)?.split_at_checked("txt:".len()).ok_or_else(malformed)?;
        let table = wrap_string(stack, "string", text)?;
        let format = stack.string(&prefix[.."txt".len()])?;
        stack.set_field(table, "format", format)?;
        wrap(stack, "verbatim_string", Value::Table(table))
    }

    fn take_line(&mut self, length: usize) -> Result<&'r [u8]> {
        let (line, rest) = self.rest.split_at_checked(length).ok_or_else(malformed)?;
        self.rest = rest.strip_prefix(b"\r\n").ok_or_else(malformed)?;
        Ok(line)
    }
}

fn parse<T: FromStr>(line: &[u8]) -> Result<T> {
    str::from_utf8(line).ok().and_then(|text| text.parse().ok()).ok_or_else(malformed)
}

fn malformed() -> Error {
    Error::message("the command's reply is malformed")
}
