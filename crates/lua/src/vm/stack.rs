//! Reads and makes values on Lua's stack.

use std::cell::RefMut;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::{ptr, slice};

use mlua_sys as ffi;

use super::context::Context;
use super::value::{Slot, Table, Value};
use crate::budget::Budget;
use crate::error::{Error, Result};
use crate::invocation::Failure;
use crate::run_state::RunState;

/// The work of one operation on the stack, in the budget's steps.
const OPERATION_STEPS: usize = 32;

/// The stack of one call from Lua to Rust, or of one `Vm::enter`.
///
/// A value that it returns stays in its slot during `'a`, since only the end of a [`scope`](Self::scope) removes
/// values. Slots are few, so a loop needs a scope for each round.
pub struct Stack<'a> {
    pub(super) state: *mut ffi::lua_State,
    pub(super) context: &'a Context,
    argument_count: usize,
}

impl<'a> Stack<'a> {
    /// Lua's `LUAI_MAXCSTACK`.
    pub const SLOTS: usize = 8000;

    /// # Safety
    ///
    /// `state` must be the running thread of a `Vm`, and nothing else may use its current frame during `'a`. No value
    /// of another frame may be given to the result.
    pub(super) unsafe fn new(state: *mut ffi::lua_State) -> Self {
        // SAFETY: The caller guarantees it.
        unsafe {
            Self {
                state,
                context: Context::of(state),
                argument_count: ffi::lua_gettop(state) as usize,
            }
        }
    }

    pub fn budget(&self) -> &'a Budget {
        &self.context.budget
    }

    pub fn run_state(&self) -> RefMut<'a, RunState> {
        self.context.run.borrow_mut()
    }

    pub fn argument_count(&self) -> usize {
        self.argument_count
    }

    /// The first argument has position 1. A missing one is nil.
    pub fn argument(&self, position: usize) -> Value<'a> {
        if !(1..=self.argument_count).contains(&position) {
            return Value::Nil;
        }
        // SAFETY: Arguments stay in their slots.
        unsafe { self.value_at(position as c_int) }
    }

    /// Does `work`, and then frees the slots that it has filled.
    pub fn scope<T>(&mut self, work: impl FnOnce(&mut Stack) -> T) -> T {
        let top = self.top();
        let outcome = work(&mut Stack { ..*self });
        // SAFETY: `work` takes any lifetime, so no value above `top` outlives it, and `self` made none meanwhile.
        unsafe { ffi::lua_settop(self.state, top) };
        outcome
    }

    /// Puts `values` on top of the stack and counts them, which is how a `Native` returns them.
    pub fn results(&mut self, values: &[Value]) -> Result<usize> {
        self.reserve(values.len())?;
        for &value in values {
            // SAFETY: There is room.
            unsafe { self.push(value) };
        }
        Ok(values.len())
    }

    /// Makes a string, on top of the stack.
    pub fn string(&mut self, bytes: &[u8]) -> Result<Value<'a>> {
        self.budget().check_size(bytes.len())?;
        self.budget().spend(bytes.len())?;
        self.reserve(1)?;
        // SAFETY: There is room, and Lua copies the bytes.
        unsafe {
            ffi::lua_pushlstring(self.state, bytes.as_ptr().cast(), bytes.len());
            Ok(self.value_at(self.top()))
        }
    }

    /// Gives a string's bytes, or a number's text.
    pub fn coerce_to_bytes(&mut self, value: Value<'a>) -> Result<Option<&'a [u8]>> {
        if !matches!(value, Value::Number(_)) {
            return Ok(value.as_bytes());
        }
        self.reserve(1)?;
        // SAFETY: There is room. Only the new slot is turned into a string.
        unsafe {
            self.push(value);
            ffi::lua_tolstring(self.state, -1, ptr::null_mut());
            Ok(self.value_at(self.top()).as_bytes())
        }
    }

    /// Gives a number, or the number that a string spells.
    pub fn coerce_to_number(&self, value: Value) -> Option<f64> {
        match value {
            Value::Number(number) => Some(number),
            // SAFETY: The slot is filled, and neither call changes it.
            Value::String(_, slot) => unsafe {
                (ffi::lua_isnumber(self.state, slot.index) != 0)
                    .then(|| ffi::lua_tonumber(self.state, slot.index))
            },
            _ => None,
        }
    }

    pub fn collect_garbage(&mut self) {
        // SAFETY: All values that Rust holds are on the stack.
        unsafe { ffi::lua_gc(self.state, ffi::LUA_GCCOLLECT, 0) };
    }

    /// Fails if the live values exceed the limit.
    pub(super) fn check_memory(&mut self) -> Result<()> {
        if !self.budget().is_over_limit() {
            return Ok(());
        }
        self.collect_garbage();
        if self.budget().is_over_limit() {
            return Err(self.budget().fail(Failure::OutOfMemory));
        }
        self.budget().check_clock()
    }

    /// Makes room for more values. Every operation starts with this, so it also enforces the limits.
    pub(super) fn reserve(&mut self, slots: usize) -> Result<()> {
        self.budget().spend(OPERATION_STEPS)?;
        self.check_memory()?;
        // SAFETY: This takes any size.
        if unsafe { ffi::lua_checkstack(self.state, slots.try_into().unwrap_or(c_int::MAX)) } == 0 {
            return Err(Error::message("stack overflow"));
        }
        Ok(())
    }

    pub(super) fn top(&self) -> c_int {
        // SAFETY: The state is valid.
        unsafe { ffi::lua_gettop(self.state) }
    }

    /// # Safety
    ///
    /// A slot must have been reserved.
    pub(super) unsafe fn push(&mut self, value: Value) {
        // SAFETY: There is room, and a value's slot is filled for as long as the value exists.
        unsafe {
            match value {
                Value::Nil => ffi::lua_pushnil(self.state),
                Value::Null => ffi::lua_pushlightuserdata(self.state, ptr::null_mut()),
                Value::Boolean(boolean) => ffi::lua_pushboolean(self.state, boolean.into()),
                Value::Number(number) => ffi::lua_pushnumber(self.state, number),
                Value::String(_, slot)
                | Value::Table(Table(slot))
                | Value::Function(slot)
                | Value::Thread(slot) => {
                    ffi::lua_pushvalue(self.state, slot.index);
                }
            }
        }
    }

    /// # Safety
    ///
    /// `index` must be positive, and its slot must keep its value for as long as the result is used.
    pub(super) unsafe fn value_at(&self, index: c_int) -> Value<'a> {
        let slot = Slot { index, scope: PhantomData };
        // SAFETY: The slot keeps a string alive, and Lua neither moves nor changes strings.
        unsafe {
            match ffi::lua_type(self.state, index) {
                ffi::LUA_TLIGHTUSERDATA => Value::Null,
                ffi::LUA_TBOOLEAN => Value::Boolean(ffi::lua_toboolean(self.state, index) != 0),
                ffi::LUA_TNUMBER => Value::Number(ffi::lua_tonumber(self.state, index)),
                ffi::LUA_TSTRING => {
                    let mut length = 0;
                    let start = ffi::lua_tolstring(self.state, index, &mut length);
                    Value::String(slice::from_raw_parts(start.cast(), length), slot)
                }
                ffi::LUA_TTABLE => Value::Table(Table(slot)),
                ffi::LUA_TFUNCTION => Value::Function(slot),
                ffi::LUA_TTHREAD => Value::Thread(slot),
                _ => Value::Nil,
            }
        }
    }
}
