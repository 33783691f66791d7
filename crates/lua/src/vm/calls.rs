//! Calls from Rust to Lua, and from Lua to Rust.

use std::ffi::{CStr, c_int, c_void};
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::{self, NonNull};

use bytes::Bytes;
use mlua_sys as ffi;

use super::stack::Stack;
use super::tables::Stored;
use super::value::Value;
use crate::error::{Error, Result};
use crate::invocation::{Failure, Host, Stopped};

/// A Lua function that is written in Rust. It returns how many values on top of the stack are its results.
pub type Native = fn(&mut Stack) -> Result<usize>;

/// The first result of some Lua code, or the error that it raised.
pub type Outcome<'a> = std::result::Result<Value<'a>, Value<'a>>;

impl<'a> Stack<'a> {
    /// Makes a function, which can get `captured` back from [`captured`](Self::captured).
    pub fn function(&mut self, native: Native, captured: Value) -> Result<Value<'a>> {
        self.reserve(2)?;
        // SAFETY: There is room, and these are the upvalues that `call_native` expects.
        unsafe {
            ffi::lua_pushlightuserdata(self.state, native as *mut c_void);
            self.push(captured);
            ffi::lua_pushcclosure(self.state, call_native, 2);
            Ok(self.value_at(self.top()))
        }
    }

    /// Only a `Native` may call this.
    pub fn captured(&mut self) -> Result<Value<'a>> {
        self.reserve(1)?;
        // SAFETY: There is room, and the running function has two upvalues.
        unsafe {
            ffi::lua_pushvalue(self.state, ffi::lua_upvalueindex(2));
            Ok(self.value_at(self.top()))
        }
    }

    /// Gives the function's first result, and passes its error on.
    pub fn call(&mut self, function: Value, arguments: &[Value]) -> Result<Value<'a>> {
        self.protected_call(function, arguments, 0)?.map_err(|error| self.throw(error))
    }

    /// Calls a function whose commands go to `host`, and notes the position of its error in the run's state.
    pub fn call_script(&mut self, function: Value, host: &mut dyn Host) -> Result<Outcome<'a>> {
        self.function(note_error_position, Value::Nil)?;
        let handler_index = self.top();
        // SAFETY: Only the lifetime changes, and the pointer is removed before the borrow ends.
        let host = unsafe {
            mem::transmute::<NonNull<dyn Host + '_>, NonNull<dyn Host>>(NonNull::from(host))
        };
        self.context.host.set(Some(host));
        let outcome = self.protected_call(function, &[], handler_index);
        self.context.host.set(None);
        if let Some(payload) = self.context.panic.take() {
            panic::resume_unwind(payload);
        }
        outcome
    }

    pub fn call_host(&mut self, request: Vec<Bytes>) -> Result<Vec<u8>> {
        self.budget().check_failure()?;
        let protocol = self.run_state().protocol;
        let mut host = self.context.host.get().expect("only scripts call the host");
        // SAFETY: `call_script` has the host borrowed, and the host cannot enter the borrowed interpreter again.
        let reply = unsafe { host.as_mut() }.call(request, protocol);
        reply.map_err(|Stopped| self.budget().fail(Failure::Stopped))
    }

    /// `handler_index` is the slot of the error handler, or 0.
    fn protected_call(
        &mut self,
        function: Value,
        arguments: &[Value],
        handler_index: c_int,
    ) -> Result<Outcome<'a>> {
        self.results(&[function])?;
        self.results(arguments)?;
        self.reserve(1)?;
        self.context.is_in_lua.set(true);
        // SAFETY: The call replaces the copies of the function and its arguments with one value.
        let (status, value) = unsafe {
            let status = ffi::lua_pcall(self.state, arguments.len() as c_int, 1, handler_index);
            (status, self.value_at(self.top()))
        };
        self.context.is_in_lua.set(false);
        self.budget().check_failure()?;
        Ok(if status == ffi::LUA_OK { Ok(value) } else { Err(value) })
    }
}

/// The error handler of a script. It leaves the error as it is.
fn note_error_position(stack: &mut Stack) -> Result<usize> {
    // SAFETY: A record of zeros is valid. `lua_getinfo` gets one that `lua_getstack` has filled, and sets its source.
    unsafe {
        let mut frame: ffi::lua_Debug = mem::zeroed();
        let mut level = 1;
        while ffi::lua_getstack(stack.state, level, &mut frame) != 0 {
            ffi::lua_getinfo(stack.state, c"Sl".as_ptr(), &mut frame);
            if frame.currentline > 0 {
                let source = CStr::from_ptr(frame.source).to_string_lossy();
                stack.run_state().error_position = Some(format!("{source}:{}", frame.currentline));
                break;
            }
            level += 1;
        }
    }
    Ok(1)
}

/// What is left to do when a `Native` has ended. It has nothing to drop.
#[derive(Clone, Copy)]
enum Exit {
    Return(c_int),
    /// The error is on top of the stack.
    Raise,
    /// The problem is on top of the stack.
    RaiseForArgument(c_int),
}

unsafe extern "C-unwind" fn call_native(state: *mut ffi::lua_State) -> c_int {
    // SAFETY: Lua calls this only as a closure from `Stack::function`. Nothing is left to drop when it raises an error.
    unsafe {
        match run_native(state) {
            Exit::Return(count) => count,
            Exit::Raise => ffi::lua_error(state),
            Exit::RaiseForArgument(position) => {
                ffi::luaL_argerror(state, position, ffi::lua_tolstring(state, -1, ptr::null_mut()))
            }
        }
    }
}

/// # Safety
///
/// The running function of `state` must be a closure from `Stack::function`.
unsafe fn run_native(state: *mut ffi::lua_State) -> Exit {
    // SAFETY: The frame is new, and the first upvalue is a `Native`.
    let (mut stack, native) = unsafe {
        let pointer = ffi::lua_touserdata(state, ffi::lua_upvalueindex(1));
        (Stack::new(state), mem::transmute::<*mut c_void, Native>(pointer))
    };
    let context = stack.context;
    context.is_in_lua.set(false);
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let count = native(&mut stack)?;
        assert!(count <= stack.top() as usize, "the results are on the stack");
        Ok(count)
    }));
    let outcome = outcome.unwrap_or_else(|payload| {
        context.panic.set(Some(payload));
        Err(context.budget.fail(Failure::Stopped))
    });
    let exit = match outcome {
        Ok(count) => Exit::Return(count as c_int),
        // SAFETY: The function has ended.
        Err(error) => unsafe { push_error(state, error) },
    };
    context.is_in_lua.set(true);
    exit
}

/// # Safety
///
/// No value of the running function's frame may be in use.
unsafe fn push_error(state: *mut ffi::lua_State, error: Error) -> Exit {
    // SAFETY: An empty frame has room for 20 values.
    unsafe {
        ffi::lua_settop(state, 0);
        match error {
            Error::Message(text) => {
                ffi::luaL_where(state, 1);
                ffi::lua_pushlstring(state, text.as_ptr().cast(), text.len());
                ffi::lua_concat(state, 2);
            }
            Error::Argument { position, problem } => {
                ffi::lua_pushlstring(state, problem.as_ptr().cast(), problem.len());
                return Exit::RaiseForArgument(position as c_int);
            }
            Error::Thrown => {
                ffi::lua_rawgeti_(state, ffi::LUA_REGISTRYINDEX, Stored::Thrown as c_int)
            }
            Error::Fatal(_) => ffi::lua_pushnil(state),
        }
    }
    Exit::Raise
}
