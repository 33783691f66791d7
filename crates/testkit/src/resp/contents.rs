//! Reads all that a server holds, in a form that is the same for every server that holds it.

use std::collections::BTreeMap;

use super::{Client, Frame};

/// By the number of the database and the escaped key.
pub type Contents = BTreeMap<(u8, String), Value>;

/// What one key holds.
#[derive(Debug, PartialEq)]
pub struct Value {
    /// In milliseconds since 1970, or -1 if there is none.
    pub deadline_ms: i64,
    /// The replies that show its type and its data.
    pub replies: Vec<Frame>,
}

impl Client {
    /// The connection must speak RESP2. It is left in the last database.
    pub fn contents(&mut self) -> Contents {
        let mut contents = Contents::new();
        for database in 0..16 {
            assert_eq!(self.call(&format!("SELECT {database}")), "+OK");
            let keys = self.exchange(["KEYS", "*"]).items;
            assert_eq!(self.call("DBSIZE"), format!(":{}", keys.len()), "in database {database}");
            for key in keys {
                let value = self.value(&key.body);
                contents.insert((database, key.body.escape_ascii().to_string()), value);
            }
        }
        contents
    }

    fn value(&mut self, key: &[u8]) -> Value {
        let kind = self.exchange([b"TYPE", key]);
        let mut replies = match &*kind.head {
            b"+string" => vec![self.exchange([b"GET", key])],
            b"+list" => vec![self.exchange([b"LRANGE", key, b"0", b"-1"])],
            b"+zset" => {
                let mut members = self.exchange([b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"]);
                members.normalise_scores();
                vec![members]
            }
            b"+hash" => vec![self.sorted([b"HGETALL", key], 2), self.exchange([b"HLEN", key])],
            b"+set" => vec![self.sorted([b"SMEMBERS", key], 1), self.exchange([b"SCARD", key])],
            b"+stream" => self.stream(key),
            _ => Vec::new(),
        };
        replies.push(kind);
        Value { deadline_ms: self.exchange([b"PEXPIRETIME", key]).integer().unwrap(), replies }
    }

    fn sorted(&mut self, command: [&[u8]; 2], width: usize) -> Frame {
        let mut reply = self.exchange(command);
        reply.sort(width);
        reply
    }

    fn stream(&mut self, key: &[u8]) -> Vec<Frame> {
        let groups = self.stream_info(&[b"GROUPS", key]);
        let mut replies =
            vec![self.exchange([b"XRANGE", key, b"-", b"+"]), self.stream_info(&[b"STREAM", key])];
        for group in &groups.items {
            let name = &group.items[1].body;
            let mut pending = self.exchange([b"XPENDING", key, name, b"-", b"+", b"1000000"]);
            pending.remove_idle_times();
            replies.push(pending);
            replies.push(self.stream_info(&[b"CONSUMERS", key, name]));
        }
        replies.push(groups);
        replies
    }

    fn stream_info(&mut self, arguments: &[&[u8]]) -> Frame {
        let mut reply = self.exchange([&[&b"XINFO"[..]], arguments].concat());
        reply.keep_stable_stream_fields();
        reply
    }
}
