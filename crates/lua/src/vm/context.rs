//! The Rust state that belongs to an interpreter.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ptr::{self, NonNull};

use mlua_sys as ffi;

use crate::budget::Budget;
use crate::invocation::Host;
use crate::run_state::RunState;

pub struct Context {
    pub budget: Budget,
    pub run: RefCell<RunState>,
    /// Whether Lua has control, so that it may raise an error.
    pub is_in_lua: Cell<bool>,
    /// Set only while `Stack::call_script` borrows the host.
    pub host: Cell<Option<NonNull<dyn Host>>>,
    /// A panic waits here until no C frame is in its way.
    pub panic: Cell<Option<Box<dyn Any + Send>>>,
}

impl Context {
    pub fn new() -> Self {
        Self {
            budget: Budget::unlimited(),
            run: RefCell::default(),
            is_in_lua: Cell::new(false),
            host: Cell::new(None),
            panic: Cell::new(None),
        }
    }

    /// # Safety
    ///
    /// `state` must be a thread of a `Vm` that outlives `'a`.
    pub unsafe fn of<'a>(state: *mut ffi::lua_State) -> &'a Self {
        let mut context = ptr::null_mut();
        // SAFETY: A `Vm` gives its context to the allocator, and drops it after the interpreter.
        unsafe {
            ffi::lua_getallocf(state, &mut context);
            &*context.cast()
        }
    }
}
