use std::sync::Arc;

use crate::{Error, ErrorKind, HostMemory, KeyProvider, KeySlot, Result};

/// A trusted execution environment: it seals keys to the code that runs in it, and proves to others
/// what that code is.
pub trait Tee: KeyProvider + Attester + 'static {
    /// Where data that is sealed can be kept without using trusted memory.
    fn host_memory(&self) -> Arc<dyn HostMemory>;

    /// Whether `slot` is of this kind, and was sealed for an older security version or TCB. That can
    /// open it too, until the keys are rotated.
    fn is_outdated(&self, slot: &KeySlot) -> bool;
}

/// Makes evidence of what code is running, and where.
pub trait Attester: Send + Sync {
    /// Evidence that this code chose `user_data`.
    fn attest(&self, user_data: &[u8; 64]) -> Result<Evidence>;
}

/// Checks one kind of [`Evidence`].
pub trait Verifier: Send + Sync {
    /// What genuine evidence says. Whether that is acceptable is left to [`Verifier::verify`].
    ///
    /// # Errors
    /// `Untrusted` if it is forged, expired or of another kind.
    fn claims(&self, evidence: &Evidence) -> Result<Claims>;

    /// Accepts only genuine evidence that meets `policy` and holds `user_data`.
    ///
    /// # Errors
    /// `Untrusted`, with the reason.
    fn verify(&self, evidence: &Evidence, policy: &Policy, user_data: &[u8; 64]) -> Result<Claims> {
        let claims = self.claims(evidence)?;
        if claims.user_data != *user_data {
            return Err(Error::untrusted("it was made for another key or challenge"));
        }
        policy.check(&claims).map(|()| claims)
    }
}

/// What an [`Attester`] makes. Nothing in it is to be trusted until a [`Verifier`] has checked it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Evidence {
    /// Which verifier it is for: `sgx-dcap`, `sev-snp` or `simulated`.
    pub format: String,
    /// The signed report or quote.
    pub report: Vec<u8>,
    /// What links the report's key to its manufacturer, where the platform supplies that.
    pub endorsement: Vec<u8>,
}

/// What genuine [`Evidence`] says.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Claims {
    /// The hash of the code: MRENCLAVE, or SEV-SNP's launch measurement.
    pub measurement: Vec<u8>,
    /// The hash of the key that signed it: MRSIGNER, or the ID key's digest.
    pub signer: Vec<u8>,
    /// The signer's name for the product: ISVPRODID in two little-endian bytes, or the family id.
    pub product: Vec<u8>,
    /// The signer's security version.
    pub security_version: u32,
    /// The platform's patch levels, in the order that its verifier documents.
    pub tcb: Vec<u8>,
    /// What the manufacturer holds against those, if anything, such as `SWHardeningNeeded`.
    pub caveat: Option<String>,
    /// The advisories behind that.
    pub advisories: Vec<String>,
    /// Whether the host can read and change the memory.
    pub is_debug: bool,
    /// False for a simulator, and under a test root.
    pub is_hardware: bool,
    /// What the code chose to say.
    pub user_data: [u8; 64],
}

/// The code and the platforms that are trusted. It names a measurement, a signer or both. By default it
/// refuses debug mode, and any platform that its manufacturer has a caveat about.
#[derive(Clone, Debug)]
#[must_use = "a policy does nothing until a verifier is given it"]
pub struct Policy {
    measurement: Option<Vec<u8>>,
    signer: Option<(Vec<u8>, Vec<u8>)>,
    min_security_version: u32,
    min_tcb: Vec<u8>,
    tolerated: Vec<String>,
    allows_debug: bool,
}

impl Evidence {
    /// Evidence from its parts. `endorsement` may be empty.
    pub fn new(format: impl Into<String>, report: Vec<u8>, endorsement: Vec<u8>) -> Self {
        Self { format: format.into(), report, endorsement }
    }

    /// Fails unless this is of `format`, and within the size that such evidence can have.
    pub fn check_format(&self, format: &str) -> Result<()> {
        if self.format != format {
            let found: String = self.format.chars().take(32).collect();
            return Err(Error::untrusted(format_args!(
                "it is of the kind {found:?}, not {format:?}"
            )));
        }
        if self.report.len().max(self.endorsement.len()) > 64 << 10 {
            return Err(Error::untrusted("it is too long"));
        }
        Ok(())
    }
}

impl Claims {
    /// Claims for a verifier to fill in. Until it does, they are those of a simulator in debug mode.
    pub fn new(measurement: &[u8], user_data: [u8; 64]) -> Self {
        Self {
            measurement: measurement.into(),
            signer: Vec::new(),
            product: Vec::new(),
            security_version: 0,
            tcb: Vec::new(),
            caveat: None,
            advisories: Vec::new(),
            is_debug: true,
            is_hardware: false,
            user_data,
        }
    }
}

impl Policy {
    const ANY: Self = Self {
        measurement: None,
        signer: None,
        min_security_version: 0,
        min_tcb: Vec::new(),
        tolerated: Vec::new(),
        allows_debug: false,
    };

    /// Trusts exactly this code.
    pub fn measurement(measurement: impl AsRef<[u8]>) -> Self {
        Self { measurement: Some(measurement.as_ref().into()), ..Self::ANY }
    }

    /// Trusts whatever `signer` signs as `product`.
    pub fn signer(signer: impl AsRef<[u8]>, product: impl AsRef<[u8]>) -> Self {
        Self::ANY.and_signer(signer, product)
    }

    /// Demands this signer and product as well.
    pub fn and_signer(self, signer: impl AsRef<[u8]>, product: impl AsRef<[u8]>) -> Self {
        Self { signer: Some((signer.as_ref().into(), product.as_ref().into())), ..self }
    }

    /// Refuses older versions. Anyone can sign code with any version, so this needs a signer.
    pub fn min_security_version(self, min_security_version: u32) -> Self {
        Self { min_security_version, ..self }
    }

    /// Refuses a platform where any of [`Claims::tcb`] is below its counterpart here.
    pub fn min_tcb(self, levels: impl AsRef<[u8]>) -> Self {
        Self { min_tcb: levels.as_ref().into(), ..self }
    }

    /// Accepts a platform with this [`Claims::caveat`].
    pub fn tolerate(mut self, caveat: impl Into<String>) -> Self {
        self.tolerated.push(caveat.into());
        self
    }

    /// Accepts debug mode, in which nothing is secret from the host.
    pub fn allow_debug(self) -> Self {
        Self { allows_debug: true, ..self }
    }

    fn check(&self, claims: &Claims) -> Result<()> {
        let hex = |bytes: &[u8]| hex::encode(bytes);
        let Claims { measurement, signer, product, security_version, tcb, .. } = claims;
        let is_patched = tcb.len() >= self.min_tcb.len()
            && tcb.iter().zip(&self.min_tcb).all(|(has, needs)| has >= needs);
        let finding = if self.measurement.as_ref().is_some_and(|wanted| wanted != measurement) {
            format!("its measurement is {}", hex(measurement))
        } else if self
            .signer
            .as_ref()
            .is_some_and(|wanted| (&wanted.0, &wanted.1) != (signer, product))
        {
            format!("its signer is {}, for the product {}", hex(signer), hex(product))
        } else if *security_version < self.min_security_version {
            format!("its security version is only {security_version}")
        } else if claims.is_debug && !self.allows_debug {
            "it is in debug mode, where the host can read its memory".into()
        } else if !is_patched {
            format!("its platform's TCB is only {tcb:?}")
        } else if let Some(caveat) = claims.caveat.as_ref().filter(|c| !self.tolerated.contains(c))
        {
            format!("its platform's status is {caveat} ({})", claims.advisories.join(", "))
        } else {
            return Ok(());
        };
        Err(Error::untrusted(finding))
    }
}

impl Error {
    /// The refusal of evidence because of `finding`, a clause such as "it has expired".
    #[cold]
    pub fn untrusted(finding: impl std::fmt::Display) -> Self {
        let message = format!("the evidence is refused: {finding}; send nothing secret there");
        Self::new(ErrorKind::Untrusted, message)
    }
}
