use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

/// How long a write waits before it looks whether the client is writing too.
const WRITE_SLICE: Duration = Duration::from_millis(5);

/// TCP and Unix sockets alike. In an enclave these settings do nothing, and its host sees to both
/// matters.
pub(crate) trait Stream: Read + Write + Send + 'static {
    fn set_timeouts(&self, read: Duration, write: Duration) -> io::Result<()>;
    fn set_blocking(&self, is_blocking: bool) -> io::Result<()>;
}

macro_rules! stream {
    ($type:ty) => {
        impl Stream for $type {
            fn set_timeouts(&self, read: Duration, write: Duration) -> io::Result<()> {
                self.set_read_timeout(Some(read)).and(self.set_write_timeout(Some(write)))
            }

            fn set_blocking(&self, is_blocking: bool) -> io::Result<()> {
                self.set_nonblocking(!is_blocking)
            }
        }
    };
}
stream!(TcpStream);
#[cfg(unix)]
stream!(std::os::unix::net::UnixStream);

/// Many clients send a whole pipeline before they read a reply. So while a write waits, this takes in
/// what they send; otherwise each side would wait for the other.
pub(crate) struct Socket {
    stream: Box<dyn Stream>,
    taken_in: VecDeque<u8>,
    max_taken_in_bytes: usize,
    idle_time: Duration,
    /// After this, nothing more is read, however busy the client is.
    pub deadline: Option<Instant>,
}

impl Socket {
    pub fn new(stream: Box<dyn Stream>) -> Self {
        Self {
            stream,
            taken_in: VecDeque::new(),
            max_taken_in_bytes: 0,
            idle_time: Duration::ZERO,
            deadline: None,
        }
    }

    pub fn allow(&mut self, idle_time: Duration, max_taken_in_bytes: usize) -> io::Result<()> {
        (self.idle_time, self.max_taken_in_bytes) = (idle_time, max_taken_in_bytes);
        self.stream.set_timeouts(idle_time.max(WRITE_SLICE), WRITE_SLICE)
    }

    fn take_in(&mut self) -> io::Result<()> {
        self.stream.set_blocking(false)?;
        let room = self.max_taken_in_bytes.saturating_sub(self.taken_in.len());
        // It ends with `WouldBlock`. Any other fault is met again by the next read.
        let _ = io::copy(&mut (&mut self.stream).take(room as u64), &mut self.taken_in);
        self.stream.set_blocking(true)
    }
}

impl Read for Socket {
    #[inline]
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Err(ErrorKind::TimedOut.into());
        }
        if !self.taken_in.is_empty() {
            return self.taken_in.read(buffer);
        }
        self.taken_in = VecDeque::new();
        self.stream.read(buffer)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut waited = Duration::ZERO;
        loop {
            match self.stream.write(bytes) {
                Err(cause)
                    if matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
                        && waited < self.idle_time =>
                {
                    waited += WRITE_SLICE;
                    self.take_in()?;
                }
                outcome => return outcome,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A socket, with or without TLS.
pub(crate) enum Wire {
    Plain(Socket),
    Tls(Box<rustls::ServerConnection>, Socket),
}

impl Wire {
    pub fn socket(&mut self) -> &mut Socket {
        let (Self::Plain(socket) | Self::Tls(_, socket)) = self;
        socket
    }

    #[inline]
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let outcome = match self {
                Self::Plain(socket) => socket.read(buffer),
                Self::Tls(tls, socket) => rustls::Stream::new(&mut **tls, socket).read(buffer),
            };
            if !outcome.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::Interrupted) {
                return outcome;
            }
        }
    }

    #[inline]
    pub fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        match self {
            Self::Plain(socket) => socket.write_all(bytes),
            Self::Tls(tls, socket) => {
                let mut stream = rustls::Stream::new(&mut **tls, socket);
                stream.write_all(bytes).and_then(|()| stream.flush())
            }
        }
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        if let Self::Tls(tls, socket) = self {
            tls.send_close_notify();
            socket.idle_time = Duration::ZERO;
            let _ = tls.write_tls(socket);
        }
    }
}
