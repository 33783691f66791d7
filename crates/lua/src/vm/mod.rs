//! A safe interface to Lua's C API. All of the crate's `unsafe` code is here.
//!
//! Lua raises errors with `longjmp`, which must never skip a Rust frame that has something to drop. So no call that
//! Rust makes can raise one:
//!
//! - Lua code, including metamethods, is called only through `lua_pcall`. There is no userdata, so no finalizer.
//! - The allocator refuses nothing while Rust has control. It marks the run as failed, and the next check sees that.
//! - Room on the stack and the keys of tables are checked beforehand.
//!
//! A function that is written in Rust returns its error, which is raised after all of its frames have ended.

mod allocator;
mod calls;
mod compiler;
mod context;
mod interpreter;
mod primitives;
mod stack;
mod tables;
mod value;

pub use calls::Native;
pub use interpreter::Vm;
pub use primitives::Primitive;
pub use stack::Stack;
pub use tables::Stored;
pub use value::{Table, Value};
