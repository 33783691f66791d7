//! What the owner, the writers and the readers of a notarized store use.

mod link;
mod writes;

use sealstone_crypto::{Recipient, SecretKey, hash, random};
use sealstone_platform::{Evidence, Policy, Result, Verifier};
use sealstone_proof::PublicKey;
use sealstone_proof::format::Salt;
use sealstone_prover::Signer;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

pub(crate) use self::link::ask;
pub use self::link::{Link, Remote};
pub use self::writes::Writes;
use crate::trusted::keeper::seal;
use crate::trusted::messages::*;

/// The signing key of an owner or a writer.
pub struct Identity(Signer);

/// What a writer or the owner hands to the store. Sending the latest one again does no harm, and gives
/// the same receipt.
#[derive(Clone, Serialize, Deserialize)]
pub struct SignedOrder {
    pub(crate) signer: [u8; 32],
    pub(crate) signed: Vec<u8>,
    /// The salt and value of each put. The notary never sees them.
    pub(crate) openings: Vec<(Salt, Vec<u8>)>,
}

impl Identity {
    /// Keep `secret` for this alone.
    pub fn new(secret: &SecretKey) -> Self {
        Self(Signer::new(secret))
    }

    /// What a notary knows it by.
    pub fn public_key(&self) -> PublicKey {
        self.0.public_key()
    }

    /// As the owner, checks a new notary's evidence, and gives it its anchor and its writers. Returns
    /// its public key. For the enclave, `anchor` is what `sealstone::AnchorSettings::to_json` gives.
    ///
    /// # Errors
    /// `Untrusted` if the evidence is refused; nothing has been sent then.
    pub fn provision(
        &self,
        link: &mut impl Link,
        verifier: &dyn Verifier,
        policy: &Policy,
        anchor: &[u8],
        writers: &[PublicKey],
    ) -> Result<PublicKey> {
        let (subject, evidence, challenge) = evidence_of(link)?;
        let recipient = Recipient::from_bytes(&subject);
        let recipient =
            recipient.ok_or_else(|| invalid("the notary has been provisioned already"))?;
        verifier.verify(&evidence, policy, &user_data_for_owner(&subject, &challenge))?;

        let writers = writers.iter().map(PublicKey::to_bytes).collect();
        let settings =
            Zeroizing::new(encode(b"", &Settings { anchor: anchor.to_vec().into(), writers }));
        let (key, share) = recipient.encapsulate()?;
        let provision = Provision { share, sealed_settings: seal(&key, PROVISION, &settings)? };
        let answer = ask(link, &Request::Provision(self.0.sign(encode(PROVISION, &provision))))?;
        // Only the instance that was attested can have sealed this.
        let bytes = crate::trusted::keeper::unseal(&key, RECEIPT, &answer)?;
        Ok(PublicKey::from_bytes(&decode(b"", &bytes)?)?)
    }

    /// Signs `writes` as one commit. `counter` is at least 1, and higher than in this identity's earlier
    /// orders.
    ///
    /// # Errors
    /// `InvalidInput` for a key over 16 KiB, or over 1 MiB of keys in all, counting 40 bytes more for each.
    pub fn write(&self, notary: &PublicKey, counter: u64, writes: &Writes) -> Result<SignedOrder> {
        let (items, openings) = writes.commit_to_values()?;
        let order = SignedOrder { openings, ..self.order(notary, counter, Action::Write(items)) };
        if order.signed.len() + 64 > MAX_MESSAGE_BYTES {
            return Err(invalid("the writes are too many for a notary; send them in parts"));
        }
        Ok(order)
    }

    /// As the owner, allows or revokes a writer. `counter` is as for [`Identity::write`].
    pub fn set_writer(
        &self,
        notary: &PublicKey,
        counter: u64,
        writer: &PublicKey,
        may_write: bool,
    ) -> SignedOrder {
        self.order(notary, counter, Action::SetWriter { key: writer.to_bytes(), may_write })
    }

    fn order(&self, notary: &PublicKey, counter: u64, action: Action) -> SignedOrder {
        let signed =
            self.0.sign(encode(ORDER, &Order { notary: notary.to_bytes(), counter, action }));
        SignedOrder { signer: self.public_key().to_bytes(), signed, openings: Vec::new() }
    }
}

impl SignedOrder {
    /// The order's sequence, if the notary has signed that it took this very order.
    pub fn check_receipt(&self, notary: &PublicKey, receipt: &[u8]) -> Result<u64> {
        let receipt =
            notary.open(receipt).ok().and_then(|message| decode::<Receipt>(RECEIPT, message).ok());
        let receipt = receipt.filter(|receipt| receipt.order == hash(&self.signed));
        Ok(receipt
            .ok_or_else(|| {
                untrusted("the receipt is not the notary's for this order; send it again")
            })?
            .sequence)
    }

    /// For sending it to the store.
    pub fn to_bytes(&self) -> Vec<u8> {
        encode(ORDER, self)
    }

    /// Undoes [`SignedOrder::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        decode(ORDER, bytes)
    }
}

/// The public key of the notary behind `link`, if its evidence meets `policy`. That shows what code holds
/// the key. Only its owner can say which of the notaries with that code is the right one.
pub fn attested_key(
    link: &mut impl Link,
    verifier: &dyn Verifier,
    policy: &Policy,
) -> Result<PublicKey> {
    let (subject, evidence, challenge) = evidence_of(link)?;
    let key = subject
        .try_into()
        .map_err(|_| untrusted("the notary has no key yet; have its owner provision it"))?;
    let key = PublicKey::from_bytes(&key)?;
    verifier.verify(&evidence, policy, &key.user_data(&challenge)).map(|_| key)
}

fn evidence_of(link: &mut impl Link) -> Result<(Vec<u8>, Evidence, [u8; 32])> {
    let challenge = random()?;
    let Attestation { format, report, endorsement, subject } =
        decode(b"", &ask(link, &Request::Evidence(challenge))?)?;
    Ok((subject, Evidence::new(format, report, endorsement), challenge))
}

impl std::fmt::Debug for SignedOrder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SignedOrder").finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Identity").field(&self.public_key()).finish()
    }
}
