//! The settings that a script can change. Each run starts with the defaults, so that it sees nothing of other runs.

use crate::invocation::Protocol;

/// How deep tables may be nested in a reply, in JSON or in MessagePack. This bounds the recursion that converts them.
pub const MAX_DEPTH: usize = 1000;

#[derive(Default)]
pub struct RunState {
    /// The protocol of `redis.call`.
    pub protocol: Protocol,
    pub json: JsonSettings,
    /// The state of `math.random`, once that has been used.
    pub random: Option<u64>,
    /// Where the uncaught error was raised, such as `@user_script:3`.
    pub error_position: Option<String>,
}

#[derive(Clone, Copy)]
pub struct JsonSettings {
    pub encodes_sparse_arrays_as_objects: bool,
    /// An array is too sparse if its length exceeds both `sparse_safe_length` and this many times its values.
    pub sparse_ratio: usize,
    pub sparse_safe_length: usize,
    pub encode_max_depth: usize,
    pub decode_max_depth: usize,
    pub number_precision: usize,
    pub non_finite_encoding: NonFiniteEncoding,
    pub decodes_invalid_numbers: bool,
    /// Scripts can set and read this, but it has no effect.
    pub keeps_buffer: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum NonFiniteEncoding {
    Refused,
    Text,
    Null,
}

impl Default for JsonSettings {
    fn default() -> Self {
        Self {
            encodes_sparse_arrays_as_objects: false,
            sparse_ratio: 2,
            sparse_safe_length: 10,
            encode_max_depth: MAX_DEPTH,
            decode_max_depth: MAX_DEPTH,
            number_precision: 14,
            non_finite_encoding: NonFiniteEncoding::Refused,
            decodes_invalid_numbers: true,
            keeps_buffer: true,
        }
    }
}
