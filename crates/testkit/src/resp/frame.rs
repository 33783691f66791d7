//! A reply in RESP2 or RESP3 that keeps every byte, for exact comparisons.

use std::fmt;
use std::io::BufRead;

use super::{Client, request};

/// Two frames are equal only if their bytes are.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frame {
    /// The first line, such as `$5` or `-ERR syntax error`.
    pub head: Vec<u8>,
    /// The bytes of a bulk string.
    pub body: Vec<u8>,
    /// The items of an array or a set, or the keys and values of a map in turn.
    pub items: Vec<Frame>,
}

impl Client {
    /// Sends a request, and returns its reply.
    pub fn exchange<A: AsRef<[u8]>>(&mut self, arguments: impl IntoIterator<Item = A>) -> Frame {
        self.send(&request(arguments)).frame()
    }

    /// The next reply.
    pub fn frame(&mut self) -> Frame {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).unwrap();
        let head = line.strip_suffix(b"\r\n").expect("the server has hung up");

        let mut frame = Frame { head: head.into(), body: Vec::new(), items: Vec::new() };
        match (head[0], String::from_utf8_lossy(&head[1..]).parse()) {
            (b'$' | b'=' | b'!', Ok(length)) => frame.body = self.bulk(length),
            (b'*' | b'~' | b'>', Ok(count)) => frame.items.resize_with(count, || self.frame()),
            (b'%', Ok(count)) => frame.items.resize_with(2 * count, || self.frame()),
            _ => {}
        }
        frame
    }
}

impl Frame {
    /// Its value, if it is an integer.
    pub fn integer(&self) -> Option<i64> {
        str::from_utf8(self.head.strip_prefix(b":")?).ok()?.parse().ok()
    }

    /// Sorts the items, keeping each run of `width` of them together.
    pub fn sort(&mut self, width: usize) {
        let mut runs: Vec<_> = self.items.chunks(width).collect();
        runs.sort();
        self.items = runs.concat();
    }

    /// Rewrites the scores among members and scores in turn, so that equal doubles get equal digits.
    /// Which digits Redis prints depends on the command, and on how it holds the sorted set.
    pub fn normalise_scores(&mut self) {
        for score in self.items.iter_mut().skip(1).step_by(2) {
            score.set_score(str::from_utf8(&score.body).unwrap().parse().unwrap());
        }
    }

    /// Keeps the frame's type, and gives it digits that only this score has.
    pub fn set_score(&mut self, score: f64) {
        self.head.truncate(1);
        // Adding zero takes the sign from a negative zero.
        self.body = format!("{:e}", score + 0.0).into();
    }

    /// Removes from a reply to `XINFO` the fields that depend on the time or on Redis's internals,
    /// and those that came after Redis 7.2.
    pub fn keep_stable_stream_fields(&mut self) {
        const STABLE: &str = "length last-generated-id max-deleted-entry-id entries-added \
            recorded-first-entry-id groups first-entry last-entry name consumers pending \
            last-delivered-id entries-read lag";
        if self.items.first().is_some_and(|first| first.head.starts_with(b"$")) {
            let is_stable =
                |field: &&[Frame]| STABLE.split(' ').any(|name| name.as_bytes() == field[0].body);
            self.items = self.items.chunks(2).filter(is_stable).flatten().cloned().collect();
            self.head.truncate(1);
        } else {
            for item in &mut self.items {
                item.keep_stable_stream_fields();
            }
        }
    }

    /// Removes the idle times from the long form of a reply to `XPENDING`.
    pub fn remove_idle_times(&mut self) {
        for entry in &mut self.items {
            if entry.items.get(2).and_then(Frame::integer).is_some() {
                entry.items.remove(2);
            }
        }
    }
}

/// Shortens long strings.
impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.head.escape_ascii())?;
        if !self.body.is_empty() {
            write!(f, " \"{}\"", self.body[..self.body.len().min(200)].escape_ascii())?;
        }
        if !self.items.is_empty() {
            write!(f, " {:?}", self.items)?;
        }
        Ok(())
    }
}
