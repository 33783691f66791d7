//! `XREAD` and `XREADGROUP`, which may block.

use std::time::Duration;

use bytes::Bytes;

use super::stream_arguments::{
    open, parse_id, reply_entries, reply_entry, reply_id, visit_consumer,
};
use crate::abort::{Abort, Outcome, mistake};
use crate::clients::WakeOn;
use crate::commands::arguments::{Options, SYNTAX_ERROR, quoted, timeout_in_millis};
use crate::commands::context::Context;
use crate::data::{Delivery, Group, Kind, Stream, StreamId};
use crate::resp::Protocol;
use crate::resp::number::parse_integer;
use crate::store::Direction;

struct Query<'a> {
    count: usize,
    /// The option `BLOCK`, whose timeout may be none.
    wait: Option<Option<Duration>>,
    reader: Option<Reader<'a>>,
    /// The option `NOACK`.
    needs_no_acknowledgement: bool,
    names: &'a [Bytes],
    ids: &'a [Bytes],
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    group: &'a Bytes,
    consumer: &'a Bytes,
}

pub(crate) fn xread(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let query = Query::parse(context, arguments)?;
    let mut last_seen_ids = Vec::new();
    for (name, id) in query.names.iter().zip(query.ids) {
        let stream = open(context, name)?;
        last_seen_ids.push(match &id[..] {
            b"$" => stream.state().last_id,
            b"+" => {
                let newest = stream.outermost_id(context.data, Direction::Backward)?;
                newest.and_then(StreamId::previous).unwrap_or(stream.state().last_id)
            }
            b">" => return Err(Abort::mistake(
                "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.",
            )),
            _ => parse_id(id)?,
        });
    }

    let has_replied = query.reply_by_stream(context, |context, index| {
        let Some(first) = last_seen_ids[index].next() else { return Ok(false) };
        let entries = open(context, &query.names[index])?.entries(
            context.data,
            first..=StreamId::MAX,
            Direction::Forward,
        );
        Ok(reply_entries(context.replies, entries.take(query.count))? > 0)
    })?;
    if has_replied {
        return Ok(());
    }

    query.block_or_reply_null(context);
    if let Some(block) = &mut context.block {
        // `$` must keep its meaning of now.
        let before_ids = &arguments[..arguments.len() - query.ids.len()];
        let words = [Bytes::from_static(b"xread")].into_iter().chain(before_ids.iter().cloned());
        block.request =
            Some(words.chain(last_seen_ids.iter().map(|id| id.to_string().into())).collect());
    }
    Ok(())
}

pub(crate) fn xreadgroup(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let query = Query::parse(context, arguments)?;
    let reader = query.reader.ok_or(Abort::mistake("ERR Missing GROUP option for XREADGROUP"))?;
    // `None` asks for entries that the group has not had yet.
    let mut last_seen_ids = Vec::new();
    for (name, id) in query.names.iter().zip(query.ids) {
        reader.open(context, name)?;
        last_seen_ids.push(match &id[..] {
            b">" => None,
            b"$" => return Err(Abort::mistake(
                "ERR The $ ID is meaningless in the context of XREADGROUP: you want to read the history of this \
                 consumer by specifying a proper ID, or use the > ID to get new messages. The $ ID would just \
                 return an empty result set.",
            )),
            _ => Some(parse_id(id)?),
        });
    }

    let has_replied = query.reply_by_stream(context, |context, index| {
        let (mut stream, mut group) = reader.open(context, &query.names[index])?;
        match last_seen_ids[index] {
            Some(id) => {
                query.read_again(context, &mut stream, &mut group, reader, id).map(|()| true)
            }
            None => query.read_new(context, &mut stream, &mut group, reader),
        }
    })?;
    if !has_replied {
        query.block_or_reply_null(context);
    }
    if let Some(block) = &mut context.block {
        // It must learn of the end of its stream or its group.
        block.wake_on = WakeOn::AnyChange;
    }
    Ok(())
}

impl Reader<'_> {
    fn open(self, context: &Context, name: &Bytes) -> Outcome<(Stream, Group)> {
        let stream = open(context, name)?;
        let group = stream.group(context.data, self.group)?.ok_or_else(|| {
            mistake!(
                "NOGROUP No such key '{}' or consumer group '{}' in XREADGROUP with GROUP option",
                quoted(name),
                quoted(self.group)
            )
        })?;
        Ok((stream, group))
    }
}

impl<'a> Query<'a> {
    fn parse(context: &Context, arguments: &'a [Bytes]) -> Outcome<Self> {
        let is_for_group = context.name == "xreadgroup";
        let mut query = Self {
            count: usize::MAX,
            wait: None,
            reader: None,
            needs_no_acknowledgement: false,
            names: &[],
            ids: &[],
        };
        let mut options = Options(arguments);
        loop {
            match &options.keyword().ok_or(SYNTAX_ERROR)?[..] {
                b"COUNT" => {
                    query.count = options
                        .integer()?
                        .try_into()
                        .ok()
                        .filter(|count| *count > 0)
                        .unwrap_or(usize::MAX)
                }
                b"BLOCK" => {
                    let millis = parse_integer(options.value()?);
                    let millis = millis
                        .ok_or(Abort::mistake("ERR timeout is not an integer or out of range"))?;
                    query.wait = Some(timeout_in_millis(millis, context.data.view.wall_time())?);
                }
                b"GROUP" if is_for_group => {
                    query.reader =
                        Some(Reader { group: options.value()?, consumer: options.value()? })
                }
                b"NOACK" if is_for_group => query.needs_no_acknowledgement = true,
                b"GROUP" if options.0.len() >= 2 => return Err(only_for_group("GROUP")),
                b"NOACK" => return Err(only_for_group("NOACK")),
                b"STREAMS" if !options.0.is_empty() => break,
                _ => return Err(SYNTAX_ERROR),
            }
        }

        (query.names, query.ids) = options.0.split_at(options.0.len() / 2);
        if query.names.len() != query.ids.len() {
            let allowed = if is_for_group { "an ID or '>'" } else { "an ID, '+', or '$'" };
            return Err(mistake!(
                "ERR Unbalanced '{}' list of streams: for each stream key {allowed} must be specified.",
                context.name
            ));
        }
        Ok(query)
    }

    /// `read` replies with the entries of the stream of an index, and returns whether to keep that. This returns
    /// false, and adds no reply, if it has kept none.
    fn reply_by_stream(
        &self,
        context: &mut Context,
        mut read: impl FnMut(&mut Context, usize) -> Outcome<bool>,
    ) -> Outcome<bool> {
        let start = context.replies.bytes.len();
        let mut count = 0;
        for (index, name) in self.names.iter().enumerate() {
            let stream_start = context.replies.bytes.len();
            if context.replies.protocol == Protocol::Resp2 {
                context.replies.array(2);
            }
            context.replies.bulk(name)?;
            if read(context, index)? {
                count += 1;
            } else {
                context.replies.bytes.truncate(stream_start);
            }
        }

        match context.replies.protocol {
            _ if count == 0 => {}
            Protocol::Resp2 => context.replies.array_since(start, count),
            Protocol::Resp3 => context.replies.insert_at(start, |replies| replies.map(count)),
        }
        Ok(count > 0)
    }

    fn block_or_reply_null(&self, context: &mut Context) {
        match self.wait {
            Some(timeout) => context.block_on(self.names, Kind::Stream, timeout),
            None => context.replies.null_array(),
        }
    }

    /// Returns whether there were any.
    fn read_new(
        &self,
        context: &mut Context,
        stream: &mut Stream,
        group: &mut Group,
        reader: Reader,
    ) -> Outcome<bool> {
        let mut ids = Vec::new();
        let first = group.last_id.next();
        let entries = first.into_iter().flat_map(|first| {
            stream.entries(context.data, first..=StreamId::MAX, Direction::Forward)
        });
        let entries = entries
            .take(self.count)
            .inspect(|entry| ids.extend(entry.as_ref().map(|entry| entry.id)));
        reply_entries(context.replies, entries)?;
        // A consumer that polls in vain must not cost a commit each time.
        if ids.is_empty() && stream.consumer(context.data, group, reader.consumer)?.is_some() {
            return Ok(false);
        }

        let mut consumer = visit_consumer(context, stream, group, reader.consumer)?;
        if !ids.is_empty() && !self.needs_no_acknowledgement {
            consumer.active_at = Some(consumer.seen_at);
            stream.save_consumer(context.data, group, &consumer)?;
        }
        let history = stream.history(context.data)?;
        for id in &ids {
            history.advance(group, *id);
            if !self.needs_no_acknowledgement {
                let delivery = Delivery {
                    id: *id,
                    consumer: consumer.name.clone(),
                    time: consumer.seen_at,
                    count: 1,
                };
                stream.deliver(context.data, group, &delivery)?;
            }
        }
        stream.save_group(context.data, group)?;
        Ok(!ids.is_empty())
    }

    /// Replies with the consumer's pending entries after `last_seen`.
    fn read_again(
        &self,
        context: &mut Context,
        stream: &mut Stream,
        group: &mut Group,
        reader: Reader,
        last_seen: StreamId,
    ) -> Outcome {
        let consumer = visit_consumer(context, stream, group, reader.consumer)?;
        let mut deliveries = Vec::new();
        if let Some(first) = last_seen.next() {
            for delivery in stream
                .deliveries_to(context.data, group, &consumer, first..=StreamId::MAX)
                .take(self.count)
            {
                context.replies.charge(consumer.name.len())?;
                deliveries.push(delivery?);
            }
        }

        context.replies.array(deliveries.len());
        for delivery in deliveries {
            let Some(entry) = stream.get(context.data, delivery.id)? else {
                context.replies.array(2);
                reply_id(context.replies, delivery.id);
                context.replies.null_array();
                continue;
            };
            reply_entry(context.replies, &entry)?;
            let again = Delivery {
                time: consumer.seen_at,
                count: delivery.count.saturating_add(1),
                ..delivery
            };
            stream.deliver(context.data, group, &again)?;
        }
        Ok(())
    }
}

fn only_for_group(option: &str) -> Abort {
    mistake!("ERR The {option} option is only supported by XREADGROUP. You called XREAD instead.")
}
