//! Reading keys and passphrases, and the commands that change them.

use std::env;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use sealstone::tee::Tee;
use sealstone::tee::{sev::Sev, sgx::Sgx, sim::Sim};
use sealstone::{Db, KeyProvider, KeySlot, Passphrase, RootKey};

use zeroize::Zeroizing;

use crate::access::Mode;
use crate::arguments::{Access, KeyCommand, NewKeys, TeeKind};
use crate::failure::{Code, Failure};
use crate::output::{print, write_row};
use crate::prompt::Typed;
use crate::{note, urls};

pub type Key = Box<dyn KeyProvider>;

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
    pub fn read(self) -> Result<Vec<Key>, Failure> {
        let mut sources = Vec::from_iter(self.new_key_file.into_iter().map(Source::KeyFile));
        sources.extend(self.new_passphrase_file.into_iter().map(Source::PassphraseFile));
        sources.extend(self.new_key_url.into_iter().map(Source::Url));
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

/// A small file that the user named, such as a certificate.
pub fn read_file(path: &Path) -> Result<Zeroizing<Vec<u8>>, Failure> {
    let mut contents = Zeroizing::new(Vec::with_capacity(16 << 10));
    let read = File::open(path).and_then(|file| file.take(4 << 20).read_to_end(&mut contents));
    read.map_err(|cause| {
        Failure::bad_input(sealstone::Error::io(format_args!("read {path:?}"), &cause))
    })?;
    Ok(contents)
}

/// Clients send a password as it was typed, so unlike a passphrase it is not normalised.
pub fn read_password(path: &Path) -> Result<Zeroizing<String>, Failure> {
    sealstone::platform::read_secret_line("password", path).map_err(Failure::bad_input)
}

pub fn run(access: &Access, command: KeyCommand) -> Result<(), Failure> {
    let key = access.key()?;
    let with_store = |dir: PathBuf, mode, work: &dyn Fn(&Db) -> Result<(), Failure>| {
        let builder = access.builder(mode)?;
        crate::access::with_open(access.places.open(builder, &dir, &key)?, |db| {
            work(db).and_then(|()| list(db))
        })
    };
    match command {
        KeyCommand::List { dir } => with_store(dir, Mode::Read, &|_| Ok(())),
        KeyCommand::Add { dir, new, recovery_key_file } => {
            let (new, recovery) =
                (new.read()?, recovery_key_file.as_deref().map(read_key).transpose()?);
            if new.is_empty() && recovery.is_none() {
                let message = "no key to add was named; `sealstone key add --help` shows how";
                return Err(Failure::new(Code::BadInput, message));
            }
            with_store(dir, Mode::Write, &|db| {
                new.iter().try_for_each(|key| db.add_key(&**key))?;
                Ok(recovery.iter().try_for_each(|key| db.add_recovery_key(key))?)
            })
        }
        KeyCommand::Rotate { dir, new, keep_current, drop_recovery } => {
            let new = new.read()?;
            let current = (keep_current || new.is_empty()).then_some(&key);
            let kept: Vec<_> = new.iter().chain(current).map(|key| &**key).collect();
            with_store(dir, Mode::Write, &|db| {
                let (id, slots) = (db.id()?, db.key_slots()?);
                let is_another = |slot: &KeySlot| {
                    slot.kind() != "recovery-key" && !matches!(key.unwrap(slot, &id.0), Ok(Some(_)))
                };
                if new.is_empty() && !keep_current && slots.iter().any(is_another) {
                    let message = "the store has other keys, which this would remove; name those to \
                                   keep, or pass --keep-current to keep only this one";
                    return Err(Failure::new(Code::BadInput, message));
                }
                let rotate =
                    if drop_recovery { Db::rotate_keys_dropping_recovery } else { Db::rotate_keys };
                Ok(rotate(db, &kept)?)
            })
        }
    }
}

fn list(db: &Db) -> Result<(), Failure> {
    let slots = db.key_slots()?;
    print(|out| {
        slots.iter().try_for_each(|slot| {
            let name = slot.parameters().split(|byte| *byte == b' ').next();
            let name = name.filter(|_| slot.kind() == "vault-transit");
            write_row(out, &Vec::from_iter([slot.kind().as_bytes()].into_iter().chain(name)))
        })
    })
}
