//! The commands on hashes.

use bytes::Bytes;

use super::random::{Values, reply_random};
use super::strings::{NOT_FINITE, pairs};
use crate::abort::{Abort, Outcome};
use crate::commands::arguments::{NOT_A_FLOAT, OVERFLOW, integer};
use crate::commands::context::Context;
use crate::data::{Kind, Member};
use crate::resp::Replies;
use crate::resp::long_double::LongDouble;
use crate::resp::number::parse_integer;

pub(crate) fn hset(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let added_count = set_fields(context, arguments)?;
    context.replies.integer(added_count);
    Ok(())
}

pub(crate) fn hmset(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    set_fields(context, arguments)?;
    context.replies.ok();
    Ok(())
}

pub(crate) fn hsetnx(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    if field_value(context, arguments)?.is_none() {
        return hset(context, arguments);
    }
    context.replies.flag(false);
    Ok(())
}

pub(crate) fn hget(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let value = field_value(context, arguments)?;
    context.replies.bulk_or_null(value.as_deref())
}

pub(crate) fn hmget(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let hash = context.open(&arguments[0], Kind::Hash)?;
    context.replies.array(arguments.len() - 1);
    for field in &arguments[1..] {
        context.replies.bulk_or_null(hash.member_value(context.data, field)?.as_deref())?;
    }
    Ok(())
}

pub(crate) fn hexists(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let value = field_value(context, arguments)?;
    context.replies.flag(value.is_some());
    Ok(())
}

pub(crate) fn hstrlen(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let value = field_value(context, arguments)?;
    context.replies.integer(value.unwrap_or_default().len());
    Ok(())
}

pub(crate) fn hlen(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    context.reply_len(&arguments[0], Kind::Hash)
}

pub(crate) fn hdel(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    remove_members(context, arguments, Kind::Hash, "hdel")
}

pub(crate) fn hgetall(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_members(context, &arguments[0], Kind::Hash, Replies::map, |replies, member| {
        replies.bulk(&member.name)?;
        replies.bulk(&member.value)
    })
}

pub(crate) fn hkeys(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_members(context, &arguments[0], Kind::Hash, Replies::array, |replies, member| {
        replies.bulk(&member.name)
    })
}

pub(crate) fn hvals(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_members(context, &arguments[0], Kind::Hash, Replies::array, reply_value)
}

pub(crate) fn hrandfield(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_random(
        context,
        arguments,
        Kind::Hash,
        Some(Values { keyword: "WITHVALUES", reply: reply_value }),
    )
}

pub(crate) fn hincrby(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let increment = integer(&arguments[2])?;
    update_number(context, arguments, "hincrby", |replies, old| {
        let old = parse_integer(old).ok_or(Abort::mistake("ERR hash value is not an integer"))?;
        let sum = old.checked_add(increment).ok_or(OVERFLOW)?;
        replies.integer(sum);
        Ok(sum.to_string())
    })
}

pub(crate) fn hincrbyfloat(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let increment = LongDouble::parse(&arguments[2]).ok_or(NOT_A_FLOAT)?;
    if !increment.is_finite() {
        return Err(Abort::mistake("ERR value is NaN or Infinity"));
    }
    update_number(context, arguments, "hincrbyfloat", |replies, old| {
        let old = LongDouble::parse(old).ok_or(Abort::mistake("ERR hash value is not a float"))?;
        let sum = old.sum_as_text(increment).ok_or(NOT_FINITE)?;
        replies.text(&sum);
        Ok(sum)
    })
}

/// For hashes and sets.
pub(super) fn remove_members(
    context: &mut Context,
    arguments: &[Bytes],
    kind: Kind,
    event: &'static str,
) -> Outcome {
    let mut collection = context.open(&arguments[0], kind)?;
    let mut count = 0;
    for name in &arguments[1..] {
        count += usize::from(collection.remove_member(context.data, name)?);
    }
    if count > 0 {
        collection.save(context.data, event)?;
    }
    context.replies.integer(count);
    Ok(())
}

/// For hashes and sets. `begin` is given the number of members.
pub(super) fn reply_members(
    context: &mut Context,
    name: &Bytes,
    kind: Kind,
    begin: fn(&mut Replies, usize),
    reply: fn(&mut Replies, Member) -> Outcome,
) -> Outcome {
    let collection = context.open(name, kind)?;
    context.data.view.step(collection.len())?;
    begin(context.replies, collection.len());
    for member in collection.members(context.data, |bytes| context.replies.charge(bytes))? {
        reply(context.replies, member?)?;
    }
    Ok(())
}

fn reply_value(replies: &mut Replies, member: Member) -> Outcome {
    replies.bulk(&member.value)
}

fn field_value(context: &Context, arguments: &[Bytes]) -> Outcome<Option<Bytes>> {
    context.open(&arguments[0], Kind::Hash)?.member_value(context.data, &arguments[1])
}

/// Returns how many are new.
fn set_fields(context: &mut Context, arguments: &[Bytes]) -> Outcome<usize> {
    let pairs = pairs(context, &arguments[1..])?;
    let mut hash = context.open(&arguments[0], Kind::Hash)?;
    let mut added_count = 0;
    for [field, value] in pairs {
        let slot = hash.slot(context.data, field)?;
        added_count += usize::from(hash.fill(context.data, slot, value)?);
    }
    hash.save(context.data, "hset")?;
    Ok(added_count)
}

/// `change` gets the field's value, or zero. It replies, and returns the new value.
fn update_number(
    context: &mut Context,
    arguments: &[Bytes],
    event: &'static str,
    change: impl FnOnce(&mut Replies, &[u8]) -> Outcome<String>,
) -> Outcome {
    let mut hash = context.open(&arguments[0], Kind::Hash)?;
    let slot = hash.slot(context.data, &arguments[1])?;
    let new = change(context.replies, slot.member.as_ref().map_or(b"0", |member| &member.value))?;
    hash.fill(context.data, slot, new.as_bytes())?;
    hash.save(context.data, event)
}
