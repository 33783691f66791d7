//! The commands that read, count or remove a range of a sorted set: by rank, by score or by name.

use std::ops::Bound;

use bytes::Bytes;

use super::sorted_sets::{Scores, open, reply_members, store};
use crate::abort::{Abort, Outcome};
use crate::commands::arguments::{Options, SYNTAX_ERROR, index_range, integer, lexical_span};
use crate::commands::context::Context;
use crate::data::{Dataset, Scored, SortedSet};
use crate::resp::number::parse_double;
use crate::store::{Direction, Span};

#[derive(Clone, Copy, PartialEq)]
enum By {
    Rank,
    Score,
    Name,
}

enum Range {
    Ranks {
        first: i64,
        last: i64,
    },
    /// Of sort keys.
    Scores(Span),
    Names(Span),
}

/// What a command of the `ZRANGE` family asks for.
struct Query {
    range: Range,
    direction: Direction,
    offset: i64,
    /// A negative one is none.
    limit: i64,
    scores: Scores,
}

/// What a command's name has decided. The options may decide the rest.
#[derive(Clone, Copy, Default)]
struct Preset {
    by: Option<By>,
    direction: Option<Direction>,
    scores: Option<Scores>,
}

impl Range {
    fn parse(by: By, min: &Bytes, max: &Bytes) -> Outcome<Self> {
        Ok(match by {
            By::Rank => Self::Ranks { first: integer(min)?, last: integer(max)? },
            By::Score => {
                Self::Scores(SortedSet::span_of_scores(score_bound(min)?, score_bound(max)?))
            }
            By::Name => Self::Names(
                lexical_span(min, max)
                    .ok_or(Abort::mistake("ERR min or max not valid string range item"))?,
            ),
        })
    }

    fn span(&self, set: &SortedSet, data: &Dataset) -> Outcome<Span> {
        match self {
            Self::Ranks { first, last } => {
                set.span_of_ranks(data, index_range(*first, *last, set.len()))
            }
            Self::Scores(span) => Ok(span.clone()),
            Self::Names(names) => set.span_of_names(data, names),
        }
    }
}

fn score_bound(text: &[u8]) -> Outcome<Bound<f64>> {
    // Redis takes no text at all for zero here.
    let score = |text: &[u8]| if text.is_empty() { Some(0.0) } else { parse_double(text) };
    let bound = match text.strip_prefix(b"(") {
        Some(number) => score(number).map(Bound::Excluded),
        None => score(text).map(Bound::Included),
    };
    bound.ok_or(Abort::mistake("ERR min or max is not a float"))
}

impl Preset {
    fn of(by: By, direction: Direction) -> Self {
        Self { by: Some(by), direction: Some(direction), scores: None }
    }
}

impl Query {
    /// `arguments` begin with the two ends of the range.
    fn parse(arguments: &[Bytes], mut preset: Preset) -> Outcome<Self> {
        let mut offset = 0;
        let mut limit = -1;
        let mut options = Options(&arguments[2..]);
        while let Some(keyword) = options.keyword() {
            match &keyword[..] {
                b"WITHSCORES" if preset.scores != Some(Scores::Omitted) => {
                    preset.scores = Some(Scores::Included)
                }
                b"LIMIT" if options.0.len() >= 2 => {
                    offset = options.integer()?;
                    limit = options.integer()?;
                }
                b"REV" if preset.direction.is_none() => {
                    preset.direction = Some(Direction::Backward)
                }
                b"BYSCORE" if preset.by.is_none() => preset.by = Some(By::Score),
                b"BYLEX" if preset.by.is_none() => preset.by = Some(By::Name),
                _ => return Err(SYNTAX_ERROR),
            }
        }

        let by = preset.by.unwrap_or(By::Rank);
        let direction = preset.direction.unwrap_or(Direction::Forward);
        let scores = preset.scores.unwrap_or(Scores::Omitted);
        if by == By::Rank && limit != -1 {
            return Err(Abort::mistake(
                "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
            ));
        }
        if by == By::Name && scores == Scores::Included {
            return Err(Abort::mistake(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
            ));
        }
        let range = match direction {
            Direction::Backward if by != By::Rank => {
                Range::parse(by, &arguments[1], &arguments[0])?
            }
            _ => Range::parse(by, &arguments[0], &arguments[1])?,
        };
        Ok(Self { range, direction, offset, limit, scores })
    }

    fn members<'a>(
        &self,
        set: &SortedSet,
        data: &'a Dataset,
    ) -> Outcome<impl Iterator<Item = Outcome<Scored>> + use<'a>> {
        let (span, skip, count) = match self.range {
            Range::Ranks { first, last } => {
                let ranks = index_range(first, last, set.len());
                (Span::ALL, ranks.start, ranks.len())
            }
            _ if self.offset < 0 => (Span::EMPTY, 0, 0),
            _ => (
                self.range.span(set, data)?,
                self.offset as usize,
                self.limit.try_into().unwrap_or(usize::MAX),
            ),
        };
        Ok(set.entries_after(data, span, self.direction, skip)?.take(count))
    }
}

pub(crate) fn zrange(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_range(context, arguments, Preset::default())
}

pub(crate) fn zrevrange(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_range(context, arguments, Preset::of(By::Rank, Direction::Backward))
}

pub(crate) fn zrangebyscore(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_range(context, arguments, Preset::of(By::Score, Direction::Forward))
}

pub(crate) fn zrevrangebyscore(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_range(context, arguments, Preset::of(By::Score, Direction::Backward))
}

pub(crate) fn zrangebylex(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_range(context, arguments, Preset::of(By::Name, Direction::Forward))
}

pub(crate) fn zrevrangebylex(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_range(context, arguments, Preset::of(By::Name, Direction::Backward))
}

pub(crate) fn zrangestore(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let query = Query::parse(
        &arguments[2..],
        Preset { scores: Some(Scores::Omitted), ..Preset::default() },
    )?;
    let source = open(context, &arguments[1])?;
    let mut members = Vec::new();
    for member in query.members(&source, context.data)? {
        let member = member?;
        context.replies.charge(member.name.len())?;
        members.push(member);
    }
    store(context, &arguments[0], &members)
}

pub(crate) fn zcount(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    count(context, arguments, By::Score)
}

pub(crate) fn zlexcount(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    count(context, arguments, By::Name)
}

pub(crate) fn zremrangebyrank(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    remove(context, arguments, By::Rank)
}

pub(crate) fn zremrangebyscore(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    remove(context, arguments, By::Score)
}

pub(crate) fn zremrangebylex(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    remove(context, arguments, By::Name)
}

fn reply_range(context: &mut Context, arguments: &[Bytes], preset: Preset) -> Outcome {
    let query = Query::parse(&arguments[1..], preset)?;
    let set = open(context, &arguments[0])?;
    reply_members(context.replies, query.members(&set, context.data)?, query.scores)
}

fn open_range(context: &Context, arguments: &[Bytes], by: By) -> Outcome<(SortedSet, Span)> {
    let range = Range::parse(by, &arguments[1], &arguments[2])?;
    let set = open(context, &arguments[0])?;
    let span = range.span(&set, context.data)?;
    Ok((set, span))
}

fn count(context: &mut Context, arguments: &[Bytes], by: By) -> Outcome {
    let (set, span) = open_range(context, arguments, by)?;
    context.replies.integer(set.ranks(context.data, &span)?.len());
    Ok(())
}

fn remove(context: &mut Context, arguments: &[Bytes], by: By) -> Outcome {
    let (mut set, span) = open_range(context, arguments, by)?;
    context.replies.integer(set.remove_span(context.data, &span, context.name)?);
    Ok(())
}
