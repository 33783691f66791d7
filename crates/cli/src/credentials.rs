//! Reading keys, passphrases and passwords.

use std::env;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;
use sealstone::tee::Tee;
use sealstone::tee::{sev::Sev, sgx::Sgx, sim::Sim};
use sealstone::{KeyProvider, Passphrase, RootKey};
use sealstone_trust::keys::key_file::read_secret_line;
use zeroize::Zeroizing;

use crate::arguments::{Access, TeeKind};
use crate::failure::{Code, Failure};
use crate::prompt::Typed;
use crate::{note, urls};

pub type Key = Box<dyn KeyProvider>;

#[derive(Args)]
pub struct NewKeys {
    /// A key file; each of these options can be repeated
    #[arg(long, value_name = "FILE")]
    pub new_key_file: Vec<PathBuf>,
    /// A file that holds a passphrase
    #[arg(long, value_name = "FILE")]
    pub new_passphrase_file: Vec<PathBuf>,
    /// A key in Vault's transit engine: vault://MOUNT/NAME
    #[arg(long, value_name = "URL")]
    pub new_key_url: Vec<String>,
    /// The trusted execution environment that this runs in
    #[arg(long, value_name = "KIND")]
    pub new_tee: Option<TeeKind>,
    /// Ask for a passphrase
    #[arg(long)]
    pub ask_new_passphrase: bool,
}

enum Source {
    KeyFile(PathBuf),
    PassphraseFile(PathBuf),
    Url(String),
    Tee(TeeKind),
    Prompt(&'static str),
}

const PROMPT: Source = Source::Prompt("Passphrase: ");

impl Source {
    fn read(&self) -> Result<Key, Failure> {
        Ok(match self {
            Self::KeyFile(path) => Box::new(read_key(path)?),
            Self::PassphraseFile(path) => Box::new(read_passphrase(path)?),
            Self::Url(url) => Box::new(urls::key(url)?),
            Self::Tee(kind) => {
                if *kind == TeeKind::Sim {
                    note("the simulator protects nothing: anyone can derive its key");
                }
                kind.open()?
            }
            Self::Prompt(prompt) => Box::new(Typed::ask(prompt)?),
        })
    }
}

impl TeeKind {
    pub fn open(self) -> Result<Box<dyn Tee>, Failure> {
        Ok(match self {
            Self::Sim => Box::new(
                Sim::new()?
                    .cpu(env::var_os("SEALSTONE_SIM_CPU").unwrap_or_default().as_encoded_bytes()),
            ),
            Self::Sev => Box::new(Sev::new()?),
            Self::Sgx => Box::new(Sgx::new()?),
        })
    }
}

impl Access {
    /// The key that an option names, or else the environment, or else the user at the terminal.
    pub fn key(&self) -> Result<Key, Failure> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty());
        let mut sources = Vec::from_iter(self.key_file.clone().map(Source::KeyFile));
        sources.extend(self.passphrase_file.clone().map(Source::PassphraseFile));
        sources.extend(self.key_url.clone().map(Source::Url));
        sources.extend(self.tee.map(Source::Tee));
        sources.extend(self.ask_passphrase.then_some(PROMPT));
        if sources.is_empty() {
            sources.extend(variable("SEALSTONE_KEY_FILE").map(|path| Source::KeyFile(path.into())));
            sources.extend(
                variable("SEALSTONE_PASSPHRASE_FILE")
                    .map(|path| Source::PassphraseFile(path.into())),
            );
            sources.extend(
                variable("SEALSTONE_KEY_URL").map(|url| Source::Url(url.to_string_lossy().into())),
            );
        }
        let finding = match &sources[..] {
            [source] => return source.read(),
            [] if io::stdin().is_terminal() => return PROMPT.read(),
            [] => {
                "no key was given; pass --key-file, --passphrase-file or --key-url, or set \
                   SEALSTONE_KEY_FILE (`sealstone keygen FILE` makes a key)"
            }
            _ => {
                "several keys were given; pass just one of --key-file, --passphrase-file, \
                  --key-url, --tee and --ask-passphrase"
            }
        };
        Err(Failure::new(Code::BadInput, finding))
    }
}

impl NewKeys {
    pub fn read(&self) -> Result<Vec<Key>, Failure> {
        let mut sources = Vec::from_iter(self.new_key_file.iter().cloned().map(Source::KeyFile));
        sources.extend(self.new_passphrase_file.iter().cloned().map(Source::PassphraseFile));
        sources.extend(self.new_key_url.iter().cloned().map(Source::Url));
        sources.extend(self.new_tee.map(Source::Tee));
        sources.extend(self.ask_new_passphrase.then_some(Source::Prompt("New passphrase: ")));
        sources.iter().map(Source::read).collect()
    }
}

pub fn read_key(path: &Path) -> Result<RootKey, Failure> {
    RootKey::from_file(path).map_err(Failure::bad_input)
}

pub fn read_passphrase(path: &Path) -> Result<Passphrase, Failure> {
    let passphrase = Passphrase::from_file(path).map_err(Failure::bad_input)?;
    if passphrase.has_outer_space() {
        note(&format!("the passphrase in {path:?} begins or ends with white space, which counts"));
    }
    Ok(passphrase)
}

/// Clients send a password as it was typed, so unlike a passphrase it is not normalised.
pub fn read_password(path: &Path) -> Result<Zeroizing<String>, Failure> {
    read_secret_line("password", path).map_err(Failure::bad_input)
}
