//! A Redis client that shares no code with the server.

mod contents;
mod frame;

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

pub use self::contents::{Contents, Value};
pub use self::frame::Frame;

/// One connection, usually to a Unix socket.
pub struct Client<S = UnixStream>(BufReader<S>);

/// `arguments` as an array of bulk strings.
pub fn request<A: AsRef<[u8]>>(arguments: impl IntoIterator<Item = A>) -> Vec<u8> {
    let bulk = |bytes: &[u8]| [format!("${}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat();
    let parts: Vec<_> = arguments.into_iter().map(|argument| bulk(argument.as_ref())).collect();
    [format!("*{}\r\n", parts.len()).into_bytes(), parts.concat()].concat()
}

impl Client {
    /// Connects to `socket`. The timeouts only keep a failure from hanging.
    pub fn connect(socket: &Path) -> Self {
        Self::try_connect(socket).unwrap()
    }

    /// For a server that may not be running.
    pub fn try_connect(socket: &Path) -> std::io::Result<Self> {
        let timeout = Some(Duration::from_secs(60));
        let stream = UnixStream::connect(socket)?;
        stream.set_read_timeout(timeout)?;
        stream.set_write_timeout(timeout)?;
        Ok(Self(BufReader::new(stream)))
    }

    /// Whether nothing has arrived that is still to be read.
    pub fn is_quiet(&mut self) -> bool {
        self.0.get_ref().set_nonblocking(true).unwrap();
        let is_quiet = self.0.fill_buf().is_err();
        self.0.get_ref().set_nonblocking(false).unwrap();
        is_quiet
    }
}

impl<S: Read + Write> Client<S> {
    /// Speaks over `stream`.
    pub fn over(stream: S) -> Self {
        Self(BufReader::new(stream))
    }

    /// Sends a request, and returns the reply. It is `None` if the server has hung up.
    pub fn try_call<A: AsRef<[u8]>>(
        &mut self,
        arguments: impl IntoIterator<Item = A>,
    ) -> Option<String> {
        let reply = self.try_send(&request(arguments)).then(|| self.reply())?;
        (reply != "closed").then_some(reply)
    }

    /// Sends bytes as they are.
    pub fn send(&mut self, bytes: &[u8]) -> &mut Self {
        assert!(self.try_send(bytes), "the server takes no more");
        self
    }

    /// Sends bytes as they are. Returns false if the server has hung up.
    pub fn try_send(&mut self, bytes: &[u8]) -> bool {
        self.0.get_mut().write_all(bytes).is_ok()
    }

    /// Sends the words as a request, and returns the reply.
    pub fn call(&mut self, words: &str) -> String {
        self.send(&request(words.split(' '))).reply()
    }

    /// Sends the words as a request, and returns the bytes of the reply, unless that is null.
    pub fn call_for_bytes(&mut self, words: &str) -> Option<Vec<u8>> {
        let mut line = String::new();
        self.send(&request(words.split(' '))).0.read_line(&mut line).unwrap();
        assert!(line.starts_with('$'), "{line}");
        let length = line[1..].trim().parse().ok()?;
        Some(self.bulk(length))
    }

    fn bulk(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length + 2];
        self.0.read_exact(&mut bytes).unwrap();
        bytes.strip_suffix(b"\r\n").unwrap().into()
    }

    /// Checks each line of `dialogue`, which is a request, ` => ` and its reply. For an error, the start
    /// of the reply is enough.
    #[track_caller]
    pub fn expect(&mut self, dialogue: &str) {
        for line in dialogue.trim().lines() {
            let (words, expected) = line.trim().split_once(" => ").unwrap();
            let reply = self.call(words);
            let is_right =
                reply == expected || (reply.starts_with(expected) && expected.starts_with('-'));
            assert!(is_right, "{words}: {reply}, not {expected}");
        }
    }

    /// The next reply: a bulk string escaped, an array in brackets, a map in braces, anything else as its
    /// line, and `closed` if there is none.
    pub fn reply(&mut self) -> String {
        let mut line = String::new();
        match self.0.read_line(&mut line) {
            Err(cause) if cause.kind() != std::io::ErrorKind::ConnectionReset => panic!("{cause}"),
            _ if line.is_empty() => return "closed".into(),
            _ => line.truncate(line.len() - 2),
        }
        let mut items =
            |count: usize| (0..count).map(|_| self.reply()).collect::<Vec<_>>().join(" ");
        match (&line[..1], line[1..].parse::<usize>()) {
            ("*", Ok(count)) => format!("[{}]", items(count)),
            ("%", Ok(count)) => format!("{{{}}}", items(2 * count)),
            ("$", Ok(length)) => self.bulk(length).escape_ascii().to_string(),
            _ => line,
        }
    }
}
