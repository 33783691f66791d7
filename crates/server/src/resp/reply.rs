//! Encodes replies into a buffer, in RESP2 or RESP3.

use sealstone::{Error, ErrorKind};

use super::number::format_double;
use crate::abort::{Abort, Outcome};

/// What an item that a command holds in memory takes beside its bytes, in round figures.
const ITEM_OVERHEAD_BYTES: usize = 64;

/// Replies that have not been sent yet.
#[derive(Default)]
pub(crate) struct Replies {
    pub bytes: Vec<u8>,
    pub protocol: Protocol,
    pub limit: ReplyLimit,
}

/// How long the buffer may get while the present command runs.
#[derive(Clone, Copy)]
pub(crate) struct ReplyLimit {
    pub max_len: usize,
    /// Whether the limit is what the memory budget has left, so that waiting would raise it.
    pub is_temporary: bool,
}

/// The discriminant is the number that `HELLO` uses.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

impl Default for ReplyLimit {
    fn default() -> Self {
        Self { max_len: usize::MAX, is_temporary: false }
    }
}

impl ReplyLimit {
    pub fn exceeded(self) -> Abort {
        if self.is_temporary { Abort::NeedsMemory } else { Abort::TooLarge }
    }
}

/// The reply to an error of the store. Its code is the error's kind in capitals, such as `TAMPERED`.
pub(crate) fn failure_text(error: &Error) -> String {
    match error.kind() {
        ErrorKind::InvalidInput => format!("ERR {error}"),
        kind => format!("{} {error}", format!("{kind:?}").to_uppercase()),
    }
}

impl Replies {
    /// An empty buffer for a part of the reply, which may take all the room that this one has left.
    pub fn nested(&self, protocol: Protocol) -> Self {
        let limit = ReplyLimit { max_len: self.room(), ..self.limit };
        Self { bytes: Vec::new(), protocol, limit }
    }

    /// How much the buffer may still grow.
    #[inline]
    pub fn room(&self) -> usize {
        self.limit.max_len.saturating_sub(self.bytes.len())
    }

    #[inline]
    pub fn check_limit(&self) -> Outcome {
        if self.bytes.len() > self.limit.max_len { Err(self.limit.exceeded()) } else { Ok(()) }
    }

    /// Counts an item that the command holds in memory against the limit.
    #[inline]
    pub fn charge(&mut self, bytes: usize) -> Outcome {
        let bytes = bytes.saturating_add(ITEM_OVERHEAD_BYTES);
        if bytes > self.room() {
            return Err(self.limit.exceeded());
        }
        self.limit.max_len -= bytes;
        Ok(())
    }

    #[inline]
    pub fn status(&mut self, text: &str) {
        self.line(b'+', text.as_bytes());
    }

    #[inline]
    pub fn ok(&mut self) {
        self.status("OK");
    }

    /// `text` begins with its code. It may quote a client, so it is kept to one line.
    pub fn error(&mut self, text: &str) {
        self.line(b'-', text.replace(char::is_control, " ").as_bytes());
    }

    #[inline]
    pub fn integer(&mut self, number: impl itoa::Integer) {
        self.number(b':', number);
    }

    /// Redis answers yes and no with 1 and 0, also in RESP3.
    #[inline]
    pub fn flag(&mut self, is_set: bool) {
        self.integer(u8::from(is_set));
    }

    pub fn double(&mut self, number: f64) {
        let text = format_double(number);
        match self.protocol {
            Protocol::Resp2 => self.text(&text),
            Protocol::Resp3 => self.line(b',', text.as_bytes()),
        }
    }

    /// A bulk string of any size, if it fits.
    #[inline]
    pub fn bulk(&mut self, bytes: &[u8]) -> Outcome {
        if bytes.len() >= self.room() {
            return Err(self.limit.exceeded());
        }
        self.text(bytes);
        Ok(())
    }

    #[inline]
    pub fn bulk_or_null(&mut self, bytes: Option<&[u8]>) -> Outcome {
        match bytes {
            Some(bytes) => return self.bulk(bytes),
            None => self.null(),
        }
        Ok(())
    }

    /// An array of bulk strings.
    pub fn bulks(&mut self, items: &[impl AsRef<[u8]>]) -> Outcome {
        self.array(items.len());
        items.iter().try_for_each(|item| self.bulk(item.as_ref()))
    }

    /// A bulk string that is known to be short.
    #[inline]
    pub fn text(&mut self, text: impl AsRef<[u8]>) {
        let bytes = text.as_ref();
        self.bytes.reserve(bytes.len() + 32);
        self.number(b'$', bytes.len());
        self.bytes.extend_from_slice(bytes);
        self.bytes.extend_from_slice(b"\r\n");
    }

    /// Text that a client should show as it is.
    pub fn verbatim(&mut self, text: &str) {
        match self.protocol {
            Protocol::Resp2 => self.text(text),
            Protocol::Resp3 => {
                self.number(b'=', text.len() + 4);
                self.bytes.extend_from_slice(format!("txt:{text}\r\n").as_bytes());
            }
        }
    }

    #[inline]
    pub fn null(&mut self) {
        match self.protocol {
            Protocol::Resp2 => self.line(b'$', b"-1"),
            Protocol::Resp3 => self.line(b'_', b""),
        }
    }

    pub fn null_array(&mut self) {
        match self.protocol {
            Protocol::Resp2 => self.line(b'*', b"-1"),
            Protocol::Resp3 => self.line(b'_', b""),
        }
    }

    /// Begins an array. The caller adds its `count` elements.
    #[inline]
    pub fn array(&mut self, count: usize) {
        self.number(b'*', count);
    }

    /// Makes an array of the `count` replies that begin at `start`.
    pub fn array_since(&mut self, start: usize, count: usize) {
        self.insert_at(start, |replies| replies.array(count));
    }

    /// Puts what `write_header` adds before the replies that begin at `start`.
    pub fn insert_at(&mut self, start: usize, write_header: impl FnOnce(&mut Self)) {
        let end = self.bytes.len();
        write_header(self);
        let header_bytes = self.bytes.len() - end;
        self.bytes[start..].rotate_right(header_bytes);
    }

    /// Begins a map. The caller adds its keys and values in turn.
    pub fn map(&mut self, pairs: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(2 * pairs),
            Protocol::Resp3 => self.number(b'%', pairs),
        }
    }

    /// Adds a key to a map. The caller adds its value.
    pub fn field(&mut self, name: &str) -> &mut Self {
        self.text(name);
        self
    }

    pub fn set(&mut self, count: usize) {
        self.array_or(b'~', count);
    }

    /// Begins a message that answers no request.
    pub fn push(&mut self, count: usize) {
        self.array_or(b'>', count);
    }

    /// Begins a list of pairs, which is flat in RESP2. The caller begins each with [`Self::pair`].
    pub fn pairs(&mut self, count: usize) {
        self.array(self.len_of_pairs(count));
    }

    pub fn len_of_pairs(&self, count: usize) -> usize {
        match self.protocol {
            Protocol::Resp2 => count.saturating_mul(2),
            Protocol::Resp3 => count,
        }
    }

    pub fn pair(&mut self) {
        if self.protocol == Protocol::Resp3 {
            self.array(2);
        }
    }

    fn array_or(&mut self, resp3_kind: u8, count: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(count),
            Protocol::Resp3 => self.number(resp3_kind, count),
        }
    }

    #[inline]
    fn number(&mut self, kind: u8, number: impl itoa::Integer) {
        self.line(kind, itoa::Buffer::new().format(number).as_bytes());
    }

    #[inline]
    fn line(&mut self, kind: u8, text: &[u8]) {
        self.bytes.push(kind);
        self.bytes.extend_from_slice(text);
        self.bytes.extend_from_slice(b"\r\n");
    }
}
