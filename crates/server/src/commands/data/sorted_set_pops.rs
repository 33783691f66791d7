//! The commands that take the lowest or the highest members of sorted sets, and their blocking forms.

use bytes::Bytes;

use super::multi_key::MultiPop;
use super::sorted_sets::{Scores, open, reply_members, reply_scored};
use crate::abort::Outcome;
use crate::commands::arguments::{NOT_POSITIVE, SYNTAX_ERROR, count_from, keyword};
use crate::commands::context::Context;
use crate::data::{Kind, Scored, SortedSet};
use crate::store::{Direction, Span};

pub(crate) fn zpopmin(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    pop(context, arguments, Direction::Forward)
}

pub(crate) fn zpopmax(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    pop(context, arguments, Direction::Backward)
}

pub(crate) fn bzpopmin(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    pop_or_block(context, arguments, Direction::Forward)
}

pub(crate) fn bzpopmax(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    pop_or_block(context, arguments, Direction::Backward)
}

pub(crate) fn zmpop(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    if !pop_from_first(context, &MultiPop::parse(arguments, direction)?)? {
        context.replies.null_array();
    }
    Ok(())
}

pub(crate) fn bzmpop(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let pop = MultiPop::parse(&arguments[1..], direction)?;
    let timeout = context.timeout(&arguments[0])?;
    if !pop_from_first(context, &pop)? {
        context.block_on(pop.names, Kind::SortedSet, timeout);
    }
    Ok(())
}

fn direction(text: &[u8]) -> Outcome<Direction> {
    match &keyword(text)[..] {
        b"MIN" => Ok(Direction::Forward),
        b"MAX" => Ok(Direction::Backward),
        _ => Err(SYNTAX_ERROR),
    }
}

fn pop(context: &mut Context, arguments: &[Bytes], direction: Direction) -> Outcome {
    let count = match &arguments[1..] {
        [] => None,
        [count] => Some(count_from(0, count, NOT_POSITIVE)?),
        _ => return Err(SYNTAX_ERROR),
    };
    let set = open(context, &arguments[0])?;
    let members = take(context, set, direction, count.unwrap_or(1))?;
    if count.is_some() {
        return reply_members(context.replies, members.into_iter().map(Ok), Scores::Included);
    }
    context.replies.array(2 * members.len());
    members.iter().try_for_each(|member| reply_scored(context.replies, member))
}

fn pop_or_block(context: &mut Context, arguments: &[Bytes], direction: Direction) -> Outcome {
    let (timeout, names) = arguments.split_last().expect("the arity is checked");
    let timeout = context.timeout(timeout)?;
    let Some(set) = context.first_present(names, Kind::SortedSet)? else {
        context.block_on(names, Kind::SortedSet, timeout);
        return Ok(());
    };
    context.replies.array(3);
    context.replies.bulk(&set.key.name)?;
    let members = take(context, SortedSet::new(set), direction, 1)?;
    members.iter().try_for_each(|member| reply_scored(context.replies, member))
}

/// Returns false, and adds no reply, if all the sets are empty.
fn pop_from_first(context: &mut Context, pop: &MultiPop<Direction>) -> Outcome<bool> {
    let Some(set) = context.first_present(pop.names, Kind::SortedSet)? else { return Ok(false) };
    context.replies.array(2);
    context.replies.bulk(&set.key.name)?;

    let members = take(context, SortedSet::new(set), pop.end, pop.count)?;
    context.replies.array(members.len());
    for member in &members {
        context.replies.array(2);
        reply_scored(context.replies, member)?;
    }
    Ok(true)
}

/// Removes up to `count` members, and saves the set.
fn take(
    context: &mut Context,
    mut set: SortedSet,
    direction: Direction,
    count: usize,
) -> Outcome<Vec<Scored>> {
    let mut members = Vec::new();
    for member in set.entries(context.data, &Span::ALL, direction).take(count.min(set.len())) {
        let member = member?;
        context.replies.charge(member.name.len())?;
        members.push(member);
    }
    if !members.is_empty() {
        set.remove_first(context.data, &Span::ALL, direction, &members)?;
        set.save(
            context.data,
            if direction == Direction::Forward { "zpopmin" } else { "zpopmax" },
        )?;
    }
    Ok(members)
}
