//! The commands on strings.

use bytes::Bytes;

use super::expiry::{TimeFormat, apply_deadline, remove_deadline};
use crate::abort::{Abort, Outcome};
use crate::commands::arguments::{
    NOT_A_FLOAT, OVERFLOW, Options, SYNTAX_ERROR, index_range, integer, wrong_arity,
};
use crate::commands::context::Context;
use crate::data::{EventClass, Key, Kind};
use crate::resp::long_double::LongDouble;
use crate::store::{Millis, Value};

const STRING_EVENT: EventClass = EventClass::Of(Kind::String);
pub(super) const NOT_FINITE: Abort = Abort::mistake("ERR increment would produce NaN or Infinity");

#[derive(Default)]
struct SetOptions<'a> {
    condition: Option<Condition>,
    returns_old: bool,
    expiry: Option<ExpiryOption<'a>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    IfAbsent,
    IfPresent,
}

#[derive(Clone, Copy)]
enum ExpiryOption<'a> {
    /// `KEEPTTL` for `SET`, and `PERSIST` for `GETEX`.
    Keyword,
    Time(TimeFormat, &'a Bytes),
}

impl<'a> SetOptions<'a> {
    fn parse(arguments: &'a [Bytes]) -> Outcome<Self> {
        let mut set = Self::default();
        let mut options = Options(arguments);
        while let Some(keyword) = options.keyword() {
            match &keyword[..] {
                b"NX" if set.condition != Some(Condition::IfPresent) => {
                    set.condition = Some(Condition::IfAbsent)
                }
                b"XX" if set.condition != Some(Condition::IfAbsent) => {
                    set.condition = Some(Condition::IfPresent)
                }
                b"GET" => set.returns_old = true,
                _ => {
                    set.expiry =
                        Some(ExpiryOption::parse(set.expiry, &keyword, b"KEEPTTL", &mut options)?)
                }
            }
        }
        Ok(set)
    }
}

impl<'a> ExpiryOption<'a> {
    /// An option may be repeated, but may not follow another of its sort.
    fn parse(
        earlier: Option<Self>,
        keyword: &[u8],
        own_keyword: &[u8],
        options: &mut Options<'a>,
    ) -> Outcome<Self> {
        match (TimeFormat::of_option(keyword), earlier) {
            (None, None | Some(Self::Keyword)) if keyword == own_keyword => Ok(Self::Keyword),
            (Some(format), None) => Ok(Self::Time(format, options.value()?)),
            (Some(format), Some(Self::Time(same, _))) if format == same => {
                Ok(Self::Time(format, options.value()?))
            }
            _ => Err(SYNTAX_ERROR),
        }
    }

    fn deadline(option: Option<Self>, context: &Context) -> Outcome<Option<Millis>> {
        let Some(Self::Time(format, text)) = option else { return Ok(None) };
        format.positive_deadline(context, text).map(Some)
    }
}

pub(crate) fn get(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let value = context.data.string_bytes(&context.key(&arguments[0]))?;
    context.replies.bulk_or_null(value.as_deref())
}

pub(crate) fn mget(context: &mut Context, names: &[Bytes]) -> Outcome {
    const BATCH_KEYS: usize = 256;
    context.replies.array(names.len());
    for batch in names.chunks(BATCH_KEYS) {
        context.data.prefetch_strings(context.database, batch);
        for name in batch {
            let value = context.data.bytes_if_string(&context.key(name))?;
            context.replies.bulk_or_null(value.as_deref())?;
        }
    }
    Ok(())
}

pub(crate) fn getdel(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    get(context, arguments)?;
    context.delete(&context.key(&arguments[0])).map(drop)
}

pub(crate) fn getex(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let name = &arguments[0];
    let mut options = Options(&arguments[1..]);
    let mut expiry = None;
    while let Some(keyword) = options.keyword() {
        expiry = Some(ExpiryOption::parse(expiry, &keyword, b"PERSIST", &mut options)?);
    }

    let value = context.data.string_bytes(&context.key(name))?;
    context.replies.bulk_or_null(value.as_deref())?;
    if value.is_none() || expiry.is_none() {
        return Ok(());
    }
    match ExpiryOption::deadline(expiry, context)? {
        Some(deadline) => apply_deadline(context, name, deadline),
        None => remove_deadline(context, name).map(drop),
    }
}

pub(crate) fn set(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let options = SetOptions::parse(&arguments[2..])?;
    let deadline = ExpiryOption::deadline(options.expiry, context)?;
    let key = context.key(&arguments[0]);
    if options.returns_old {
        get(context, arguments)?;
    }

    let is_allowed = match options.condition {
        None => true,
        Some(condition) => context.data.exists(&key)? == (condition == Condition::IfPresent),
    };
    if is_allowed
        && matches!(options.expiry, Some(ExpiryOption::Keyword))
        && context.data.exists(&key)?
    {
        let value = Value { bytes: arguments[1].clone(), deadline: context.data.deadline(&key)? };
        context.data.set_string(&key, value)?;
        context.data.notify(&key, STRING_EVENT, "set");
    } else if is_allowed {
        replace(context, &key, &arguments[1], deadline)?;
    }

    match is_allowed {
        _ if options.returns_old => {}
        true => context.replies.ok(),
        false => context.replies.null(),
    }
    Ok(())
}

pub(crate) fn setex(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    set_with_ttl(context, arguments, TimeFormat::Seconds)
}

pub(crate) fn psetex(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    set_with_ttl(context, arguments, TimeFormat::Millis)
}

pub(crate) fn getset(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    get(context, arguments)?;
    replace(context, &context.key(&arguments[0]), &arguments[1], None)
}

pub(crate) fn mset(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    for [name, value] in pairs(context, arguments)? {
        replace(context, &context.key(name), value, None)?;
    }
    context.replies.ok();
    Ok(())
}

pub(crate) fn msetnx(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let pairs = pairs(context, arguments)?;
    for [name, _] in pairs {
        if context.data.exists(&context.key(name))? {
            context.replies.flag(false);
            return Ok(());
        }
    }
    for [name, value] in pairs {
        replace(context, &context.key(name), value, None)?;
    }
    context.replies.flag(true);
    Ok(())
}

pub(crate) fn strlen(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let value = context.data.string_bytes(&context.key(&arguments[0]))?;
    context.replies.integer(value.unwrap_or_default().len());
    Ok(())
}

pub(crate) fn getrange(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let first = integer(&arguments[1])?;
    let last = integer(&arguments[2])?;
    let value = context.data.string_bytes(&context.key(&arguments[0]))?.unwrap_or_default();
    context.replies.bulk(&value[substring_range(first, last, value.len())])
}

pub(crate) fn append(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let string = StringUpdate::begin(context, &arguments[0])?;
    let suffix = &arguments[1];
    let old_len = string.bytes().len();
    let mut bytes = string.grown_to(context, old_len + suffix.len())?;
    bytes[old_len..].copy_from_slice(suffix);
    context.replies.integer(bytes.len());
    string.finish(context, bytes, "append")
}

pub(crate) fn setrange(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let offset = usize::try_from(integer(&arguments[1])?)
        .map_err(|_| Abort::mistake("ERR offset is out of range"))?;
    let patch = &arguments[2];
    let string = StringUpdate::begin(context, &arguments[0])?;
    if patch.is_empty() {
        context.replies.integer(string.bytes().len());
        return Ok(());
    }

    let mut bytes = string.grown_to(context, offset + patch.len())?;
    bytes[offset..][..patch.len()].copy_from_slice(patch);
    context.replies.integer(bytes.len());
    string.finish(context, bytes, "setrange")
}

pub(crate) fn incr(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    add(context, &arguments[0], 1)
}

pub(crate) fn decr(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    add(context, &arguments[0], -1)
}

pub(crate) fn incrby(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    add(context, &arguments[0], integer(&arguments[1])?)
}

pub(crate) fn decrby(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let increment = integer(&arguments[1])?.checked_neg();
    add(context, &arguments[0], increment.ok_or(Abort::mistake("ERR decrement would overflow"))?)
}

pub(crate) fn incrbyfloat(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let string = StringUpdate::begin(context, &arguments[0])?;
    let old = LongDouble::parse(string.bytes_or(b"0")).ok_or(NOT_A_FLOAT)?;
    let increment = LongDouble::parse(&arguments[1]).ok_or(NOT_A_FLOAT)?;
    let sum = old.sum_as_text(increment).ok_or(NOT_FINITE)?;
    context.replies.text(&sum);
    string.finish(context, sum.into(), "incrbyfloat")
}

/// A change of a string that keeps its deadline.
pub(super) struct StringUpdate {
    key: Key,
    old: Option<Value>,
}

impl StringUpdate {
    pub fn begin(context: &Context, name: &Bytes) -> Outcome<Self> {
        let key = context.key(name);
        Ok(Self { old: context.data.string(&key)?, key })
    }

    pub fn exists(&self) -> bool {
        self.old.is_some()
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes_or(b"")
    }

    fn bytes_or<'a>(&'a self, default: &'a [u8]) -> &'a [u8] {
        self.old.as_ref().map_or(default, |value| &value.bytes)
    }

    /// A copy of the string, with zeros after it up to `len`.
    pub fn grown_to(&self, context: &mut Context, len: usize) -> Outcome<Vec<u8>> {
        if len > context.data.view.db()?.limits().value_bytes {
            return Err(Abort::mistake(
                "ERR string exceeds maximum allowed size (proto-max-bulk-len)",
            ));
        }
        let len = len.max(self.bytes().len());
        context.replies.charge(len)?;
        let mut bytes = vec![0; len];
        bytes[..self.bytes().len()].copy_from_slice(self.bytes());
        Ok(bytes)
    }

    pub fn finish(self, context: &mut Context, bytes: Vec<u8>, event: &'static str) -> Outcome {
        let deadline = match self.old {
            Some(old) => old.deadline,
            None => context.data.default_deadline(&self.key)?,
        };
        context.data.update_string(&self.key, Value { bytes: bytes.into(), deadline })?;
        context.data.notify(&self.key, STRING_EVENT, event);
        Ok(())
    }
}

/// Unlike for a list, an end before the start of the string means its first byte.
pub(super) fn substring_range(first: i64, last: i64, len: usize) -> std::ops::Range<usize> {
    if first < 0 && last < first {
        return 0..0;
    }
    index_range(first, last.max(-(len as i64)), len)
}

pub(super) fn pairs<'a>(context: &Context, arguments: &'a [Bytes]) -> Outcome<&'a [[Bytes; 2]]> {
    match arguments.as_chunks() {
        (pairs, []) => Ok(pairs),
        _ => Err(wrong_arity(context.name)),
    }
}

/// Puts a string in place of whatever `key` holds. Without a deadline, it gets the default one.
#[inline]
pub(super) fn replace(
    context: &mut Context,
    key: &Key,
    bytes: &Bytes,
    deadline: Option<Millis>,
) -> Outcome {
    let value = match deadline {
        Some(deadline) if deadline <= context.data.view.now()? => {
            return context.delete(key).map(drop);
        }
        Some(_) => Value { bytes: bytes.clone(), deadline },
        None => Value { bytes: bytes.clone(), deadline: context.data.default_deadline(key)? },
    };
    context.data.set_string(key, value)?;
    context.data.notify(key, STRING_EVENT, "set");
    if deadline.is_some() {
        context.data.notify(key, EventClass::Generic, "expire");
    }
    Ok(())
}

fn set_with_ttl(context: &mut Context, arguments: &[Bytes], format: TimeFormat) -> Outcome {
    let deadline = format.positive_deadline(context, &arguments[1])?;
    replace(context, &context.key(&arguments[0]), &arguments[2], Some(deadline))?;
    context.replies.ok();
    Ok(())
}

fn add(context: &mut Context, name: &Bytes, increment: i64) -> Outcome {
    let string = StringUpdate::begin(context, name)?;
    let sum = integer(string.bytes_or(b"0"))?.checked_add(increment).ok_or(OVERFLOW)?;
    context.replies.integer(sum);
    string.finish(context, itoa::Buffer::new().format(sum).into(), "incrby")
}
