//! Words a fault in the input as the command's failure.

use std::io;

use crate::failure::Failure;
use crate::format::reader::Fault;

pub fn in_input(input_name: &str, Fault { place, cause }: Fault) -> Failure {
    let failure = match cause.kind() {
        io::ErrorKind::InvalidData => Failure::bad_input(cause.to_string()),
        _ => sealstone::Error::io("read it", &cause).into(),
    };
    failure.map_message(|cause| format!("{input_name}, {place}: {cause}"))
}

pub fn nothing_stored(failure: Failure) -> Failure {
    failure.map_message(|message| format!("{message}. Nothing was stored."))
}
