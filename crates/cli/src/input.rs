//! The files that the user names, and standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use zeroize::Zeroizing;

use crate::failure::{Code, Failure};

/// A file, or standard input for `-`.
pub struct Input {
    pub reader: Box<dyn Read>,
    /// For messages.
    pub name: String,
    pub bytes: Option<u64>,
}

impl Input {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        if path == Path::new("-") {
            return Ok(Self::standard());
        }
        let name = path.to_string_lossy().escape_debug().to_string();
        let file =
            if path.is_dir() { Err(io::ErrorKind::IsADirectory.into()) } else { File::open(path) };
        let file = file.map_err(|cause| unreadable(&name, &cause))?;
        let bytes = file.metadata().ok().filter(|found| found.is_file()).map(|found| found.len());
        Ok(Self { reader: Box::new(file), name, bytes })
    }

    pub fn standard() -> Self {
        Self { reader: Box::new(io::stdin().lock()), name: "standard input".into(), bytes: None }
    }

    /// All of it. Beyond `max_bytes`, the command ends with `advice`.
    pub fn read_all(self, max_bytes: usize, advice: &str) -> Result<Vec<u8>, Failure> {
        // A small secret is not copied as this grows.
        let (Self { reader, name, .. }, mut bytes) = (self, Vec::with_capacity(16 << 10));
        let read = reader.take(max_bytes as u64 + 1).read_to_end(&mut bytes);
        if read.map_err(|cause| unreadable(&name, &cause))? > max_bytes {
            let message = format!("{name} holds over {} MiB; {advice}", max_bytes >> 20);
            return Err(Failure::new(Code::BadInput, message));
        }
        Ok(bytes)
    }
}

/// A small file, such as a certificate or its key.
pub fn read_file(path: &Path) -> Result<Zeroizing<Vec<u8>>, Failure> {
    Input::open(path)?.read_all(4 << 20, "check that it is the right file").map(Zeroizing::new)
}

fn unreadable(name: &str, cause: &io::Error) -> Failure {
    Failure::bad_input(sealstone::Error::io(format_args!("read {name}"), cause))
}
