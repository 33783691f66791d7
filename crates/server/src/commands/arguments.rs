//! The kinds of argument that several families have, with Redis's errors for them.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;

use crate::abort::{Abort, Outcome, mistake};
use crate::data::DATABASE_COUNT;
use crate::resp::number::{parse_double, parse_integer};
use crate::store::Span;

pub(super) const SYNTAX_ERROR: Abort = Abort::mistake("ERR syntax error");
pub(super) const NOT_AN_INTEGER: Abort =
    Abort::mistake("ERR value is not an integer or out of range");
pub(super) const NOT_A_FLOAT: Abort = Abort::mistake("ERR value is not a valid float");
pub(super) const OVERFLOW: Abort = Abort::mistake("ERR increment or decrement would overflow");
pub(super) const NO_SUCH_KEY: Abort = Abort::mistake("ERR no such key");
pub(super) const NOT_POSITIVE: Abort =
    Abort::mistake("ERR value is out of range, must be positive");
const NEGATIVE_TIMEOUT: Abort = Abort::mistake("ERR timeout is negative");
const TIMEOUT_OUT_OF_RANGE: Abort = Abort::mistake("ERR timeout is out of range");

/// Matching takes time in proportion to this.
const MAX_PATTERN_BYTES: usize = 1024;
/// How much of an argument an error quotes.
const MAX_QUOTED_BYTES: usize = 128;
/// No keyword is longer.
const MAX_KEYWORD_BYTES: usize = 32;

/// The arguments that follow a command's fixed ones.
pub(super) struct Options<'a>(pub &'a [Bytes]);

impl<'a> Options<'a> {
    /// The next argument in capitals.
    pub fn keyword(&mut self) -> Option<Vec<u8>> {
        self.0.split_off_first().map(|argument| keyword(argument))
    }

    /// The argument of the last keyword.
    pub fn value(&mut self) -> Outcome<&'a Bytes> {
        self.0.split_off_first().ok_or(SYNTAX_ERROR)
    }

    pub fn integer(&mut self) -> Outcome<i64> {
        integer(self.value()?)
    }

    /// Takes the next argument if it is `name`.
    pub fn take(&mut self, name: &str) -> bool {
        let is_next = self.0.first().is_some_and(|argument| is_keyword(argument, name));
        if is_next {
            self.0 = &self.0[1..];
        }
        is_next
    }

    pub fn finish(self) -> Outcome {
        if self.0.is_empty() { Ok(()) } else { Err(SYNTAX_ERROR) }
    }
}

/// An argument in capitals, to match against keywords.
pub(super) fn keyword(argument: &[u8]) -> Vec<u8> {
    argument[..argument.len().min(MAX_KEYWORD_BYTES)].to_ascii_uppercase()
}

pub(super) fn is_keyword(argument: &[u8], keyword: &str) -> bool {
    argument.eq_ignore_ascii_case(keyword.as_bytes())
}

/// The start of an argument, for the text of an error.
pub(super) fn quoted(argument: &[u8]) -> String {
    String::from_utf8_lossy(&argument[..argument.len().min(MAX_QUOTED_BYTES)]).into()
}

pub(super) fn wrong_arity(command: &str) -> Abort {
    mistake!("ERR wrong number of arguments for '{command}' command")
}

#[inline]
pub(super) fn integer(text: &[u8]) -> Outcome<i64> {
    parse_integer(text).ok_or(NOT_AN_INTEGER)
}

/// An integer that is at least `least`. Anything else gets `error`.
pub(super) fn count_from(least: usize, text: &[u8], error: Abort) -> Outcome<usize> {
    let count = parse_integer(text).and_then(|number| usize::try_from(number).ok());
    count.filter(|count| *count >= least).ok_or(error)
}

/// An integer whose negative is one too.
pub(super) fn negatable_integer(text: &[u8]) -> Outcome<i64> {
    let number = integer(text)?;
    if number == i64::MIN {
        return Err(mistake!(
            "ERR value is out of range, value must between {} and {}",
            -i64::MAX,
            i64::MAX
        ));
    }
    Ok(number)
}

pub(super) fn double(text: &[u8]) -> Outcome<f64> {
    parse_double(text).ok_or(NOT_A_FLOAT)
}

pub(super) fn database_number(text: &[u8]) -> Outcome<u8> {
    let number = i32::try_from(integer(text)?).map_err(|_| {
        mistake!("ERR value is out of range, value must between {} and {}", i32::MIN, i32::MAX)
    })?;
    let number = u8::try_from(number).ok().filter(|number| *number < DATABASE_COUNT);
    number.ok_or(Abort::mistake("ERR DB index is out of range"))
}

pub(super) fn pattern(text: &Bytes) -> Outcome<&Bytes> {
    if text.len() > MAX_PATTERN_BYTES {
        return Err(mistake!("ERR a pattern has at most {MAX_PATTERN_BYTES} bytes"));
    }
    Ok(text)
}

/// A timeout in seconds, which may have a fraction. Zero is none.
pub(super) fn timeout_in_seconds(text: &[u8], now_millis: u64) -> Outcome<Option<Duration>> {
    let seconds =
        parse_double(text).ok_or(Abort::mistake("ERR timeout is not a float or out of range"))?;
    // The cast saturates, and then the sum with the time is out of range.
    timeout_in_millis((seconds * 1000.0).ceil() as i64, now_millis)
}

/// Zero is none.
pub(super) fn timeout_in_millis(millis: i64, now_millis: u64) -> Outcome<Option<Duration>> {
    let duration = Duration::from_millis(millis.try_into().map_err(|_| NEGATIVE_TIMEOUT)?);
    millis.checked_add_unsigned(now_millis).ok_or(TIMEOUT_OUT_OF_RANGE)?;
    Ok((millis > 0).then_some(duration))
}

/// The indexes from `first` to `last` among `len` elements. A negative one counts from the end.
pub(super) fn index_range(first: i64, last: i64, len: usize) -> Range<usize> {
    let from_start = |index: i64| if index < 0 { index + len as i64 } else { index };
    let start = from_start(first).max(0);
    let end = from_start(last).saturating_add(1).min(len as i64);
    if start < end { start as usize..end as usize } else { 0..0 }
}

/// Reads a range in the syntax of `ZRANGEBYLEX`.
pub(super) fn lexical_span(min: &Bytes, max: &Bytes) -> Option<Span> {
    // `None` is after every name.
    let bound = |text: &Bytes, before_name: u8, after_name: u8| match &text[..] {
        b"-" => Some(Some(Bytes::new())),
        b"+" => Some(None),
        [sign, ..] if *sign == before_name => Some(Some(text.slice(1..))),
        [sign, name @ ..] if *sign == after_name => Some(Some(Span::successor(name))),
        _ => None,
    };
    let start = bound(min, b'[', b'(')?;
    let end = bound(max, b'(', b'[')?;
    Some(start.map_or(Span::EMPTY, |start| Span { start, end }))
}

/// The range of keys of one of the server's own commands.
pub(super) fn key_span(min: &Bytes, max: &Bytes) -> Outcome<Span> {
    let span = lexical_span(min, max).filter(|_| min != "+" && max != "-");
    span.ok_or(Abort::mistake(
        "ERR a range begins with -, [KEY or (KEY, and ends with +, [KEY or (KEY",
    ))
}

pub(super) fn challenge(text: &[u8]) -> Outcome<[u8; 32]> {
    hex::FromHex::from_hex(text)
        .map_err(|_| Abort::mistake("ERR the challenge must be 64 hexadecimal digits"))
}
