//! The arguments of the commands that take a number of keys, and then options.

use bytes::Bytes;

use crate::abort::{Abort, Outcome};
use crate::commands::arguments::{Options, SYNTAX_ERROR, count_from};

const NO_KEYS: Abort = Abort::mistake("ERR numkeys should be greater than 0");

/// The arguments of `LMPOP` and `ZMPOP`.
pub(super) struct MultiPop<'a, End> {
    pub names: &'a [Bytes],
    pub end: End,
    pub count: usize,
}

impl<'a, End> MultiPop<'a, End> {
    pub fn parse(arguments: &'a [Bytes], parse_end: fn(&[u8]) -> Outcome<End>) -> Outcome<Self> {
        let (names, mut options) = counted_keys(arguments, SYNTAX_ERROR)?;
        let end = parse_end(options.value()?)?;
        let mut count = 1;
        if options.take("COUNT") {
            count = count_from(
                1,
                options.value()?,
                Abort::mistake("ERR count should be greater than 0"),
            )?;
        }
        options.finish()?;
        Ok(Self { names, end, count })
    }
}

/// Reads the number of keys, and returns that many and what follows. `too_few` is the error if there are fewer.
pub(super) fn counted_keys(
    arguments: &[Bytes],
    too_few: Abort,
) -> Outcome<(&[Bytes], Options<'_>)> {
    let count = count_from(1, &arguments[0], NO_KEYS)?;
    let (names, rest) = arguments[1..].split_at_checked(count).ok_or(too_few)?;
    Ok((names, Options(rest)))
}

/// The options of `SINTERCARD` and `ZINTERCARD`.
pub(super) fn cardinality_limit(mut options: Options) -> Outcome<usize> {
    let mut limit = 0;
    while options.take("LIMIT") {
        limit = count_from(0, options.value()?, Abort::mistake("ERR LIMIT can't be negative"))?;
    }
    options.finish()?;
    Ok(if limit == 0 { usize::MAX } else { limit })
}
