//! `KEYS`, and the commands that list keys or members page by page.

use bytes::Bytes;

use crate::abort::{Abort, Outcome};
use crate::commands::arguments::{Options, SYNTAX_ERROR, is_keyword, pattern};
use crate::commands::context::Context;
use crate::data::{Kind, Member, Scored, SortedSet};
use crate::glob;
use crate::resp::Replies;
use crate::resp::number::format_double;
use crate::store::{Direction, Span};

const DEFAULT_COUNT: usize = 10;
/// Makes a `SCAN` that matches nothing end soon, whatever its `COUNT`.
const MAX_COUNT: usize = 100_000;
/// How many comparisons of bytes take about as long as reading one entry.
const COMPARISONS_PER_STEP: usize = 4096;

struct Query<'a> {
    pattern: &'a [u8],
    /// How many keys or members to look at.
    count: usize,
    type_name: Option<&'a Bytes>,
    omits_values: bool,
}

impl<'a> Query<'a> {
    /// `kind` is that of the collection, or `None` for a scan of keys.
    fn parse(arguments: &'a [Bytes], kind: Option<Kind>) -> Outcome<Self> {
        let mut query =
            Self { pattern: b"*", count: DEFAULT_COUNT, type_name: None, omits_values: false };
        let mut options = Options(arguments);
        while let Some(keyword) = options.keyword() {
            match (&keyword[..], kind) {
                (b"MATCH", _) => query.pattern = pattern(options.value()?)?,
                (b"COUNT", _) => match options.integer()? {
                    ..=0 => return Err(SYNTAX_ERROR),
                    count => query.count = MAX_COUNT.min(count as usize),
                },
                (b"TYPE", None) => query.type_name = Some(options.value()?),
                (b"NOVALUES", Some(Kind::Hash)) | (b"NOSCORES", Some(Kind::SortedSet)) => {
                    query.omits_values = true
                }
                (b"NOVALUES", _) => {
                    return Err(Abort::mistake("ERR NOVALUES option can only be used in HSCAN"));
                }
                _ => return Err(SYNTAX_ERROR),
            }
        }
        Ok(query)
    }
}

pub(crate) fn keys(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let pattern = pattern(&arguments[0])?;
    let names = Span::with_prefix(glob::literal_prefix(pattern));

    let start = context.replies.bytes.len();
    let mut count = 0;
    for name in context.data.scan_keys(context.database, &names, Direction::Forward) {
        let name = name?;
        if matches(context, pattern, &name)? {
            context.replies.bulk(&name)?;
            count += 1;
        }
    }
    context.replies.array_since(start, count);
    Ok(())
}

pub(crate) fn scan(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let cursor = cursor(&arguments[0])?;
    let query = Query::parse(&arguments[1..], None)?;
    let position = context.cursors.position(context.database, cursor);
    let position = position
        .ok_or(Abort::mistake("ERR the cursor is unknown or too old; start again from 0"))?;
    let mut names = Span::with_prefix(glob::literal_prefix(query.pattern));
    names.start = names.start.max(position);

    let mut page = context.replies.nested(context.replies.protocol);
    let mut found_count = 0;
    let mut next_cursor = 0;
    for (index, name) in
        context.data.scan_keys(context.database, &names, Direction::Forward).enumerate()
    {
        let key = context.key(&name?);
        // A page ends early rather than be too large.
        let is_page_full = index > 0 && page.bytes.len() + key.name.len() > page.limit.max_len / 2;
        if index == query.count || is_page_full {
            next_cursor = context.cursors.insert(&key);
            break;
        }
        let has_type = match query.type_name {
            Some(name) => {
                context.data.kind(&key)?.is_some_and(|kind| is_keyword(name, kind.name()))
            }
            None => true,
        };
        if has_type && matches(context, query.pattern, &key.name)? {
            page.bulk(&key.name)?;
            found_count += 1;
        }
    }

    begin_page(context.replies, next_cursor, found_count);
    context.replies.bytes.extend(page.bytes);
    Ok(())
}

pub(crate) fn hscan(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    scan_members(context, arguments, Kind::Hash)
}

pub(crate) fn sscan(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    scan_members(context, arguments, Kind::Set)
}

pub(crate) fn zscan(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    scan_members(context, arguments, Kind::SortedSet)
}

fn scan_members(context: &mut Context, arguments: &[Bytes], kind: Kind) -> Outcome {
    let cursor = cursor(&arguments[1])?;
    let collection = context.open(&arguments[0], kind)?;
    if !collection.exists() {
        begin_page(context.replies, 0, 0);
        return Ok(());
    }
    let query = Query::parse(&arguments[2..], Some(kind))?;

    let page = collection
        .page(context.data, cursor, query.count, |bytes| context.replies.charge(bytes))?;
    let mut members = Vec::new();
    for member in page.members {
        if matches(context, query.pattern, &member.name)? {
            members.push(member);
        }
    }
    if kind == Kind::SortedSet && collection.is_small() {
        SortedSet::sort_by_score(&mut members);
    }

    let has_values = kind != Kind::Set && !query.omits_values;
    begin_page(context.replies, page.next_cursor, members.len() << u8::from(has_values));
    for member in members {
        context.replies.bulk(&member.name)?;
        if has_values {
            reply_value(context.replies, member, kind)?;
        }
    }
    Ok(())
}

/// A score is text here, also in RESP3.
fn reply_value(replies: &mut Replies, member: Member, kind: Kind) -> Outcome {
    match kind {
        Kind::SortedSet => replies.bulk(format_double(Scored::of_member(member)?.score).as_bytes()),
        _ => replies.bulk(&member.value),
    }
}

fn begin_page(replies: &mut Replies, next_cursor: u64, count: usize) {
    replies.array(2);
    replies.text(next_cursor.to_string());
    replies.array(count);
}

fn cursor(text: &[u8]) -> Outcome<u64> {
    let cursor = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
    cursor.ok_or(Abort::mistake("ERR invalid cursor"))
}

fn matches(context: &Context, pattern: &[u8], name: &[u8]) -> Outcome<bool> {
    context.data.view.step(pattern.len() * name.len() / COMPARISONS_PER_STEP)?;
    Ok(glob::matches(pattern, name))
}
