//! What `SRANDMEMBER`, `HRANDFIELD` and `ZRANDMEMBER` share.

use bytes::Bytes;

use crate::abort::{Abort, Outcome};
use crate::commands::arguments::{Options, SYNTAX_ERROR, negatable_integer};
use crate::commands::context::Context;
use crate::data::{Collection, Kind, Member};
use crate::resp::Replies;

/// How a command adds a member's value to its reply.
pub(super) struct Values {
    /// The option that asks for it.
    pub keyword: &'static str,
    pub reply: fn(&mut Replies, Member) -> Outcome,
}

/// A negative count allows repetitions.
pub(super) fn reply_random(
    context: &mut Context,
    arguments: &[Bytes],
    kind: Kind,
    values: Option<Values>,
) -> Outcome {
    let Some(count) = arguments.get(1) else {
        let collection = context.open(&arguments[0], kind)?;
        let member =
            collection.exists().then(|| collection.random_member(context.data)).transpose()?;
        return context.replies.bulk_or_null(member.as_ref().map(|member| &member.name[..]));
    };
    if values.is_none() && arguments.len() > 2 {
        return Err(SYNTAX_ERROR);
    }
    let count = negatable_integer(count)?;
    let mut options = Options(&arguments[2..]);
    let values = values.filter(|values| options.take(values.keyword));
    options.finish()?;
    if values.is_some() && count.abs() > i64::MAX / 2 {
        return Err(Abort::mistake("ERR value is out of range"));
    }

    let collection = context.open(&arguments[0], kind)?;
    let members = match count {
        _ if !collection.exists() => Vec::new(),
        0.. => collection
            .random_members(context.data, count as usize, |bytes| context.replies.charge(bytes))?,
        ..0 => draw_with_repetition(context, &collection, count.unsigned_abs() as usize)?,
    };

    let replies = &mut *context.replies;
    let Some(values) = values else {
        return replies.bulks(&Vec::from_iter(members.into_iter().map(|member| member.name)));
    };
    replies.pairs(members.len());
    for member in members {
        replies.pair();
        replies.bulk(&member.name)?;
        (values.reply)(replies, member)?;
    }
    Ok(())
}

fn draw_with_repetition(
    context: &mut Context,
    collection: &Collection,
    count: usize,
) -> Outcome<Vec<Member>> {
    context.replies.charge(count.saturating_mul(size_of::<Member>()))?;
    context.data.view.step(count)?;
    if collection.is_small() || count >= collection.len() {
        let all = collection
            .random_members(context.data, usize::MAX, |bytes| context.replies.charge(bytes))?;
        return Ok((0..count).filter_map(|_| fastrand::choice(&all).cloned()).collect());
    }

    let mut members = Vec::new();
    for _ in 0..count {
        let member = collection.random_member(context.data)?;
        context.replies.charge(member.name.len() + member.value.len())?;
        members.push(member);
    }
    Ok(members)
}
