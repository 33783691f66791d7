use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use sealstone_platform::Result;

use super::{Variables, invalid};
use crate::tls;

/// How a service is reached: whom TLS trusts, who the client is, and how long it waits.
///
/// Without TLS, only a server on this machine is accepted, and in an enclave none.
#[derive(Clone)]
#[must_use = "a connection's settings do nothing until they are given to a client"]
pub struct ConnectionOptions {
    roots: RootCertStore,
    identity: Option<Arc<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)>>,
    pub(crate) timeout: Duration,
}

impl Default for ConnectionOptions {
    fn default() -> Self {
        Self { roots: RootCertStore::empty(), identity: None, timeout: Duration::from_secs(5) }
    }
}

impl ConnectionOptions {
    /// Trusts the system's certificate authorities, and waits 5 seconds.
    pub fn new() -> Self {
        Self::default()
    }

    /// Trusts the authorities in `pem`, and no longer the system's. An enclave needs this.
    ///
    /// # Errors
    /// `InvalidInput` if it holds no certificate, or a damaged one.
    pub fn trust(mut self, pem: impl AsRef<[u8]>) -> Result<Self> {
        self.roots.roots.append(&mut tls::authorities("the CA certificate", pem.as_ref())?.roots);
        Ok(self)
    }

    /// Presents a client certificate. Both arguments are PEM.
    ///
    /// # Errors
    /// `InvalidInput` if either holds nothing of its kind, or the key is encrypted.
    pub fn identity(self, chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Result<Self> {
        let chain = tls::certificates("the client certificate", chain.as_ref())?;
        let key = tls::private_key("the client key", key.as_ref())?;
        Ok(Self { identity: Some(Arc::new((chain, key))), ..self })
    }

    /// How long one request may take, from 1 ms to an hour. In an enclave the host decides that.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.clamp(Duration::from_millis(1), Duration::from_secs(3600)), ..self }
    }

    /// Takes three of `variables`, where they are set.
    pub(crate) fn from_variables(
        variables: &Variables,
        [authority, chain, key]: [&str; 3],
    ) -> Result<Self> {
        let connection = variables.get(authority).iter().try_fold(Self::new(), Self::trust)?;
        match (variables.get(chain), variables.get(key)) {
            (Some(chain), Some(key)) => connection.identity(chain, key),
            (None, None) => Ok(connection),
            _ => Err(invalid(format!("only one of {chain} and {key} is set; set both or neither"))),
        }
    }

    /// The scheme for a server whose address has none: TLS, unless it is on this machine and nothing
    /// here is set up for TLS.
    #[cfg(feature = "etcd")]
    pub(crate) fn scheme_for(&self, authority: &str) -> &'static str {
        let is_local = super::Address::parse(&format!("http://{authority}")).is_ok();
        if is_local && self.roots.is_empty() && self.identity.is_none() { "http" } else { "https" }
    }

    pub(crate) fn tls_config(&self) -> Result<Arc<ClientConfig>> {
        let roots = if self.roots.is_empty() { system_roots() } else { self.roots.clone() };
        if roots.is_empty() {
            return Err(invalid(
                "no certificate authority is trusted; give the server's CA certificate",
            ));
        }
        let builder = ClientConfig::builder_with_provider(tls::provider())
            .with_safe_default_protocol_versions()
            .expect("the provider has suites for them")
            .with_root_certificates(roots);
        let config = match self.identity.as_deref() {
            Some((chain, key)) => builder.with_client_auth_cert(chain.clone(), key.clone_key()),
            None => Ok(builder.with_no_client_auth()),
        };
        config.map(Arc::new).map_err(|cause| {
            invalid(format!(
                "the client certificate or its key is unusable ({cause}); replace them"
            ))
        })
    }
}

impl fmt::Debug for ConnectionOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectionOptions").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}

fn system_roots() -> RootCertStore {
    #[cfg_attr(target_env = "sgx", allow(unused_mut))]
    let mut roots = RootCertStore::empty();
    #[cfg(not(target_env = "sgx"))]
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}
