//! The `sealstone` command.
//!
//! Each module imports only from the rows below its own:
//!
//! | Module | Job |
//! |---|---|
//! | `arguments`, `examples` | Parses the command line, and adds the examples to its help |
//! | `commands` | One file or folder for each command, with its arguments. New commands go here |
//! | `admin` | The work that a command does on a store's files, or asks of its running server |
//! | `open` | Opens the store that the global options describe: its location, key and anchor |
//! | `daemon` | Sockets, signals and descriptors, for the commands that keep running |
//! | `redis` | A client of Redis and of `serve` |
//! | `input` | Reads the files, sizes and durations that the user gives |
//! | `output` | Prints results, notes and progress, as text or JSON |
//! | `format`, `failure` | Text formats; errors and exit codes |

mod admin;
mod arguments;
mod commands;
mod daemon;
mod examples;
mod failure;
mod format;
mod input;
mod open;
mod output;
mod redis;

use std::process::ExitCode;

use crate::daemon::descriptors;
use crate::failure::Failure;

fn main() -> ExitCode {
    descriptors::raise_limit(descriptors::INITIAL_LIMIT);

    match run() {
        Ok(()) | Err(Failure::PipeClosed) => ExitCode::SUCCESS,
        Err(Failure::Error { code, message }) => {
            output::print_error(code, &message);
            ExitCode::from(code as u8)
        }
    }
}

fn run() -> Result<(), Failure> {
    let arguments = arguments::parse()?;
    arguments.command.run(&arguments.store, arguments::command_line)
}
