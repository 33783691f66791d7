//! The global functions that differ from Lua's own, and `os.clock`.

use std::ffi::CString;

use super::views;
use crate::budget::Buffer;
use crate::error::{Error, Result};
use crate::resp::until_nul;
use crate::vm::{Native, Stack, Value};

pub const FUNCTIONS: &[(&str, Native)] = &[
    ("collectgarbage", collect_garbage),
    ("load", load),
    ("loadstring", load_string),
    ("pairs", pairs),
    ("rawget", raw_get),
    ("rawset", raw_set),
    ("unpack", unpack),
];

pub const OS_FUNCTIONS: &[(&str, Native)] = &[("clock", clock)];

/// All scripts share the collector, so none may tune it or learn the size of the whole heap.
fn collect_garbage(stack: &mut Stack) -> Result<usize> {
    let option = if stack.argument(1).is_nil() { b"collect" } else { stack.bytes_argument(1)? };
    if matches!(option, b"collect" | b"step") {
        stack.collect_garbage();
    }
    let result = match option {
        b"count" => Value::Number(stack.budget().used_bytes() as f64 / 1024.0),
        b"step" => Value::Boolean(true),
        b"collect" | b"stop" | b"restart" | b"setpause" | b"setstepmul" => Value::Number(0.0),
        _ => {
            return Err(Error::argument(
                1,
                format!("invalid option '{}'", String::from_utf8_lossy(option)),
            ));
        }
    };
    stack.results(&[result])
}

/// Reads all pieces first, so that no Lua code runs while the compiler does.
fn load(stack: &mut Stack) -> Result<usize> {
    let reader = stack.function_argument(1)?;
    let mut code = Buffer::new(stack.budget());
    loop {
        let length = code.len();
        stack.scope(|stack| match stack.call(reader, &[])? {
            Value::Nil => Ok(()),
            piece => {
                let piece = stack.coerce_to_bytes(piece)?;
                code.append(
                    piece.ok_or_else(|| Error::message("reader function must return a string"))?,
                )
            }
        })?;
        if code.len() == length {
            return compile(stack, &code, b"=(load)");
        }
    }
}

fn load_string(stack: &mut Stack) -> Result<usize> {
    let code = stack.bytes_argument(1)?;
    compile(stack, code, code)
}

fn compile(stack: &mut Stack, code: &[u8], default_name: &[u8]) -> Result<usize> {
    let name = if stack.argument(2).is_nil() { default_name } else { stack.bytes_argument(2)? };
    let name = CString::new(until_nul(name)).expect("the name has no NUL");
    match stack.compile(code, &name)? {
        Ok(function) => stack.results(&[function]),
        Err(message) => stack.results(&[Value::Nil, message]),
    }
}

/// Goes through a copy of what is behind a view.
fn pairs(stack: &mut Stack) -> Result<usize> {
    let mut table = stack.table_argument(1)?;
    if let Some(contents) = views::contents(stack, table)? {
        table = stack.new_table()?;
        stack.for_each(contents, |stack, key, value| stack.set(table, key, value))?;
    }
    let original = stack.captured()?;
    let next = stack.call(original, &[Value::Table(table)])?;
    stack.results(&[next, Value::Table(table), Value::Nil])
}

fn raw_get(stack: &mut Stack) -> Result<usize> {
    let table = stack.table_argument(1)?;
    let table = views::contents(stack, table)?.unwrap_or(table);
    let value = stack.get(table, stack.any_argument(2)?)?;
    stack.results(&[value])
}

fn raw_set(stack: &mut Stack) -> Result<usize> {
    let table = views::writable_table(stack)?;
    stack.set(table, stack.any_argument(2)?, stack.any_argument(3)?)?;
    stack.results(&[Value::Table(table)])
}

/// Lua's own overflows an integer when it measures the range (CVE-2025-46817).
fn unpack(stack: &mut Stack) -> Result<usize> {
    let table = stack.table_argument(1)?;
    let first = stack.optional_integer_argument(2)?.unwrap_or(1);
    let last = stack.optional_integer_argument(3)?.unwrap_or_else(|| stack.length(table));
    let count = last.saturating_sub(first).saturating_add(1).max(0);
    if count as usize + stack.argument_count() > Stack::SLOTS {
        return Err(Error::message("too many results to unpack"));
    }
    for index in first..=last {
        stack.item(table, index)?;
    }
    Ok(count as usize)
}

fn clock(stack: &mut Stack) -> Result<usize> {
    stack.results(&[Value::Number(stack.budget().elapsed().as_secs_f64())])
}
