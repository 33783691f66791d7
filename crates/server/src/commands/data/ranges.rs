//! The commands on ranges of strings, which Redis lacks: `SEALSTONE.RANGE` and `SEALSTONE.DELRANGE`.

use bytes::Bytes;

use crate::abort::Outcome;
use crate::commands::arguments::{Options, SYNTAX_ERROR, key_span};
use crate::commands::context::Context;
use crate::store::{Direction, Fetch};

const DEFAULT_LIMIT: usize = 1000;
/// More than the headers of an entry's two strings, and that of the array.
const HEADER_BYTES: usize = 64;

/// A page ends early where its reply would be too large, but is empty only at the range's end.
pub(crate) fn range(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    let span = key_span(&arguments[0], &arguments[1])?;
    let mut limit = DEFAULT_LIMIT;
    let mut direction = Direction::Forward;
    let mut options = Options(&arguments[2..]);
    while let Some(keyword) = options.keyword() {
        match &keyword[..] {
            b"REV" => direction = Direction::Backward,
            b"LIMIT" => match options.integer()? {
                ..=0 => return Err(SYNTAX_ERROR),
                count => limit = count as usize,
            },
            _ => return Err(SYNTAX_ERROR),
        }
    }

    let start = context.replies.bytes.len();
    let mut count = 0;
    for entry in
        context.data.scan_strings(context.database, &span, direction, Fetch::Values).take(limit)
    {
        let (key, value) = entry?;
        if count > 0 && key.len() + value.len() + HEADER_BYTES > context.replies.room() {
            break;
        }
        context.replies.bulk(&key)?;
        context.replies.bulk(&value)?;
        count += 2;
    }
    context.replies.array_since(start, count);
    Ok(())
}

pub(crate) fn delrange(context: &mut Context, arguments: &[Bytes]) -> Outcome {
    context.data.delete_strings(context.database, &key_span(&arguments[0], &arguments[1])?)?;
    context.replies.ok();
    Ok(())
}
