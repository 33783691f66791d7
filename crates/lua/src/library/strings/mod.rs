//! The functions of `string` whose loops in C could outlast the time limit, or overflow the stack.

mod class;
mod pattern;

use std::ops::Range;

use self::pattern::{Capture, Matcher};
use crate::budget::Buffer;
use crate::error::{Error, Result};
use crate::resp::until_nul;
use crate::vm::{Native, Primitive, Stack, Value};

pub const FUNCTIONS: &[(&str, Native)] = &[
    ("find", find),
    ("match", first_match),
    ("gmatch", all_matches),
    ("gsub", substitute),
    ("rep", repeat),
];

fn repeat(stack: &mut Stack) -> Result<usize> {
    let text = stack.bytes_argument(1)?;
    let count = stack.integer_argument(2)?.max(0) as usize;
    stack.budget().check_size(text.len().saturating_mul(count))?;
    stack.string(&text.repeat(count))?;
    Ok(1)
}

/// The arguments of `find` and `match`.
struct Search<'a> {
    subject: &'a [u8],
    pattern: &'a [u8],
    start: usize,
}

impl<'a> Search<'a> {
    fn from_arguments(stack: &mut Stack<'a>) -> Result<Self> {
        let subject = stack.bytes_argument(1)?;
        let pattern = stack.bytes_argument(2)?;
        let length = subject.len() as i64;
        let position = stack.optional_integer_argument(3)?.unwrap_or(1);
        let start = if position < 0 { length + position } else { position - 1 };
        Ok(Self { subject, pattern, start: start.clamp(0, length) as usize })
    }

    /// Gives a matcher, and the last offset at which a match may begin.
    fn matcher(&self, stack: &Stack<'a>) -> (Matcher<'a>, usize) {
        match self.pattern.strip_prefix(b"^") {
            Some(pattern) => (Matcher::new(self.subject, pattern, stack.budget()), self.start),
            None => (Matcher::new(self.subject, self.pattern, stack.budget()), self.subject.len()),
        }
    }
}

fn find(stack: &mut Stack) -> Result<usize> {
    let search = Search::from_arguments(stack)?;
    let (mut matcher, last_start) = search.matcher(stack);
    let is_plain = stack.argument(4).is_truthy()
        || !until_nul(search.pattern).iter().any(|byte| b"^$*+?.([%-".contains(byte));
    let found = if is_plain {
        let distance = memchr::memmem::find(&search.subject[search.start..], search.pattern);
        distance
            .map(|distance| search.start + distance..search.start + distance + search.pattern.len())
    } else {
        matcher.find(search.start..=last_start)?
    };
    let Some(found) = found else { return stack.results(&[Value::Nil]) };
    let mut results =
        vec![Value::Number((found.start + 1) as f64), Value::Number(found.end as f64)];
    for capture in &matcher.captures {
        results.push(capture_value(stack, search.subject, capture)?);
    }
    stack.results(&results)
}

fn first_match(stack: &mut Stack) -> Result<usize> {
    let search = Search::from_arguments(stack)?;
    let (mut matcher, last_start) = search.matcher(stack);
    let Some(found) = matcher.find(search.start..=last_start)? else {
        return stack.results(&[Value::Nil]);
    };
    let captures = capture_values(stack, &matcher, found)?;
    stack.results(&captures)
}

fn all_matches(stack: &mut Stack) -> Result<usize> {
    let state = stack.new_table()?;
    for position in [1, 2] {
        stack.bytes_argument(position)?;
        stack.set_item(state, position as i64, stack.argument(position))?;
    }
    stack.set_item(state, 3, Value::Number(0.0))?;
    stack.function(next_match, Value::Table(state))?;
    Ok(1)
}

/// It captures a table of the subject, the pattern and the offset to go on from.
fn next_match(stack: &mut Stack) -> Result<usize> {
    let Value::Table(state) = stack.captured()? else { unreachable!("the state is a table") };
    let subject = stack.item(state, 1)?;
    let subject = stack.coerce_to_bytes(subject)?.unwrap_or_default();
    let pattern = stack.item(state, 2)?;
    let pattern = stack.coerce_to_bytes(pattern)?.unwrap_or_default();
    let Value::Number(start) = stack.item(state, 3)? else {
        unreachable!("the offset is a number")
    };
    let mut matcher = Matcher::new(subject, pattern, stack.budget());
    let Some(found) = matcher.find(start as usize..=subject.len())? else { return Ok(0) };
    stack.set_item(state, 3, Value::Number(next_start(&found) as f64))?;
    let captures = capture_values(stack, &matcher, found)?;
    stack.results(&captures)
}

fn substitute(stack: &mut Stack) -> Result<usize> {
    let search =
        Search { subject: stack.bytes_argument(1)?, pattern: stack.bytes_argument(2)?, start: 0 };
    let max_count = stack.optional_integer_argument(4)?.unwrap_or(i64::MAX);
    let replacement = stack.argument(3);
    let template = stack.coerce_to_bytes(replacement)?;
    if template.is_none() && !matches!(replacement, Value::Table(_) | Value::Function(_)) {
        return Err(Error::argument(3, "string/function/table expected"));
    }
    let (mut matcher, last_start) = search.matcher(stack);
    let mut output = Buffer::new(stack.budget());
    let mut copied = 0;
    let mut start = 0;
    let mut count = 0;
    while count < max_count
        && let Some(found) = matcher.find(start..=last_start)?
    {
        output.append(&search.subject[copied..found.start])?;
        copied = found.end;
        start = next_start(&found);
        count += 1;
        match template {
            Some(template) => expand(template, &matcher, found, &mut output)?,
            None => {
                stack.scope(|stack| look_up(stack, replacement, &matcher, found, &mut output))?
            }
        }
    }
    output.append(&search.subject[copied..])?;
    let text = stack.string(&output)?;
    stack.results(&[text, Value::Number(count as f64)])
}

/// An empty match must not be found again.
fn next_start(found: &Range<usize>) -> usize {
    found.end.max(found.start + 1)
}

/// Appends `template`, with `%0` to `%9` replaced.
fn expand(
    mut template: &[u8],
    matcher: &Matcher,
    found: Range<usize>,
    output: &mut Buffer,
) -> Result<()> {
    while let Some(percent) = memchr::memchr(b'%', template) {
        output.append(&template[..percent])?;
        match template.get(percent + 1).copied().unwrap_or(0) {
            b'0' => output.append(&matcher.subject[found.clone()])?,
            b'1' if matcher.captures.is_empty() => {
                output.append(&matcher.subject[found.clone()])?
            }
            digit @ b'1'..=b'9' => match matcher.captures.get(usize::from(digit - b'1')) {
                Some(Capture::Text(range)) => output.append(&matcher.subject[range.clone()])?,
                Some(Capture::Position(offset)) => {
                    output.append((offset + 1).to_string().as_bytes())?
                }
                Some(Capture::Open(_)) => return Err(unfinished_capture()),
                None => return Err(Error::message("invalid capture index")),
            },
            other => output.append(&[other])?,
        }
        template = template.get(percent + 2..).unwrap_or_default();
    }
    output.append(template)
}

/// Appends what a table or a function gives for the match.
fn look_up(
    stack: &mut Stack,
    source: Value,
    matcher: &Matcher,
    found: Range<usize>,
    output: &mut Buffer,
) -> Result<()> {
    let captures = capture_values(stack, matcher, found.clone())?;
    let value = if matches!(source, Value::Table(_)) {
        let index = stack.primitive(Primitive::Index)?;
        stack.call(index, &[source, captures[0]])?
    } else {
        stack.call(source, &captures)?
    };
    if !value.is_truthy() {
        return output.append(&matcher.subject[found]);
    }
    let invalid = || Error::message(format!("invalid replacement value (a {})", value.type_name()));
    output.append(stack.coerce_to_bytes(value)?.ok_or_else(invalid)?)
}

/// The captures, or the whole match if there are none.
fn capture_values<'a>(
    stack: &mut Stack<'a>,
    matcher: &Matcher,
    found: Range<usize>,
) -> Result<Vec<Value<'a>>> {
    if matcher.captures.is_empty() {
        return Ok(vec![stack.string(&matcher.subject[found])?]);
    }
    matcher.captures.iter().map(|capture| capture_value(stack, matcher.subject, capture)).collect()
}

fn capture_value<'a>(
    stack: &mut Stack<'a>,
    subject: &[u8],
    capture: &Capture,
) -> Result<Value<'a>> {
    match capture {
        Capture::Text(range) => stack.string(&subject[range.clone()]),
        Capture::Position(offset) => Ok(Value::Number((offset + 1) as f64)),
        Capture::Open(_) => Err(unfinished_capture()),
    }
}

fn unfinished_capture() -> Error {
    Error::message("unfinished capture")
}
