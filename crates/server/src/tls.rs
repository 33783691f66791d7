use std::fmt;
use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{NoServerSessionStorage, ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    DigitallySignedStruct, DistinguishedName, PeerIncompatible, ServerConfig, SignatureScheme,
};
use sealstone::{Error, ErrorKind, Result};
use sealstone_cloud::tls::{authorities, certificates, private_key, provider};

/// The server's certificate and key, and whose certificates it accepts. It speaks TLS 1.3.
#[derive(Clone)]
pub struct Tls {
    identity: Arc<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>,
    clients: Option<Arc<dyn ClientCertVerifier>>,
}

/// Lets in the owner's key, the clients' authority, and those with no certificate. Who of them may do
/// what is up to the session.
#[derive(Debug)]
struct Door {
    owner_key: Option<Vec<u8>>,
    clients: Option<Arc<dyn ClientCertVerifier>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Tls {
    /// Both arguments are PEM.
    pub fn new(chain: &[u8], key: &[u8]) -> Result<Self> {
        let identity = (
            certificates("the server's certificate", chain)?,
            private_key("the server's key", key)?,
        );
        Ok(Self { identity: identity.into(), clients: None })
    }

    /// The same from one certificate in DER, and a key in PKCS #8.
    pub fn from_der(certificate: Vec<u8>, key: Vec<u8>) -> Self {
        Self {
            identity: (vec![certificate.into()], PrivateKeyDer::Pkcs8(key.into())).into(),
            clients: None,
        }
    }

    /// Demands of each client a certificate from one of the authorities in `pem`.
    pub fn client_authority(self, pem: &[u8]) -> Result<Self> {
        let roots = authorities("the clients' CA certificate", pem)?.into();
        let verifier = WebPkiClientVerifier::builder_with_provider(roots, provider()).build();
        Ok(Self { clients: Some(verifier.map_err(unusable)?), ..self })
    }

    pub(crate) fn demands_certificate(&self) -> bool {
        self.clients.is_some()
    }

    pub(crate) fn certificate(&self) -> &[u8] {
        &self.identity.0[0]
    }

    pub(crate) fn config(&self, owner_key: Option<&[u8]>) -> Result<Arc<ServerConfig>> {
        let algorithms = provider().signature_verification_algorithms;
        let door =
            Door { owner_key: owner_key.map(Vec::from), clients: self.clients.clone(), algorithms };
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .expect("the provider has suites for it")
            .with_client_cert_verifier(Arc::new(door))
            .with_single_cert(self.identity.0.clone(), self.identity.1.clone_key())
            .map_err(unusable)?;
        (config.session_storage, config.send_tls13_tickets) =
            (Arc::new(NoServerSessionStorage {}), 0);
        Ok(Arc::new(config))
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").finish_non_exhaustive()
    }
}

impl ClientCertVerifier for Door {
    fn offer_client_auth(&self) -> bool {
        self.owner_key.is_some() || self.clients.is_some()
    }

    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer,
        chain: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        match &self.clients {
            _ if self.owner_key.is_some() && public_key(leaf) == self.owner_key => {
                Ok(ClientCertVerified::assertion())
            }
            Some(clients) => clients.verify_client_cert(leaf, chain, now),
            None => Err(rustls::CertificateError::UnknownIssuer.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Err(PeerIncompatible::Tls12NotOffered.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, leaf, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

pub(crate) fn public_key(certificate: &CertificateDer) -> Option<Vec<u8>> {
    Some(ParsedCertificate::try_from(certificate).ok()?.subject_public_key_info().to_vec())
}

/// What evidence says: this code holds the key of `certificate`, and has seen `challenge`.
pub(crate) fn user_data(certificate: &[u8], challenge: &[u8; 32]) -> [u8; 64] {
    let halves = [sealstone_crypto::hash(certificate), *challenge];
    std::array::from_fn(|index| halves[index / 32][index % 32])
}

pub(crate) fn unusable(cause: impl fmt::Display) -> Error {
    let message = format!("a certificate or its key is unusable ({cause}); replace them");
    Error::new(ErrorKind::InvalidInput, message)
}
