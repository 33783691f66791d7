//! A signer that never signs two messages for one slot, as a validator or a timestamping service must
//! not: neither after a crash, nor from an old copy of its files, nor as a second instance.
//!
//! `cargo run --example signer` plays through all three. The anchor here is a file; in earnest, give
//! it one that the host cannot roll back, such as `Etcd::anchor`.

use std::error::Error;
use std::fs;
use std::path::Path;

use ed25519_dalek::{Signature, Signer as _, SigningKey};
use sealstone::platform::SecretKey;
use sealstone::{Db, Durability, ErrorKind, FileAnchor, RootKey};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

struct Signer {
    db: Db,
    key: SigningKey,
}

impl Signer {
    /// `db` must have an anchor. The signing key lives in it, so nobody has that without its history.
    fn new(db: Db) -> Result<Self> {
        db.confirm_fresh()?;
        let secret = first_value(&db, b"signing key", SecretKey::generate()?.expose())?;
        Ok(Self { key: SigningKey::try_from(&secret[..])?, db })
    }

    /// `None` if the slot has another message. Asking again for the same one is safe, so a caller
    /// that got an error can retry.
    fn sign(&self, slot: u64, message: &[u8]) -> Result<Option<Signature>> {
        let slot = slot.to_be_bytes();
        let is_ours = first_value(&self.db, &[b"slot/", &slot[..]].concat(), message)? == message;
        Ok(is_ours.then(|| self.key.sign(&[&slot, message].concat())))
    }
}

/// Gives `key` the value `proposed` unless it has one, and returns what it has. Commits are visible
/// only once they are anchored, so that answer can never change.
fn first_value(db: &Db, key: &[u8], proposed: &[u8]) -> Result<Vec<u8>> {
    match db
        .batch()
        .require_absent(key)
        .put(key, proposed)
        .durability(Durability::Anchored)
        .commit()
    {
        Err(error) if error.kind() != ErrorKind::Conflict => Err(error.into()),
        _ => Ok(db.get(key)?.ok_or("keys are never deleted")?.into()),
    }
}

fn main() -> Result<()> {
    let (folder, key) = (tempfile::tempdir()?, RootKey::generate()?);
    let path = |name| folder.path().join(name);
    let builder = Db::builder().anchor(FileAnchor::new(path("anchor")));
    let start = |name| Signer::new(builder.clone().open(path(name), &key)?);

    let first = start("data")?;
    copy(&path("data"), &path("old copy"))?;
    show("slot 1, pay Ada", first.sign(1, b"pay Ada"));
    show("slot 1, pay Bob", first.sign(1, b"pay Bob"));

    println!("\nA second instance starts from the files that a crash would leave.");
    copy(&path("data"), &path("second"))?;
    let second = start("second")?;
    show("second: slot 1, pay Bob", second.sign(1, b"pay Bob"));
    show("second: slot 2, pay Ada", second.sign(2, b"pay Ada"));
    show("first:  slot 2, pay Bob", first.sign(2, b"pay Bob"));

    println!("\nThe host brings out a copy from before slot 1.");
    show("slot 1, pay Bob", start("old copy").and_then(|signer| signer.sign(1, b"pay Bob")));
    Ok(())
}

fn show(request: &str, outcome: Result<Option<Signature>>) {
    match outcome {
        Ok(Some(signature)) => {
            println!("{request}: signed, {}…", hex::encode(&signature.to_bytes()[..8]))
        }
        Ok(None) => println!("{request}: refused, the slot is taken"),
        Err(error) => println!("{request}: refused, {error}"),
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        fs::copy(entry.path(), to.join(entry.file_name()))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use sealstone_testkit::disk::{Disk, Fault};
    use sealstone_testkit::keepers::{Hooked, MemoryAnchor};
    use sealstone_testkit::{key, tiny};

    use super::*;

    #[test]
    fn the_demonstration_runs() {
        main().unwrap();
    }

    /// The first instance halts at each point in turn. Then it comes back, and so does every copy that
    /// the host could have taken, and each is asked to sign something new for every slot.
    #[test]
    fn no_crash_old_copy_or_second_instance_gets_a_slot_signed_twice() {
        for point in 0.. {
            let (anchor, disk) = (MemoryAnchor::default(), Disk::new(point));
            let start = |disk: &Disk| {
                let process = disk.clone();
                let anchor = Hooked::new(anchor.clone(), move |_| process.pass_point().is_ok());
                Signer::new(tiny().anchor(anchor).open_storage(disk.clone(), &key())?)
            };
            let mut signed = BTreeSet::new();
            let mut ask = |signer: &Signer, slot, message: usize| {
                let signature = signer.sign(slot, &message.to_be_bytes()).ok().flatten();
                signed.extend(signature.map(|_| (slot, message)));
            };

            disk.plan(Fault::Halt, point);
            let (mut signers, mut copies) = (Vec::from_iter(start(&disk)), Vec::new());
            for slot in 0..3 {
                copies.push(Disk::holding(&disk.image()));
                signers.iter().for_each(|signer| ask(signer, slot, 0));
            }
            let has_halted = disk.has_struck();
            if has_halted {
                signers.clear();
                disk.mend();
                disk.cut_power();
            }
            copies.insert(point as usize % 4, Disk::holding(&disk.image()));
            for (round, copy) in (1..).zip(&copies) {
                signers.extend(start(copy));
                for (number, signer) in signers.iter().enumerate() {
                    (0..4).for_each(|slot| ask(signer, slot, 10 * round + number));
                }
            }
            let slots: Vec<_> = signed.iter().map(|(slot, _)| *slot).collect();
            assert!(slots.is_sorted_by(|a, b| a < b) && slots.contains(&3), "{point}: {signed:?}");
            if !has_halted {
                assert!(point > 20);
                break;
            }
        }
    }
}
