//! Reads and changes tables, without calling their metamethods.

use std::ffi::c_int;
use std::marker::PhantomData;

use mlua_sys as ffi;

use super::stack::Stack;
use super::value::{Slot, Table, Value};
use crate::error::{Error, Result};

/// The values in Lua's registry, which scripts cannot reach.
#[derive(Clone, Copy)]
pub enum Stored {
    /// The compiled scripts, by their digests.
    Scripts = 1,
    /// The table behind the read-only `_G`.
    Globals,
    /// The table behind each read-only view.
    Views,
    /// The value of `Error::Thrown`.
    Thrown,
}

impl<'a> Stack<'a> {
    pub fn new_table(&mut self) -> Result<Table<'a>> {
        self.reserve(1)?;
        // SAFETY: There is room.
        unsafe { ffi::lua_createtable(self.state, 0, 0) };
        Ok(Table(Slot { index: self.top(), scope: PhantomData }))
    }

    /// Lua's `#`. In a table with holes it can far exceed the number of values.
    pub fn length(&self, table: Table) -> i64 {
        // SAFETY: The slot holds a table.
        unsafe { ffi::lua_objlen(self.state, table.0.index) as i64 }
    }

    /// Puts the value on top of the stack.
    pub fn get(&mut self, table: Table, key: Value) -> Result<Value<'a>> {
        self.reserve(1)?;
        // SAFETY: There is room, and the slot holds a table.
        unsafe {
            self.push(key);
            ffi::lua_rawget(self.state, table.0.index);
            Ok(self.value_at(self.top()))
        }
    }

    pub fn item(&mut self, table: Table, index: i64) -> Result<Value<'a>> {
        self.get(table, Value::Number(index as f64))
    }

    pub fn field(&mut self, table: Table, name: impl AsRef<[u8]>) -> Result<Value<'a>> {
        self.string(name.as_ref())?;
        // SAFETY: The slot holds a table. The value replaces the name, of which nothing is kept.
        unsafe {
            ffi::lua_rawget(self.state, table.0.index);
            Ok(self.value_at(self.top()))
        }
    }

    pub fn set(&mut self, table: Table, key: Value, value: Value) -> Result<()> {
        match key {
            Value::Nil => return Err(self.throw_text("table index is nil")),
            Value::Number(number) if number.is_nan() => {
                return Err(self.throw_text("table index is NaN"));
            }
            _ => self.reserve(2)?,
        }
        // SAFETY: There is room, the slot holds a table, and the key is valid.
        unsafe {
            self.push(key);
            self.push(value);
            ffi::lua_rawset(self.state, table.0.index);
        }
        Ok(())
    }

    pub fn set_item(&mut self, table: Table, index: i64, value: Value) -> Result<()> {
        self.set(table, Value::Number(index as f64), value)
    }

    pub fn set_field(&mut self, table: Table, name: impl AsRef<[u8]>, value: Value) -> Result<()> {
        self.scope(|stack| {
            let name = stack.string(name.as_ref())?;
            stack.set(table, name, value)
        })
    }

    /// Visits each key and value. `visit` must not change `table`, or Lua could raise an error.
    pub fn for_each(
        &mut self,
        table: Table,
        mut visit: impl FnMut(&mut Stack, Value, Value) -> Result<()>,
    ) -> Result<()> {
        self.scope(|stack| {
            stack.results(&[Value::Nil])?;
            let key_index = stack.top();
            loop {
                stack.reserve(1)?;
                // SAFETY: The previous key is on top, and there is room for a value. Both stay during the visit.
                let (key, value) = unsafe {
                    if ffi::lua_next(stack.state, table.0.index) == 0 {
                        return Ok(());
                    }
                    (stack.value_at(key_index), stack.value_at(key_index + 1))
                };
                visit(stack, key, value)?;
                // SAFETY: `visit` takes any lifetime, so it has kept no value.
                unsafe { ffi::lua_settop(stack.state, key_index) };
            }
        })
    }

    /// Visits the values at 1 to `length`.
    pub fn for_each_item(
        &mut self,
        table: Table,
        length: i64,
        mut visit: impl FnMut(&mut Stack, Value) -> Result<()>,
    ) -> Result<()> {
        for index in 1..=length {
            self.scope(|stack| {
                let item = stack.item(table, index)?;
                visit(stack, item)
            })?;
        }
        Ok(())
    }

    /// The table that Lua code uses as `_G`.
    pub fn environment(&mut self) -> Result<Table<'a>> {
        self.reserve(1)?;
        // SAFETY: There is room.
        unsafe { ffi::lua_pushvalue(self.state, ffi::LUA_GLOBALSINDEX) };
        Ok(Table(Slot { index: self.top(), scope: PhantomData }))
    }

    pub fn store(&mut self, key: Stored, value: Value) -> Result<()> {
        self.reserve(1)?;
        // SAFETY: There is room, and the registry is a table.
        unsafe {
            self.push(value);
            ffi::lua_rawseti_(self.state, ffi::LUA_REGISTRYINDEX, key as c_int);
        }
        Ok(())
    }

    pub fn stored_table(&mut self, key: Stored) -> Result<Table<'a>> {
        self.reserve(1)?;
        // SAFETY: There is room, and the registry is a table.
        let value = unsafe {
            ffi::lua_rawgeti_(self.state, ffi::LUA_REGISTRYINDEX, key as c_int);
            self.value_at(self.top())
        };
        let Value::Table(table) = value else {
            unreachable!("the tables are stored when the interpreter is made")
        };
        Ok(table)
    }

    /// Makes the error that raises `value` in Lua.
    pub fn throw(&mut self, value: Value) -> Error {
        self.store(Stored::Thrown, value).err().unwrap_or(Error::Thrown)
    }

    /// Makes the error that raises `text` without a position.
    pub fn throw_text(&mut self, text: &str) -> Error {
        self.string(text.as_bytes()).map_or_else(|error| error, |text| self.throw(text))
    }
}
