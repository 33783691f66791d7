//! `XCLAIM` and `XAUTOCLAIM`, with which a consumer takes over the pending entries of others.

use bytes::Bytes;

use super::stream_arguments::{
    open_group, parse_id, parse_start, reply_entry, reply_id, visit_consumer,
};
use crate::abort::{Abort, Outcome, mistake};
use crate::commands::arguments::{Options, SYNTAX_ERROR, count_from, keyword, quoted};
use crate::commands::context::Context;
use crate::data::{Delivery, Group, Stream, StreamId};
use crate::resp::number::parse_integer;
use crate::store::{Direction, Millis};

const DEFAULT_COUNT: usize = 100;
/// `XAUTOCLAIM` looks at this many entries for each that it may claim.
const ATTEMPTS_PER_CLAIM: usize = 10;
const MAX_COUNT: usize = i64::MAX as usize / 16;

/// One consumer's claims in one command.
struct Claims {
    stream: Stream,
    group: Group,
    consumer: Bytes,
    now: Millis,
    min_idle: i64,
    /// The time of delivery that a claimed entry gets.
    time: Millis,
    /// Its count of deliveries, if the client sets that.
    count: Option<u64>,
    /// The option `JUSTID`.
    replies_only_ids: bool,
    claimed_count: usize,
}

pub(crate) fn xclaim(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let (stream, group) = open_group(context, arguments)?;
    let min_idle = number(&arguments[3], "min-idle-time argument for XCLAIM")?;
    let mut claims = Claims::new(context, stream, group, &arguments[2], min_idle);
    let ids = Vec::from_iter(arguments[4..].iter().map_while(|text| parse_id(text).ok()));

    let mut forces = false;
    let mut last_id = claims.group.last_id;
    let mut options = Options(&arguments[4 + ids.len()..]);
    while let Ok(option) = options.value() {
        let has_value = !options.0.is_empty();
        match &keyword(option)[..] {
            b"FORCE" => forces = true,
            b"JUSTID" => claims.replies_only_ids = true,
            b"IDLE" if has_value => {
                let idle = number(options.value()?, "IDLE option argument for XCLAIM")?;
                claims.set_time((claims.now as i64).saturating_sub(idle));
            }
            b"TIME" if has_value => {
                claims.set_time(number(options.value()?, "TIME option argument for XCLAIM")?)
            }
            b"RETRYCOUNT" if has_value => {
                claims.count = number(options.value()?, "RETRYCOUNT option argument for XCLAIM")?
                    .try_into()
                    .ok();
            }
            b"LASTID" if has_value => last_id = parse_id(options.value()?)?,
            _ => return Err(mistake!("ERR Unrecognized XCLAIM option '{}'", quoted(option))),
        }
    }
    claims.group.last_id = claims.group.last_id.max(last_id);

    let start = claims.begin(context)?;
    for id in ids {
        let forced = Delivery { id, consumer: claims.consumer.clone(), time: 0, count: 1 };
        if let Some(delivery) =
            claims.stream.delivery(context.data, &claims.group, id)?.or(forces.then_some(forced))
        {
            claims.claim(context, &delivery)?;
        }
    }
    claims.finish(context, start)
}

pub(crate) fn xautoclaim(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let min_idle = number(&arguments[3], "min-idle-time argument for XAUTOCLAIM")?;
    let first_id = parse_start(&arguments[4])?;
    let mut max_count = DEFAULT_COUNT;
    let mut replies_only_ids = false;
    let mut options = Options(&arguments[5..]);
    while let Some(keyword) = options.keyword() {
        const BAD_COUNT: Abort = Abort::mistake("ERR COUNT must be > 0");
        match &keyword[..] {
            b"COUNT" => max_count = count_from(1, options.value()?, BAD_COUNT)?,
            b"JUSTID" => replies_only_ids = true,
            _ => return Err(SYNTAX_ERROR),
        }
        if max_count > MAX_COUNT {
            return Err(BAD_COUNT);
        }
    }

    let (stream, group) = open_group(context, arguments)?;
    let mut claims =
        Claims { replies_only_ids, ..Claims::new(context, stream, group, &arguments[2], min_idle) };
    context.replies.array(3);
    let start = claims.begin(context)?;
    let mut deleted_ids = Vec::new();
    let mut next = claims.first_pending(context, Some(first_id))?;
    for _ in 0..max_count * ATTEMPTS_PER_CLAIM {
        let Some(delivery) = next.take_if(|_| claims.claimed_count + deleted_ids.len() < max_count)
        else {
            break;
        };
        if !claims.claim(context, &delivery)? {
            deleted_ids.push(delivery.id.to_string());
        }
        next = claims.first_pending(context, delivery.id.next())?;
    }

    claims.finish(context, start)?;
    let next_id = next.map_or(StreamId::MIN, |delivery| delivery.id);
    context.replies.insert_at(start, |replies| reply_id(replies, next_id));
    context.replies.bulks(&deleted_ids)
}

fn number(text: &[u8], what: &str) -> Outcome<i64> {
    parse_integer(text).ok_or_else(|| mistake!("ERR Invalid {what}"))
}

impl Claims {
    fn new(
        context: &Context,
        stream: Stream,
        group: Group,
        consumer: &Bytes,
        min_idle: i64,
    ) -> Self {
        let now = context.data.view.wall_time();
        let consumer = consumer.clone();
        Self {
            stream,
            group,
            consumer,
            now,
            min_idle,
            time: now,
            count: None,
            replies_only_ids: false,
            claimed_count: 0,
        }
    }

    /// A time that cannot be right means now.
    fn set_time(&mut self, time: i64) {
        self.time = Millis::try_from(time).map_or(self.now, |time| time.min(self.now));
    }

    /// Returns where the claimed entries begin in the reply.
    fn begin(&mut self, context: &mut Context) -> Outcome<usize> {
        visit_consumer(context, &mut self.stream, &mut self.group, &self.consumer)?;
        Ok(context.replies.bytes.len())
    }

    fn first_pending(
        &self,
        context: &Context,
        from: Option<StreamId>,
    ) -> Outcome<Option<Delivery>> {
        let Some(from) = from else { return Ok(None) };
        self.stream
            .deliveries(context.data, &self.group, from..=StreamId::MAX, Direction::Forward)
            .next()
            .transpose()
    }

    /// Takes the entry over if it has been idle long enough. Returns false if the stream no longer has it,
    /// and then it is no longer pending either.
    fn claim(&mut self, context: &mut Context, old: &Delivery) -> Outcome<bool> {
        let Some(entry) = self.stream.get(context.data, old.id)? else {
            self.stream.acknowledge(context.data, &mut self.group, old.id)?;
            return Ok(false);
        };
        if old.idle_time(self.now) < self.min_idle {
            return Ok(true);
        }

        let count =
            self.count.unwrap_or(old.count.saturating_add(u64::from(!self.replies_only_ids)));
        let delivery =
            Delivery { id: old.id, consumer: self.consumer.clone(), time: self.time, count };
        self.stream.deliver(context.data, &mut self.group, &delivery)?;
        self.claimed_count += 1;
        if self.replies_only_ids {
            reply_id(context.replies, old.id);
        } else {
            reply_entry(context.replies, &entry)?;
        }
        Ok(true)
    }

    fn finish(mut self, context: &mut Context, start: usize) -> Outcome {
        if self.claimed_count > 0 {
            let mut consumer =
                visit_consumer(context, &mut self.stream, &mut self.group, &self.consumer)?;
            consumer.active_at = Some(self.now);
            self.stream.save_consumer(context.data, &self.group, &consumer)?;
        }
        context.replies.array_since(start, self.claimed_count);
        self.stream.save_group(context.data, &self.group)
    }
}
