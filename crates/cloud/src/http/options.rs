//! The TLS settings and the timeout with which a client reaches its service.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use sealstone_platform::{Connector, Result};

use super::connector::SharedConnector;
use super::variables::Variables;
use crate::error::invalid;
use crate::tls;

/// How a service is reached: whom TLS trusts, who the client is, and how long it waits.
///
/// Without TLS, only a server on this machine is accepted. In an SGX enclave or with a connector, none is.
#[derive(Clone)]
#[doc(alias = "TlsConfig")]
#[must_use = "a connection's settings do nothing until they are given to a client"]
pub struct ConnectionOptions {
    roots: RootCertStore,
    identity: Option<Arc<Identity>>,
    pub(crate) timeout: Duration,
    pub(crate) connector: Option<SharedConnector>,
}

/// A client certificate and its key.
struct Identity {
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
}

/// The names of the environment variables that point to a service's PEM files.
pub(crate) struct TlsVariables {
    pub authority: &'static str,
    pub chain: &'static str,
    pub key: &'static str,
}

impl TlsVariables {
    pub fn names(&self) -> [&'static str; 3] {
        [self.authority, self.chain, self.key]
    }
}

impl Default for ConnectionOptions {
    fn default() -> Self {
        Self {
            roots: RootCertStore::empty(),
            identity: None,
            timeout: Duration::from_secs(5),
            connector: None,
        }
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
        let authorities = tls::authorities("the CA certificate", pem.as_ref())?;
        self.roots.roots.extend(authorities.roots);
        Ok(self)
    }

    /// Presents a client certificate. Both arguments are PEM.
    ///
    /// # Errors
    /// `InvalidInput` if either holds nothing of its kind, or the key is encrypted.
    pub fn identity(self, chain: impl AsRef<[u8]>, key: impl AsRef<[u8]>) -> Result<Self> {
        let chain = tls::certificates("the client certificate", chain.as_ref())?;
        let key = tls::private_key("the client key", key.as_ref())?;
        Ok(Self { identity: Some(Arc::new(Identity { chain, key })), ..self })
    }

    /// How long one request may take, from 1 ms to an hour. An SGX enclave needs a connector for that.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.clamp(Duration::from_millis(1), Duration::from_secs(3600)), ..self }
    }

    /// Connects through `connector`, such as the link to an enclave's host. TLS still ends in this process.
    pub fn connector(self, connector: impl Connector) -> Self {
        Self { connector: Some(SharedConnector::new(connector)), ..self }
    }

    /// Takes the certificates and the key from those of `variables` that `names` lists, where they are set.
    pub(crate) fn from_variables(variables: &Variables, names: &TlsVariables) -> Result<Self> {
        let TlsVariables { authority, chain, key } = names;
        let connection = Self::without_identity(variables, authority)?;
        match (variables.get(chain), variables.get(key)) {
            (Some(chain), Some(key)) => connection.identity(chain, key),
            (None, None) => Ok(connection),
            _ => Err(invalid(format!("only one of {chain} and {key} is set; set both or neither"))),
        }
    }

    /// Takes the connector of `variables`, and the authorities in the variable `authority` if that is set.
    pub(crate) fn without_identity(variables: &Variables, authority: &str) -> Result<Self> {
        let connection = Self { connector: variables.connector.clone(), ..Self::new() };
        match variables.get(authority) {
            Some(pem) => connection.trust(pem),
            None => Ok(connection),
        }
    }

    /// The scheme for a server whose address has none: TLS, unless it is on this machine and nothing
    /// here is set up for TLS.
    pub(crate) fn scheme_for(&self, authority: &str) -> &'static str {
        let is_local = super::address::Address::parse(&format!("http://{authority}")).is_ok();
        let needs_tls =
            !self.roots.is_empty() || self.identity.is_some() || self.connector.is_some();
        if is_local && !needs_tls { "http" } else { "https" }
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
            Some(Identity { chain, key }) => {
                builder.with_client_auth_cert(chain.clone(), key.clone_key())
            }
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

/// An enclave has none.
fn system_roots() -> RootCertStore {
    #[cfg_attr(target_env = "sgx", allow(unused_mut))]
    let mut roots = RootCertStore::empty();
    #[cfg(not(target_env = "sgx"))]
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
}
