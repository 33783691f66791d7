//! Compiles source code within the run's limits.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use mlua_sys as ffi;

use super::calls::Outcome;
use super::stack::Stack;
use crate::budget::Budget;
use crate::error::Result;

/// Some code takes quadratic time to compile, so the compiler gets it in pieces, with a check before each.
const PIECE_BYTES: usize = 256;

/// Lua takes code that starts with this for bytecode, and trusts it.
const BYTECODE_MARK: u8 = 0x1b;

struct Reader<'a> {
    rest: &'a [u8],
    budget: &'a Budget,
}

impl<'a> Stack<'a> {
    /// Gives a function, or the message of a syntax error.
    pub fn compile(&mut self, code: &[u8], name: &CStr) -> Result<Outcome<'a>> {
        if code.first() == Some(&BYTECODE_MARK) {
            return Ok(Err(self.string(b"bytecode is not accepted")?));
        }
        self.reserve(1)?;
        let mut reader = Reader { rest: code, budget: self.budget() };
        self.context.is_in_lua.set(true);
        // SAFETY: There is room for the one result. The call is protected, and the reader outlives it.
        let (status, value) = unsafe {
            let status = ffi::lua_load(self.state, read, (&raw mut reader).cast(), name.as_ptr());
            (status, self.value_at(self.top()))
        };
        self.context.is_in_lua.set(false);
        self.budget().check_failure()?;
        Ok(if status == ffi::LUA_OK { Ok(value) } else { Err(value) })
    }
}

/// It must not start a collection, since Lua 5.1 does not yet keep the chunk's name alive (CVE-2025-49844).
unsafe extern "C-unwind" fn read(
    _: *mut ffi::lua_State,
    reader: *mut c_void,
    length: *mut usize,
) -> *const c_char {
    // SAFETY: Lua passes on the reader from `compile`, and a place for the length.
    let (reader, length) = unsafe { (&mut *reader.cast::<Reader>(), &mut *length) };
    if reader.budget.check_clock().is_err() {
        return ptr::null();
    }
    let (piece, rest) = reader.rest.split_at(reader.rest.len().min(PIECE_BYTES));
    reader.rest = rest;
    *length = piece.len();
    piece.as_ptr().cast()
}
