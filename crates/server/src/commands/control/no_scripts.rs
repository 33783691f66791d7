//! What an SGX enclave has in place of `scripts.rs`. Lua is written in C, and needs a C library.

use bytes::Bytes;

pub(crate) use self::{
    refuse as eval, refuse as eval_ro, refuse as evalsha, refuse as evalsha_ro, refuse as exists,
    refuse as flush, refuse as kill, refuse as load,
};
use crate::abort::{Abort, Outcome};
use crate::commands::session::Session;

pub(crate) fn refuse(_: &mut Session, _: &[Bytes]) -> Outcome {
    Err(Abort::mistake(
        "ERR this server runs in an SGX enclave, which has no Lua; use MULTI and WATCH",
    ))
}
