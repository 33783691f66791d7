//! Adds the file's options to the process's arguments, and names the line of one that does not fit the others.

use std::env;
use std::ffi::OsString;

use clap::error::{ContextKind, ContextValue, ErrorKind};

use super::options::{CommandLine, Configuration};
use crate::failure::Failure;

/// The process's arguments. For `serve --config FILE`, they include the file's options that they do not give
/// themselves.
pub fn add_configured_options(command_line: CommandLine) -> Result<Vec<OsString>, Failure> {
    let Some(configuration) = Configuration::read(command_line)? else {
        return Ok(env::args_os().collect());
    };
    let words = words_without(&configuration, None);
    let Err(error) = command_line().try_get_matches_from(&words) else { return Ok(words) };
    let failure = match error.kind() {
        ErrorKind::MissingRequiredArgument => Some(lack(&configuration, command_line, &error)),
        ErrorKind::ArgumentConflict => conflict(&configuration, &error),
        _ => None,
    };
    // Any other fault is on the command line, and is reported as for every command.
    failure.map_or(Ok(words), Err)
}

fn words_without(configuration: &Configuration, left_out: Option<&str>) -> Vec<OsString> {
    let settings = configuration.settings.iter().filter(|(key, _)| Some(key.as_str()) != left_out);
    let mut words = Vec::from_iter(env::args_os());
    let end_of_options = words.iter().position(|word| word == "--").unwrap_or(words.len());
    words.splice(end_of_options..end_of_options, settings.map(|(_, setting)| setting.word.clone()));
    words
}

/// The parser does not say which option needs the missing ones. It is the one without which they are not missed.
fn lack(configuration: &Configuration, command_line: CommandLine, error: &clap::Error) -> Failure {
    let missing = keys_in(error, ContextKind::InvalidArg);
    let is_cause = |key: &&String| {
        let parsed = command_line().try_get_matches_from(words_without(configuration, Some(key)));
        let still_missing = parsed.err().map(|error| keys_in(&error, ContextKind::InvalidArg));
        !missing.iter().all(|key| still_missing.iter().flatten().any(|other| other == key))
    };
    let cause = configuration.settings.keys().find(is_cause);

    let missing = missing.join(" and ");
    cause
        .and_then(|key| configuration.error_at_key(key, format!("{key} needs {missing}")))
        .unwrap_or_else(|| configuration.file.error(format!("the server needs {missing}")))
}

fn conflict(configuration: &Configuration, error: &clap::Error) -> Option<Failure> {
    let keys =
        [ContextKind::InvalidArg, ContextKind::PriorArg].map(|at| keys_in(error, at)).concat();
    let fault = format!("{} do not go together", keys.join(" and "));
    keys.iter().find_map(|key| configuration.error_at_key(key, &fault))
}

/// Turns the parser's `--tls-key <FILE>`, `<DIR>` and `<--a <A>|--b <B>>` into the file's keys.
fn keys_in(error: &clap::Error, place: ContextKind) -> Vec<String> {
    let usages = match error.get(place) {
        Some(ContextValue::String(usage)) => std::slice::from_ref(usage),
        Some(ContextValue::Strings(usages)) => usages,
        _ => &[],
    };
    let key = |usage: &str| {
        let name = usage.split(' ').next().unwrap_or_default();
        name.trim_matches(['<', '>', '-']).to_lowercase()
    };
    usages.iter().map(|usage| Vec::from_iter(usage.split('|').map(key)).join(" or ")).collect()
}
