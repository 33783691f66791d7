//! The functions of `table` whose loops in C could outlast the time limit.

use super::views;
use crate::error::{Error, Result};
use crate::vm::{Native, Primitive, Stack, Table, Value};

pub const FUNCTIONS: &[(&str, Native)] = &[("insert", insert), ("remove", remove), ("sort", sort)];

fn insert(stack: &mut Stack) -> Result<usize> {
    let table = views::writable_table(stack)?;
    let end = stack.length(table) + 1;
    let position = match stack.argument_count() {
        2 => end,
        3 => stack.integer_argument(2)?,
        _ => return Err(Error::message("wrong number of arguments to 'insert'")),
    };
    for index in (position..end).rev() {
        copy_item(stack, table, index, index + 1)?;
    }
    stack.set_item(table, position, stack.argument(stack.argument_count()))?;
    Ok(0)
}

fn remove(stack: &mut Stack) -> Result<usize> {
    let table = stack.table_argument(1)?;
    let last = stack.length(table);
    let position = stack.optional_integer_argument(2)?.unwrap_or(last);
    if !(1..=last).contains(&position) {
        return Ok(0);
    }
    let removed = stack.item(table, position)?;
    for index in position..last {
        copy_item(stack, table, index + 1, index)?;
    }
    stack.set_item(table, last, Value::Nil)?;
    stack.results(&[removed])
}

fn copy_item(stack: &mut Stack, table: Table, from: i64, to: i64) -> Result<()> {
    stack.scope(|stack| {
        let item = stack.item(table, from)?;
        stack.set_item(table, to, item)
    })
}

/// Always gives Lua's own a function to compare with, since the hook then runs at each comparison.
fn sort(stack: &mut Stack) -> Result<usize> {
    let table = stack.table_argument(1)?;
    let order = if stack.argument(2).is_nil() {
        stack.primitive(Primitive::LessThan)?
    } else {
        stack.function_argument(2)?
    };
    let original = stack.captured()?;
    stack.call(original, &[Value::Table(table), order])?;
    Ok(0)
}
