use bytes::{Buf, Bytes, BytesMut};

/// Leading zeros would otherwise take memory that no limit counts.
const MAX_DIGITS: usize = 32;
/// What an argument takes in memory beside its bytes, in round figures.
const ARGUMENT_BYTES: usize = 48;
const MAX_LINE_BYTES: usize = 16 << 10;

/// Cuts a stream into requests: arrays of bulk strings, or lines of words. Nothing nests.
#[derive(Default)]
pub(crate) struct Parser {
    input: BytesMut,
    /// Of the request that is under way.
    arguments: Vec<Bytes>,
    missing_count: usize,
    size: usize,
}

pub(crate) enum Parsed {
    /// It has at least one argument.
    Request(Vec<Bytes>),
    Incomplete,
    /// Nothing of what makes it so has been taken in, so it can be asked again with a higher limit.
    TooLarge,
    Malformed(&'static str),
}

pub(crate) fn size_of_request(arguments: &[Bytes]) -> usize {
    arguments.iter().map(|argument| argument.len() + ARGUMENT_BYTES).sum()
}

impl Parser {
    pub fn push(&mut self, bytes: &[u8]) {
        self.input.extend_from_slice(bytes);
    }

    pub fn is_between_requests(&self) -> bool {
        self.missing_count == 0
    }

    /// Lets go of the room that a large request took.
    pub fn shrink(&mut self) {
        self.input = BytesMut::from(&self.input[..]);
    }

    #[inline]
    pub fn next(&mut self, max_bytes: usize) -> Parsed {
        self.parse(max_bytes).map_or_else(|other| other, Parsed::Request)
    }

    fn parse(&mut self, max_bytes: usize) -> Result<Vec<Bytes>, Parsed> {
        while self.missing_count == 0 {
            let (line, line_bytes) = self.line()?;
            if let Some(count) = line.strip_prefix(b"*") {
                let count =
                    length(count).ok_or(Parsed::Malformed("an array has no valid length"))?;
                self.size = count.saturating_mul(ARGUMENT_BYTES);
                if self.size > max_bytes {
                    return Err(Parsed::TooLarge);
                }
                (self.missing_count, self.arguments) = (count, Vec::with_capacity(count.min(1024)));
                self.input.advance(line_bytes);
                continue;
            }
            if line.iter().any(|byte| b"\"'".contains(byte)) {
                return Err(Parsed::Malformed("an inline command cannot have quotes"));
            }
            let words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            if words.clone().count() * ARGUMENT_BYTES + line.len() > max_bytes {
                return Err(Parsed::TooLarge);
            }
            let words: Vec<_> = words.map(Bytes::copy_from_slice).collect();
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
        Ok(std::mem::take(&mut self.arguments))
    }

    #[inline]
    fn bulk_string(&mut self, max_bytes: usize) -> Result<Bytes, Parsed> {
        let (line, line_bytes) = self.line()?;
        let bytes = line.strip_prefix(b"$").and_then(length);
        let bytes =
            bytes.ok_or(Parsed::Malformed("a request holds something other than bulk strings"))?;
        if self.size.saturating_add(bytes) > max_bytes {
            return Err(Parsed::TooLarge);
        }
        let end = line_bytes + bytes + 2;
        match self.input.get(end - 2..end) {
            Some(b"\r\n") => {}
            Some(_) => return Err(Parsed::Malformed("a bulk string is longer than it says")),
            None => {
                // With room for the read that ends it, so that it is not doubled for that.
                self.input.reserve(
                    end - self.input.len() + if bytes > MAX_LINE_BYTES { 64 << 10 } else { 0 },
                );
                return Err(Parsed::Incomplete);
            }
        }
        self.input.advance(line_bytes);
        let argument = self.input.split_to(bytes).freeze();
        self.input.advance(2);
        self.size += bytes;
        Ok(argument)
    }

    /// The next line, and its size with its end.
    #[inline]
    fn line(&self) -> Result<(&[u8], usize), Parsed> {
        match self.input.iter().take(MAX_LINE_BYTES).position(|byte| *byte == b'\n') {
            Some(end) => {
                Ok((self.input[..end].strip_suffix(b"\r").unwrap_or(&self.input[..end]), end + 1))
            }
            None if self.input.len() < MAX_LINE_BYTES => Err(Parsed::Incomplete),
            None => Err(Parsed::Malformed("a line is over 16 KiB long")),
        }
    }
}

#[inline]
fn length(digits: &[u8]) -> Option<usize> {
    let add = |sum: usize, digit: &u8| {
        Some(sum.saturating_mul(10).saturating_add(char::from(*digit).to_digit(10)? as usize))
    };
    digits.iter().try_fold(0, add).filter(|_| (1..=MAX_DIGITS).contains(&digits.len()))
}
