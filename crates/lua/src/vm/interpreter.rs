//! Owns an interpreter, and interrupts the Lua code that it runs.

use std::ffi::c_int;
use std::rc::Rc;
use std::time::Duration;

use mlua_sys as ffi;

use super::allocator::allocate;
use super::context::Context;
use super::stack::Stack;
use crate::error::{Error, Result};
use crate::invocation::Failure;

/// Few, since one instruction can copy or compare a string of many megabytes.
const INSTRUCTIONS_BETWEEN_CHECKS: c_int = 32;

/// A smaller heap is not worth a collection between runs.
const SMALL_HEAP_BYTES: usize = 4 << 20;

pub struct Vm {
    state: *mut ffi::lua_State,
    /// Lua holds a pointer to it, which a move of a `Box` would invalidate.
    context: Rc<Context>,
    /// The size of the heap after the last collection between runs.
    live_bytes: usize,
}

impl Vm {
    /// Makes an interpreter with Lua's base, `coroutine`, `table`, `string` and `math` libraries.
    pub fn new() -> Self {
        let context = Rc::new(Context::new());
        // SAFETY: The context outlives the state. No allocation is refused, so nothing here raises an error.
        let state = unsafe {
            let state = ffi::lua_newstate(allocate, Rc::as_ptr(&context).cast_mut().cast());
            for open in
                [ffi::luaopen_base, ffi::luaopen_table, ffi::luaopen_string, ffi::luaopen_math]
            {
                ffi::lua_pushcfunction(state, open);
                ffi::lua_call(state, 0, 0);
            }
            // This makes each collection run to its end. Incremental steps fall behind a script that makes large strings.
            ffi::lua_gc(state, ffi::LUA_GCSETSTEPMUL, 0);
            // Coroutines inherit the hook. Calls are hooked too, since a loop of them in C runs no instructions.
            ffi::lua_sethook(
                state,
                Some(hook),
                ffi::LUA_MASKCALL | ffi::LUA_MASKCOUNT,
                INSTRUCTIONS_BETWEEN_CHECKS,
            );
            state
        };
        Self { state, context, live_bytes: 0 }
    }

    /// Does `work` as one run with these limits. It may fail only with `Error::Fatal`.
    pub fn enter<T>(
        &mut self,
        time: Duration,
        memory_bytes: usize,
        work: impl FnOnce(&mut Stack) -> Result<T>,
    ) -> std::result::Result<T, Failure> {
        self.context.budget.start(time, memory_bytes);
        self.context.run.take();
        // SAFETY: The state is ours, and no other `Stack` exists, since `self` is borrowed.
        let mut stack = unsafe { Stack::new(self.state) };
        stack.scope(work).map_err(|error| match error {
            Error::Fatal(failure) => failure,
            other => unreachable!("no script is running that could get {other:?}"),
        })
    }

    /// Does `work`, which runs no script and cannot fail.
    pub fn enter_unlimited(&mut self, work: impl FnOnce(&mut Stack) -> Result<()>) {
        self.enter(Duration::MAX, usize::MAX, work).expect("there is no limit to exceed");
    }

    /// A run's memory is counted from the heap that it finds, so garbage that piled up would raise the limit.
    pub fn collect_if_heap_has_doubled(&mut self) {
        if self.context.budget.heap_bytes() > SMALL_HEAP_BYTES.max(2 * self.live_bytes) {
            self.enter_unlimited(|stack| {
                stack.collect_garbage();
                Ok(())
            });
            self.live_bytes = self.context.budget.heap_bytes();
        }
    }
}

impl Drop for Vm {
    fn drop(&mut self) {
        // SAFETY: The state is ours, and is not used again.
        unsafe { ffi::lua_close(self.state) };
    }
}

/// Raises an error if the run is over. It does so again at each later call and every few instructions, so a script
/// that catches the error can call nothing, and soon loses the function that caught it.
unsafe extern "C-unwind" fn hook(state: *mut ffi::lua_State, _: *mut ffi::lua_Debug) {
    // SAFETY: Lua calls a hook with a running thread that has free slots. Nothing is left to drop at `lua_error`.
    unsafe {
        let context = Context::of(state);
        let was_in_lua = context.is_in_lua.replace(false);
        let is_over =
            context.budget.check_clock().is_err() || Stack::new(state).check_memory().is_err();
        context.is_in_lua.set(was_in_lua);
        if is_over {
            ffi::lua_pushnil(state);
            ffi::lua_error(state);
        }
    }
}
