//! Turns the keys of the configuration file into arguments, so that each option is defined only once.

use std::any::TypeId;
use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::error::Error;
use std::ffi::OsString;
use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use sealstone_server::User;
use toml::{Spanned, Value};

use super::file::ConfigFile;
use crate::failure::Failure;
use crate::open::{is_local_path, path_of_file_url};

const SERVE: &str = "serve";
/// The options that cannot be keys of the file.
const EXCLUDED: [&str; 2] = ["config", "keyspace"];
/// A store has one key, so any of these on the command line overrides all of them in the file.
const KEY_SOURCES: [&str; 4] = ["key_file", "passphrase_file", "key_url", "ask_passphrase"];

/// Gives the definition of the whole command line.
pub type CommandLine = fn() -> Command;

/// The file, and those of its options that the command line does not override.
pub struct Configuration {
    pub(super) file: ConfigFile,
    pub(super) settings: BTreeMap<String, Setting>,
}

pub(super) struct Setting {
    /// That of the key.
    span: Range<usize>,
    /// A switch has none.
    value: Option<OsString>,
    /// The argument that gives the option this value.
    pub word: OsString,
}

impl Configuration {
    /// Reads the file as it is now, if this process was started with `serve --config FILE`.
    pub fn read(command_line: CommandLine) -> Result<Option<Self>, Failure> {
        if !env::args_os().any(|word| word == SERVE) {
            return Ok(None);
        }
        // The words may lack options that the file has. Any real error comes when all are parsed.
        let given = command_line().ignore_errors(true).try_get_matches().unwrap_or_default();
        let Some((SERVE, given)) = given.subcommand() else { return Ok(None) };
        let Some(path) = given.get_one::<PathBuf>("config") else { return Ok(None) };

        let file = ConfigFile::read(path)?;
        let options = configurable_options(&command_line());
        let entries: BTreeMap<Spanned<String>, Spanned<Value>> = file.parse()?;
        let mut settings = BTreeMap::new();
        for (key, value) in entries.iter().filter(|(key, _)| key.get_ref() != "users") {
            let option = options.iter().find(|option| key_of(option) == key.get_ref());
            let option = option.ok_or_else(|| file.error_at(key.span(), unknown(key.get_ref())))?;
            let setting = to_setting(&file, option, key.span(), value).map_err(|fault| {
                file.error_at(key.span(), format!("{}: {fault}", key.get_ref()))
            })?;
            if let Some(setting) = setting
                && !is_overridden(option, given)
            {
                settings.insert(key.get_ref().clone(), setting);
            }
        }
        Ok(Some(Self { file, settings }))
    }

    pub fn users(&self) -> Result<Vec<User>, Failure> {
        self.file.users()
    }

    pub fn path(&self, key: &str) -> Option<PathBuf> {
        self.settings.get(key)?.value.clone().map(PathBuf::from)
    }

    /// The keys that were added, removed or given another value.
    pub fn changed_keys<'a>(&'a self, earlier: &'a Self) -> BTreeSet<&'a str> {
        let word = |of: &'a Self, key: &str| of.settings.get(key).map(|setting| &setting.word);
        let keys = self.settings.keys().chain(earlier.settings.keys()).map(String::as_str);
        keys.filter(|key| word(self, key) != word(earlier, key)).collect()
    }

    /// An error that names the line of `key`, if the file is what sets it.
    pub fn error_at_key(&self, key: &str, fault: impl Display) -> Option<Failure> {
        Some(self.file.error_at(self.settings.get(key)?.span.clone(), fault))
    }
}

/// The options of `serve`, and the global ones.
fn configurable_options(command_line: &Command) -> Vec<Arg> {
    let serve = command_line.find_subcommand(SERVE).expect("it is a command");
    let all = serve.get_arguments().chain(command_line.get_arguments());
    all.filter(|option| !EXCLUDED.contains(&key_of(option))).cloned().collect()
}

fn key_of(option: &Arg) -> &str {
    option.get_long().unwrap_or(option.get_id().as_str())
}

fn unknown(key: &str) -> String {
    let advice = if key.contains('_') {
        "write - in place of _"
    } else {
        "the keys are the options in `sealstone serve --help`, and the only tables are [users.NAME]"
    };
    format!("{key:?} is unknown; {advice}")
}

fn is_overridden(option: &Arg, given: &ArgMatches) -> bool {
    let is_given = |id: &str| given.value_source(id) == Some(ValueSource::CommandLine);
    let id = option.get_id().as_str();
    is_given(id) || (KEY_SOURCES.contains(&id) && KEY_SOURCES.into_iter().any(is_given))
}

/// A switch that is off needs no setting.
fn to_setting(
    file: &ConfigFile,
    option: &Arg,
    span: Range<usize>,
    value: &Spanned<Value>,
) -> Result<Option<Setting>, String> {
    if !option.get_action().takes_values() {
        let is_on = value.get_ref().as_bool().ok_or("write true or false")?;
        let word = format!("--{}", key_of(option)).into();
        return Ok(is_on.then_some(Setting { span, value: None, word }));
    }

    let text = match value.get_ref() {
        Value::String(text) if text.is_empty() => return Err("it is empty".into()),
        Value::String(text) => text.clone(),
        // As it is written, so that a mode such as 0o660 stays octal.
        Value::Integer(_) => file.source(value.span()).replace('_', ""),
        _ => return Err("write a string or a whole number".into()),
    };
    check_value(option, &text)?;

    let mut word = OsString::new();
    if let Some(name) = option.get_long() {
        word.push(format!("--{name}="));
    }
    let value = resolve_paths(file, option, &text);
    word.push(&value);
    Ok(Some(Setting { span, value: Some(value), word }))
}

/// Runs the option's own parser now, while the line is known.
fn check_value(option: &Arg, text: &str) -> Result<(), String> {
    let alone = Arg::new("value")
        .value_parser(option.get_value_parser().clone())
        .ignore_case(option.is_ignore_case_set());
    let Err(error) = Command::new(SERVE).arg(alone).try_get_matches_from([SERVE, "--", text])
    else {
        return Ok(());
    };
    if let Some(cause) = error.source() {
        return Err(cause.to_string());
    }
    let choices = option.get_possible_values();
    let names = Vec::from_iter(choices.iter().map(|choice| choice.get_name()));
    Err(format!("write one of {}", names.join(", ")))
}

fn resolve_paths(file: &ConfigFile, option: &Arg, text: &str) -> OsString {
    let is_path = option.get_value_parser().type_id() == TypeId::of::<PathBuf>();
    if is_path && is_local_path(Path::new(text)) {
        return file.resolve(Path::new(text)).into();
    }
    let Some(path) = path_of_file_url(text) else { return text.into() };
    let mut url = OsString::from("file://");
    url.push(file.resolve(Path::new(path)));
    url
}
