//! The commands on string values: `GET`, `SET`, `MGET`, `MSET`, `INCR`, `INCRBY`, `APPEND` and `STRLEN`.

use bytes::Bytes;

use super::context::{Abort, Access, Context, NoUpdate};
use crate::commands::arguments::{
    NOT_AN_INTEGER, ParseError, ParseResult, SYNTAX_ERROR, at_least_one, exactly, integer, leading,
};

const OVERFLOW: &str = "ERR increment or decrement would overflow";

pub(crate) enum StringCommand {
    Get(Bytes),
    Set(Set),
    MGet(Vec<Bytes>),
    /// Keys and values in turn.
    MSet(Vec<Bytes>),
    IncrBy {
        key: Bytes,
        increment: i64,
    },
    Append {
        key: Bytes,
        suffix: Bytes,
    },
    StrLen(Bytes),
}

pub(crate) struct Set {
    key: Bytes,
    value: Bytes,
    condition: Condition,
    /// The option `GET`.
    returns_old: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    Always,
    /// The option `NX`.
    IfAbsent,
    /// The option `XX`.
    IfPresent,
}

impl StringCommand {
    #[inline]
    pub(super) fn parse(name: &[u8], arguments: &mut Vec<Bytes>) -> ParseResult<Option<Self>> {
        let command = match name {
            b"GET" => exactly(arguments).map(|[key]| Self::Get(key))?,
            b"SET" => Self::Set(Set::parse(arguments)?),
            b"MGET" => Self::MGet(at_least_one(arguments)?),
            b"MSET" if arguments.len() % 2 == 1 => return Err(ParseError::WrongArity),
            b"MSET" => Self::MSet(at_least_one(arguments)?),
            b"INCR" => exactly(arguments).map(|[key]| Self::IncrBy { key, increment: 1 })?,
            b"INCRBY" => {
                let [key, increment] = exactly(arguments)?;
                let increment = integer(&increment).ok_or(ParseError::invalid(NOT_AN_INTEGER))?;
                Self::IncrBy { key, increment }
            }
            b"APPEND" => exactly(arguments).map(|[key, suffix]| Self::Append { key, suffix })?,
            b"STRLEN" => exactly(arguments).map(|[key]| Self::StrLen(key))?,
            _ => return Ok(None),
        };
        Ok(Some(command))
    }

    #[inline]
    pub(super) fn access(&self) -> Access {
        match self {
            Self::Get(_) | Self::StrLen(_) => Access::SingleRead,
            Self::MGet(_) => Access::Read,
            Self::Set(set) if !set.reads_old() => Access::BlindPut,
            Self::MSet(_) => Access::BlindPut,
            Self::IncrBy { .. } | Self::Append { .. } => Access::Update,
            Self::Set(_) => Access::Write,
        }
    }

    #[inline]
    pub(super) fn execute(&self, context: &mut Context) -> Result<(), Abort> {
        match self {
            Self::Get(key) => get(context, key),
            Self::Set(set) => set.execute(context),
            Self::MGet(keys) => mget(context, keys),
            Self::MSet(pairs) => mset(context, pairs),
            Self::IncrBy { key, increment } => incr_by(context, key, *increment),
            Self::Append { key, suffix } => append(context, key, suffix),
            Self::StrLen(key) => strlen(context, key),
        }
    }

    /// Calls `put` with each key and value. The command's access must be [`Access::BlindPut`].
    #[inline]
    pub(super) fn visit_blind_puts(&self, mut put: impl FnMut(&Bytes, &Bytes)) {
        match self {
            Self::Set(set) => put(&set.key, &set.value),
            Self::MSet(pairs) => {
                for pair in pairs.chunks(2) {
                    put(&pair[0], &pair[1]);
                }
            }
            _ => unreachable!("only SET and MSET are blind puts"),
        }
    }
}

impl Set {
    #[inline]
    fn parse(arguments: &mut [Bytes]) -> ParseResult<Self> {
        let ([key, value], options) = leading(arguments)?;
        let mut set = Self { key, value, condition: Condition::Always, returns_old: false };
        for option in options {
            match &option.to_ascii_uppercase()[..] {
                b"NX" if set.condition != Condition::IfPresent => {
                    set.condition = Condition::IfAbsent
                }
                b"XX" if set.condition != Condition::IfAbsent => {
                    set.condition = Condition::IfPresent
                }
                b"GET" => set.returns_old = true,
                b"EX" | b"PX" | b"EXAT" | b"PXAT" | b"KEEPTTL" => {
                    return Err(ParseError::invalid(
                        "ERR expiry is not supported, since the host sets the clock; nothing was stored",
                    ));
                }
                _ => return Err(SYNTAX_ERROR),
            }
        }
        Ok(set)
    }

    #[inline]
    fn reads_old(&self) -> bool {
        self.condition != Condition::Always || self.returns_old
    }

    fn execute(&self, context: &mut Context) -> Result<(), Abort> {
        let old = if self.reads_old() { context.keyspace.get(&self.key)? } else { None };
        let is_allowed = match self.condition {
            Condition::Always => true,
            Condition::IfAbsent => old.is_none(),
            Condition::IfPresent => old.is_some(),
        };

        if self.returns_old {
            context.reply_value(old.as_deref())?;
        } else if is_allowed {
            context.replies.status("OK");
        } else {
            context.replies.null();
        }

        if is_allowed {
            context.put(&self.key, &self.value)?;
        }
        Ok(())
    }
}

#[inline]
fn get(context: &mut Context, key: &Bytes) -> Result<(), Abort> {
    let value = context.keyspace.get(key)?;
    context.reply_value(value.as_deref())
}

fn mget(context: &mut Context, keys: &[Bytes]) -> Result<(), Abort> {
    context.replies.array(keys.len());
    for key in keys {
        get(context, key)?;
    }
    Ok(())
}

fn mset(context: &mut Context, pairs: &[Bytes]) -> Result<(), Abort> {
    for pair in pairs.chunks(2) {
        context.put(&pair[0], &pair[1])?;
    }
    context.replies.status("OK");
    Ok(())
}

fn incr_by(context: &mut Context, key: &Bytes, increment: i64) -> Result<(), Abort> {
    context.update(key, |text| {
        let old = text.map_or(Some(0), integer).ok_or(NoUpdate::Mistake(NOT_AN_INTEGER))?;
        let sum = old.checked_add(increment).ok_or(NoUpdate::Mistake(OVERFLOW))?;
        Ok((sum.to_string(), sum))
    })
}

fn append(context: &mut Context, key: &Bytes, suffix: &[u8]) -> Result<(), Abort> {
    // The commit holds the whole value, and not only the suffix that the request counted.
    let allowed_bytes = context.remaining_bytes();
    let mut old_bytes = 0;
    context.update(key, |old| {
        let old = old.unwrap_or_default();
        if old.len() > allowed_bytes {
            return Err(NoUpdate::Abort(Abort::TooLarge));
        }
        old_bytes = old.len();
        let new = [old, suffix].concat();
        let length = new.len() as i64;
        Ok((new, length))
    })?;
    context.charge(old_bytes);
    Ok(())
}

fn strlen(context: &mut Context, key: &Bytes) -> Result<(), Abort> {
    let length = context.keyspace.get(key)?.map_or(0, |value| value.len());
    context.replies.integer(length);
    Ok(())
}
