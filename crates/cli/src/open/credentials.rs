//! Finds the key that opens the store: in the options, the environment or at the terminal.

use std::env;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::sync::Arc;

use sealstone::KeyProvider;

use super::options::StoreOptions;
use super::prompt::TypedPassphrase;
use super::tee::TeeKind;
use super::urls;
use crate::failure::Failure;
use crate::input::{read_key, read_passphrase};
use crate::output::note;

pub type Key = Arc<dyn KeyProvider>;

#[derive(Clone)]
pub(super) enum KeySource {
    KeyFile(PathBuf),
    PassphraseFile(PathBuf),
    Url(String),
    Tee(TeeKind),
    Prompt,
    NewPrompt,
}

const KEY_URL: &str = "SEALSTONE_KEY_URL";

impl KeySource {
    pub fn read(&self) -> Result<Key, Failure> {
        Ok(match self {
            Self::KeyFile(path) => Arc::new(read_key(path)?),
            Self::PassphraseFile(path) => Arc::new(read_passphrase(path)?),
            Self::Url(url) => urls::key(url)?.into(),
            Self::Tee(kind) => {
                if *kind == TeeKind::Sim {
                    note("the simulator protects nothing: anyone can derive its key");
                }
                Arc::new(kind.sealer()?)
            }
            Self::Prompt => Arc::new(TypedPassphrase::ask()?),
            Self::NewPrompt => Arc::new(TypedPassphrase::ask_new()?),
        })
    }
}

impl StoreOptions {
    /// The key that an option names, or else the environment, or else the user at the terminal.
    pub fn key(&self) -> Result<Key, Failure> {
        self.key_source()?.read()
    }

    pub(super) fn key_source(&self) -> Result<KeySource, Failure> {
        let sources = self.key_sources();
        let has_url = env::var_os(KEY_URL).is_some_and(|url| !url.is_empty());
        if has_url && matches!(sources[..], [KeySource::Tee(_)]) {
            note(&format!(
                "--tee is the store's key, and {KEY_URL} is ignored; for SEV-SNP's evidence beside a key \
                 service, pass --tee sev-tsm"
            ));
        }
        match &sources[..] {
            [source] => Ok(source.clone()),
            [] if self.tee.is_some() => Err(Failure::bad_input(
                "this kind of TEE has no sealing key; pass --key-url too, for a key service",
            )),
            [] if io::stdin().is_terminal() => Ok(KeySource::Prompt),
            [] => Err(Failure::bad_input(
                "no key was given; pass --key-file, --passphrase-file or --key-url, or set \
                 SEALSTONE_KEY_FILE (`sealstone keygen FILE` makes a key)",
            )),
            _ => Err(Failure::bad_input(
                "several keys were given; pass just one of --key-file, --passphrase-file, \
                 --key-url, --tee and --ask-passphrase",
            )),
        }
    }

    /// The URL of the store's key, if it has one.
    pub(super) fn effective_key_url(&self) -> Option<String> {
        match self.key_sources().pop()? {
            KeySource::Url(url) => Some(url),
            _ => None,
        }
    }

    fn key_sources(&self) -> Vec<KeySource> {
        let sources = self.key_sources_from_options();
        if !sources.is_empty() {
            return sources;
        }
        let mut sources = key_sources_from_environment();
        // Whoever names a TEE expects it to guard the key. A file that the environment happens to name
        // must not stand in for that.
        if self.tee.is_some() {
            sources.retain(|source| matches!(source, KeySource::Url(_)));
        }
        sources
    }

    fn key_sources_from_options(&self) -> Vec<KeySource> {
        let sources = [
            self.key_file.clone().map(KeySource::KeyFile),
            self.passphrase_file.clone().map(KeySource::PassphraseFile),
            self.key_url.clone().map(KeySource::Url),
            self.tee.filter(|kind| kind.seals()).map(KeySource::Tee),
            self.ask_passphrase.then_some(KeySource::Prompt),
        ];
        sources.into_iter().flatten().collect()
    }
}

fn key_sources_from_environment() -> Vec<KeySource> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
    let sources = [
        variable("SEALSTONE_KEY_FILE").map(|path| KeySource::KeyFile(path.into())),
        variable("SEALSTONE_PASSPHRASE_FILE").map(|path| KeySource::PassphraseFile(path.into())),
        variable(KEY_URL).map(|url| KeySource::Url(url.to_string_lossy().into())),
    ];
    sources.into_iter().flatten().collect()
}
