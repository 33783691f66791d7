//! The server's TLS files, which are read again when they change.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use humantime::format_rfc3339_seconds;
use rustls::sign::CertifiedKey;
use sealstone_cloud::tls::{certificates, private_key, provider};
use sealstone_server::Tls;
use x509_cert::Certificate;
use x509_cert::der::Decode;
use zeroize::Zeroizing;

use super::options::Options;
use crate::failure::Failure;
use crate::input::read_file;
use crate::output::logs::OPERATOR;

pub struct Certificates {
    chain: PathBuf,
    key: PathBuf,
    client_ca: Option<PathBuf>,
    /// What the files held when they were last read, whether or not that was usable.
    last_read: Option<Pem>,
    /// When the certificate that was refused for being too new becomes valid.
    retry_at: Option<SystemTime>,
}

#[derive(PartialEq)]
struct Pem {
    chain: Zeroizing<Vec<u8>>,
    key: Zeroizing<Vec<u8>>,
    client_ca: Option<Zeroizing<Vec<u8>>>,
}

struct Validity {
    start: SystemTime,
    end: SystemTime,
}

impl Certificates {
    pub fn of(options: &Options) -> Option<Self> {
        Some(Self {
            chain: options.tls_cert.clone()?,
            key: options.tls_key.clone()?,
            client_ca: options.client_ca.clone(),
            last_read: None,
            retry_at: None,
        })
    }

    /// At the start there is no better certificate to keep, so one that is not valid now gets a warning.
    pub fn load_first(&mut self) -> Result<Tls, Failure> {
        let (tls, validity) = self.load()?;
        if let Err(failure) = self.check_dates(validity, SystemTime::now()) {
            tracing::warn!(target: OPERATOR, "{failure}, so clients will refuse it");
        }
        Ok(tls)
    }

    pub fn reload(&mut self, now: SystemTime) -> Result<Tls, Failure> {
        self.retry_at = None;
        let (tls, validity) = self.load()?;
        self.retry_at = validity.as_ref().map(|dates| dates.start).filter(|start| *start > now);
        self.check_dates(validity, now)?;
        Ok(tls)
    }

    /// A pipe can be read only once.
    pub fn can_be_reloaded(&self) -> bool {
        [&self.chain, &self.key].into_iter().chain(&self.client_ca).all(|path| path.is_file())
    }

    /// Whether the files differ from what was last read, or that has become valid since.
    pub fn need_reload(&self, now: SystemTime) -> bool {
        self.retry_at.is_some_and(|start| start <= now) || self.read().ok() != self.last_read
    }

    fn load(&mut self) -> Result<(Tls, Option<Validity>), Failure> {
        self.last_read = None;
        let pem = self.last_read.insert(self.read()?);
        let chain = certificates(&format!("the certificate {:?}", self.chain), &pem.chain)?;
        let key = private_key(&format!("the key {:?}", self.key), &pem.key)?;
        let validity = Validity::of(&chain[0]);
        CertifiedKey::from_der(chain, key, &provider()).map_err(|cause| {
            Failure::bad_input(format!(
                "the certificate {:?} and the key {:?} are unusable ({cause}); give a pair that \
                 belongs together",
                self.chain, self.key
            ))
        })?;

        let mut tls = Tls::new(&pem.chain, &pem.key)?;
        if let (Some(path), Some(authority)) = (&self.client_ca, &pem.client_ca) {
            let in_file = |error| Failure::bad_input(format!("{path:?}: {error}"));
            tls = tls.client_authority(authority).map_err(in_file)?;
        }
        Ok((tls, validity))
    }

    fn check_dates(&self, validity: Option<Validity>, now: SystemTime) -> Result<(), Failure> {
        let fault = match validity {
            Some(Validity { start, .. }) if now < start => {
                format!("is not valid before {}", format_rfc3339_seconds(start))
            }
            Some(Validity { end, .. }) if now > end => {
                format!("expired at {}", format_rfc3339_seconds(end))
            }
            _ => return Ok(()),
        };
        Err(Failure::bad_input(format!("the certificate {:?} {fault}", self.chain)))
    }

    fn read(&self) -> Result<Pem, Failure> {
        Ok(Pem {
            chain: read_file(&self.chain)?,
            key: read_file(&self.key)?,
            client_ca: self.client_ca.as_deref().map(read_file).transpose()?,
        })
    }
}

impl Validity {
    /// This parser is stricter than TLS's. A certificate that only it refuses is left to the clients to judge.
    fn of(certificate: &[u8]) -> Option<Self> {
        let dates = Certificate::from_der(certificate).ok()?.tbs_certificate.validity;
        let at = |since_epoch: Duration| SystemTime::UNIX_EPOCH + since_epoch;
        Some(Self {
            start: at(dates.not_before.to_unix_duration()),
            end: at(dates.not_after.to_unix_duration()),
        })
    }
}

#[cfg(test)]
mod tests {
    use sealstone_testkit::services::Pki;

    use super::*;

    #[test]
    fn a_certificate_that_came_too_early_is_taken_once_it_is_valid() {
        let pki = Pki::generate();
        let mut certificates = Certificates {
            chain: pki.path("server.pem"),
            key: pki.path("server.key"),
            client_ca: None,
            last_read: None,
            retry_at: None,
        };
        let early = SystemTime::UNIX_EPOCH;
        assert!(certificates.reload(early).unwrap_err().to_string().contains("not valid before"));
        assert!(!certificates.need_reload(early));

        let now = SystemTime::now();
        assert!(certificates.need_reload(now));
        certificates.reload(now).unwrap();
        assert!(!certificates.need_reload(now));
    }
}
