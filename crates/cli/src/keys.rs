//! The commands that change which keys open a store.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use sealstone::{Db, KeyProvider, KeySlot, StoreId};
use serde_json::json;

use crate::access::Mode;
use crate::arguments::Access;
use crate::credentials::{Key, NewKeys, read_key};
use crate::failure::{Code, Failure};
use crate::json::byte_fields;
use crate::output::{report, write_row};

#[derive(Subcommand)]
pub enum Command {
    /// Print a line for each key slot: its kind, and for Vault the key's name
    List { dir: PathBuf },
    /// Let more keys open the store
    Add {
        dir: PathBuf,
        #[command(flatten)]
        new: NewKeys,
        /// A key from keygen that stays through rotations; keep it offline
        #[arg(long, value_name = "FILE")]
        recovery_key_file: Option<PathBuf>,
    },
    /// Replace the store key, so that only the keys named here and the recovery keys open the store
    ///
    /// Run reencrypt afterwards if a removed key may have got into the wrong hands.
    Rotate {
        dir: PathBuf,
        #[command(flatten)]
        rotation: Rotation,
    },
}

#[derive(Args)]
pub struct Rotation {
    #[command(flatten)]
    new: NewKeys,
    /// Keep the key that this command is given to open it with
    #[arg(long)]
    keep_current: bool,
    /// Remove the recovery keys too
    #[arg(long)]
    pub drop_recovery: bool,
}

impl Rotation {
    pub fn new_keys(&self) -> Result<Vec<Key>, Failure> {
        self.new.read()
    }

    /// If none is named, the current one is kept, unless that would remove another of the `slots` of `id` unasked.
    pub fn kept<'a>(
        &self,
        new: &'a [Key],
        current: &'a Key,
        (id, slots): (StoreId, Vec<KeySlot>),
    ) -> Result<Vec<&'a dyn KeyProvider>, Failure> {
        let is_another = |slot: &KeySlot| {
            slot.kind() != "recovery-key" && !matches!(current.unwrap(slot, &id.0), Ok(Some(_)))
        };
        if new.is_empty() && !self.keep_current && slots.iter().any(is_another) {
            let message = "it has other keys, which this would remove; name those to keep, or pass \
                           --keep-current to keep only this one";
            return Err(Failure::new(Code::BadInput, message));
        }
        let current = (self.keep_current || new.is_empty()).then_some(current);
        Ok(new.iter().chain(current).map(|key| &**key).collect())
    }
}

pub fn run(access: &Access, command: Command) -> Result<(), Failure> {
    let key = access.key()?;
    let with_store = |dir: PathBuf, mode, work: &dyn Fn(&Db) -> Result<(), Failure>| {
        let builder = access.builder(mode)?;
        crate::access::with_open(access.places.open(builder, &dir, &key)?, |db| {
            work(db).and_then(|()| list(db))
        })
    };
    match command {
        Command::List { dir } => with_store(dir, Mode::Read, &|_| Ok(())),
        Command::Add { dir, new, recovery_key_file } => {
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
        Command::Rotate { dir, rotation } => {
            let new = rotation.new_keys()?;
            with_store(dir, Mode::Write, &|db| {
                let kept = rotation.kept(&new, &key, (db.id()?, db.key_slots()?))?;
                let rotate = if rotation.drop_recovery {
                    Db::rotate_keys_dropping_recovery
                } else {
                    Db::rotate_keys
                };
                Ok(rotate(db, &kept)?)
            })
        }
    }
}

fn list(db: &Db) -> Result<(), Failure> {
    let slots = db.key_slots()?;
    let described = slots.iter().map(|slot| {
        let name = slot.parameters().split(|byte| *byte == b' ').next();
        (slot.kind().as_bytes(), name.filter(|_| slot.kind() == "vault-transit"))
    });
    let as_json = |(kind, name)| byte_fields([("kind", Some(kind)), ("name", name)]);
    report(
        || json!({ "slots": Vec::from_iter(described.clone().map(as_json)) }),
        |out| {
            described.clone().try_for_each(|(kind, name)| {
                write_row(out, &Vec::from_iter([kind].into_iter().chain(name)))
            })
        },
    )
}
