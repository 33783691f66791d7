//! Merges two sorted sequences of entries.

use std::cmp::Ordering;

use bytes::Bytes;

use super::span::Direction;
use crate::abort::Outcome;

/// Both must be sorted in `direction`. Of two entries with one key, that of `upper` stays. An error comes
/// before anything that it might have hidden.
pub(crate) fn merge<T>(
    upper: impl Iterator<Item = Outcome<(Bytes, T)>>,
    lower: impl Iterator<Item = Outcome<(Bytes, T)>>,
    direction: Direction,
) -> impl Iterator<Item = Outcome<(Bytes, T)>> {
    let mut upper = upper.peekable();
    let mut lower = lower.peekable();
    std::iter::from_fn(move || {
        let order = match (upper.peek(), lower.peek()) {
            (Some(Err(_)), _) | (_, None) => Ordering::Less,
            (_, Some(Err(_))) | (None, _) => Ordering::Greater,
            (Some(Ok((upper_key, _))), Some(Ok((lower_key, _)))) => match direction {
                Direction::Forward => upper_key.cmp(lower_key),
                Direction::Backward => lower_key.cmp(upper_key),
            },
        };
        match order {
            Ordering::Less => upper.next(),
            Ordering::Greater => lower.next(),
            Ordering::Equal => {
                lower.next();
                upper.next()
            }
        }
    })
}
