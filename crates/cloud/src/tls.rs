//! What the clients here and Sealstone's server share of TLS. This is not part of the API.

use std::sync::Arc;

use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use sealstone_platform::{Error, ErrorKind, Result};
use zeroize::Zeroizing;

/// `ring` does not build for an enclave.
#[cfg(target_env = "sgx")]
pub fn provider() -> Arc<CryptoProvider> {
    rustls_rustcrypto::provider().into()
}

/// The cryptography of TLS.
#[cfg(not(target_env = "sgx"))]
#[allow(deprecated, reason = "it lacks post-quantum key exchange, but the engine has it anyway")]
pub fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// At least one certificate. `what` names `pem` in errors.
pub fn certificates(what: &str, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&tidied(pem)).collect();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| {
        invalid(what, "is empty, damaged or not PEM; give a file with BEGIN CERTIFICATE")
    })
}

/// The same, as roots of trust.
pub fn authorities(what: &str, pem: &[u8]) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(what, pem)? {
        roots
            .add(certificate)
            .map_err(|cause| invalid(what, &format!("is not valid ({cause}); replace it")))?;
    }
    Ok(roots)
}

/// The first private key in `pem`.
pub fn private_key(what: &str, pem: &[u8]) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(&tidied(pem))
        .map_err(|_| invalid(what, "holds no private key; give one in PEM, without a password"))
}

/// PEM is ASCII. This drops byte order marks, the zeros of UTF-16, and indentation.
pub fn tidied(pem: &[u8]) -> Zeroizing<Vec<u8>> {
    let [mut ascii, mut lines] =
        [(); 2].map(|()| Zeroizing::new(Vec::with_capacity(pem.len() + 1)));
    ascii.extend(pem.iter().filter(|byte| (1..0x80).contains(*byte)));
    for line in ascii
        .split(|byte| b"\r\n".contains(byte))
        .map(<[u8]>::trim_ascii)
        .filter(|line| !line.is_empty())
    {
        lines.extend(line.iter().chain(b"\n"));
    }
    lines
}

fn invalid(what: &str, finding: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, format!("{what} {finding}"))
}
