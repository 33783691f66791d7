//! The `sealstone` command.

mod access;
mod arguments;
mod attest;
mod commands;
mod compactor;
mod escape;
mod failure;
mod host;
mod import;
mod keys;
mod keyspaces;
mod lines;
mod output;
mod places;
mod prompt;
mod proofs;
mod record;
mod serve;
mod sockets;
mod stats;
mod urls;
mod volume;

use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

use crate::failure::Failure;

fn main() -> ExitCode {
    match commands::run(arguments::Arguments::parse()) {
        Ok(()) | Err(Failure::PipeClosed) => ExitCode::SUCCESS,
        Err(Failure::Stop { code, message }) => {
            note(&message);
            ExitCode::from(code as u8)
        }
    }
}

/// Tells the user something. With standard error closed, there is nobody left to tell.
fn note(message: &str) {
    let _ = writeln!(std::io::stderr(), "sealstone: {message}");
}
