//! Keeps the views of `sandbox.lua` read-only, also for functions that ignore metatables.

use crate::error::{Error, Result};
use crate::vm::{Stack, Stored, Table, Value};

const READ_ONLY: &str = "Attempt to modify a readonly table";

pub fn refuse_write(_: &mut Stack) -> Result<usize> {
    Err(Error::message(READ_ONLY))
}

pub fn refuse_unknown_global(stack: &mut Stack) -> Result<usize> {
    let name = stack.coerce_to_bytes(stack.argument(2))?;
    let name = name.ok_or_else(|| {
        Error::message("Second argument to luaProtectedTableError must be a string or number")
    })?;
    Err(Error::message(format!(
        "Script attempted to access nonexistent global variable '{}'",
        String::from_utf8_lossy(name)
    )))
}

/// The table behind `table`, if that is a view. It must never reach a script.
pub fn contents<'a>(stack: &mut Stack<'a>, table: Table) -> Result<Option<Table<'a>>> {
    let views = stack.stored_table(Stored::Views)?;
    match stack.get(views, Value::Table(table))? {
        Value::Table(contents) => Ok(Some(contents)),
        _ => Ok(None),
    }
}

/// The first argument, which must be a table and not a view.
pub fn writable_table<'a>(stack: &mut Stack<'a>) -> Result<Table<'a>> {
    let table = stack.table_argument(1)?;
    if contents(stack, table)?.is_some() {
        return Err(stack.throw_text(READ_ONLY));
    }
    Ok(table)
}
