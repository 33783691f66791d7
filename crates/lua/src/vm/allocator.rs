//! Allocates Lua's memory, and charges it to the run.

use std::alloc::{self, Layout};
use std::ffi::c_void;
use std::ptr;

use super::context::Context;
use crate::invocation::Failure;

/// Enough for a `double` and a pointer.
const ALIGNMENT: usize = 8;

/// More than the 8,000 values by which a stack can grow in one step without doubling.
const SMALL_BYTES: usize = 256 << 10;

/// # Safety
///
/// `context` must point to a `Context`. `block` must be null, or a block of `old_bytes` from this function.
pub unsafe extern "C" fn allocate(
    context: *mut c_void,
    block: *mut c_void,
    old_bytes: usize,
    new_bytes: usize,
) -> *mut c_void {
    // SAFETY: The caller guarantees it.
    let context = unsafe { &*context.cast::<Context>() };
    if new_bytes > old_bytes && !context.budget.has_room_for(new_bytes - old_bytes) {
        context.budget.fail(Failure::OutOfMemory);
        // Lua allocates short messages and grows the stack of a suspended coroutine where it could not recover from a
        // refusal, and would end the process. Such requests are granted, and the hook then ends the script.
        let may_refuse = context.is_in_lua.get() && new_bytes > 2 * old_bytes + SMALL_BYTES;
        if may_refuse {
            return ptr::null_mut();
        }
    }
    context.budget.record_resize(old_bytes, new_bytes);
    // SAFETY: The caller guarantees it.
    unsafe { resize(block.cast(), old_bytes, new_bytes).cast() }
}

/// # Safety
///
/// `block` must be null, or a block of `old_bytes` from this function.
unsafe fn resize(block: *mut u8, old_bytes: usize, new_bytes: usize) -> *mut u8 {
    let layout =
        |bytes| Layout::from_size_align(bytes, ALIGNMENT).expect("the budget bounds the size");
    if new_bytes == 0 {
        if !block.is_null() {
            // SAFETY: The block was allocated with this layout.
            unsafe { alloc::dealloc(block, layout(old_bytes)) };
        }
        return ptr::null_mut();
    }
    let new_layout = layout(new_bytes);
    // SAFETY: The new size is valid and not zero, and an old block was allocated with the old layout.
    let resized = unsafe {
        if block.is_null() {
            alloc::alloc(new_layout)
        } else {
            alloc::realloc(block, layout(old_bytes), new_bytes)
        }
    };
    if resized.is_null() {
        alloc::handle_alloc_error(new_layout);
    }
    resized
}
