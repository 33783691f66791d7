//! The globals and libraries that a script sees.

mod arguments;
mod base;
mod bit;
mod json;
mod message_pack;
mod random;
mod redis;
mod strings;
mod structs;
mod tables;
mod views;

use crate::error::Result;
use crate::vm::{Native, Primitive, Stack, Stored, Table, Value};

/// Adds to Lua's own libraries, replaces their functions that could escape the limits, and makes all read-only.
pub fn install(stack: &mut Stack) -> Result<()> {
    let globals = stack.environment()?;
    let protected_call = stack.primitive(Primitive::ProtectedCall)?;
    stack.set_field(globals, "pcall", protected_call)?;
    add_functions(stack, globals, base::FUNCTIONS)?;
    add_library(stack, globals, "bit", bit::FUNCTIONS)?;
    add_library(stack, globals, "cjson", json::FUNCTIONS)?;
    add_library(stack, globals, "cmsgpack", message_pack::FUNCTIONS)?;
    add_library(stack, globals, "math", random::FUNCTIONS)?;
    add_library(stack, globals, "os", base::OS_FUNCTIONS)?;
    add_library(stack, globals, "redis", redis::FUNCTIONS)?;
    add_library(stack, globals, "string", strings::FUNCTIONS)?;
    add_library(stack, globals, "struct", structs::FUNCTIONS)?;
    add_library(stack, globals, "table", tables::FUNCTIONS)?;

    let contents = stack.new_table()?;
    stack.store(Stored::Globals, Value::Table(contents))?;
    let views = stack.new_table()?;
    stack.store(Stored::Views, Value::Table(views))?;
    let refuse_write = stack.function(views::refuse_write, Value::Nil)?;
    let refuse_unknown_global = stack.function(views::refuse_unknown_global, Value::Nil)?;
    let sandbox = stack
        .compile(include_bytes!("sandbox.lua"), c"@sandbox")?
        .map_err(|error| stack.throw(error))?;
    stack.call(
        sandbox,
        &[
            Value::Table(contents),
            Value::Table(views),
            refuse_write,
            refuse_unknown_global,
            Value::Null,
        ],
    )?;
    Ok(())
}

fn add_library(
    stack: &mut Stack,
    globals: Table,
    name: &str,
    functions: &[(&str, Native)],
) -> Result<()> {
    let library = match stack.field(globals, name)? {
        Value::Table(library) => library,
        _ => stack.new_table()?,
    };
    stack.set_field(globals, name, Value::Table(library))?;
    add_functions(stack, library, functions)
}

/// Each function captures the one that it replaces.
fn add_functions(stack: &mut Stack, library: Table, functions: &[(&str, Native)]) -> Result<()> {
    for &(name, native) in functions {
        let original = stack.field(library, name)?;
        let function = stack.function(native, original)?;
        stack.set_field(library, name, function)?;
    }
    Ok(())
}
