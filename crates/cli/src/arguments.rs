//! The top of the command line: its help, the global options, and parsing it.

use std::env;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::{Command, add_configured_options};
use crate::failure::Failure;
use crate::open::StoreOptions;
use crate::{examples, output};

const AFTER_HELP: &str = "\
Examples:
  sealstone keygen store.key
  export SEALSTONE_KEY_FILE=store.key
  sealstone put data greeting hello
  beat=$(sealstone heartbeat data)
  sealstone get data greeting --expect \"$beat\"

Exit codes:
  0 done   1 key not found   2 usage or bad input   3 wrong key
  4 tampered   5 rolled back or fenced   6 anything else
  7 changes no longer retained   8 keyspace erased";

/// `-h` shows only these global options, since few stores need the others.
const COMMON_OPTIONS: [&str; 6] =
    ["json", "key_file", "passphrase_file", "anchor", "expect", "keyspace"];

/// An encrypted key-value store that catches tampering and rollback
#[derive(Parser)]
#[command(name = "sealstone", version, after_help = AFTER_HELP)]
pub struct Arguments {
    /// Print results, notes and errors as lines of JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    pub store: StoreOptions,
    #[command(subcommand)]
    pub command: Command,
}

/// The definition of the whole command line, with its examples.
pub fn command_line() -> clap::Command {
    let command = Arguments::command().mut_args(|option| {
        let is_common = COMMON_OPTIONS.contains(&option.get_id().as_str());
        option.hide_short_help(!is_common)
    });
    examples::add_to(command)
}

/// Parses the process's arguments, and switches to JSON if they ask for it. The process exits here
/// after printing help, or a usage error as text.
pub fn parse() -> Result<Arguments, Failure> {
    output::set_json(has_json_flag());
    let words = add_configured_options(command_line)?;
    let parsed = command_line()
        .try_get_matches_from(words)
        .and_then(|found| Arguments::from_arg_matches(&found));
    match parsed {
        Ok(arguments) => {
            output::set_json(arguments.json);
            Ok(arguments)
        }
        Err(error) if error.use_stderr() && output::is_json() => {
            let message = error.to_string();
            Err(Failure::bad_input(message.trim_start_matches("error: ").trim_end()))
        }
        Err(error) => error.exit(),
    }
}

/// For arguments that do not parse.
fn has_json_flag() -> bool {
    env::args_os().take_while(|word| word != "--").any(|word| word == "--json")
}

#[cfg(test)]
mod tests {
    use super::command_line;
    use crate::examples::EXAMPLES;

    #[test]
    fn every_command_has_an_example() {
        let mut commands = Vec::from_iter(command_line().get_subcommands().cloned());
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.contains("sealstone"), "{} has no example", command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
    }

    /// `tests/cli/manual.rs` runs the examples before these.
    #[test]
    fn the_examples_of_servers_parse() {
        for line in EXAMPLES.lines().skip_while(|line| !line.contains(" serve ")) {
            let line = line.replace("$(cat sealstone.measurement)", "00");
            let line = line.replace("--config /etc/sealstone/sealstone.toml", "data --socket s");
            let line = line.replace("--config sealstone.toml", "--socket s");
            let parsed = command_line().try_get_matches_from(shlex::split(&line).unwrap());
            assert!(parsed.is_ok(), "{line}: {parsed:?}");
        }
    }
}
