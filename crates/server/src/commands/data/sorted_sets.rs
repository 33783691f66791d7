//! The commands on single members of a sorted set.

use bytes::Bytes;

use super::random::{Values, reply_random};
use crate::abort::{Abort, Outcome};
use crate::commands::arguments::{Options, SYNTAX_ERROR, double, keyword, wrong_arity};
use crate::commands::context::Context;
use crate::data::{Kind, Scored, SortedSet};
use crate::resp::Replies;
use crate::store::Direction;

/// The options of `ZADD`.
#[derive(Default)]
struct AddOptions {
    only_new: bool,
    only_existing: bool,
    only_greater: bool,
    only_less: bool,
    counts_changes: bool,
    increments: bool,
}

impl AddOptions {
    /// Returns the scores and the names too.
    fn parse(mut arguments: &[Bytes]) -> Outcome<(Self, &[[Bytes; 2]])> {
        let mut options = Self::default();
        while let Some((option, rest)) = arguments.split_first() {
            match &keyword(option)[..] {
                b"NX" => options.only_new = true,
                b"XX" => options.only_existing = true,
                b"GT" => options.only_greater = true,
                b"LT" => options.only_less = true,
                b"CH" => options.counts_changes = true,
                b"INCR" => options.increments = true,
                _ => break,
            }
            arguments = rest;
        }

        let (pairs @ [_, ..], []) = arguments.as_chunks() else { return Err(SYNTAX_ERROR) };
        if options.only_new && options.only_existing {
            return Err(Abort::mistake(
                "ERR XX and NX options at the same time are not compatible",
            ));
        }
        let restrictions = [options.only_new, options.only_greater, options.only_less];
        if restrictions.into_iter().filter(|is_set| *is_set).count() > 1 {
            return Err(Abort::mistake(
                "ERR GT, LT, and/or NX options at the same time are not compatible",
            ));
        }
        if options.increments && pairs.len() > 1 {
            return Err(Abort::mistake("ERR INCR option supports a single increment-element pair"));
        }
        Ok((options, pairs))
    }

    /// `None` if the options leave the member as it is.
    fn new_score(&self, old: Option<f64>, given: f64) -> Outcome<Option<f64>> {
        let Some(old) = old else { return Ok((!self.only_existing).then_some(given)) };
        if self.only_new {
            return Ok(None);
        }
        let new = if self.increments { old + given } else { given };
        if new.is_nan() {
            return Err(Abort::mistake("ERR resulting score is not a number (NaN)"));
        }
        let is_refused = (self.only_greater && new <= old) || (self.only_less && new >= old);
        Ok((!is_refused).then_some(new))
    }
}

pub(crate) fn zadd(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let (options, pairs) = AddOptions::parse(&arguments[1..])?;
    add(context, &arguments[0], &options, pairs)
}

pub(crate) fn zincrby(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let (options, pairs) = AddOptions::parse(&arguments[1..])?;
    add(context, &arguments[0], &AddOptions { increments: true, ..options }, pairs)
}

pub(crate) fn zrem(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let mut set = open(context, &arguments[0])?;
    let mut count = 0;
    for name in &arguments[1..] {
        count += usize::from(set.remove(context.data, name)?);
    }
    if count > 0 {
        set.save(context.data, "zrem")?;
    }
    context.replies.integer(count);
    Ok(())
}

pub(crate) fn zcard(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    context.reply_len(&arguments[0], Kind::SortedSet)
}

pub(crate) fn zscore(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let score = open(context, &arguments[0])?.score(context.data, &arguments[1])?;
    reply_score(context.replies, score);
    Ok(())
}

pub(crate) fn zmscore(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let set = open(context, &arguments[0])?;
    context.replies.array(arguments.len() - 1);
    for name in &arguments[1..] {
        reply_score(context.replies, set.score(context.data, name)?);
    }
    Ok(())
}

pub(crate) fn zrank(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    rank(context, arguments, Direction::Forward)
}

pub(crate) fn zrevrank(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    rank(context, arguments, Direction::Backward)
}

pub(crate) fn zrandmember(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let reply = |replies: &mut Replies, member| {
        replies.double(Scored::of_member(member)?.score);
        Ok(())
    };
    reply_random(context, arguments, Kind::SortedSet, Some(Values { keyword: "WITHSCORES", reply }))
}

pub(super) fn open(context: &Context, name: &Bytes) -> Outcome<SortedSet> {
    SortedSet::open(context.data, context.key(name))
}

/// Puts a sorted set of `members` in place of what the key holds, and replies with their number.
pub(super) fn store(context: &mut Context, name: &Bytes, members: &[Scored]) -> Outcome {
    context.replies.integer(members.len());
    let Some(target) = context.replace_with_empty(name, Kind::SortedSet, members.len())? else {
        return Ok(());
    };
    let mut target = SortedSet::new(target);
    for member in members {
        let slot = target.collection.slot(context.data, &member.name)?;
        target.set_score(context.data, slot, &member.name, member.score)?;
    }
    target.save(context.data, context.name)
}

/// Replies with the members' names, or with pairs of name and score.
pub(super) fn reply_members(
    replies: &mut Replies,
    members: impl Iterator<Item = Outcome<Scored>>,
    scores: Scores,
) -> Outcome {
    let start = replies.bytes.len();
    let mut count = 0;
    for member in members {
        let member = member?;
        count += 1;
        match scores {
            Scores::Omitted => replies.bulk(&member.name)?,
            Scores::Included => {
                replies.pair();
                reply_scored(replies, &member)?;
            }
        }
    }
    replies.array_since(
        start,
        if scores == Scores::Included { replies.len_of_pairs(count) } else { count },
    );
    Ok(())
}

pub(super) fn reply_scored(replies: &mut Replies, member: &Scored) -> Outcome {
    replies.bulk(&member.name)?;
    replies.double(member.score);
    Ok(())
}

/// The option `WITHSCORES`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scores {
    Omitted,
    Included,
}

fn reply_score(replies: &mut Replies, score: Option<f64>) {
    match score {
        Some(score) => replies.double(score),
        None => replies.null(),
    }
}

fn add(context: &mut Context, name: &Bytes, options: &AddOptions, pairs: &[[Bytes; 2]]) -> Outcome {
    let scores = pairs.iter().map(|[score, _]| double(score)).collect::<Outcome<Vec<_>>>()?;
    let mut set = open(context, name)?;
    let old_len = set.len();

    let mut changed_count = 0;
    let mut last_score = None;
    for (given, [_, name]) in scores.into_iter().zip(pairs) {
        let slot = set.collection.slot(context.data, name)?;
        let old = slot.score()?;
        last_score = options.new_score(old, given)?;
        if let Some(score) = last_score.filter(|new| old != Some(*new)) {
            set.set_score(context.data, slot, name, score)?;
            changed_count += 1;
        }
    }

    if options.increments {
        reply_score(context.replies, last_score);
    } else {
        context.replies.integer(if options.counts_changes {
            changed_count
        } else {
            set.len() - old_len
        });
    }
    if changed_count == 0 {
        return Ok(());
    }
    set.save(context.data, if options.increments { "zincr" } else { "zadd" })
}

fn rank(context: &mut Context, arguments: &[Bytes], direction: Direction) -> Outcome {
    if arguments.len() > 3 {
        return Err(wrong_arity(context.name));
    }
    let mut options = Options(&arguments[2..]);
    let wants_score = options.take("WITHSCORE");
    options.finish()?;

    let set = open(context, &arguments[0])?;
    let replies = &mut *context.replies;
    let Some(score) = set.score(context.data, &arguments[1])? else {
        if wants_score {
            replies.null_array();
        } else {
            replies.null();
        }
        return Ok(());
    };

    let rank = set.rank(context.data, &Scored { name: arguments[1].clone(), score })?;
    let rank = match direction {
        Direction::Forward => rank,
        Direction::Backward => set.len() - 1 - rank,
    };
    if wants_score {
        replies.array(2);
        replies.integer(rank);
        replies.double(score);
    } else {
        replies.integer(rank);
    }
    Ok(())
}
