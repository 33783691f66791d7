//! From a request's arguments to a command, or to the text of an error.

use std::ops::Bound;

use bytes::Bytes;

const SYNTAX: &str = "ERR syntax error";
pub(crate) const NOT_AN_INTEGER: &str = "ERR value is not an integer or out of range";
const MAX_PATTERN_BYTES: usize = 1024;

pub(crate) type Range = (Bound<Bytes>, Bound<Bytes>);
type Parsed<T> = Result<T, String>;

pub(crate) enum Command {
    Data(Data),
    Multi,
    Exec,
    Discard,
    Watch(Vec<Bytes>),
    Unwatch,
    Hello {
        version: Option<u8>,
        password: Option<Bytes>,
    },
    Auth(Bytes),
    Info,
    Quit,
    Heartbeat,
    Fresh,
    Evidence([u8; 32]),
    Provision(Bytes),
    Sequence,
    ProofKey,
    /// With a challenge, or without.
    Prove(Range, Option<[u8; 32]>),
    ProveNext,
}

/// A command that can be part of a transaction.
pub(crate) enum Data {
    Get(Bytes),
    /// With `must_exist`, only if the key does, or only if it does not.
    Set {
        key: Bytes,
        value: Bytes,
        must_exist: Option<bool>,
        returns_old: bool,
    },
    Del(Vec<Bytes>),
    Exists(Vec<Bytes>),
    MGet(Vec<Bytes>),
    /// Keys and values in turn.
    MSet(Vec<Bytes>),
    IncrBy(Bytes, i64),
    Append(Bytes, Bytes),
    StrLen(Bytes),
    Scan {
        cursor: u64,
        pattern: Option<Bytes>,
        count: usize,
        wants_strings: bool,
    },
    Range {
        range: Range,
        limit: usize,
        is_reversed: bool,
    },
    DelRange(Range),
    Echo(Bytes),
    Status(&'static str),
}

impl Data {
    pub fn writes(&self) -> bool {
        use Data::*;
        matches!(self, Set { .. } | Del(_) | MSet(_) | IncrBy(..) | Append(..) | DelRange(_))
    }
}

#[inline]
pub(crate) fn parse(mut arguments: Vec<Bytes>) -> Parsed<Command> {
    use std::mem::take;
    let (name, mut buffer) = (arguments.remove(0), [0; 24]);
    let upper = buffer.get_mut(..name.len()).unwrap_or_default();
    upper.iter_mut().zip(&name).for_each(|(upper, byte)| *upper = byte.to_ascii_uppercase());
    let data = match (&*upper, &mut arguments[..]) {
        (b"GET", [key]) => Data::Get(take(key)),
        (b"SET", [key, value, options @ ..]) => set(take(key), take(value), options)?,
        (b"DEL", [_, ..]) => Data::Del(arguments),
        (b"EXISTS", [_, ..]) => Data::Exists(arguments),
        (b"MGET", [_, ..]) => Data::MGet(arguments),
        (b"MSET", pairs @ [_, ..]) if pairs.len() % 2 == 0 => Data::MSet(arguments),
        (b"INCR", [key]) => Data::IncrBy(take(key), 1),
        (b"INCRBY", [key, step]) => Data::IncrBy(take(key), integer(step).ok_or(NOT_AN_INTEGER)?),
        (b"APPEND", [key, tail]) => Data::Append(take(key), take(tail)),
        (b"STRLEN", [key]) => Data::StrLen(take(key)),
        (b"SCAN", [cursor, options @ ..]) => scan(cursor, options)?,
        (b"SEALSTONE.RANGE", [min, max, options @ ..]) => range(bounds(min, max)?, options)?,
        (b"SEALSTONE.DELRANGE", [min, max]) => Data::DelRange(bounds(min, max)?),
        (b"PING", []) => Data::Status("PONG"),
        (b"PING" | b"ECHO", [text]) => Data::Echo(take(text)),
        (upper, _) => return parse_other(upper, &name, arguments),
    };
    Ok(Command::Data(data))
}

fn parse_other(upper: &[u8], name: &[u8], arguments: Vec<Bytes>) -> Parsed<Command> {
    const KNOWN: &str = "GET SET DEL EXISTS MGET MSET INCR INCRBY APPEND STRLEN SCAN PING ECHO MULTI EXEC \
        DISCARD WATCH UNWATCH AUTH SEALSTONE.RANGE SEALSTONE.DELRANGE SEALSTONE.HEARTBEAT \
        SEALSTONE.FRESH SEALSTONE.EVIDENCE SEALSTONE.PROVISION SEALSTONE.SEQUENCE SEALSTONE.PROOFKEY \
                         SEALSTONE.PROVE SEALSTONE.PROVERANGE SEALSTONE.PROVENEXT";
    Ok(match (upper, &arguments[..]) {
        (b"MULTI", []) => Command::Multi,
        (b"EXEC", []) => Command::Exec,
        (b"DISCARD", []) => Command::Discard,
        (b"WATCH", [_, ..]) => Command::Watch(arguments),
        (b"UNWATCH", []) => Command::Unwatch,
        (b"HELLO", []) => Command::Hello { version: None, password: None },
        (b"HELLO", [version, options @ ..]) => hello(version, options)?,
        (b"AUTH", [password]) => Command::Auth(password.clone()),
        (b"AUTH", [user, password]) => Command::Auth(of_default(user, password)?),
        (b"INFO", _) => Command::Info,
        (b"QUIT", _) => Command::Quit,
        (b"SEALSTONE.HEARTBEAT", []) => Command::Heartbeat,
        (b"SEALSTONE.FRESH", []) => Command::Fresh,
        (b"SEALSTONE.EVIDENCE", [text]) => Command::Evidence(challenge(text)?),
        (b"SEALSTONE.SEQUENCE", []) => Command::Sequence,
        (b"SEALSTONE.PROOFKEY", []) => Command::ProofKey,
        (b"SEALSTONE.PROVE", [key, options @ ..]) => {
            prove((Bound::Included(key.clone()), Bound::Included(key.clone())), options)?
        }
        (b"SEALSTONE.PROVERANGE", [min, max, options @ ..]) => prove(bounds(min, max)?, options)?,
        (b"SEALSTONE.PROVENEXT", []) => Command::ProveNext,
        (b"SEALSTONE.PROVISION", [request]) => Command::Provision(request.clone()),
        _ => {
            let shown = name[..name.len().min(32)].escape_ascii();
            return Err(match KNOWN.split_whitespace().any(|known| known.as_bytes() == upper) {
                true => format!("ERR wrong number of arguments for '{shown}' command"),
                false => format!(
                    "ERR unknown command '{shown}'; Sealstone has only strings, without expiry"
                ),
            });
        }
    })
}

/// As Redis reads one: no sign but minus, and no leading zero.
pub(crate) fn integer(text: &[u8]) -> Option<i64> {
    let number = str::from_utf8(text).ok()?.parse().ok()?;
    (itoa::Buffer::new().format(number).as_bytes() == text).then_some(number)
}

fn is(word: &[u8], name: &str) -> bool {
    word.eq_ignore_ascii_case(name.as_bytes())
}

fn count(text: &[u8]) -> Parsed<usize> {
    Ok(integer(text)
        .ok_or(NOT_AN_INTEGER)?
        .try_into()
        .ok()
        .filter(|count| *count > 0)
        .ok_or(SYNTAX)?)
}

#[inline]
fn set(key: Bytes, value: Bytes, options: &[Bytes]) -> Parsed<Data> {
    let (mut must_exist, mut returns_old) = (None, false);
    for option in options {
        match &option.to_ascii_uppercase()[..] {
            b"NX" if must_exist != Some(true) => must_exist = Some(false),
            b"XX" if must_exist != Some(false) => must_exist = Some(true),
            b"GET" => returns_old = true,
            b"EX" | b"PX" | b"EXAT" | b"PXAT" | b"KEEPTTL" => {
                return Err("ERR expiry is not supported, since the host sets the clock; nothing was stored".into());
            }
            _ => return Err(SYNTAX.into()),
        }
    }
    Ok(Data::Set { key, value, must_exist, returns_old })
}

fn scan(cursor: &[u8], options: &[Bytes]) -> Parsed<Data> {
    let cursor =
        integer(cursor).and_then(|cursor| cursor.try_into().ok()).ok_or("ERR invalid cursor")?;
    let (mut pattern, mut wanted, mut wants_strings) = (None, 10, true);
    for option in options.chunks(2) {
        match option {
            [name, glob] if is(name, "MATCH") && glob.len() > MAX_PATTERN_BYTES => {
                return Err(format!("ERR a pattern has at most {MAX_PATTERN_BYTES} bytes"));
            }
            [name, glob] if is(name, "MATCH") => pattern = Some(glob.clone()),
            [name, number] if is(name, "COUNT") => wanted = count(number)?,
            [name, kind] if is(name, "TYPE") => wants_strings = is(kind, "string"),
            _ => return Err(SYNTAX.into()),
        }
    }
    Ok(Data::Scan { cursor, pattern, count: wanted, wants_strings })
}

fn range(range: Range, mut options: &[Bytes]) -> Parsed<Data> {
    let (mut limit, mut is_reversed) = (1000, false);
    loop {
        match options {
            [] => return Ok(Data::Range { range, limit, is_reversed }),
            [name, rest @ ..] if is(name, "REV") => (is_reversed, options) = (true, rest),
            [name, number, rest @ ..] if is(name, "LIMIT") => {
                (limit, options) = (count(number)?, rest)
            }
            _ => return Err(SYNTAX.into()),
        }
    }
}

fn prove(range: Range, options: &[Bytes]) -> Parsed<Command> {
    match options {
        [] => Ok(Command::Prove(range, None)),
        [name, text] if is(name, "CHALLENGE") => Ok(Command::Prove(range, Some(challenge(text)?))),
        _ => Err(SYNTAX.into()),
    }
}

fn challenge(text: &[u8]) -> Parsed<[u8; 32]> {
    hex::FromHex::from_hex(text)
        .map_err(|_| "ERR the challenge must be 64 hexadecimal digits".into())
}

/// As `ZRANGEBYLEX` takes them.
fn bounds(min: &Bytes, max: &Bytes) -> Parsed<Range> {
    let bound = |text: &Bytes, open: &[u8]| match text.first() {
        Some(b'[') => Ok(Bound::Included(text.slice(1..))),
        Some(b'(') => Ok(Bound::Excluded(text.slice(1..))),
        _ if text == open => Ok(Bound::Unbounded),
        _ => Err("ERR a range begins with -, [KEY or (KEY, and ends with +, [KEY or (KEY"),
    };
    Ok((bound(min, b"-")?, bound(max, b"+")?))
}

fn hello(version: &[u8], mut options: &[Bytes]) -> Parsed<Command> {
    let [version @ (b'2' | b'3')] = version else {
        return Err("NOPROTO unsupported protocol version".into());
    };
    let mut password = None;
    loop {
        match options {
            [] => return Ok(Command::Hello { version: Some(version - b'0'), password }),
            [name, user, given, rest @ ..] if is(name, "AUTH") => {
                (password, options) = (Some(of_default(user, given)?), rest)
            }
            [name, _, rest @ ..] if is(name, "SETNAME") => options = rest,
            _ => return Err(SYNTAX.into()),
        }
    }
}

fn of_default(user: &[u8], password: &Bytes) -> Parsed<Bytes> {
    if user == b"default" {
        Ok(password.clone())
    } else {
        Err("WRONGPASS the only user is 'default'".into())
    }
}
