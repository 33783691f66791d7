//! The file of `--pin`, which holds the attested server's certificate in PEM.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::failure::Failure;

/// These make the 64 characters of a line of PEM.
const BYTES_PER_LINE: usize = 48;

/// What the file holds from an earlier run.
pub struct Pin(Vec<u8>);

impl Pin {
    /// Only a regular file is read, since `--pin` may name a pipe or a terminal to write to.
    pub fn read(path: Option<&Path>) -> Option<Self> {
        let path = path.filter(|path| path.is_file())?;
        fs::read(path).ok().map(Self)
    }

    /// `certificate` is DER.
    pub fn matches(&self, certificate: &[u8]) -> bool {
        self.0 == pem(certificate).as_bytes()
    }
}

/// Whether the file already holds `certificate`, which is DER.
pub fn is_pinned(path: Option<&Path>, certificate: &[u8]) -> bool {
    Pin::read(path).is_some_and(|pin| pin.matches(certificate))
}

pub fn write_pin(path: &Path, certificate: &[u8]) -> Result<(), Failure> {
    fs::write(path, pem(certificate))
        .map_err(|cause| sealstone::Error::io(format_args!("write {path:?}"), &cause).into())
}

fn pem(certificate: &[u8]) -> String {
    let lines: String = certificate
        .chunks(BYTES_PER_LINE)
        .map(|line| BASE64_STANDARD.encode(line) + "\n")
        .collect();
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}
