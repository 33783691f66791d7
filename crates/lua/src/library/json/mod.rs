//! `cjson`.

mod decoder;
mod encoder;
mod lexer;
mod settings;

use crate::vm::Native;

pub const FUNCTIONS: &[(&str, Native)] = &[
    ("encode", encoder::encode),
    ("decode", decoder::decode),
    ("encode_sparse_array", settings::encode_sparse_array),
    ("encode_max_depth", settings::encode_max_depth),
    ("decode_max_depth", settings::decode_max_depth),
    ("encode_number_precision", settings::encode_number_precision),
    ("encode_keep_buffer", settings::encode_keep_buffer),
    ("encode_invalid_numbers", settings::encode_invalid_numbers),
    ("decode_invalid_numbers", settings::decode_invalid_numbers),
];
