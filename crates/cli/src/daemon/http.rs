//! Just enough HTTP for a monitoring system: one `GET` or `HEAD` on each connection.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::sockets::{self, ACCEPT_RETRY_DELAY};

/// One more closes the oldest, so that slow clients cannot keep a health check out.
const MAX_CONNECTIONS: usize = 32;
const MAX_REQUEST_BYTES: usize = 32 << 10;
const MAX_HEADERS: usize = 128;
/// For the whole request, and again for the response.
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Response {
    /// The code and its reason, such as `200 OK`.
    pub status: &'static str,
    pub content_type: &'static str,
    pub body: String,
}

struct Request {
    method: String,
    path: String,
}

impl Response {
    pub fn line(status: &'static str, text: &str) -> Self {
        Self { status, content_type: "text/plain; charset=utf-8", body: format!("{text}\n") }
    }

    fn head(&self) -> String {
        format!(
            "HTTP/1.1 {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nAllow: GET, HEAD\r\n\
             Cache-Control: no-store\r\nConnection: close\r\n\r\n",
            self.status,
            self.content_type,
            self.body.len()
        )
    }

    fn whole(&self) -> String {
        self.head() + &self.body
    }
}

/// Never returns. `respond` is given a request's path, without the query.
pub fn serve(listener: &TcpListener, respond: impl Fn(&str) -> Response + Send + Sync + 'static) {
    let respond = Arc::new(respond);
    let mut open: VecDeque<Weak<TcpStream>> = VecDeque::new();
    for stream in listener.incoming() {
        let Ok(stream) = stream.map(Arc::new) else {
            thread::sleep(ACCEPT_RETRY_DELAY);
            continue;
        };

        open.retain(|other| other.strong_count() > 0);
        if open.len() >= MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front().as_ref().and_then(Weak::upgrade)
        {
            let _ = oldest.shutdown(Shutdown::Both);
        }
        open.push_back(Arc::downgrade(&stream));

        let respond = respond.clone();
        // A connection that fails, or that gets no thread, is just closed.
        let _ = sockets::spawn(move || drop(answer(&stream, &*respond)));
    }
}

fn answer(mut stream: &TcpStream, respond: &dyn Fn(&str) -> Response) -> io::Result<()> {
    let text = match read_request(stream)? {
        Some(Request { method, path }) => match &*method {
            "GET" => respond(&path).whole(),
            "HEAD" => respond(&path).head(),
            _ => Response::line("405 Method Not Allowed", "use GET").whole(),
        },
        None => Response::line("400 Bad Request", "the request is malformed or too large").whole(),
    };
    stream.set_write_timeout(Some(TIMEOUT))?;
    stream.write_all(text.as_bytes())
}

/// `None` if the request is malformed or too large.
fn read_request(mut stream: &TcpStream) -> io::Result<Option<Request>> {
    let deadline = Instant::now() + TIMEOUT;
    let mut buffer = vec![0; MAX_REQUEST_BYTES];
    let mut length = 0;
    loop {
        // A timeout of zero is refused, which ends the connection too.
        stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
        match stream.read(&mut buffer[length..])? {
            0 => return Ok(None),
            count => length += count,
        }

        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&buffer[..length]) {
            Ok(httparse::Status::Complete(_)) => {
                let target = request.path.unwrap_or_default();
                let path = target.split_once('?').map_or(target, |(path, _query)| path);
                let method = request.method.unwrap_or_default();
                return Ok(Some(Request { method: method.into(), path: path.into() }));
            }
            Ok(httparse::Status::Partial) if length < MAX_REQUEST_BYTES => {}
            _ => return Ok(None),
        }
    }
}
