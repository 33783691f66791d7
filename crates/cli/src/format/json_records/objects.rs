//! Splits a stream of JSON into its objects, so that only one is in memory at a time.
//!
//! `serde_json` parses each object. This reads only what lies between them.

use std::io::{self, BufRead, BufReader, Read};

use serde::Deserialize;
use serde_json::error::Category;
use serde_json::value::RawValue;

use crate::format::json::syntax_problem;
use crate::format::lines::LineCounter;
use crate::format::reader::{Fault, MAX_RECORD_BYTES, Place};
use crate::format::text::{BYTE_ORDER_MARK, CTRL_Z, Text, invalid};

const CUT_SHORT: &str = "check that the file is complete";

pub struct Objects<'a> {
    input: Input<'a>,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Start,
    Sequence,
    Array { items_read: u64 },
}

struct Input<'a> {
    text: BufReader<Text<'a>>,
    lines: LineCounter,
}

impl<'a> Objects<'a> {
    /// `text` must be valid UTF-8.
    pub fn new(text: Text<'a>) -> Self {
        let input = Input { text: BufReader::new(text), lines: LineCounter::default() };
        Self { input, state: State::Start }
    }

    /// The text of the next object, and where it begins.
    pub fn next(&mut self) -> Result<Option<(Place, Box<RawValue>)>, Fault> {
        let has_more = self.skip_to_object().map_err(|cause| self.fault_ahead(cause))?;
        if !has_more {
            return Ok(None);
        }

        let mut place = Place::line(self.input.lines.line_ahead());
        if let State::Array { items_read } = &mut self.state {
            *items_read += 1;
            place.item = Some(*items_read);
        }
        Ok(Some((place, self.read_object(place)?)))
    }

    /// Returns false at the end of the file.
    fn skip_to_object(&mut self) -> io::Result<bool> {
        if let State::Start = self.state {
            let is_array = self.input.accept(b'[')?;
            self.state = if is_array { State::Array { items_read: 0 } } else { State::Sequence };
        }
        if let State::Array { items_read } = self.state {
            return self.skip_to_item(items_read);
        }

        match self.input.peek_token()? {
            None => Ok(false),
            Some(b'{') => Ok(true),
            Some(_) => Err(invalid(
                "it is not a JSON object; give one object on each line, or an array of objects, or \
                 pass --format csv or tsv",
            )),
        }
    }

    fn skip_to_item(&mut self, items_read: u64) -> io::Result<bool> {
        if self.input.accept(b']')? {
            if self.input.peek_token()?.is_some() {
                return Err(invalid("more follows the end of the array; give one array in a file"));
            }
            return Ok(false);
        }

        let is_separated = items_read == 0 || self.input.accept(b',')?;
        let problem = match self.input.peek_token()? {
            None => format!("the array does not end; {CUT_SHORT}"),
            Some(_) if !is_separated => {
                format!("a comma is missing after item {items_read}; add it")
            }
            Some(b'{') => return Ok(true),
            Some(b']') => "a comma follows the last item; remove it".into(),
            Some(_) => format!("item {} is not a JSON object; give only objects", items_read + 1),
        };
        Err(invalid(problem))
    }

    /// The parser takes one byte at a time, and none after the closing brace.
    fn read_object(&mut self, place: Place) -> Result<Box<RawValue>, Fault> {
        let mut limited = self.input.by_ref().take(MAX_RECORD_BYTES as u64);
        let parsed =
            Deserialize::deserialize(&mut serde_json::Deserializer::from_reader(&mut limited));
        let is_at_limit = limited.limit() == 0;

        parsed.map_err(|error| match error.classify() {
            Category::Io => self.fault_ahead(error.into()),
            Category::Eof if is_at_limit => place.fault(format!(
                "the object is over {} MiB long; split it into several",
                MAX_RECORD_BYTES >> 20
            )),
            Category::Eof => place.fault(format!("the object does not end; {CUT_SHORT}")),
            Category::Syntax | Category::Data => place.fault(format!(
                "the object is not valid JSON ({} on line {}); correct it",
                syntax_problem(&error),
                self.input.lines.line()
            )),
        })
    }

    fn fault_ahead(&self, cause: io::Error) -> Fault {
        Fault { place: Place::line(self.input.lines.line_ahead()), cause }
    }
}

impl Input<'_> {
    /// Skips white space and byte order marks, and returns the next byte without consuming it.
    fn peek_token(&mut self) -> io::Result<Option<u8>> {
        loop {
            let Some(&byte) = self.text.fill_buf()?.first() else { return Ok(None) };
            if byte.is_ascii_whitespace() || byte == CTRL_Z {
                self.read_exact(&mut [0])?;
            } else if byte == BYTE_ORDER_MARK[0] {
                // No token begins with this byte, so nothing valid is consumed.
                let mut character = [0; 3];
                self.read_exact(&mut character)?;
                if character != *BYTE_ORDER_MARK {
                    return Err(invalid("it is not valid JSON; correct it"));
                }
            } else {
                return Ok(Some(byte));
            }
        }
    }

    /// Consumes the next token if it is `token`.
    fn accept(&mut self, token: u8) -> io::Result<bool> {
        let is_next = self.peek_token()? == Some(token);
        if is_next {
            self.read_exact(&mut [0])?;
        }
        Ok(is_next)
    }
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.text.read(buffer)?;
        for byte in &buffer[..count] {
            self.lines.pass(*byte);
        }
        Ok(count)
    }
}
