//! `sealstone secrets`: creates a key directory, and changes the keys that open it.

use std::fs;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args, Subcommand};
use sealstone::{KeyDirectory, KeyProvider};

use crate::failure::Failure;
use crate::input::{read_key, read_passphrase};
use crate::open::SecretOptions;
use crate::output::note;

#[derive(Subcommand)]
pub enum Command {
    /// Create a key directory, under the key of --secrets-key-file or --secrets-passphrase-file
    ///
    /// Keep it away from the store, and out of all backups: a copy of it undoes an erasure.
    Init { dir: PathBuf },
    /// Make the keys that are named here the only ones that open a key directory
    Rotate(Rotation),
}

#[derive(Args)]
#[command(group(ArgGroup::new("new").required(true).multiple(true)))]
pub struct Rotation {
    dir: PathBuf,
    /// A key file; each of these options can be repeated
    #[arg(long, value_name = "FILE", group = "new")]
    new_key_file: Vec<PathBuf>,
    /// A file that holds a passphrase
    #[arg(long, value_name = "FILE", group = "new")]
    new_passphrase_file: Vec<PathBuf>,
    /// Keep the key that this command is given to open it with
    #[arg(long)]
    keep_current: bool,
}

pub fn run(secrets: &SecretOptions, command: Command) -> Result<(), Failure> {
    let key = secrets.directory_key()?;
    match command {
        Command::Init { dir } => init(&dir, &key),
        Command::Rotate(rotation) => rotation.run(key),
    }
}

fn init(dir: &Path, key: &dyn KeyProvider) -> Result<(), Failure> {
    // Every other command takes the directory as a URL, so that is an easy mistake here.
    let text = dir.to_string_lossy().to_ascii_lowercase();
    if text.starts_with("file:") || text.contains("://") {
        return Err(Failure::bad_input("give the path of a local directory here, and no URL"));
    }

    // The root of a file system of its own is a good place, and is never quite empty.
    let mut entries = fs::read_dir(dir).into_iter().flatten().flatten();
    if entries.any(|entry| entry.file_name() != "lost+found") {
        let message = format!("{dir:?} holds files already; choose an empty directory");
        return Err(Failure::bad_input(message));
    }

    KeyDirectory::create(dir, key)?;
    note(&format!(
        "created the key directory {dir:?}; name it with --secrets file:DIR. Keep it and its key \
         safe, since erasable keyspaces need both, even with a recovery key or a backup"
    ));
    Ok(())
}

impl Rotation {
    fn run(&self, current: Box<dyn KeyProvider>) -> Result<(), Failure> {
        let directory = SecretOptions::open_directory(&self.dir, &current)?;

        let mut keys = Vec::from_iter(self.keep_current.then_some(current));
        for path in &self.new_key_file {
            keys.push(Box::new(read_key(path)?));
        }
        for path in &self.new_passphrase_file {
            keys.push(Box::new(read_passphrase(path)?));
        }
        Ok(directory.rotate_keys(&Vec::from_iter(keys.iter().map(|key| &**key)))?)
    }
}
