//! The commands that add, list and remove a stream's entries.

use bytes::Bytes;

use super::stream_arguments::{
    open, parse_id, parse_ids, parse_number, parse_range, reply_entries, reply_id,
};
use crate::abort::{Abort, Outcome};
use crate::commands::arguments::{NO_SUCH_KEY, Options, SYNTAX_ERROR, wrong_arity};
use crate::commands::context::Context;
use crate::data::{Kind, Stream, StreamId, Trim};
use crate::store::{Direction, Millis};

/// How many entries a trim with `~` removes at most, unless it has a `LIMIT`.
const DEFAULT_TRIM_LIMIT: usize = 10_000;

/// The options of `XTRIM`, which `XADD` has too.
#[derive(Default)]
struct Trimming {
    trim: Option<Trim>,
    is_approximate: bool,
    limit: Option<usize>,
}

/// How much of a new entry's id the client gives.
enum NewId {
    Nothing,
    Time(u64),
    Whole(StreamId),
}

pub(crate) fn xadd(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let mut options = Options(&arguments[1..]);
    let mut trimming = Trimming::default();
    let mut may_create = true;
    loop {
        if options.take("NOMKSTREAM") {
            may_create = false;
        } else if !trimming.take_option(&mut options)? {
            break;
        }
    }
    let new_id = options.0.split_off_first().map(|text| NewId::parse(text)).transpose()?;
    trimming.check()?;
    let fields = options.0;
    let Some(new_id) = new_id.filter(|_| !fields.is_empty() && fields.len().is_multiple_of(2))
    else {
        return Err(wrong_arity(context.name));
    };
    if matches!(new_id, NewId::Whole(StreamId::MIN)) {
        return Err(Abort::mistake("ERR The ID specified in XADD must be greater than 0-0"));
    }

    let mut stream = open(context, &arguments[0])?;
    if !may_create && !stream.0.exists() {
        return context.replies.bulk_or_null(None);
    }
    let id = new_id.after(stream.state().last_id, context.data.view.wall_time())?;
    stream.append(context.data, id, fields)?;
    stream.0.save(context.data, "xadd")?;
    reply_id(context.replies, id);
    trimming.apply(context, &mut stream).map(drop)
}

pub(crate) fn xtrim(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let mut options = Options(&arguments[1..]);
    let mut trimming = Trimming::default();
    while trimming.take_option(&mut options)? {}
    options.finish()?;
    if trimming.trim.is_none() && trimming.limit.unwrap_or(0) == 0 {
        return Err(Abort::mistake(
            "ERR syntax error, XTRIM must be called with a trimming strategy",
        ));
    }
    trimming.check()?;

    let count = trimming.apply(context, &mut open(context, &arguments[0])?)?;
    context.replies.integer(count);
    Ok(())
}

pub(crate) fn xdel(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let mut stream = open(context, &arguments[0])?;
    let ids = if stream.0.exists() { parse_ids(&arguments[1..])? } else { Vec::new() };
    let mut count = 0;
    for id in ids {
        count += usize::from(stream.remove(context.data, id)?);
    }
    if count > 0 {
        stream.0.save(context.data, "xdel")?;
    }
    context.replies.integer(count);
    Ok(())
}

pub(crate) fn xlen(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    context.reply_len(&arguments[0], Kind::Stream)
}

pub(crate) fn xrange(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_range(context, arguments, Direction::Forward)
}

pub(crate) fn xrevrange(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_range(context, arguments, Direction::Backward)
}

pub(crate) fn xsetid(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let last_id = parse_id(&arguments[1])?;
    let mut added_count = None;
    let mut max_deleted_id = StreamId::MIN;
    let mut options = Options(&arguments[2..]);
    while let Some(keyword) = options.keyword() {
        match &keyword[..] {
            b"ENTRIESADDED" => {
                let count = u64::try_from(options.integer()?);
                added_count =
                    Some(count.map_err(|_| Abort::mistake("ERR entries_added must be positive"))?);
            }
            b"MAXDELETEDID" => max_deleted_id = parse_id(options.value()?)?,
            _ => return Err(SYNTAX_ERROR),
        }
        if last_id < max_deleted_id {
            return Err(Abort::mistake(
                "ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id",
            ));
        }
    }

    let mut stream = open(context, &arguments[0])?;
    if !stream.0.exists() {
        return Err(NO_SUCH_KEY);
    }
    if last_id < stream.state().max_deleted_id {
        return Err(Abort::mistake(
            "ERR The ID specified in XSETID is smaller than current max_deleted_entry_id",
        ));
    }
    if Some(last_id) < stream.outermost_id(context.data, Direction::Backward)? {
        return Err(Abort::mistake(
            "ERR The ID specified in XSETID is smaller than the target stream top item",
        ));
    }
    if added_count.is_some_and(|count| count < stream.0.record.len) {
        return Err(Abort::mistake(
            "ERR The entries_added specified in XSETID is smaller than the target stream length",
        ));
    }

    let state = &mut stream.0.record.stream;
    state.last_id = last_id;
    state.added_count = added_count.unwrap_or(state.added_count);
    if max_deleted_id != StreamId::MIN {
        state.max_deleted_id = max_deleted_id;
    }
    context.replies.ok();
    stream.0.save(context.data, "xsetid")
}

impl Trimming {
    /// Returns false, and takes nothing, if the next option is none of its own.
    fn take_option(&mut self, options: &mut Options) -> Outcome<bool> {
        if options.0.len() < 2 {
            return Ok(false);
        }
        if options.take("LIMIT") {
            let limit = options.integer()?.try_into();
            self.limit =
                Some(limit.map_err(|_| Abort::mistake("ERR The LIMIT argument must be >= 0."))?);
            return Ok(true);
        }
        let is_by_len = options.take("MAXLEN");
        if !is_by_len && !options.take("MINID") {
            return Ok(false);
        }
        if self.trim.is_some() {
            return Err(Abort::mistake(
                "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
            ));
        }

        if options.0.len() >= 2 && !options.take("=") {
            self.is_approximate = options.take("~");
        }
        self.trim = Some(if is_by_len {
            let max_len = options.integer()?.try_into();
            Trim::MaxLen(
                max_len.map_err(|_| Abort::mistake("ERR The MAXLEN argument must be >= 0."))?,
            )
        } else {
            Trim::MinId(parse_id(options.value()?)?)
        });
        Ok(true)
    }

    fn check(&self) -> Outcome {
        match self.limit {
            Some(1..) if self.trim.is_none() => Err(Abort::mistake(
                "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy",
            )),
            Some(_) if !self.is_approximate => Err(Abort::mistake(
                "ERR syntax error, LIMIT cannot be used without the special ~ option",
            )),
            _ => Ok(()),
        }
    }

    /// Saves the stream if it has removed any entries, and returns how many.
    fn apply(&self, context: &mut Context, stream: &mut Stream) -> Outcome<usize> {
        let Some(trim) = self.trim else { return Ok(0) };
        let max_count = match self.limit {
            None if self.is_approximate => DEFAULT_TRIM_LIMIT,
            None | Some(0) => usize::MAX,
            Some(limit) => limit,
        };
        let count = stream.trim(context.data, trim, max_count)?;
        if count > 0 {
            stream.0.save(context.data, "xtrim")?;
        }
        Ok(count)
    }
}

impl NewId {
    fn parse(text: &[u8]) -> Outcome<Self> {
        match text.strip_suffix(b"-*") {
            _ if text == b"*" => Ok(Self::Nothing),
            Some(time) => parse_number(time).map(Self::Time),
            None => parse_id(text).map(Self::Whole),
        }
    }

    fn after(self, last_id: StreamId, now: Millis) -> Outcome<StreamId> {
        let exhausted = Abort::mistake(
            "ERR The stream has exhausted the last possible ID, unable to add more items",
        );
        let least = last_id.next().ok_or(exhausted)?;
        let id = match self {
            Self::Nothing => least.max(StreamId::new(now, 0)),
            Self::Time(time) if time == least.time() => least,
            Self::Time(time) => StreamId::new(time, 0),
            Self::Whole(id) => id,
        };
        if id < least {
            return Err(Abort::mistake(
                "ERR The ID specified in XADD is equal or smaller than the target stream top item",
            ));
        }
        Ok(id)
    }
}

fn reply_range(context: &mut Context, arguments: &[Bytes], direction: Direction) -> Outcome {
    let ids = match direction {
        Direction::Forward => parse_range(&arguments[1], &arguments[2])?,
        Direction::Backward => parse_range(&arguments[2], &arguments[1])?,
    };
    let mut count = usize::MAX;
    let mut options = Options(&arguments[3..]);
    while options.take("COUNT") {
        count = options.integer()?.max(0) as usize;
    }
    options.finish()?;

    let stream = open(context, &arguments[0])?;
    if count == 0 && stream.0.exists() {
        context.replies.null_array();
        return Ok(());
    }
    reply_entries(context.replies, stream.entries(context.data, ids, direction).take(count))
        .map(drop)
}
