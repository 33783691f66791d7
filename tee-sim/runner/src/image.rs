use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;
use sgx_isa::{Attributes, AttributesFlags, Sigstruct};
use sha2::{Digest, Sha256};

/// What the image counts as signed with, unless it has a .sig file beside it.
#[derive(Args)]
pub struct Signing {
    /// The name of the signing key; MRSIGNER is the SHA-256 of that, padded with zeros to 384 bytes
    #[arg(long, default_value = "")]
    signer: String,
    /// ISVSVN
    #[arg(long, default_value_t = 0)]
    security_version: u16,
    /// Set the debug attribute
    #[arg(long)]
    debug: bool,
}

/// How an ELF file is made into an image.
#[derive(Args)]
pub struct Layout {
    /// For an ELF file: the heap
    #[arg(long, default_value_t = 1024)]
    heap_mib: u64,
    /// For an ELF file: the number of threads
    #[arg(long, default_value_t = 80)]
    threads: u32,
}

pub struct Image {
    pub bytes: Vec<u8>,
    /// Whether it was an ELF file, as cargo's tests are.
    pub is_converted: bool,
    path: PathBuf,
}

impl Image {
    pub fn read(path: &Path, layout: &Layout) -> Result<Self> {
        let read = |path: &Path| fs::read(path).with_context(|| format!("cannot read {path:?}"));
        let mut bytes = read(path)?;
        let is_converted = bytes.starts_with(b"\x7fELF");
        if is_converted {
            let output = path.with_extension(format!("{}.sgxs", std::process::id()));
            let sizes = format!(
                "--heap-size {} --stack-size 0x200000 --threads {}",
                layout.heap_mib << 20,
                layout.threads
            );
            let mut command = Command::new("ftxsgx-elf2sgxs");
            // `--debug` only lets a panic's message out.
            command.arg(path).args(sizes.split(' ')).args(["--debug", "--output"]).arg(&output);
            let status = command
                .status()
                .context("cannot start ftxsgx-elf2sgxs; install fortanix-sgx-tools")?;
            ensure!(status.success(), "ftxsgx-elf2sgxs refused {path:?}");
            bytes = read(&output)?;
            fs::remove_file(output)?;
        }
        ensure!(
            bytes.starts_with(b"ECREATE"),
            "{path:?} is neither an .sgxs image nor an ELF file"
        );
        Ok(Self { bytes, is_converted, path: path.into() })
    }

    pub fn signature(&self, signing: &Signing) -> Result<Sigstruct> {
        let (enclavehash, path) =
            (Sha256::digest(&self.bytes).into(), self.path.with_extension("sig"));
        if let Ok(bytes) = fs::read(&path) {
            let signature = Sigstruct::try_copy_from(&bytes)
                .filter(|signature| signature.enclavehash == enclavehash);
            return signature.with_context(|| format!("{path:?} is not a signature of this image"));
        }
        let mut flags = AttributesFlags::MODE64BIT;
        flags.set(AttributesFlags::DEBUG, signing.debug);
        Ok(Sigstruct {
            modulus: std::array::from_fn(|index| {
                *signing.signer.as_bytes().get(index).unwrap_or(&0)
            }),
            attributes: Attributes { flags, xfrm: 7 },
            isvsvn: signing.security_version,
            enclavehash,
            ..Sigstruct::default()
        })
    }
}
