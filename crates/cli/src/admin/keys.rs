//! Lists and changes the keys of an open store.

use std::io::{self, Write};

use sealstone::stats::KeyspaceState;
use sealstone::{Db, KeyProvider, KeySlot, RootKey, TpmKey};
use sealstone_crypto::SecretKey;
use sealstone_trust::keys::KeySlots;
use serde_json::{Value, json};

use crate::failure::{Code, Failure};
use crate::format::json::byte_fields;
use crate::open::{Key, RotationPolicy};
use crate::output::{Report, write_row};

pub fn list(db: &Db) -> Result<Report, Failure> {
    let slots = db.key_slots()?;
    Ok(Report::new(as_json(&slots), |out| write_slots(out, &slots)))
}

pub fn add(db: &Db, new: &[Key], recovery: Option<&RootKey>) -> Result<Report, Failure> {
    for key in new {
        db.add_key(key)?;
    }
    if let Some(recovery) = recovery {
        db.add_recovery_key(recovery)?;
    }
    list(db)
}

pub fn rotate(
    db: &Db,
    new: &[Key],
    current: &Key,
    policy: RotationPolicy,
) -> Result<Report, Failure> {
    let kept = policy.keys_to_keep(new, current, db.id()?, &db.key_slots()?)?;
    if policy.drop_recovery {
        db.rotate_keys_dropping_recovery(&kept)?;
    } else {
        db.rotate_keys(&kept)?;
    }

    let mut report = list(db)?;
    report.add_note(
        "earlier backups open only with the keys that the store had then; keep a removed key for as \
         long as you keep those, and take a new backup",
    );
    // The user may have given a key directory the store's old key, and may be about to delete that.
    let mut keyspaces = db.stats()?.keyspaces.into_iter();
    if keyspaces.any(|found| found.options.erasable && found.state != KeyspaceState::Erased) {
        report.add_note(
            "this changes no key of a key directory; if a removed key opens one, run `sealstone \
             secrets rotate` before you delete that key",
        );
    }
    Ok(report)
}

/// The store key as it is now, if `key` opens one of its slots.
pub fn store_key(db: &Db, key: &dyn KeyProvider) -> Result<SecretKey, Failure> {
    let found = KeySlots::new(db.key_slots()?)?.unwrap(db.id()?, key)?;
    found.ok_or_else(|| Failure::new(Code::WrongKey, "the key no longer opens the store"))
}

fn write_slots(out: &mut impl Write, slots: &[KeySlot]) -> io::Result<()> {
    for slot in slots {
        let mut fields = vec![slot.kind().as_bytes()];
        let name = key_name(slot);
        fields.extend(name.as_deref());
        write_row(out, &fields)?;
    }
    Ok(())
}

fn as_json(slots: &[KeySlot]) -> Value {
    let slots = slots.iter().map(|slot| {
        byte_fields([("kind", Some(slot.kind().as_bytes())), ("name", key_name(slot).as_deref())])
    });
    json!({ "slots": Vec::from_iter(slots) })
}

fn key_name(slot: &KeySlot) -> Option<Vec<u8>> {
    match slot.kind() {
        "vault-transit" | "aws-kms" => {
            slot.parameters().split(|byte| *byte == b' ').next().map(Vec::from)
        }
        "dstack" | "coco" => Some(slot.parameters().into()),
        "tpm" => {
            let pcrs = Vec::from_iter(TpmKey::pcrs_of(slot)?.iter().map(u8::to_string));
            Some(pcrs.join(",").into())
        }
        _ => None,
    }
}
