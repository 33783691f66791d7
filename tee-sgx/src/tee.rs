//! Sealing and attestation inside an SGX enclave.
//!
//! A key slot's parameters are the enclave's security version (2 bytes, little-endian), the CPU's
//! (16 bytes) and a random key id (32 bytes).

use std::fmt;
use std::sync::Arc;

use sealstone_crypto::{SecretKey, derive, random};
use sealstone_link::{HostLink, Quoter};
use sealstone_platform::{
    Attester, Error, ErrorKind, Evidence, HostMemory, KeyProvider, KeySlot, Result, Tee,
};
use sgx_isa::{AttributesFlags, Keyname, Keypolicy, Keyrequest, Report, Targetinfo};
use zeroize::Zeroizing;

use crate::cpu::Cpu;
use crate::quote::EVIDENCE_FORMAT;

/// The SGX enclave that this runs in.
///
/// Its keys are those of one CPU, so give the store a recovery key too. They are bound to the debug
/// attribute, the product, the security version and the CPU's patch level.
#[derive(Clone)]
#[must_use]
pub struct Sgx {
    cpu: Cpu,
    seal_by: SealBy,
    current: SecurityVersion,
    signer: [u8; 32],
    scope: Vec<u8>,
    quoter: Option<Arc<dyn Quoter>>,
}

/// Which enclaves on the same CPU can open what one has sealed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[doc(alias("KEYPOLICY", "MRENCLAVE", "MRSIGNER"))]
pub enum SealBy {
    /// Only this very code. An upgrade then needs the recovery key.
    #[default]
    Measurement,
    /// Any code that this signer (MRSIGNER) signs as the same product, at the same security version or
    /// a later one. Name it in the code, never from outside: the host can sign an enclave too.
    Signer([u8; 32]),
}

/// The security versions that a key is bound to: ISVSVN and CPUSVN.
#[derive(Clone, Copy, PartialEq)]
struct SecurityVersion {
    enclave: u16,
    cpu: [u8; 16],
}

impl SealBy {
    fn slot_kind(self) -> &'static str {
        match self {
            Self::Measurement => "sgx-measurement",
            Self::Signer(_) => "sgx-signer",
        }
    }
}

impl Sgx {
    /// Seals by measurement. To attest, it needs [`Sgx::quoter`].
    ///
    /// # Errors
    /// `Unavailable` outside an enclave.
    pub fn new() -> Result<Self> {
        let cpu = Cpu::find().ok_or_else(|| {
            unavailable("this is not an SGX enclave; build it for x86_64-fortanix-unknown-sgx")
        })?;
        let own = cpu.report(&Targetinfo::default(), &[0; 64]);
        let current = SecurityVersion { enclave: own.isvsvn, cpu: own.cpusvn };
        Ok(Self {
            cpu,
            seal_by: SealBy::default(),
            current,
            signer: own.mrsigner,
            scope: Vec::new(),
            quoter: None,
        })
    }

    /// Sets how slots are sealed. No other kind is opened.
    ///
    /// # Errors
    /// `Untrusted` if the enclave has another signer than the one named.
    pub fn seal_by(self, seal_by: SealBy) -> Result<Self> {
        if matches!(seal_by, SealBy::Signer(signer) if signer != self.signer) {
            let message = "the enclave was built for another signer; sign it with that key";
            return Err(Error::new(ErrorKind::Untrusted, message));
        }
        Ok(Self { seal_by, ..self })
    }

    /// Keeps the keys from enclaves that give another `scope`, such as those of the same signer that
    /// serve another owner. Name it in the code.
    pub fn scope(self, scope: impl AsRef<[u8]>) -> Self {
        Self { scope: scope.as_ref().into(), ..self }
    }

    /// Like [`HostLink::from_host`], but the link hardly ever leaves the enclave if that runs inside
    /// `sealstone host`. Under another runner it leaves it a third as often.
    #[doc(alias("exitless", "switchless"))]
    pub fn host_link(&self) -> Result<HostLink> {
        let link = HostLink::from_host()?;
        #[cfg(target_env = "sgx")]
        let link = link.with_io(crate::enclave_io::Io);
        Ok(link)
    }

    /// Sets where quotes come from, such as a [`HostLink`](crate::HostLink).
    pub fn quoter(self, quoter: impl Quoter) -> Self {
        Self { quoter: Some(Arc::new(quoter)), ..self }
    }

    /// A report for the enclave on this CPU that `target` describes, as `TARGETINFO`.
    ///
    /// # Errors
    /// `InvalidInput` unless that has 512 bytes.
    pub fn report(&self, target: &[u8], user_data: &[u8; 64]) -> Result<Vec<u8>> {
        let target = Targetinfo::try_copy_from(target).ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidInput,
                "a report's target is malformed; give its 512 bytes",
            )
        })?;
        Ok(<Report as AsRef<[u8]>>::as_ref(&self.cpu.report(&target, user_data)).into())
    }

    /// A key that stays the same for as long as the code, its version and the CPU's patch level do.
    #[doc(hidden)]
    pub fn stable_key(&self, id: &[u8; 32]) -> Result<SecretKey> {
        let key = self.current_key(SealBy::Measurement, id)?;
        Ok(derive("sealstone 1 sgx stable key", &key, &[]))
    }

    /// The version at which `slot` was sealed, and its key. `None` if the slot is of another kind, or
    /// newer than this enclave or CPU.
    fn key_of(&self, slot: &KeySlot) -> Option<(SecurityVersion, SecretKey)> {
        if slot.kind() != self.seal_by.slot_kind() {
            return None;
        }
        let (enclave, rest) = slot.parameters().split_first_chunk()?;
        let (cpu, id) = rest.split_first_chunk()?;
        let version = SecurityVersion { enclave: u16::from_le_bytes(*enclave), cpu: *cpu };
        let key = self.key(self.seal_by, version, id.try_into().ok()?)?;
        Some((version, key))
    }

    fn current_key(&self, by: SealBy, id: &[u8; 32]) -> Result<SecretKey> {
        self.key(by, self.current, id)
            .ok_or_else(|| unavailable("the CPU refused the enclave its key; restart it"))
    }

    fn key(&self, by: SealBy, version: SecurityVersion, id: &[u8; 32]) -> Option<SecretKey> {
        let bound_flags =
            AttributesFlags::INIT | AttributesFlags::DEBUG | AttributesFlags::MODE64BIT;
        let request = Keyrequest {
            keyname: Keyname::Seal as u16,
            keypolicy: match by {
                SealBy::Measurement => Keypolicy::MRENCLAVE,
                SealBy::Signer(_) => Keypolicy::MRSIGNER,
            },
            isvsvn: version.enclave,
            cpusvn: version.cpu,
            attributemask: [bound_flags.bits(), 0],
            keyid: *id,
            ..Keyrequest::default()
        };
        let key = Zeroizing::new(self.cpu.key(&request)?);
        Some(derive(
            "sealstone 1 sgx sealing key",
            &SecretKey::from_bytes(id),
            &[&*key, &self.scope],
        ))
    }
}

impl KeyProvider for Sgx {
    fn wrap(&self, store_key: &SecretKey, context: &[u8]) -> Result<KeySlot> {
        let id = random()?;
        let parameters = [&self.current.enclave.to_le_bytes()[..], &self.current.cpu, &id].concat();
        let key = self.current_key(self.seal_by, &id)?;
        KeySlot::seal(self.seal_by.slot_kind(), &parameters, &key, store_key, context)
    }

    fn unwrap(&self, slot: &KeySlot, context: &[u8]) -> Result<Option<SecretKey>> {
        Ok(self.key_of(slot).and_then(|(_, key)| slot.open(&key, context)))
    }
}

impl Attester for Sgx {
    fn attest(&self, user_data: &[u8; 64]) -> Result<Evidence> {
        let quoter = self
            .quoter
            .as_ref()
            .ok_or_else(|| unavailable("the enclave has no way to get quotes; give it a quoter"))?;
        let report = self.report(&quoter.target()?, user_data)?;
        let quote = quoter.quote(&report)?;
        Ok(Evidence::new(EVIDENCE_FORMAT, quote, Vec::new()))
    }
}

impl Tee for Sgx {
    fn host_memory(&self) -> Arc<dyn HostMemory> {
        Arc::new(self.cpu)
    }

    fn is_outdated(&self, slot: &KeySlot) -> bool {
        self.key_of(slot).is_some_and(|(version, _)| version != self.current)
    }
}

impl fmt::Debug for Sgx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sgx").field("seal_by", &self.seal_by).finish_non_exhaustive()
    }
}

fn unavailable(message: &str) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}
