//! The commands on lists. `list_pops.rs` has those that take elements from the ends.

use bytes::Bytes;

use crate::abort::{Abort, Outcome};
use crate::commands::arguments::{
    NO_SUCH_KEY, Options, SYNTAX_ERROR, count_from, index_range, integer, keyword,
    negatable_integer,
};
use crate::commands::context::Context;
use crate::data::{End, Kind, List};
use crate::store::Direction;

/// The options of `LPOS`.
struct Search {
    from: End,
    /// How many matches to pass over.
    skip: usize,
    /// How many to return. `None` asks for one, and not for an array.
    count: Option<usize>,
    /// How many elements to look at.
    max_len: usize,
}

pub(crate) fn lpush(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    push(context, arguments, End::Left)
}

pub(crate) fn rpush(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    push(context, arguments, End::Right)
}

pub(crate) fn lpushx(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    push_if_present(context, arguments, End::Left)
}

pub(crate) fn rpushx(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    push_if_present(context, arguments, End::Right)
}

pub(crate) fn llen(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    context.reply_len(&arguments[0], Kind::List)
}

pub(crate) fn lindex(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let list = open(context, &arguments[0])?;
    let index = if list.len() == 0 { None } else { index(&list, &arguments[1])? };
    let element = index.map(|index| list.get(context.data, index)).transpose()?;
    context.replies.bulk_or_null(element.as_deref())
}

pub(crate) fn lset(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let mut list = open(context, &arguments[0])?;
    if list.len() == 0 {
        return Err(NO_SUCH_KEY);
    }
    let index = index(&list, &arguments[1])?.ok_or(Abort::mistake("ERR index out of range"))?;
    list.set(context.data, index, arguments[2].clone())?;
    context.replies.ok();
    list.0.save(context.data, "lset")
}

pub(crate) fn lrange(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let first = integer(&arguments[1])?;
    let last = integer(&arguments[2])?;
    let list = open(context, &arguments[0])?;
    reply_elements(context, &list, index_range(first, last, list.len()), Direction::Forward)
}

pub(crate) fn ltrim(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let first = integer(&arguments[1])?;
    let last = integer(&arguments[2])?;
    let mut list = open(context, &arguments[0])?;
    context.replies.ok();
    if list.len() == 0 {
        return Ok(());
    }

    let kept = index_range(first, last, list.len());
    list.trim(context.data, End::Right, list.len() - kept.end)?;
    list.trim(context.data, End::Left, kept.start)?;
    list.0.save(context.data, "ltrim")
}

pub(crate) fn linsert(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let offset = match &keyword(&arguments[1])[..] {
        b"BEFORE" => 0,
        b"AFTER" => 1,
        _ => return Err(SYNTAX_ERROR),
    };
    let mut list = open(context, &arguments[0])?;
    let found =
        indexes_of(context, &list, &arguments[2], End::Left, usize::MAX).next().transpose()?;
    let Some(index) = found else {
        context.replies.integer(if list.len() == 0 { 0 } else { -1 });
        return Ok(());
    };

    list.insert(context.data, index + offset, arguments[3].clone())?;
    context.replies.integer(list.len());
    list.0.save(context.data, "linsert")
}

pub(crate) fn lrem(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let count = negatable_integer(&arguments[1])?;
    let from = if count < 0 { End::Right } else { End::Left };
    let mut list = open(context, &arguments[0])?;

    let found = indexes_of(context, &list, &arguments[2], from, usize::MAX);
    let mut indexes =
        found.take(all_if_zero(count.unsigned_abs() as usize)).collect::<Outcome<Vec<_>>>()?;
    context.replies.integer(indexes.len());
    if indexes.is_empty() {
        return Ok(());
    }
    indexes.sort_unstable();
    list.remove(context.data, &indexes)?;
    list.0.save(context.data, "lrem")
}

pub(crate) fn lpos(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let search = Search::parse(&arguments[2..])?;
    let list = open(context, &arguments[0])?;

    let mut found = indexes_of(context, &list, &arguments[1], search.from, search.max_len);
    for skipped in found.by_ref().take(search.skip) {
        skipped?;
    }
    let indexes = found.take(search.count.unwrap_or(1)).collect::<Outcome<Vec<_>>>()?;

    match search.count {
        Some(_) => context.replies.array(indexes.len()),
        None if indexes.is_empty() => context.replies.null(),
        None => {}
    }
    for index in indexes {
        context.replies.integer(index);
    }
    Ok(())
}

impl Search {
    fn parse(arguments: &[Bytes]) -> Outcome<Self> {
        let mut search = Self { from: End::Left, skip: 0, count: None, max_len: usize::MAX };
        let mut options = Options(arguments);
        while let Some(keyword) = options.keyword() {
            let value = options.value()?;
            match &keyword[..] {
                b"RANK" => {
                    let rank = negatable_integer(value)?;
                    search.from = if rank < 0 { End::Right } else { End::Left };
                    search.skip = (rank.unsigned_abs() as usize).checked_sub(1).ok_or(Abort::mistake(
                        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the \
                         second ... or use negative to start from the end of the list",
                    ))?;
                }
                b"COUNT" => {
                    let error = Abort::mistake("ERR COUNT can't be negative");
                    search.count = Some(all_if_zero(count_from(0, value, error)?));
                }
                b"MAXLEN" => {
                    let error = Abort::mistake("ERR MAXLEN can't be negative");
                    search.max_len = all_if_zero(count_from(0, value, error)?);
                }
                _ => return Err(SYNTAX_ERROR),
            }
        }
        Ok(search)
    }
}

pub(super) fn open(context: &Context, name: &Bytes) -> Outcome<List> {
    List::open(context.data, context.key(name))
}

pub(super) fn push_event(end: End) -> &'static str {
    match end {
        End::Left => "lpush",
        End::Right => "rpush",
    }
}

pub(super) fn reply_elements(
    context: &mut Context,
    list: &List,
    indexes: std::ops::Range<usize>,
    direction: Direction,
) -> Outcome {
    context.replies.array(indexes.len());
    for element in list.elements(context.data, indexes, direction) {
        context.replies.bulk(&element?)?;
    }
    Ok(())
}

fn all_if_zero(count: usize) -> usize {
    if count == 0 { usize::MAX } else { count }
}

/// `None` if the list has no such element.
fn index(list: &List, text: &[u8]) -> Outcome<Option<usize>> {
    let index = integer(text)?;
    let from_start = if index < 0 { index + list.len() as i64 } else { index };
    Ok(usize::try_from(from_start).ok().filter(|index| *index < list.len()))
}

/// Where `wanted` is among the `max_len` elements at one end, beginning there.
fn indexes_of<'a>(
    context: &'a Context,
    list: &List,
    wanted: &'a Bytes,
    from: End,
    max_len: usize,
) -> impl Iterator<Item = Outcome<usize>> + use<'a> {
    let len = list.len();
    let elements =
        list.elements(context.data, list.indexes_at(from, max_len.min(len)), from.inwards());
    elements.enumerate().filter_map(move |(distance, element)| {
        let index = if from == End::Left { distance } else { len - 1 - distance };
        element.map(|element| (element == wanted).then_some(index)).transpose()
    })
}

fn push(context: &mut Context, arguments: &[Bytes], end: End) -> Outcome {
    let mut list = open(context, &arguments[0])?;
    for element in &arguments[1..] {
        list.push(context.data, end, element.clone())?;
    }
    context.replies.integer(list.len());
    list.0.save(context.data, push_event(end))
}

fn push_if_present(context: &mut Context, arguments: &[Bytes], end: End) -> Outcome {
    if open(context, &arguments[0])?.len() > 0 {
        return push(context, arguments, end);
    }
    context.replies.integer(0);
    Ok(())
}
