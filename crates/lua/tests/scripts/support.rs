//! An interpreter with a fake host.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use sealstone_lua::{Failure, Host, Invocation, Limits, Origin, Protocol, Scripts, Stopped};

pub const GENEROUS_LIMITS: Limits =
    Limits { time: Duration::from_secs(600), memory_bytes: 16 << 20, reply_bytes: 1 << 20 };

/// Gives prepared replies, and stops when it has none left.
#[derive(Default)]
pub struct FakeHost {
    pub replies: VecDeque<Vec<u8>>,
    pub requests: Vec<Vec<Bytes>>,
    pub protocols: Vec<Protocol>,
}

impl Host for FakeHost {
    fn call(&mut self, request: Vec<Bytes>, protocol: Protocol) -> Result<Vec<u8>, Stopped> {
        assert_ne!(request[0], "panic", "the host was asked to panic");
        self.requests.push(request);
        self.protocols.push(protocol);
        self.replies.pop_front().ok_or(Stopped)
    }
}

pub struct Rig {
    pub scripts: Scripts,
    pub host: FakeHost,
    pub arguments: Vec<Bytes>,
    pub protocol: Protocol,
    pub limits: Limits,
}

impl Rig {
    pub fn new() -> Self {
        Self {
            scripts: Scripts::new(1 << 20),
            host: FakeHost::default(),
            arguments: Vec::new(),
            protocol: Protocol::Resp2,
            limits: GENEROUS_LIMITS,
        }
    }

    /// Gives the reply, with a space for each line break and `SHA` for the script's digest.
    pub fn run(&mut self, sha: &str) -> Result<String, Failure> {
        const EARLIER: &[u8] = b"+earlier\r\n";
        let keys = [Bytes::from("key")];
        let invocation = Invocation {
            keys: &keys,
            arguments: &self.arguments,
            protocol: self.protocol,
            limits: self.limits,
        };
        let mut reply = EARLIER.to_vec();
        let outcome = self.scripts.run(sha.as_bytes(), invocation, &mut self.host, &mut reply);
        let appended = reply.strip_prefix(EARLIER).unwrap();
        assert_eq!(appended.is_empty(), outcome.is_err());
        outcome.map(|()| {
            String::from_utf8_lossy(appended)
                .replace("\r\n", " ")
                .replace(sha, "SHA")
                .trim_end()
                .to_owned()
        })
    }

    pub fn eval(&mut self, source: &str) -> Result<String, Failure> {
        let script = self.scripts.load(source.as_bytes(), Origin::Eval).unwrap();
        self.run(&script.sha)
    }

    /// Gives the values of a list of expressions joined by commas, or its error without the position.
    pub fn show(&mut self, expressions: &str) -> String {
        let source = format!(
            "local function show(_, ...)
               local texts = {{}}
               for i = 1, select('#', ...) do texts[i] = tostring((select(i, ...))) end
               return {{ok = table.concat(texts, ',')}}
             end
             return show(pcall(function() return {expressions} end))"
        );
        self.eval(&source).unwrap()[1..].replace("user_script:6: ", "")
    }
}

/// Checks what `Rig::show` gives for each case.
#[track_caller]
pub fn assert_shows(cases: &[(&str, &str)]) {
    let mut rig = Rig::new();
    for (expressions, expected) in cases {
        assert_eq!(rig.show(expressions), *expected, "{expressions}");
    }
}
