//! Functions that call Lua code directly. They hold nothing to drop, so Lua's errors may pass through them.

use std::ffi::c_int;

use mlua_sys as ffi;

use super::stack::Stack;
use super::value::Value;
use crate::error::Result;

#[derive(Clone, Copy)]
pub enum Primitive {
    /// `a < b`, with metamethods.
    LessThan,
    /// `table[key]`, with metamethods.
    Index,
    /// `pcall`. Lua's own pushes its status without checking for room, which aborts a debug build.
    ProtectedCall,
}

impl<'a> Stack<'a> {
    pub fn primitive(&mut self, primitive: Primitive) -> Result<Value<'a>> {
        let function = match primitive {
            Primitive::LessThan => less_than,
            Primitive::Index => index,
            Primitive::ProtectedCall => protected_call,
        };
        self.reserve(1)?;
        // SAFETY: There is room.
        unsafe {
            ffi::lua_pushcfunction(self.state, function);
            Ok(self.value_at(self.top()))
        }
    }
}

unsafe extern "C-unwind" fn less_than(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: A new frame has room, and `lua_lessthan` accepts missing arguments.
    unsafe { ffi::lua_pushboolean(state, ffi::lua_lessthan(state, 1, 2)) };
    1
}

unsafe extern "C-unwind" fn index(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: Both slots are filled.
    unsafe {
        ffi::lua_settop(state, 2);
        ffi::lua_gettable(state, 1);
    }
    1
}

unsafe extern "C-unwind" fn protected_call(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: A new frame has room, and so has one that holds only the status and an error. A missing function is nil.
    unsafe {
        let argument_count = (ffi::lua_gettop(state) - 1).max(0);
        ffi::lua_settop(state, 1 + argument_count);
        ffi::lua_pushboolean(state, 1);
        ffi::lua_insert(state, 1);
        if ffi::lua_pcall(state, argument_count, ffi::LUA_MULTRET, 0) != ffi::LUA_OK {
            ffi::lua_pushboolean(state, 0);
            ffi::lua_replace(state, 1);
        }
        ffi::lua_gettop(state)
    }
}
