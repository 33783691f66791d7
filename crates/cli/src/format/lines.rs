//! Splits text into lines, and counts them. A line ends with LF, CRLF or CR.

use std::io::{self, BufRead};

use super::text::{Text, invalid, trim};

/// Room for the longest key and value with every byte escaped, as `export` may write them.
const MAX_LINE_BYTES: usize = 6 * (sealstone::MAX_KEY_BYTES + sealstone::MAX_VALUE_BYTES) + 1024;

/// Invalid text gives an error of the kind [`io::ErrorKind::InvalidData`], when its line is reached.
pub struct Lines<'a> {
    input: Text<'a>,
    line: Vec<u8>,
}

impl<'a> Lines<'a> {
    pub fn new(input: Text<'a>) -> Self {
        Self { input, line: Vec::new() }
    }

    /// The next line, without byte order mark or surrounding white space.
    pub fn next(&mut self) -> io::Result<Option<&str>> {
        // The LF of a CRLF is skipped here, and not with its CR. Looking past the CR could meet an
        // error that belongs to this line.
        if self.line.ends_with(b"\r") && self.input.fill_buf()?.starts_with(b"\n") {
            self.input.consume(1);
        }

        self.line.clear();
        self.read_line()?;
        if self.line.is_empty() {
            return Ok(None);
        }

        let line = str::from_utf8(&self.line).map_err(|error| {
            let at = error.valid_up_to() + 1;
            invalid(format!(
                "byte {at} is not UTF-8; save the file as UTF-8, and put binary data in key_base64 \
                 or value_base64"
            ))
        })?;
        Ok(Some(trim(line)))
    }

    /// Reads up to and including an LF or a CR, neither of which JSON allows inside a string.
    fn read_line(&mut self) -> io::Result<()> {
        loop {
            let available = self.input.fill_buf()?;
            let end = available.iter().position(|byte| matches!(byte, b'\n' | b'\r' | 0));
            let taken = end.map_or(available.len(), |end| end + 1);
            if available[..taken].ends_with(&[0]) {
                return Err(invalid(
                    "it holds a zero byte, so it is not text; write one as \\u0000",
                ));
            }
            if self.line.len() + taken > MAX_LINE_BYTES {
                return Err(invalid(
                    "it is longer than any entry can be; put one entry on each line",
                ));
            }
            self.line.extend_from_slice(&available[..taken]);
            self.input.consume(taken);
            if end.is_some() || taken == 0 {
                return Ok(());
            }
        }
    }
}

/// Follows the line number, for a reader whose records can span lines.
#[derive(Default)]
pub struct LineCounter {
    /// How many lines ended before the last byte's.
    earlier_lines: u64,
    last_byte: u8,
}

impl LineCounter {
    pub fn pass(&mut self, byte: u8) {
        if self.last_byte == b'\n' || (self.last_byte == b'\r' && byte != b'\n') {
            self.earlier_lines += 1;
        }
        self.last_byte = byte;
    }

    /// The line of the last byte, from 1.
    pub fn line(&self) -> u64 {
        self.earlier_lines + 1
    }

    /// The line of the next byte, unless that is the LF of a CRLF.
    pub fn line_ahead(&self) -> u64 {
        self.line() + u64::from(matches!(self.last_byte, b'\n' | b'\r'))
    }
}
