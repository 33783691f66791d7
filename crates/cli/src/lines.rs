//! Splits a text file into lines of UTF-8, however it was saved.

use std::io::{self, BufRead, BufReader, Cursor, Read};

/// Room for the longest key and value with every byte escaped, as `export` may write them.
const MAX_LINE_BYTES: usize = 6 * (sealstone::MAX_KEY_BYTES + sealstone::MAX_VALUE_BYTES) + 1024;

/// Faults in the text are [`io::ErrorKind::InvalidData`].
pub struct Lines<'a> {
    input: Box<dyn BufRead + 'a>,
    line: Vec<u8>,
}

impl<'a> Lines<'a> {
    /// JSON begins with an ASCII character, which gives UTF-16 away even without a byte order mark.
    pub fn new(mut input: impl Read + 'a) -> io::Result<Self> {
        let mut start = Vec::new();
        input.by_ref().take(4).read_to_end(&mut start)?;
        let input = BufReader::with_capacity(64 << 10, Cursor::new(start.clone()).chain(input));
        let input: Box<dyn BufRead> = match start[..] {
            [_, _, 0, 0] | [0, 0, ..] => {
                return Err(invalid("it is UTF-32 or not text; save it as UTF-8"));
            }
            [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4] | [0x28, 0xb5, 0x2f, 0xfd] => {
                return Err(invalid("it is compressed; unpack it first"));
            }
            [0xff, 0xfe, ..] | [_, 0, ..] => {
                Box::new(BufReader::new(Utf16(input, u16::from_le_bytes)))
            }
            [0xfe, 0xff, ..] | [0, ..] => {
                Box::new(BufReader::new(Utf16(input, u16::from_be_bytes)))
            }
            _ => Box::new(input),
        };
        Ok(Self { input, line: Vec::new() })
    }

    /// The next line, without byte order mark or surrounding white space.
    pub fn next(&mut self) -> io::Result<Option<&str>> {
        // The LF of a CRLF is dropped only now, so that a fault after it is charged to its own line.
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
        // Joined files can have a mark on any line, and DOS tools end a file with Ctrl-Z.
        Ok(Some(line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}' || c == '\x1a')))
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

/// Turns UTF-16 into UTF-8, a character at a time. Unlike the usual decoders, it refuses broken
/// text instead of replacing it, since that would store other bytes than the user's.
struct Utf16<R>(R, fn([u8; 2]) -> u16);

impl<R: BufRead> Read for Utf16<R> {
    /// `buffer` is that of a `BufReader`, so it has room for any character.
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.fill_buf()?.is_empty() {
            return Ok(0);
        }
        let (mut failure, mut pair) = (None, [0; 2]);
        let units = std::iter::from_fn(|| {
            self.0
                .read_exact(&mut pair)
                .map_err(|error| failure = Some(error))
                .ok()
                .map(|()| self.1(pair))
        });
        match (char::decode_utf16(units).next(), failure) {
            (Some(Ok(character)), _) => Ok(character.encode_utf8(buffer).len()),
            (_, Some(error)) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
            _ => Err(invalid("it is not valid UTF-16; save the file as UTF-8")),
        }
    }
}

fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}
