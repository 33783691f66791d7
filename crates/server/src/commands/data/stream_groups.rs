//! The commands that manage consumer groups, and that list and acknowledge their pending entries.

use bytes::Bytes;

use super::stream_arguments::{
    existing_group, open, open_group, parse_bound, parse_id, parse_ids, parse_range, reply_id,
};
use crate::abort::{Abort, Outcome, mistake};
use crate::commands::arguments::{Options, SYNTAX_ERROR, integer};
use crate::commands::context::Context;
use crate::data::{Group, Stream};
use crate::store::Direction;

const NO_STREAM: Abort = Abort::mistake(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the \
     MKSTREAM option to create an empty stream automatically.",
);

#[derive(Default)]
struct GroupOptions {
    makes_stream: bool,
    read_count: Option<u64>,
}

impl GroupOptions {
    fn parse(context: &Context, arguments: &[Bytes]) -> Outcome<Self> {
        let subcommand = &context.name["xgroup|".len()..];
        let mut parsed = Self::default();
        let mut options = Options(arguments);
        while let Some(keyword) = options.keyword() {
            match &keyword[..] {
                b"MKSTREAM" if subcommand == "create" => parsed.makes_stream = true,
                b"ENTRIESREAD" if !options.0.is_empty() => match options.integer()? {
                    ..-1 => {
                        return Err(Abort::mistake(
                            "ERR value for ENTRIESREAD must be positive or -1",
                        ));
                    }
                    count => parsed.read_count = count.try_into().ok(),
                },
                _ => {
                    return Err(mistake!(
                        "ERR unknown subcommand or wrong number of arguments for '{}'. Try XGROUP HELP.",
                        subcommand.to_uppercase()
                    ));
                }
            }
        }
        Ok(parsed)
    }

    /// A group cannot have read more than there has been.
    fn read_count(&self, stream: &Stream) -> Option<u64> {
        self.read_count.map(|count| count.min(stream.state().added_count))
    }
}

pub(crate) fn create(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let options = GroupOptions::parse(context, &arguments[3..])?;
    let mut stream = if options.makes_stream {
        open(context, &arguments[0])?
    } else {
        existing_stream(context, arguments)?
    };
    let last_id =
        if arguments[2] == "$" { stream.state().last_id } else { parse_id(&arguments[2])? };
    if stream.group(context.data, &arguments[1])?.is_some() {
        return Err(Abort::mistake("BUSYGROUP Consumer Group name already exists"));
    }

    let group = stream.new_group(arguments[1].clone(), last_id, options.read_count(&stream));
    stream.save_group(context.data, &group)?;
    context.replies.ok();
    stream.0.save(context.data, "xgroup-create")
}

pub(crate) fn setid(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let options = GroupOptions::parse(context, &arguments[3..])?;
    let (mut stream, mut group) = existing(context, arguments)?;
    group.last_id =
        if arguments[2] == "$" { stream.state().last_id } else { parse_bound(&arguments[2], 0)? };
    group.read_count = options.read_count(&stream);
    stream.save_group(context.data, &group)?;
    context.replies.ok();
    stream.0.save(context.data, "xgroup-setid")
}

pub(crate) fn destroy(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let mut stream = existing_stream(context, arguments)?;
    let group = stream.group(context.data, &arguments[1])?;
    context.replies.flag(group.is_some());
    let Some(group) = group else { return Ok(()) };
    stream.destroy_group(context.data, group)?;
    stream.0.save(context.data, "xgroup-destroy")
}

pub(crate) fn createconsumer(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let (mut stream, mut group) = existing(context, arguments)?;
    let is_new = stream.consumer(context.data, &group, &arguments[2])?.is_none();
    if is_new {
        stream.create_consumer(context.data, &mut group, arguments[2].clone())?;
    }
    context.replies.flag(is_new);
    Ok(())
}

pub(crate) fn delconsumer(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let (mut stream, mut group) = existing(context, arguments)?;
    let consumer = stream.consumer(context.data, &group, &arguments[2])?;
    context.replies.integer(consumer.as_ref().map_or(0, |consumer| consumer.pending_count));
    let Some(consumer) = consumer else { return Ok(()) };
    stream.delete_consumer(context.data, &mut group, &consumer)?;
    stream.save_group(context.data, &group)?;
    stream.0.save(context.data, "xgroup-delconsumer")
}

pub(crate) fn xack(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let mut stream = open(context, &arguments[0])?;
    let mut count = 0;
    if let Some(mut group) = stream.group(context.data, &arguments[1])? {
        for id in parse_ids(&arguments[2..])? {
            count += usize::from(stream.acknowledge(context.data, &mut group, id)?);
        }
        if count > 0 {
            stream.save_group(context.data, &group)?;
        }
    }
    context.replies.integer(count);
    Ok(())
}

pub(crate) fn xpending(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let mut options = Options(&arguments[2..]);
    match options.0.len() {
        0 => return summarize_pending(context, arguments),
        3..=6 => {}
        _ => return Err(SYNTAX_ERROR),
    }
    let min_idle = if options.take("IDLE") { options.integer()? } else { 0 };
    let [start, end, count, consumer @ ..] = options.0 else { return Err(SYNTAX_ERROR) };
    let count = integer(count)?.max(0) as usize;
    let ids = parse_range(start, end)?;

    let (stream, group) = open_group(context, arguments)?;
    let data = &*context.data;
    let deliveries: Box<dyn Iterator<Item = _>> = match consumer.first() {
        None => Box::new(stream.deliveries(data, &group, ids, Direction::Forward)),
        Some(name) => match stream.consumer(data, &group, name)? {
            Some(consumer) => Box::new(stream.deliveries_to(data, &group, &consumer, ids)),
            None => Box::new(std::iter::empty()),
        },
    };

    let now = data.view.wall_time();
    let replies = &mut *context.replies;
    let start = replies.bytes.len();
    let mut listed_count = 0;
    let deliveries = deliveries
        .filter(|found| !found.as_ref().is_ok_and(|found| found.idle_time(now) < min_idle));
    for delivery in deliveries.take(count) {
        let delivery = delivery?;
        replies.array(4);
        reply_id(replies, delivery.id);
        replies.bulk(&delivery.consumer)?;
        replies.integer(delivery.idle_time(now));
        replies.integer(delivery.count);
        listed_count += 1;
    }
    replies.array_since(start, listed_count);
    Ok(())
}

fn summarize_pending(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let (stream, group) = open_group(context, arguments)?;
    let replies = &mut *context.replies;
    replies.array(4);
    replies.integer(group.pending_count);
    for direction in [Direction::Forward, Direction::Backward] {
        match stream.deliveries(context.data, &group, Stream::ALL_IDS, direction).next() {
            Some(delivery) => reply_id(replies, delivery?.id),
            None => replies.null(),
        }
    }
    if group.pending_count == 0 {
        replies.null_array();
        return Ok(());
    }

    let start = replies.bytes.len();
    let mut count = 0;
    for consumer in stream.consumers(context.data, &group) {
        let consumer = consumer?;
        if consumer.pending_count > 0 {
            replies.bulks(&[consumer.name, consumer.pending_count.to_string().into()])?;
            count += 1;
        }
    }
    replies.array_since(start, count);
    Ok(())
}

fn existing_stream(context: &Context, arguments: &[Bytes]) -> Outcome<Stream> {
    Some(open(context, &arguments[0])?).filter(|stream| stream.0.exists()).ok_or(NO_STREAM)
}

fn existing(context: &Context, arguments: &[Bytes]) -> Outcome<(Stream, Group)> {
    let stream = existing_stream(context, arguments)?;
    let group = existing_group(context, &stream, &arguments[1])?;
    Ok((stream, group))
}
