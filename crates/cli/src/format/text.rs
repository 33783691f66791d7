//! Turns a file into a stream of UTF-8, whether it was saved as UTF-8 or UTF-16.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::mem;
use std::ops::Range;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

const BUFFER_BYTES: usize = 64 << 10;
pub const BYTE_ORDER_MARK: &[u8; 3] = b"\xef\xbb\xbf";
/// DOS tools end a file with this.
pub const CTRL_Z: u8 = 0x1a;

/// Invalid text gives an error of the kind [`io::ErrorKind::InvalidData`], when it is reached.
pub type Text<'a> = Box<dyn BufRead + 'a>;

/// Decodes UTF-16. All other bytes pass unchanged, so the caller must check that they are UTF-8.
pub fn decode<'a>(mut input: impl Read + 'a) -> io::Result<Text<'a>> {
    let mut start = Vec::new();
    input.by_ref().take(4).read_to_end(&mut start)?;
    let utf16 = detect_utf16(&start)?;

    let input = BufReader::with_capacity(BUFFER_BYTES, Cursor::new(start).chain(input));
    Ok(match utf16 {
        Some(encoding) => Box::new(StrictDecoder::new(input, encoding)),
        None => Box::new(input),
    })
}

/// The same text without its byte order mark, which fails at the first byte that is not UTF-8.
pub fn validated(text: Text<'_>) -> Text<'_> {
    Box::new(StrictDecoder::new(text, UTF_8))
}

/// Copies the start of `text` without consuming it, until `is_enough` or for about 64 KiB.
pub fn peek(text: &mut Text, is_enough: impl Fn(&[u8]) -> bool) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    while start.len() < BUFFER_BYTES && !is_enough(&start) {
        let available = match text.fill_buf() {
            Ok([]) => break,
            // The decoder repeats this error to the reader, which knows the line.
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => break,
            available => available?,
        };
        let length = available.len();
        start.extend_from_slice(available);
        text.consume(length);
    }

    let rest = mem::replace(text, Box::new(io::empty()));
    *text = Box::new(Cursor::new(start.clone()).chain(rest));
    Ok(start)
}

/// The first byte that is not padding. It is not consumed.
pub fn first_byte(text: &mut Text) -> io::Result<Option<u8>> {
    let is_content = |byte: &u8| {
        !byte.is_ascii_whitespace() && !BYTE_ORDER_MARK.contains(byte) && *byte != CTRL_Z
    };
    let start = peek(text, |start| start.iter().any(is_content))?;
    Ok(start.into_iter().find(is_content))
}

/// Removes white space, and the byte order marks that joined files can have on any line.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}' || c == char::from(CTRL_Z))
}

/// JSON begins with an ASCII character, as most headers do. So the first four bytes reveal UTF-16 even
/// without a byte order mark. They also reveal files that are not text.
fn detect_utf16(start: &[u8]) -> io::Result<Option<&'static Encoding>> {
    match start {
        [_, _, 0, 0] | [0, 0, ..] => Err(invalid("it is UTF-32 or not text; save it as UTF-8")),
        // These are gzip, zip and zstd.
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4] | [0x28, 0xb5, 0x2f, 0xfd] => {
            Err(invalid("it is compressed; unpack it first, or save a workbook as CSV"))
        }
        [0xff, 0xfe, ..] | [_, 0, ..] => Ok(Some(UTF_16LE)),
        [0xfe, 0xff, ..] | [0, ..] => Ok(Some(UTF_16BE)),
        _ => Ok(None),
    }
}

/// Decodes to UTF-8, and fails at invalid text. The ready-made readers put U+FFFD in its place, which
/// would store other bytes than the user's.
struct StrictDecoder<R> {
    input: R,
    decoder: Decoder,
    /// The decoder needs room for a whole character, which a caller's buffer may lack.
    decoded: Box<[u8]>,
    unread: Range<usize>,
    is_malformed: bool,
    has_ended: bool,
}

impl<R> StrictDecoder<R> {
    fn new(input: R, encoding: &'static Encoding) -> Self {
        Self {
            input,
            decoder: encoding.new_decoder(),
            decoded: vec![0; BUFFER_BYTES].into(),
            unread: 0..0,
            is_malformed: false,
            has_ended: false,
        }
    }
}

impl<R: BufRead> Read for StrictDecoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

impl<R: BufRead> BufRead for StrictDecoder<R> {
    fn consume(&mut self, length: usize) {
        self.unread.start += length;
    }

    /// It returns the text before a fault first, so that the lines before it are read.
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.unread.is_empty() && !self.is_malformed && !self.has_ended {
            let available = self.input.fill_buf()?;
            self.has_ended = available.is_empty();
            let (result, read, written) = self.decoder.decode_to_utf8_without_replacement(
                available,
                &mut self.decoded,
                self.has_ended,
            );
            self.input.consume(read);
            self.unread = 0..written;
            self.is_malformed = matches!(result, DecoderResult::Malformed(..));
        }
        if !self.unread.is_empty() || !self.is_malformed {
            return Ok(&self.decoded[self.unread.clone()]);
        }
        if self.decoder.encoding() == UTF_8 {
            return Err(invalid(
                "it is not UTF-8, and may be in Windows-1252 or another old encoding; save the file \
                 as UTF-8, which Excel calls \"CSV UTF-8\"",
            ));
        }
        Err(invalid("it is not valid UTF-16; save the file as UTF-8"))
    }
}

/// The error for input that is malformed, and not just unreadable.
pub fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_is_read_at_any_offset_and_into_any_buffer() {
        for offset in 0..300 {
            let text = format!("#{}ü😀{}\n", "a".repeat(offset), "b".repeat(200));
            let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
            for bytes in [text.as_bytes(), &utf16] {
                let open = || validated(decode(bytes).unwrap());
                assert_eq!(io::read_to_string(open()).unwrap(), text);
                let bytewise: io::Result<Vec<u8>> = open().bytes().collect();
                assert_eq!(bytewise.unwrap(), text.as_bytes());
            }
        }
    }
}
