//! The notary's own state. The host keeps its files, sealing guards them, and the anchor names the
//! latest.

use std::io;
use std::sync::Arc;

use sealstone_crypto::{SecretKey, derive, hash, open_message, seal_message};
use sealstone_platform::{Anchor, Error, ErrorKind, KeyProvider, KeySlot, Result, Storage};
use sealstone_proof::format::Hash;
use sealstone_prover::Signer;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::messages::{MAX_MESSAGE_BYTES, decode, encode, invalid};

const SECRETS: &str = "notary.secrets";
const SECRETS_MAGIC: &[u8] = b"SEALNTS1";
const STATE_MAGIC: &[u8] = b"SEALNTR1";
const STATE_SUFFIX: &str = ".notary";

pub type Reach = dyn Fn(&[u8]) -> Result<Arc<dyn Anchor>> + Send;

#[derive(Clone, Serialize, Deserialize)]
pub struct State {
    /// What the next digest signs, but for its challenge.
    pub statement: Vec<u8>,
    /// The owner, and all who ever were writers. Forgetting one would let its orders be replayed.
    pub signers: Vec<Account>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Account {
    pub key: [u8; 32],
    pub may_write: bool,
    /// These three are of its last order.
    pub counter: u64,
    pub order: Hash,
    pub sequence: u64,
}

pub struct Keeper {
    pub signer: Signer,
    /// Whether its key was sealed under an older version or TCB, which may have been broken.
    pub is_outdated: bool,
    secret: SecretKey,
    storage: Arc<dyn Storage>,
    anchor: Arc<dyn Anchor>,
    /// The anchor's version, and the number of the state that was last loaded or saved.
    version: Option<u64>,
    number: u64,
}

impl Keeper {
    /// Makes a new key. The anchor must be empty.
    pub fn create(
        tee: &dyn KeyProvider,
        storage: &Arc<dyn Storage>,
        (anchor, anchor_settings): (Arc<dyn Anchor>, &[u8]),
        state: &State,
    ) -> Result<Self> {
        if anchor.read()?.is_some() {
            return Err(invalid("the notary's anchor has been used; name a new one"));
        }
        let mut keeper = Self::new(SecretKey::generate()?, storage, anchor);
        let slot = tee.wrap(&keeper.secret, SECRETS_MAGIC)?;
        let settings = seal(&keeper.secret, SECRETS_MAGIC, anchor_settings)?;
        // The secrets come last, so that with them an empty anchor can only be a rollback.
        keeper.save(state)?;
        let secrets = (slot.kind(), slot.parameters(), slot.wrapped(), settings);
        keeper.write(SECRETS, &encode(SECRETS_MAGIC, &secrets)).map(|()| keeper)
    }

    /// `None` if it has not been created.
    pub fn open(
        tee: &dyn sealstone_platform::Tee,
        storage: &Arc<dyn Storage>,
        reach: &Reach,
    ) -> Result<Option<Self>> {
        let Some(bytes) = read(&**storage, SECRETS)? else { return Ok(None) };
        let (kind, parameters, wrapped, settings) =
            decode(SECRETS_MAGIC, &bytes).map_err(|_| tampered())?;
        let slot = KeySlot::new(kind, parameters, wrapped)?;
        let secret = tee.unwrap(&slot, SECRETS_MAGIC)?;
        let message = "the notary's key was sealed by other code or another CPU; run it there";
        let secret = secret.ok_or_else(|| Error::new(ErrorKind::WrongKey, message))?;
        let anchor = reach(&unseal(&secret, SECRETS_MAGIC, settings)?)?;
        Ok(Some(Self { is_outdated: tee.is_outdated(&slot), ..Self::new(secret, storage, anchor) }))
    }

    /// The state that the anchor names now.
    pub fn load(&mut self) -> Result<State> {
        let message = "the notary's files are older than its anchor; put the latest back";
        let rollback = || Error::new(ErrorKind::Rollback, message);
        let entry = self.anchor.read()?.ok_or_else(rollback)?;
        let number = number_of(&entry.value).ok_or_else(rollback)?;
        let bytes = read(&*self.storage, &entry.value)?.ok_or_else(rollback)?;
        if name_of(number, &bytes) != entry.value {
            return Err(tampered());
        }
        (self.version, self.number) = (Some(entry.version), number);
        decode(STATE_MAGIC, &unseal(&self.secret, STATE_MAGIC, &bytes)?)
    }

    /// After an error, the state must be loaded again.
    pub fn save(&mut self, state: &State) -> Result<()> {
        let (number, bytes) =
            (self.number + 1, seal(&self.secret, STATE_MAGIC, &encode(STATE_MAGIC, state))?);
        let name = name_of(number, &bytes);
        self.write(&name, &bytes)?;
        let swapped = self.anchor.swap(self.version, &name).map_err(|cause| {
            let message = format!(
                "the notary may or may not have taken it; send it again. The cause: {cause}"
            );
            cause.leading_to(ErrorKind::Indeterminate, message)
        })?;
        let message = "another instance of the notary has moved its anchor; send it again";
        self.version = Some(swapped.ok_or_else(|| Error::new(ErrorKind::Unavailable, message))?);
        self.number = number;
        for file in self.storage.list().unwrap_or_default() {
            if file.name != name && number_of(&file.name).is_some_and(|other| other <= number) {
                let _ = self.storage.delete(&file.name);
            }
        }
        Ok(())
    }

    fn new(secret: SecretKey, storage: &Arc<dyn Storage>, anchor: Arc<dyn Anchor>) -> Self {
        let signer = Signer::new(&derive("sealstone 1 notary signing key", &secret, &[]));
        Self {
            signer,
            is_outdated: false,
            secret,
            storage: storage.clone(),
            anchor,
            version: None,
            number: 0,
        }
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let written = self
            .storage
            .create_table(name)
            .and_then(|mut file| file.append(bytes).and_then(|()| file.finish()));
        written.map_err(|cause| Error::io("write the notary's state", &cause))
    }
}

fn name_of(number: u64, bytes: &[u8]) -> String {
    format!("{number}-{}{STATE_SUFFIX}", hex::encode(hash(bytes)))
}

fn number_of(name: &str) -> Option<u64> {
    name.strip_suffix(STATE_SUFFIX)?
        .split_once('-')?
        .0
        .parse()
        .ok()
        .filter(|number| *number < u64::MAX)
}

fn read(storage: &dyn Storage, name: &str) -> Result<Option<Vec<u8>>> {
    let contents = storage.open(name).and_then(|file| {
        let mut bytes = vec![0; file.size()?.min(MAX_MESSAGE_BYTES as u64) as usize];
        file.read_exact_at(&mut bytes, 0).map(|()| bytes)
    });
    match contents {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        contents => {
            contents.map(Some).map_err(|cause| Error::io("read the notary's state", &cause))
        }
    }
}

pub fn seal(secret: &SecretKey, context: &[u8], plain: &[u8]) -> Result<Vec<u8>> {
    Ok(seal_message(secret, context, b"", plain)?)
}

pub fn unseal(secret: &SecretKey, context: &[u8], sealed: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
    open_message(secret, context, b"", sealed).ok_or_else(tampered)
}

fn tampered() -> Error {
    Error::new(
        ErrorKind::Tampered,
        "what was sealed for the notary has been changed; put the genuine back",
    )
}
