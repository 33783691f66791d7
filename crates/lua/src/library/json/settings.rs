//! The functions that configure `cjson`. Each sets what it is given, and returns the settings that then hold.

use std::ops::RangeInclusive;

use crate::error::{Error, Result};
use crate::run_state::{MAX_DEPTH, NonFiniteEncoding};
use crate::vm::{Stack, Value};

const MAX_INTEGER: i64 = i32::MAX as i64;

pub fn encode_sparse_array(stack: &mut Stack) -> Result<usize> {
    let json = &mut stack.run_state().json;
    let converts = update_switch(stack, &mut json.encodes_sparse_arrays_as_objects)?;
    let ratio = update_integer(stack, 2, 0..=MAX_INTEGER, &mut json.sparse_ratio)?;
    let safe_length = update_integer(stack, 3, 0..=MAX_INTEGER, &mut json.sparse_safe_length)?;
    stack.results(&[converts, ratio, safe_length])
}

pub fn encode_max_depth(stack: &mut Stack) -> Result<usize> {
    update_depth(stack, &mut stack.run_state().json.encode_max_depth)
}

pub fn decode_max_depth(stack: &mut Stack) -> Result<usize> {
    update_depth(stack, &mut stack.run_state().json.decode_max_depth)
}

pub fn encode_number_precision(stack: &mut Stack) -> Result<usize> {
    let precision = update_integer(stack, 1, 1..=14, &mut stack.run_state().json.number_precision)?;
    stack.results(&[precision])
}

pub fn encode_keep_buffer(stack: &mut Stack) -> Result<usize> {
    let keeps = update_switch(stack, &mut stack.run_state().json.keeps_buffer)?;
    stack.results(&[keeps])
}

pub fn decode_invalid_numbers(stack: &mut Stack) -> Result<usize> {
    let decodes = update_switch(stack, &mut stack.run_state().json.decodes_invalid_numbers)?;
    stack.results(&[decodes])
}

pub fn encode_invalid_numbers(stack: &mut Stack) -> Result<usize> {
    let encoding = &mut stack.run_state().json.non_finite_encoding;
    if stack.argument(1).as_bytes() == Some(b"null") {
        *encoding = NonFiniteEncoding::Null;
    } else if let Some(is_on) = switch_argument(stack)? {
        *encoding = if is_on { NonFiniteEncoding::Text } else { NonFiniteEncoding::Refused };
    }
    let result = match encoding {
        NonFiniteEncoding::Refused => Value::Boolean(false),
        NonFiniteEncoding::Text => Value::Boolean(true),
        NonFiniteEncoding::Null => stack.string(b"null")?,
    };
    stack.results(&[result])
}

fn update_depth(stack: &mut Stack, depth: &mut usize) -> Result<usize> {
    update_integer(stack, 1, 1..=MAX_INTEGER, depth)?;
    *depth = MAX_DEPTH.min(*depth);
    stack.results(&[Value::Number(*depth as f64)])
}

fn update_integer(
    stack: &Stack,
    position: usize,
    range: RangeInclusive<i64>,
    setting: &mut usize,
) -> Result<Value<'static>> {
    if let Some(integer) = stack.optional_integer_argument(position)? {
        if !range.contains(&integer) {
            return Err(Error::argument(
                1,
                format!("expected integer between {} and {}", range.start(), range.end()),
            ));
        }
        *setting = integer as usize;
    }
    Ok(Value::Number(*setting as f64))
}

fn update_switch(stack: &mut Stack, setting: &mut bool) -> Result<Value<'static>> {
    *setting = switch_argument(stack)?.unwrap_or(*setting);
    Ok(Value::Boolean(*setting))
}

fn switch_argument(stack: &mut Stack) -> Result<Option<bool>> {
    match stack.argument(1) {
        Value::Nil => Ok(None),
        Value::Boolean(is_on) => Ok(Some(is_on)),
        _ => match stack.bytes_argument(1)? {
            b"on" => Ok(Some(true)),
            b"off" => Ok(Some(false)),
            other => Err(Error::argument(
                1,
                format!("invalid option '{}'", String::from_utf8_lossy(other)),
            )),
        },
    }
}
