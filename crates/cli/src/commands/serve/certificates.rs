//! The server's TLS files, which are read again when they change.

use std::path::PathBuf;

use sealstone_server::Tls;
use zeroize::Zeroizing;

use super::options::Options;
use crate::failure::Failure;
use crate::input::read_file;

pub struct Certificates {
    chain: PathBuf,
    key: PathBuf,
    client_ca: Option<PathBuf>,
    /// What the files held when they were last read, whether or not that was usable.
    last_read: Option<Pem>,
}

#[derive(PartialEq)]
struct Pem {
    chain: Zeroizing<Vec<u8>>,
    key: Zeroizing<Vec<u8>>,
    client_ca: Option<Zeroizing<Vec<u8>>>,
}

impl Certificates {
    pub fn of(options: &Options) -> Option<Self> {
        Some(Self {
            chain: options.tls_cert.clone()?,
            key: options.tls_key.clone()?,
            client_ca: options.client_ca.clone(),
            last_read: None,
        })
    }

    pub fn load(&mut self) -> Result<Tls, Failure> {
        self.last_read = None;
        let pem = self.last_read.insert(self.read()?);
        let tls = Tls::new(&pem.chain, &pem.key)?;
        match &pem.client_ca {
            Some(authority) => Ok(tls.client_authority(authority)?),
            None => Ok(tls),
        }
    }

    /// A pipe can be read only once.
    pub fn can_be_reloaded(&self) -> bool {
        [&self.chain, &self.key].into_iter().chain(&self.client_ca).all(|path| path.is_file())
    }

    /// Whether the files differ from what [`Self::load`] last found.
    pub fn have_changed(&self) -> bool {
        self.read().ok() != self.last_read
    }

    fn read(&self) -> Result<Pem, Failure> {
        Ok(Pem {
            chain: read_file(&self.chain)?,
            key: read_file(&self.key)?,
            client_ca: self.client_ca.as_deref().map(read_file).transpose()?,
        })
    }
}
