//! `XINFO`, which describes a stream, its groups or their consumers.

use bytes::Bytes;

use super::stream_arguments::{existing_group, open, reply_entry, reply_id};
use crate::abort::{Abort, Outcome};
use crate::commands::arguments::NO_SUCH_KEY;
use crate::commands::context::Context;
use crate::data::Stream;
use crate::resp::Replies;
use crate::store::Direction;

pub(crate) fn stream(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let stream = existing_stream(context, &arguments[0])?;
    if let Some(option) = arguments.get(1) {
        return Err(Abort::mistake(if option.eq_ignore_ascii_case(b"FULL") {
            "ERR XINFO STREAM takes only a key here; it has no FULL"
        } else {
            "ERR unknown subcommand or wrong number of arguments for 'STREAM'. Try XINFO HELP."
        }));
    }
    let state = stream.state();
    let group_count =
        stream.groups(context.data).try_fold(0usize, |count, group| group.map(|_| count + 1))?;

    let replies = &mut *context.replies;
    replies.map(8);
    replies.field("length").integer(stream.0.len());
    reply_id(replies.field("last-generated-id"), state.last_id);
    reply_id(replies.field("max-deleted-entry-id"), state.max_deleted_id);
    replies.field("entries-added").integer(state.added_count);
    reply_id(replies.field("recorded-first-entry-id"), stream.history(context.data)?.first_id);
    replies.field("groups").integer(group_count);
    for (name, direction) in
        [("first-entry", Direction::Forward), ("last-entry", Direction::Backward)]
    {
        match stream.entries(context.data, Stream::ALL_IDS, direction).next() {
            Some(entry) => reply_entry(replies.field(name), &entry?)?,
            None => replies.field(name).null(),
        }
    }
    Ok(())
}

pub(crate) fn groups(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let stream = existing_stream(context, &arguments[0])?;
    let history = stream.history(context.data)?;

    let replies = &mut *context.replies;
    let start = replies.bytes.len();
    let mut count = 0;
    for group in stream.groups(context.data) {
        let group = group?;
        replies.map(6);
        replies.field("name").bulk(&group.name)?;
        replies.field("consumers").integer(group.consumer_count);
        replies.field("pending").integer(group.pending_count);
        reply_id(replies.field("last-delivered-id"), group.last_id);
        integer_or_null(replies.field("entries-read"), group.read_count);
        integer_or_null(replies.field("lag"), history.lag(&group));
        count += 1;
    }
    replies.array_since(start, count);
    Ok(())
}

pub(crate) fn consumers(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let stream = existing_stream(context, &arguments[0])?;
    let group = existing_group(context, &stream, &arguments[1])?;
    let now = context.data.view.wall_time();

    let replies = &mut *context.replies;
    replies.array(group.consumer_count as usize);
    for consumer in stream.consumers(context.data, &group) {
        let consumer = consumer?;
        replies.map(4);
        replies.field("name").bulk(&consumer.name)?;
        replies.field("pending").integer(consumer.pending_count);
        replies.field("idle").integer(now.saturating_sub(consumer.seen_at));
        replies
            .field("inactive")
            .integer(consumer.active_at.map_or(-1, |time| now.saturating_sub(time) as i64));
    }
    Ok(())
}

fn existing_stream(context: &Context, name: &Bytes) -> Outcome<Stream> {
    Some(open(context, name)?).filter(|stream| stream.0.exists()).ok_or(NO_SUCH_KEY)
}

fn integer_or_null(replies: &mut Replies, number: Option<impl itoa::Integer>) {
    match number {
        Some(number) => replies.integer(number),
        None => replies.null(),
    }
}
