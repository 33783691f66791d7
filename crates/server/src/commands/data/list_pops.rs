//! The commands that take elements from the ends of lists, and their blocking forms.

use std::time::Duration;

use bytes::Bytes;

use super::lists::{open, push_event, reply_elements};
use super::multi_key::MultiPop;
use crate::abort::Outcome;
use crate::commands::arguments::{NOT_POSITIVE, SYNTAX_ERROR, count_from, keyword, wrong_arity};
use crate::commands::context::Context;
use crate::data::{End, Kind, List};

/// The end of the source, and that of the target.
struct Ends {
    from: End,
    to: End,
}

const RIGHT_TO_LEFT: Ends = Ends { from: End::Right, to: End::Left };

pub(crate) fn lpop(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    pop(context, arguments, End::Left)
}

pub(crate) fn rpop(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    pop(context, arguments, End::Right)
}

pub(crate) fn blpop(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    pop_or_block(context, arguments, End::Left)
}

pub(crate) fn brpop(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    pop_or_block(context, arguments, End::Right)
}

pub(crate) fn lmpop(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    if !pop_from_first(context, &MultiPop::parse(arguments, end)?)? {
        context.replies.null_array();
    }
    Ok(())
}

pub(crate) fn blmpop(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let pop = MultiPop::parse(&arguments[1..], end)?;
    let timeout = context.timeout(&arguments[0])?;
    if !pop_from_first(context, &pop)? {
        context.block_on(pop.names, Kind::List, timeout);
    }
    Ok(())
}

pub(crate) fn lmove(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    move_element(context, arguments, Ends::parse(&arguments[2..])?)
}

pub(crate) fn rpoplpush(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    move_element(context, arguments, RIGHT_TO_LEFT)
}

pub(crate) fn blmove(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let ends = Ends::parse(&arguments[2..])?;
    let timeout = context.timeout(&arguments[4])?;
    move_or_block(context, arguments, ends, timeout)
}

pub(crate) fn brpoplpush(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let timeout = context.timeout(&arguments[2])?;
    move_or_block(context, arguments, RIGHT_TO_LEFT, timeout)
}

impl Ends {
    fn parse(arguments: &[Bytes]) -> Outcome<Self> {
        Ok(Self { from: end(&arguments[0])?, to: end(&arguments[1])? })
    }
}

fn end(text: &[u8]) -> Outcome<End> {
    match &keyword(text)[..] {
        b"LEFT" => Ok(End::Left),
        b"RIGHT" => Ok(End::Right),
        _ => Err(SYNTAX_ERROR),
    }
}

fn pop_event(end: End) -> &'static str {
    match end {
        End::Left => "lpop",
        End::Right => "rpop",
    }
}

fn pop(context: &mut Context, arguments: &[Bytes], end: End) -> Outcome {
    let count = match &arguments[1..] {
        [] => None,
        [count] => Some(count_from(0, count, NOT_POSITIVE)?),
        _ => return Err(wrong_arity(context.name)),
    };
    match (first_with_elements(context, &arguments[..1])?, count) {
        (Some(list), None) => return pop_one(context, list, end),
        (Some(list), Some(count)) => return pop_several(context, list, end, count),
        (None, None) => context.replies.null(),
        (None, Some(_)) => context.replies.null_array(),
    }
    Ok(())
}

fn pop_or_block(context: &mut Context, arguments: &[Bytes], end: End) -> Outcome {
    let (timeout, names) = arguments.split_last().expect("the arity is checked");
    let timeout = context.timeout(timeout)?;
    let Some(list) = first_with_elements(context, names)? else {
        context.block_on(names, Kind::List, timeout);
        return Ok(());
    };
    context.replies.array(2);
    context.replies.bulk(&list.0.key.name)?;
    pop_one(context, list, end)
}

/// Returns false, and adds no reply, if all the lists are empty.
fn pop_from_first(context: &mut Context, pop: &MultiPop<End>) -> Outcome<bool> {
    let Some(list) = first_with_elements(context, pop.names)? else { return Ok(false) };
    context.replies.array(2);
    context.replies.bulk(&list.0.key.name)?;
    pop_several(context, list, pop.end, pop.count)?;
    Ok(true)
}

fn first_with_elements(context: &Context, names: &[Bytes]) -> Outcome<Option<List>> {
    Ok(context.first_present(names, Kind::List)?.map(List))
}

fn pop_one(context: &mut Context, mut list: List, end: End) -> Outcome {
    context.replies.bulk(&list.pop(context.data, end)?)?;
    list.0.save(context.data, pop_event(end))
}

fn pop_several(context: &mut Context, mut list: List, end: End, count: usize) -> Outcome {
    let count = count.min(list.len());
    reply_elements(context, &list, list.indexes_at(end, count), end.inwards())?;
    if count == 0 {
        return Ok(());
    }
    list.trim(context.data, end, count)?;
    list.0.save(context.data, pop_event(end))
}

fn move_or_block(
    context: &mut Context,
    arguments: &[Bytes],
    ends: Ends,
    timeout: Option<Duration>,
) -> Outcome {
    if context.may_block && open(context, &arguments[0])?.len() == 0 {
        context.block_on(&arguments[..1], Kind::List, timeout);
        return Ok(());
    }
    move_element(context, arguments, ends)
}

fn move_element(context: &mut Context, arguments: &[Bytes], ends: Ends) -> Outcome {
    let Some(mut source) = first_with_elements(context, &arguments[..1])? else {
        return context.replies.bulk_or_null(None);
    };
    let mut other =
        (arguments[0] != arguments[1]).then(|| open(context, &arguments[1])).transpose()?;

    let element = source.pop(context.data, ends.from)?;
    context.replies.bulk(&element)?;
    let target = other.as_mut().unwrap_or(&mut source);
    target.push(context.data, ends.to, element)?;
    target.0.save(context.data, push_event(ends.to))?;
    source.0.save(context.data, pop_event(ends.from))
}
