use sealstone::{Error, ErrorKind};

/// Replies that have not been sent yet.
#[derive(Default)]
pub(crate) struct Replies {
    pub bytes: Vec<u8>,
    pub is_resp3: bool,
}

impl Replies {
    #[inline]
    pub fn status(&mut self, text: &'static str) {
        self.line(b'+', text.as_bytes());
    }

    /// `text` begins with its code. It may quote a client, so it is kept to one line.
    pub fn error(&mut self, text: &str) {
        self.line(b'-', text.replace(char::is_control, " ").as_bytes());
    }

    /// The code is the error's kind in capitals, such as `TAMPERED`.
    pub fn failure(&mut self, error: &Error) {
        match error.kind() {
            ErrorKind::InvalidInput => self.error(&format!("ERR {error}")),
            kind => self.error(&format!("{} {error}", format!("{kind:?}").to_uppercase())),
        }
    }

    #[inline]
    pub fn integer(&mut self, number: impl itoa::Integer) {
        self.number(b':', number);
    }

    #[inline]
    pub fn bulk(&mut self, bytes: &[u8]) {
        self.bytes.reserve(bytes.len() + 32);
        self.number(b'$', bytes.len());
        self.bytes.extend_from_slice(bytes);
        self.bytes.extend_from_slice(b"\r\n");
    }

    #[inline]
    pub fn null(&mut self) {
        self.bytes.extend_from_slice(if self.is_resp3 { b"_\r\n" } else { b"$-1\r\n" });
    }

    pub fn null_array(&mut self) {
        self.bytes.extend_from_slice(if self.is_resp3 { b"_\r\n" } else { b"*-1\r\n" });
    }

    pub fn array(&mut self, count: usize) {
        self.number(b'*', count);
    }

    pub fn map(&mut self, pairs: usize) {
        if self.is_resp3 { self.number(b'%', pairs) } else { self.array(2 * pairs) }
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
