//! Replies in RESP2, and a reader that bounds their size and nesting.

use std::io::{self, BufRead, Read};

const MAX_DEPTH: usize = 16;
const MAX_LINE_BYTES: u64 = 64 << 10;
/// How TLS answers what is no handshake.
const TLS_ALERT: &[u8] = b"\x15\x03";

#[derive(Debug, PartialEq)]
pub enum Reply {
    Null,
    Integer(i64),
    /// A simple or a bulk string.
    Bytes(Vec<u8>),
    Array(Vec<Reply>),
    /// Its control characters have become spaces, since it may end up on a terminal.
    Error(String),
}

/// Reads a reply, unless it would take more memory than `bytes_left`.
pub(super) struct ReplyReader<R> {
    pub input: R,
    pub bytes_left: u64,
}

impl<R: BufRead> ReplyReader<R> {
    pub fn read(&mut self) -> io::Result<Reply> {
        self.read_at_depth(0)
    }

    fn read_at_depth(&mut self, depth: usize) -> io::Result<Reply> {
        let line = self.read_line()?;
        self.charge((size_of::<Reply>() + line.len()) as u64)?;
        match line.split_first() {
            Some((b'+', text)) => Ok(Reply::Bytes(text.into())),
            Some((b'-', text)) => {
                Ok(Reply::Error(String::from_utf8_lossy(text).replace(char::is_control, " ")))
            }
            Some((b':', digits)) => Ok(Reply::Integer(parse(digits)?)),
            Some((b'$' | b'*', b"-1")) => Ok(Reply::Null),
            Some((b'$', digits)) => self.read_bulk(parse(digits)?),
            Some((b'*', digits)) if depth < MAX_DEPTH => {
                let items = (0..parse::<u64>(digits)?).map(|_| self.read_at_depth(depth + 1));
                Ok(Reply::Array(items.collect::<io::Result<_>>()?))
            }
            _ => Err(malformed()),
        }
    }

    fn read_bulk(&mut self, length: u64) -> io::Result<Reply> {
        self.charge(length)?;
        let mut bytes = vec![0; length as usize];
        self.input.read_exact(&mut bytes)?;
        if !self.read_line()?.is_empty() {
            return Err(malformed());
        }
        Ok(Reply::Bytes(bytes))
    }

    fn read_line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        self.input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        if line.is_empty() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        if line.starts_with(TLS_ALERT) {
            return Err(io::Error::other("it speaks TLS; begin the URL with rediss://"));
        }
        if !line.ends_with(b"\r\n") {
            return Err(malformed());
        }
        line.truncate(line.len() - 2);
        Ok(line)
    }

    fn charge(&mut self, bytes: u64) -> io::Result<()> {
        let left = self.bytes_left.checked_sub(bytes);
        self.bytes_left = left.ok_or_else(|| io::Error::other("its reply is too large"))?;
        Ok(())
    }
}

fn parse<T: std::str::FromStr>(digits: &[u8]) -> io::Result<T> {
    str::from_utf8(digits).ok().and_then(|text| text.parse().ok()).ok_or_else(malformed)
}

fn malformed() -> io::Error {
    io::Error::other("its reply is not in Redis's protocol")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(input: &str) -> io::Result<Reply> {
        ReplyReader { input: input.as_bytes(), bytes_left: 1000 }.read()
    }

    #[test]
    fn each_kind_of_reply_is_read() {
        let reply =
            read("*6\r\n+OK\r\n-ERR \x1b[0m\r\n:-7\r\n$2\r\n\r\n\r\n$-1\r\n*0\r\n").unwrap();
        let items = vec![
            Reply::Bytes(b"OK".into()),
            Reply::Error("ERR  [0m".into()),
            Reply::Integer(-7),
            Reply::Bytes(b"\r\n".into()),
            Reply::Null,
            Reply::Array(vec![]),
        ];
        assert_eq!(reply, Reply::Array(items));
    }

    #[test]
    fn a_malformed_deep_or_large_reply_is_an_error() {
        let too_deep = "*1\r\n".repeat(MAX_DEPTH + 1) + ":1\r\n";
        for input in ["HTTP/1.1 400\r\n", ":x\r\n", "$-2\r\n", "$1\r\nab\r\n", "+OK\n", &too_deep] {
            assert!(read(input).unwrap_err().to_string().contains("protocol"), "{input}");
        }
        let too_many = "*99999999999\r\n".to_owned() + &":1\r\n".repeat(100);
        for input in ["$99999999999\r\n", &too_many] {
            assert!(read(input).unwrap_err().to_string().contains("too large"), "{input}");
        }
        for input in ["", "$5\r\nab", "*2\r\n:1\r\n"] {
            assert_eq!(read(input).unwrap_err().kind(), io::ErrorKind::UnexpectedEof, "{input}");
        }
    }
}
