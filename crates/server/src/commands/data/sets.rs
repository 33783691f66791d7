//! The commands on one set.

use bytes::Bytes;

use super::hashes::{remove_members, reply_members};
use super::random::reply_random;
use crate::abort::Outcome;
use crate::commands::arguments::{NOT_POSITIVE, SYNTAX_ERROR, count_from};
use crate::commands::context::Context;
use crate::data::Kind;
use crate::resp::Replies;

pub(crate) fn sadd(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let mut set = context.open(&arguments[0], Kind::Set)?;
    let mut count = 0;
    for name in &arguments[1..] {
        count += usize::from(set.add_member(context.data, name)?);
    }
    if count > 0 {
        set.save(context.data, "sadd")?;
    }
    context.replies.integer(count);
    Ok(())
}

pub(crate) fn srem(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    remove_members(context, arguments, Kind::Set, "srem")
}

pub(crate) fn scard(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    context.reply_len(&arguments[0], Kind::Set)
}

pub(crate) fn sismember(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let set = context.open(&arguments[0], Kind::Set)?;
    context.replies.flag(set.has_member(context.data, &arguments[1])?);
    Ok(())
}

pub(crate) fn smismember(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let set = context.open(&arguments[0], Kind::Set)?;
    context.replies.array(arguments.len() - 1);
    for name in &arguments[1..] {
        context.replies.flag(set.has_member(context.data, name)?);
    }
    Ok(())
}

pub(crate) fn smembers(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_members(context, &arguments[0], Kind::Set, Replies::set, |replies, member| {
        replies.bulk(&member.name)
    })
}

pub(crate) fn srandmember(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_random(context, arguments, Kind::Set, None)
}

pub(crate) fn spop(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let count = match &arguments[1..] {
        [] => None,
        [count] => Some(count_from(0, count, NOT_POSITIVE)?),
        _ => return Err(SYNTAX_ERROR),
    };
    let mut set = context.open(&arguments[0], Kind::Set)?;
    let members = match count {
        Some(count) => {
            set.random_members(context.data, count, |bytes| context.replies.charge(bytes))?
        }
        None if set.exists() => vec![set.member_to_pop(context.data)?],
        None => return context.replies.bulk_or_null(None),
    };

    if count.is_some() {
        context.replies.set(members.len());
    }
    for member in &members {
        context.replies.bulk(&member.name)?;
        set.remove_known_member(context.data, &member.name)?;
    }
    if members.is_empty() { Ok(()) } else { set.save(context.data, "spop") }
}

pub(crate) fn smove(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let name = &arguments[2];
    let mut source = context.open(&arguments[0], Kind::Set)?;
    if !source.exists() {
        context.replies.flag(false);
        return Ok(());
    }
    let mut target = context.open(&arguments[1], Kind::Set)?;

    let is_member = source.has_member(context.data, name)?;
    context.replies.flag(is_member);
    if !is_member || source.key == target.key {
        return Ok(());
    }
    source.remove_known_member(context.data, name)?;
    source.save(context.data, "srem")?;
    if target.add_member(context.data, name)? {
        target.save(context.data, "sadd")?;
    }
    Ok(())
}
