//! What the commands on streams share: ids, groups, and entries in replies.

use std::ops::RangeInclusive;

use bytes::Bytes;

use crate::abort::{Abort, Outcome, mistake};
use crate::commands::arguments::quoted;
use crate::commands::context::Context;
use crate::data::{Consumer, Group, Stream, StreamEntry, StreamId};
use crate::resp::Replies;

pub(super) const INVALID_ID: Abort =
    Abort::mistake("ERR Invalid stream ID specified as stream command argument");

pub(super) fn open(context: &Context, name: &Bytes) -> Outcome<Stream> {
    Stream::open(context.data, context.key(name))
}

/// The stream and the group that the first two arguments name.
pub(super) fn open_group(context: &Context, arguments: &[Bytes]) -> Outcome<(Stream, Group)> {
    let stream = open(context, &arguments[0])?;
    let group = stream.group(context.data, &arguments[1])?.ok_or_else(|| {
        mistake!(
            "NOGROUP No such key '{}' or consumer group '{}'",
            quoted(&arguments[0]),
            quoted(&arguments[1])
        )
    })?;
    Ok((stream, group))
}

/// The group of a stream that is there.
pub(super) fn existing_group(context: &Context, stream: &Stream, name: &Bytes) -> Outcome<Group> {
    stream.group(context.data, name)?.ok_or_else(|| {
        mistake!(
            "NOGROUP No such consumer group '{}' for key name '{}'",
            quoted(name),
            quoted(&stream.0.key.name)
        )
    })
}

/// Creates the consumer if need be, and notes that it has been seen.
pub(super) fn visit_consumer(
    context: &mut Context,
    stream: &mut Stream,
    group: &mut Group,
    name: &Bytes,
) -> Outcome<Consumer> {
    let Some(mut consumer) = stream.consumer(context.data, group, name)? else {
        return stream.create_consumer(context.data, group, name.clone());
    };
    consumer.seen_at = context.data.view.wall_time();
    stream.save_consumer(context.data, group, &consumer)?;
    Ok(consumer)
}

pub(super) fn parse_number(text: &[u8]) -> Outcome<u64> {
    str::from_utf8(text).ok().and_then(|text| text.parse().ok()).ok_or(INVALID_ID)
}

/// `TIME-SEQUENCE`, or `TIME` for the first id of that time.
pub(super) fn parse_id(text: &[u8]) -> Outcome<StreamId> {
    parse_with_default(text, 0)
}

pub(super) fn parse_ids(texts: &[Bytes]) -> Outcome<Vec<StreamId>> {
    texts.iter().map(|text| parse_id(text)).collect()
}

/// Also takes `-` and `+`.
pub(super) fn parse_bound(text: &[u8], default_sequence: u64) -> Outcome<StreamId> {
    match text {
        b"-" => Ok(StreamId::MIN),
        b"+" => Ok(StreamId::MAX),
        _ => parse_with_default(text, default_sequence),
    }
}

/// The first id of a range, which `(` leaves out.
pub(super) fn parse_start(text: &[u8]) -> Outcome<StreamId> {
    match text.strip_prefix(b"(") {
        Some(text) => {
            parse_id(text)?.next().ok_or(Abort::mistake("ERR invalid start ID for the interval"))
        }
        None => parse_bound(text, 0),
    }
}

pub(super) fn parse_range(start: &[u8], end: &[u8]) -> Outcome<RangeInclusive<StreamId>> {
    let start = parse_start(start)?;
    let end = match end.strip_prefix(b"(") {
        Some(text) => {
            let previous = parse_with_default(text, u64::MAX)?.previous();
            previous.ok_or(Abort::mistake("ERR invalid end ID for the interval"))?
        }
        None => parse_bound(end, u64::MAX)?,
    };
    Ok(start..=end)
}

pub(super) fn reply_id(replies: &mut Replies, id: StreamId) {
    replies.text(id.to_string());
}

pub(super) fn reply_entry(replies: &mut Replies, entry: &StreamEntry) -> Outcome {
    replies.array(2);
    reply_id(replies, entry.id);
    replies.bulks(&entry.fields()?)
}

/// Replies with an array, and returns its length.
pub(super) fn reply_entries(
    replies: &mut Replies,
    entries: impl Iterator<Item = Outcome<StreamEntry>>,
) -> Outcome<usize> {
    let start = replies.bytes.len();
    let mut count = 0;
    for entry in entries {
        reply_entry(replies, &entry?)?;
        count += 1;
    }
    replies.array_since(start, count);
    Ok(count)
}

fn parse_with_default(text: &[u8], default_sequence: u64) -> Outcome<StreamId> {
    let mut parts = text.splitn(2, |byte| *byte == b'-');
    let time = parse_number(parts.next().unwrap_or_default())?;
    Ok(StreamId::new(time, parts.next().map_or(Ok(default_sequence), parse_number)?))
}
