//! Unions, intersections and differences of sorted sets. A set counts as one whose scores are all 1.

use std::collections::HashMap;

use bytes::Bytes;

use super::multi_key::cardinality_limit;
use super::set_algebra::{is_in_any, reply_common_count};
use super::sorted_sets::{Scores, reply_members, store};
use crate::abort::{Abort, Outcome, mistake};
use crate::commands::arguments::{Options, SYNTAX_ERROR, integer, keyword};
use crate::commands::context::Context;
use crate::data::{Collection, Dataset, Kind, Member, Scored};
use crate::resp::number::parse_double;

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

struct Input {
    set: Collection,
    weight: f64,
}

struct Query {
    inputs: Vec<Input>,
    aggregate: fn(f64, f64) -> f64,
    scores: Scores,
}

pub(crate) fn zunion(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_result(context, arguments, Operation::Union)
}

pub(crate) fn zinter(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_result(context, arguments, Operation::Intersection)
}

pub(crate) fn zdiff(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    reply_result(context, arguments, Operation::Difference)
}

pub(crate) fn zunionstore(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    store_result(context, arguments, Operation::Union)
}

pub(crate) fn zinterstore(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    store_result(context, arguments, Operation::Intersection)
}

pub(crate) fn zdiffstore(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    store_result(context, arguments, Operation::Difference)
}

pub(crate) fn zintercard(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let (sets, options) = open_inputs(context, arguments)?;
    reply_common_count(context, sets, cardinality_limit(options)?)
}

fn reply_result(context: &mut Context, arguments: &[Bytes], operation: Operation) -> Outcome {
    let query = Query::parse(context, arguments, operation)?;
    let scores = query.scores;
    let mut members = query.run(context, operation)?;
    // Adding zero makes the two zeros equal.
    members.sort_unstable_by(|a, b| {
        (a.score + 0.0).total_cmp(&(b.score + 0.0)).then_with(|| a.name.cmp(&b.name))
    });
    reply_members(context.replies, members.into_iter().map(Ok), scores)
}

fn store_result(context: &mut Context, arguments: &[Bytes], operation: Operation) -> Outcome {
    let query = Query::parse(context, &arguments[1..], operation)?;
    if query.scores == Scores::Included {
        return Err(SYNTAX_ERROR);
    }
    let members = query.run(context, operation)?;
    store(context, &arguments[0], &members)
}

/// Reads the number of keys, and returns the sets and the options.
fn open_inputs<'a>(
    context: &mut Context,
    arguments: &'a [Bytes],
) -> Outcome<(Vec<Collection>, Options<'a>)> {
    let count = integer(&arguments[0])?;
    if count < 1 {
        return Err(mistake!("ERR at least 1 input key is needed for '{}' command", context.name));
    }
    let (names, rest) = arguments[1..].split_at_checked(count as usize).ok_or(SYNTAX_ERROR)?;

    context.replies.charge(names.len() * size_of::<Input>())?;
    let open = |name| match context.data.kind(&context.key(name))? {
        Some(Kind::Set) => context.open(name, Kind::Set),
        _ => context.open(name, Kind::SortedSet),
    };
    Ok((names.iter().map(open).collect::<Outcome<_>>()?, Options(rest)))
}

/// Infinities that cancel out make zero.
fn zero_if_nan(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

fn sum(a: f64, b: f64) -> f64 {
    zero_if_nan(a + b)
}

impl Input {
    /// It is NaN for an infinity with a weight of zero.
    fn weighted_score(&self, member: Member) -> Outcome<f64> {
        match self.set.record.kind {
            Kind::Set => Ok(self.weight),
            _ => Ok(self.weight * Scored::of_member(member)?.score),
        }
    }

    /// Calls `visit` with each member. That returns whether it has kept the member, which then takes memory.
    fn for_each(
        &self,
        context: &mut Context,
        mut visit: impl FnMut(&Dataset, Scored) -> Outcome<bool>,
    ) -> Outcome {
        for member in self.set.members(context.data, |bytes| context.replies.charge(bytes))? {
            let member = member?;
            // Without a copy, the name would keep all that was read with it alive.
            let name = Bytes::copy_from_slice(&member.name);
            let name_bytes = name.len();
            let is_kept = visit(
                context.data,
                Scored { name, score: zero_if_nan(self.weighted_score(member)?) },
            )?;
            if is_kept {
                context.replies.charge(name_bytes)?;
            }
        }
        Ok(())
    }
}

impl Query {
    fn parse(context: &mut Context, arguments: &[Bytes], operation: Operation) -> Outcome<Self> {
        let (sets, mut options) = open_inputs(context, arguments)?;
        let inputs = sets.into_iter().map(|set| Input { set, weight: 1.0 }).collect();
        let mut query = Self { inputs, aggregate: sum, scores: Scores::Omitted };

        let combines_scores = operation != Operation::Difference;
        while let Some(option) = options.keyword() {
            match &option[..] {
                b"WEIGHTS" if combines_scores && options.0.len() >= query.inputs.len() => {
                    for input in &mut query.inputs {
                        let weight = parse_double(options.value()?);
                        input.weight =
                            weight.ok_or(Abort::mistake("ERR weight value is not a float"))?;
                    }
                }
                b"AGGREGATE" if combines_scores => {
                    query.aggregate = match &keyword(options.value()?)[..] {
                        b"SUM" => sum,
                        b"MIN" => f64::min,
                        b"MAX" => f64::max,
                        _ => return Err(SYNTAX_ERROR),
                    };
                }
                b"WITHSCORES" => query.scores = Scores::Included,
                _ => return Err(SYNTAX_ERROR),
            }
        }
        Ok(query)
    }

    /// The members come in no order.
    fn run(mut self, context: &mut Context, operation: Operation) -> Outcome<Vec<Scored>> {
        if operation != Operation::Difference {
            // Redis adds the scores in this order, which decides how they are rounded.
            self.inputs.sort_by_key(|input| input.set.len());
        }
        match operation {
            Operation::Union => self.union(context),
            Operation::Intersection => self.intersection(context),
            Operation::Difference => self.difference(context),
        }
    }

    fn union(&self, context: &mut Context) -> Outcome<Vec<Scored>> {
        let mut scores = HashMap::new();
        for input in &self.inputs {
            input.for_each(context, |_, member| {
                let old_len = scores.len();
                let entry = scores.entry(member.name);
                entry
                    .and_modify(|old| *old = (self.aggregate)(*old, member.score))
                    .or_insert(member.score);
                Ok(scores.len() > old_len)
            })?;
        }
        Ok(scores.into_iter().map(|(name, score)| Scored { name, score }).collect())
    }

    fn intersection(&self, context: &mut Context) -> Outcome<Vec<Scored>> {
        let mut members = Vec::new();
        self.inputs[0].for_each(context, |data, mut member| {
            for input in &self.inputs[1..] {
                let Some(other) = input.set.slot(data, &member.name)?.member else {
                    return Ok(false);
                };
                member.score = (self.aggregate)(member.score, input.weighted_score(other)?);
            }
            members.push(member);
            Ok(true)
        })?;
        Ok(members)
    }

    fn difference(&self, context: &mut Context) -> Outcome<Vec<Scored>> {
        let others = Vec::from_iter(self.inputs[1..].iter().map(|input| input.set.clone()));
        let mut members = Vec::new();
        self.inputs[0].for_each(context, |data, member| {
            let is_kept = !is_in_any(data, &others, &member.name)?;
            members.extend(is_kept.then_some(member));
            Ok(is_kept)
        })?;
        Ok(members)
    }
}
