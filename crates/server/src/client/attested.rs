//! A connection to a server whose evidence has been checked, and what can be asked over it.

use sealstone::tee::{Claims, Evidence, Policy, Verifier};
use sealstone::{Error, Result};
use zeroize::Zeroizing;

use super::link::Link;
use crate::network::tls::user_data;
use crate::provision::{Provision, Task};

/// A connection to a server whose evidence has been checked. Nothing but a challenge is sent before that.
pub struct Attested {
    link: Link,
    claims: Claims,
    certificate: Vec<u8>,
}

/// What a server serves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Served {
    /// Its certificate in DER, for ordinary clients to trust alone.
    pub certificate: Vec<u8>,
    /// How far its store has come.
    pub heartbeat: sealstone::Heartbeat,
    /// The key that checks its proofs.
    pub proof_key: sealstone::proof::PublicKey,
    /// How many recovery keys open its store. The server tells this only in reply to a request of two rounds.
    pub recovery_keys: Option<usize>,
}

impl Attested {
    /// Connects to `address`. `identity` is a certificate and its key in PEM: the owner's, or a client's.
    ///
    /// # Errors
    /// `Untrusted` if the evidence is refused, and `Unavailable` if none comes.
    pub fn connect(
        address: &str,
        verifier: &dyn Verifier,
        policy: &Policy,
        identity: Option<[&[u8]; 2]>,
    ) -> Result<Self> {
        let mut link = Link::connect(address, identity)?;
        let challenge = sealstone_crypto::random()?;
        let parts = link.call(&[b"SEALSTONE.EVIDENCE", hex::encode(challenge).as_bytes()])?;
        let [format, report, endorsement] =
            parts.try_into().map_err(|_| Error::untrusted("it is malformed"))?;
        let evidence = Evidence::new(String::from_utf8_lossy(&format), report, endorsement);

        let certificate = link
            .server_certificate()
            .ok_or_else(|| Error::untrusted("the server has no certificate"))?
            .to_vec();
        let claims = verifier.verify(&evidence, policy, &user_data(&certificate, &challenge))?;
        Ok(Self { link, claims, certificate })
    }

    /// What the evidence says.
    pub fn claims(&self) -> &Claims {
        &self.claims
    }

    /// The server's certificate in DER, for ordinary clients to trust alone.
    pub fn certificate(&self) -> &[u8] {
        &self.certificate
    }

    /// Fails if the server waits for its owner. Its certificate is then a temporary one.
    pub fn check_serving(&mut self) -> Result<()> {
        match self.link.call(&[b"PING"]) {
            // Only a server that has been provisioned asks for authentication.
            Err(error) if error.to_string().contains("NOAUTH") => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// Asks for the store's heartbeat.
    pub fn heartbeat(&mut self) -> Result<sealstone::Heartbeat> {
        let reply = self.link.call(&[b"SEALSTONE.HEARTBEAT"])?;
        String::from_utf8_lossy(&reply.concat()).parse()
    }

    /// Asks for the key that checks the store's proofs. The evidence vouches for the answer.
    pub fn proof_key(&mut self) -> Result<sealstone::proof::PublicKey> {
        let reply = self.link.call(&[b"SEALSTONE.PROOFKEY"])?;
        Ok(String::from_utf8_lossy(&reply.concat()).parse()?)
    }

    /// Sends a request of the first [`Round`](crate::provision::Round).
    pub fn propose(&mut self, request: &Provision) -> Result<()> {
        self.send(request).map(drop)
    }

    /// Asks the enclave to carry out the owner's request. The enclave may have another certificate afterwards.
    pub fn provision(mut self, request: &Provision) -> Result<Served> {
        let malformed = || Error::untrusted("its reply is malformed");
        let parts = self.send(request)?;
        let [certificate, heartbeat, proof_key, rest @ ..] = &parts[..] else {
            return Err(malformed());
        };
        let recovery_keys = rest.first().map(|count| String::from_utf8_lossy(count).parse());
        Ok(Served {
            certificate: certificate.clone(),
            heartbeat: String::from_utf8_lossy(heartbeat).parse()?,
            proof_key: String::from_utf8_lossy(proof_key).parse()?,
            recovery_keys: recovery_keys.transpose().map_err(|_| malformed())?,
        })
    }

    /// Has the enclave carry out the owner's task, and returns its reply.
    pub fn run(&mut self, task: &Task) -> Result<String> {
        let json = serde_json::to_vec(task).expect("it has no map");
        self.link.disable_read_timeout()?;
        let reply = self.link.call(&[b"SEALSTONE.ADMIN", &json])?;
        Ok(String::from_utf8_lossy(&reply.concat()).into())
    }

    fn send(&mut self, request: &Provision) -> Result<Vec<Vec<u8>>> {
        let json =
            Zeroizing::new(serde_json::to_vec(request).expect("its maps have strings for keys"));
        // Recovering or re-encrypting a store can take any length of time.
        self.link.disable_read_timeout()?;
        self.link.call(&[b"SEALSTONE.PROVISION", &json])
    }
}
