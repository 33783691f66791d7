//! `LCS`: the longest common subsequence of two strings.

use bytes::Bytes;

use crate::abort::{Abort, Outcome};
use crate::commands::arguments::{Options, SYNTAX_ERROR};
use crate::commands::context::Context;
use crate::data::Kind;

/// How many cells of the table take about as long as reading one entry.
const CELLS_PER_STEP: usize = 64;

#[derive(Default)]
struct Query {
    wants_len: bool,
    wants_indexes: bool,
    wants_match_len: bool,
    min_match_len: usize,
}

/// Bytes of the subsequence that are consecutive in both strings.
struct Match {
    starts: [usize; 2],
    len: usize,
}

pub(crate) fn lcs(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let left = string(context, &arguments[0])?;
    let right = string(context, &arguments[1])?;
    let query = Query::parse(&arguments[2..])?;

    let cell_count = (left.len() + 1).saturating_mul(right.len() + 1);
    context.replies.charge(cell_count.saturating_mul(size_of::<u32>()))?;
    context.data.view.step(cell_count / CELLS_PER_STEP)?;
    let matches = find_matches(&left, &right);
    let len: usize = matches.iter().map(|found| found.len).sum();

    let replies = &mut *context.replies;
    if query.wants_len {
        replies.integer(len);
        return Ok(());
    }
    if !query.wants_indexes {
        let parts = matches.iter().rev().map(|found| &left[found.starts[0]..][..found.len]);
        return replies.bulk(&Vec::from_iter(parts).concat());
    }

    let shown = Vec::from_iter(matches.iter().filter(|found| found.len >= query.min_match_len));
    replies.map(2);
    replies.text("matches");
    replies.array(shown.len());
    for found in shown {
        replies.array(2 + usize::from(query.wants_match_len));
        for start in found.starts {
            replies.array(2);
            replies.integer(start);
            replies.integer(start + found.len - 1);
        }
        if query.wants_match_len {
            replies.integer(found.len);
        }
    }
    replies.text("len");
    replies.integer(len);
    Ok(())
}

impl Query {
    fn parse(arguments: &[Bytes]) -> Outcome<Self> {
        let mut query = Self::default();
        let mut options = Options(arguments);
        while let Some(keyword) = options.keyword() {
            match &keyword[..] {
                b"LEN" => query.wants_len = true,
                b"IDX" => query.wants_indexes = true,
                b"WITHMATCHLEN" => query.wants_match_len = true,
                b"MINMATCHLEN" => query.min_match_len = options.integer()?.max(0) as usize,
                _ => return Err(SYNTAX_ERROR),
            }
        }
        if query.wants_len && query.wants_indexes {
            return Err(Abort::mistake(
                "ERR If you want both the length and indexes, please just use IDX.",
            ));
        }
        Ok(query)
    }
}

fn string(context: &Context, name: &Bytes) -> Outcome<Bytes> {
    let key = context.key(name);
    if context.data.kind(&key)?.is_some_and(|kind| kind != Kind::String) {
        return Err(Abort::mistake("ERR The specified keys must contain string values"));
    }
    Ok(context.data.bytes_if_string(&key)?.unwrap_or_default())
}

/// The matches from the last to the first.
fn find_matches(left: &[u8], right: &[u8]) -> Vec<Match> {
    // The cell of two lengths holds the answer for the prefixes that have those.
    let cell = |left_len: usize, right_len: usize| left_len * (right.len() + 1) + right_len;
    let mut table = vec![0u32; cell(left.len(), right.len()) + 1];
    for (i, left_byte) in left.iter().enumerate() {
        for (j, right_byte) in right.iter().enumerate() {
            table[cell(i + 1, j + 1)] = match left_byte == right_byte {
                true => table[cell(i, j)] + 1,
                false => table[cell(i, j + 1)].max(table[cell(i + 1, j)]),
            };
        }
    }

    let mut matches: Vec<Match> = Vec::new();
    let mut i = left.len();
    let mut j = right.len();
    while i > 0 && j > 0 {
        if left[i - 1] == right[j - 1] {
            let later_len =
                matches.pop_if(|later| later.starts == [i, j]).map_or(0, |later| later.len);
            i -= 1;
            j -= 1;
            matches.push(Match { starts: [i, j], len: later_len + 1 });
        } else if table[cell(i - 1, j)] > table[cell(i, j - 1)] {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    matches
}
