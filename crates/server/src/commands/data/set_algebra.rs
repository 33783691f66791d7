//! Unions, intersections and differences of sets.

use std::collections::HashSet;

use bytes::Bytes;

use super::multi_key::{cardinality_limit, counted_keys};
use crate::abort::{Abort, Outcome};
use crate::commands::context::Context;
use crate::data::{Collection, Dataset, Kind};
use crate::resp::number::parse_integer;

type Operation = fn(&mut Context, Vec<Collection>) -> Outcome<Vec<Bytes>>;

/// Redis keeps up to this many integers in order.
const MAX_SORTED_INTEGERS: usize = 512;

pub(crate) fn sunion(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply(context, arguments, union)
}

pub(crate) fn sinter(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply(context, arguments, intersection)
}

pub(crate) fn sdiff(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply(context, arguments, difference)
}

pub(crate) fn sunionstore(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    store(context, arguments, union)
}

pub(crate) fn sinterstore(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    store(context, arguments, intersection)
}

pub(crate) fn sdiffstore(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    store(context, arguments, difference)
}

pub(crate) fn sintercard(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let too_few = Abort::mistake("ERR Number of keys can't be greater than number of args");
    let (names, options) = counted_keys(arguments, too_few)?;
    let limit = cardinality_limit(options)?;
    let sets = open_all(context, names)?;
    reply_common_count(context, sets, limit)
}

/// For sets and sorted sets.
pub(super) fn reply_common_count(
    context: &mut Context,
    mut sets: Vec<Collection>,
    limit: usize,
) -> Outcome {
    sets.sort_by_key(Collection::len);
    let mut count = 0;
    for member in sets[0].members(context.data, |bytes| context.replies.charge(bytes))? {
        count += usize::from(is_in_all(context.data, &sets[1..], &member?.name)?);
        if count == limit {
            break;
        }
    }
    context.replies.integer(count);
    Ok(())
}

/// For sets and sorted sets.
pub(super) fn is_in_any(data: &Dataset, sets: &[Collection], name: &Bytes) -> Outcome<bool> {
    for set in sets {
        if set.has_member(data, name)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_in_all(data: &Dataset, sets: &[Collection], name: &Bytes) -> Outcome<bool> {
    for set in sets {
        if !set.has_member(data, name)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn open_all(context: &mut Context, names: &[Bytes]) -> Outcome<Vec<Collection>> {
    context.replies.charge(names.len() * size_of::<Collection>())?;
    names.iter().map(|name| context.open(name, Kind::Set)).collect()
}

fn reply(context: &mut Context, names: &[Bytes], operation: Operation) -> Outcome {
    let sets = open_all(context, names)?;
    let mut members = operation(context, sets)?;
    if members.len() <= MAX_SORTED_INTEGERS
        && members.iter().all(|name| parse_integer(name).is_some())
    {
        members.sort_by_cached_key(|name| parse_integer(name));
    }
    context.replies.set(members.len());
    members.iter().try_for_each(|name| context.replies.bulk(name))
}

fn store(context: &mut Context, arguments: &[Bytes], operation: Operation) -> Outcome {
    let sets = open_all(context, &arguments[1..])?;
    let members = operation(context, sets)?;
    context.replies.integer(members.len());

    let event = context.name;
    let Some(mut target) = context.replace_with_empty(&arguments[0], Kind::Set, members.len())?
    else {
        return Ok(());
    };
    for name in &members {
        target.add_member(context.data, name)?;
    }
    target.save(context.data, event)
}

fn union(context: &mut Context, sets: Vec<Collection>) -> Outcome<Vec<Bytes>> {
    let mut members = Vec::new();
    let mut seen = HashSet::new();
    for set in &sets {
        members.extend(select(context, set, |_, name| Ok(seen.insert(name.clone())))?);
    }
    Ok(members)
}

fn intersection(context: &mut Context, mut sets: Vec<Collection>) -> Outcome<Vec<Bytes>> {
    sets.sort_by_key(Collection::len);
    select(context, &sets[0], |data, name| is_in_all(data, &sets[1..], name))
}

fn difference(context: &mut Context, sets: Vec<Collection>) -> Outcome<Vec<Bytes>> {
    select(context, &sets[0], |data, name| Ok(!is_in_any(data, &sets[1..], name)?))
}

/// The members of `set` that `is_wanted`.
fn select(
    context: &mut Context,
    set: &Collection,
    mut is_wanted: impl FnMut(&Dataset, &Bytes) -> Outcome<bool>,
) -> Outcome<Vec<Bytes>> {
    let mut names = Vec::new();
    for member in set.members(context.data, |bytes| context.replies.charge(bytes))? {
        // Without a copy, the name would keep all that was read with it alive.
        let name = Bytes::copy_from_slice(&member?.name);
        if is_wanted(context.data, &name)? {
            context.replies.charge(name.len())?;
            names.push(name);
        }
    }
    Ok(names)
}
