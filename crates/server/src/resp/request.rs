//! Cuts a stream into requests: arrays of bulk strings, or lines of words. Nothing nests.

use bytes::{Buf, Bytes, BytesMut};

use super::inline;

/// The most digits in a length. Leading zeros would otherwise take memory that no limit counts.
const MAX_DIGITS: usize = 32;
/// What an argument takes in memory beside its bytes, in round figures.
const ARGUMENT_OVERHEAD_BYTES: usize = 48;
const MAX_LINE_BYTES: usize = 16 << 10;
/// Spare room after a long bulk string, so that the read that ends it does not double the buffer.
const SPARE_BYTES: usize = 64 << 10;
/// A buffer up to this size is kept for the next request.
const KEPT_BUFFER_BYTES: usize = 4 << 10;

/// A command's name and its arguments. It is never empty.
pub(crate) type Request = Vec<Bytes>;

#[derive(Default)]
pub(crate) struct Parser {
    input: BytesMut,
    /// The size of the allocation that `input` is the end of.
    buffer_bytes: usize,
    /// The arguments so far of the request that is arriving.
    arguments: Request,
    /// How many more it has.
    missing_count: usize,
    /// Its size so far, with the overhead of all its arguments.
    request_bytes: usize,
    /// The size of the argument that is arriving.
    awaited_bytes: usize,
}

pub(crate) enum Parsed {
    Request(Request),
    Incomplete,
    /// The request needs at least this limit. The part that is over it has not been consumed, so the
    /// caller can retry with a higher one.
    TooLarge(usize),
    Malformed(String),
}

/// What a request counts for against the limits.
pub(crate) fn size_of_request(arguments: &[Bytes]) -> usize {
    arguments.iter().map(|argument| argument.len() + ARGUMENT_OVERHEAD_BYTES).sum()
}

/// For a request that is kept, since its arguments would keep the parser's buffers alive.
pub(crate) fn copy_request(arguments: &[Bytes]) -> Request {
    arguments.iter().map(|argument| Bytes::copy_from_slice(argument)).collect()
}

impl Parser {
    pub fn push(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
        self.buffer_bytes = self.buffer_bytes.max(self.input.capacity());
    }

    /// About how much is yet to come of the argument that is arriving.
    pub fn missing_bytes(&self) -> usize {
        self.awaited_bytes.saturating_sub(self.input.len())
    }

    /// The size so far of the request that is arriving.
    pub fn request_bytes(&self) -> usize {
        self.request_bytes + self.awaited_bytes
    }

    /// About how much memory the parser holds.
    pub fn held_bytes(&self) -> usize {
        self.request_bytes + self.awaited_bytes.max(self.buffer_bytes)
    }

    /// Frees a large buffer of which most has been parsed.
    pub fn shrink(&mut self) {
        let is_mostly_parsed = self.awaited_bytes == 0 && self.input.len() < self.buffer_bytes / 2;
        if self.buffer_bytes > KEPT_BUFFER_BYTES && is_mostly_parsed {
            self.input = BytesMut::from(&self.input[..]);
            self.buffer_bytes = self.input.capacity();
        }
    }

    /// For each request that has arrived whole, its argument if it has only one, like `GET`. It consumes nothing,
    /// and checks little, so it is only a hint.
    #[inline]
    pub fn peek_single_arguments(&self) -> impl Iterator<Item = Option<&[u8]>> {
        let mut rest = &self.input[..];
        std::iter::from_fn(move || {
            let count = peek_length(&mut rest, b'*')?;
            let mut last = None;
            for _ in 0..count {
                last = Some(peek_bulk_string(&mut rest)?);
            }
            Some(last.filter(|_| count == 2))
        })
    }

    #[inline]
    pub fn next(&mut self, max_bytes: usize) -> Parsed {
        match self.parse(max_bytes) {
            Ok(arguments) => Parsed::Request(arguments),
            Err(no_request) => no_request,
        }
    }

    fn parse(&mut self, max_bytes: usize) -> Result<Request, Parsed> {
        // Empty arrays and blank lines are skipped.
        while self.missing_count == 0 {
            let (line, line_bytes) = self.line()?;
            if let Some(digits) = line.strip_prefix(b"*") {
                self.begin_array(array_length(digits)?, max_bytes)?;
                self.input.advance(line_bytes);
                continue;
            }

            let words =
                inline::split(line).ok_or_else(|| malformed("unbalanced quotes in request"))?;
            check_size(size_of_request(&words), max_bytes)?;
            self.input.advance(line_bytes);
            if !words.is_empty() {
                return Ok(words);
            }
        }

        while self.missing_count > 0 {
            let argument = self.bulk_string(max_bytes)?;
            self.arguments.push(argument);
            self.missing_count -= 1;
        }
        self.request_bytes = 0;
        Ok(std::mem::take(&mut self.arguments))
    }

    #[inline]
    fn begin_array(&mut self, count: usize, max_bytes: usize) -> Result<(), Parsed> {
        let overhead_bytes = count.saturating_mul(ARGUMENT_OVERHEAD_BYTES);
        check_size(overhead_bytes, max_bytes)?;
        self.request_bytes = overhead_bytes;
        self.missing_count = count;
        self.arguments = Vec::with_capacity(count.min(1024));
        Ok(())
    }

    #[inline]
    fn bulk_string(&mut self, max_bytes: usize) -> Result<Bytes, Parsed> {
        let (line, line_bytes) = self.line()?;
        let Some(digits) = line.strip_prefix(b"$") else {
            let found = char::from(self.input[0]);
            return Err(Parsed::Malformed(format!("expected '$', got '{found}'")));
        };
        let bytes = length(digits).ok_or_else(|| malformed("invalid bulk length"))?;
        check_size(self.request_bytes.saturating_add(bytes), max_bytes)?;

        let end = line_bytes + bytes + 2;
        match self.input.get(end - 2..end) {
            Some(b"\r\n") => {}
            Some(_) => return Err(malformed("a bulk string is longer than it says")),
            None => {
                let spare_bytes = if bytes > MAX_LINE_BYTES { SPARE_BYTES } else { 0 };
                if self.awaited_bytes == 0 {
                    self.input.reserve(end - self.input.len() + spare_bytes);
                }
                self.awaited_bytes = bytes;
                return Err(Parsed::Incomplete);
            }
        }

        self.input.advance(line_bytes);
        let argument = self.input.split_to(bytes).freeze();
        self.input.advance(2);
        self.request_bytes += bytes;
        self.awaited_bytes = 0;
        Ok(argument)
    }

    /// The next line without its line break, and how many bytes it takes with it.
    #[inline]
    fn line(&self) -> Result<(&[u8], usize), Parsed> {
        match self.input.iter().take(MAX_LINE_BYTES).position(|byte| *byte == b'\n') {
            Some(end) => {
                let line = &self.input[..end];
                Ok((line.strip_suffix(b"\r").unwrap_or(line), end + 1))
            }
            None if self.input.len() < MAX_LINE_BYTES => Err(Parsed::Incomplete),
            None => Err(malformed("too big inline request; a line is over 16 KiB long")),
        }
    }
}

#[inline]
fn peek_bulk_string<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let bytes = peek_length(input, b'$')?;
    let (string, rest) = input.split_at_checked(bytes)?;
    *input = rest.get(2..)?;
    Some(string)
}

#[inline]
fn peek_length(input: &mut &[u8], marker: u8) -> Option<usize> {
    let line = input.strip_prefix(&[marker])?;
    let line_end = line.iter().take(MAX_DIGITS).position(|byte| *byte == b'\r')?;
    *input = line.get(line_end + 2..)?;
    length(&line[..line_end])
}

#[cold]
fn malformed(cause: &str) -> Parsed {
    Parsed::Malformed(cause.into())
}

#[inline]
fn check_size(bytes: usize, max_bytes: usize) -> Result<(), Parsed> {
    if bytes > max_bytes { Err(Parsed::TooLarge(bytes)) } else { Ok(()) }
}

/// As in Redis, a negative length is that of an empty array.
#[inline]
fn array_length(text: &[u8]) -> Result<usize, Parsed> {
    let count = match text.strip_prefix(b"-") {
        Some(digits) => length(digits).map(|_| 0),
        None => length(text),
    };
    count.ok_or_else(|| malformed("invalid multibulk length"))
}

/// A length that overflows becomes `usize::MAX`, which is over any limit.
#[inline]
fn length(digits: &[u8]) -> Option<usize> {
    if !(1..=MAX_DIGITS).contains(&digits.len()) {
        return None;
    }
    let mut length: usize = 0;
    for digit in digits {
        let digit = char::from(*digit).to_digit(10)?;
        length = length.saturating_mul(10).saturating_add(digit as usize);
    }
    Some(length)
}
