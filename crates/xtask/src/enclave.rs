//! Making, signing and running the enclave's image.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::Args;
use sha2::{Digest, Sha256};

use crate::fortanix::{runner, tool};
use crate::sgx::{TARGET, build_folder, has_official_target, sgx_cargo};
use crate::shell::{cargo, repository, run};

/// One for each of 64 connections, and for the store, the listener and the link.
const THREADS: u32 = 74;

#[derive(Args)]
pub struct Image {
    /// The owner's certificate in PEM, which becomes part of the measurement
    #[arg(long, value_name = "FILE")]
    pub owner: PathBuf,
    #[command(flatten)]
    pub signing: Signing,
    /// Seal to this MRSIGNER instead of the measurement, so that upgrades need no recovery key
    #[arg(long, value_name = "HEX")]
    pub signer: Option<String>,

    /// The heap; three eighths of it are the store's
    #[arg(long, default_value_t = 256, value_parser = clap::value_parser!(u64).range(64..=65536))]
    pub heap_mib: u64,
    /// Where the image goes; its signature and its measurement go beside it
    #[arg(long, value_name = "FILE", default_value = "target/sealstone.sgxs")]
    pub output: PathBuf,
}

#[derive(Args)]
pub struct NotaryImage {
    /// The owner's Ed25519 public key, which becomes part of the measurement
    #[arg(long, value_name = "HEX")]
    pub owner: String,
    #[command(flatten)]
    pub signing: Signing,
    /// Where the image goes; its signature and its measurement go beside it
    #[arg(long, value_name = "FILE", default_value = "target/notary.sgxs")]
    pub output: PathBuf,
}

#[derive(Args, Clone, Default)]
pub struct Signing {
    /// Sign with this RSA key: `openssl genrsa -3 3072`
    #[arg(long, value_name = "FILE")]
    pub signing_key: PathBuf,
    /// Sign as this security version; raise it with each fix
    #[arg(long, default_value_t = 0)]
    pub security_version: u16,
    /// Sign as this product
    #[arg(long, default_value_t = 0)]
    pub product: u16,
    /// Sign for debug mode, in which the host can read everything
    #[arg(long)]
    pub debug: bool,
}

#[derive(Args)]
pub struct Run {
    /// Where the enclave's files go
    dir: PathBuf,
    /// Where its clients connect
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:6379")]
    listen: String,
    /// Run without SGX, which protects nothing, and put the test root and collateral in this folder
    #[arg(long, value_name = "FOLDER")]
    emulate: Option<PathBuf>,
    #[command(flatten)]
    image: Image,
}

impl Image {
    pub fn build(&self) -> Result<()> {
        let mut build = sgx_cargo("build --release --package sealstone-enclave")?;
        build.env("SEALSTONE_OWNER", certificate_in(&self.owner)?);
        build.env("SEALSTONE_HEAP_MIB", self.heap_mib.to_string()).env_remove("SEALSTONE_SIGNER");
        run(build.envs(self.signer.iter().map(|signer| ("SEALSTONE_SIGNER", signer))))?;
        convert("sealstone-enclave", self.heap_mib, THREADS, &self.output)?;

        self.signing.sign(&self.output)
    }
}

impl NotaryImage {
    pub fn build(&self) -> Result<()> {
        hex::decode(self.owner.trim())
            .ok()
            .filter(|key| key.len() == 32)
            .context("--owner is not 64 hexadecimal digits")?;
        let mut build = sgx_cargo("build --release --package sealstone-notary-enclave")?;
        run(build.env("SEALSTONE_NOTARY_OWNER", self.owner.trim().to_lowercase()))?;
        convert("sealstone-notary-enclave", 32, 2, &self.output)?;
        self.signing.sign(&self.output)
    }
}

impl Signing {
    /// Prints the measurement and the signer.
    fn sign(&self, image: &Path) -> Result<()> {
        if !has_official_target()? {
            eprintln!(
                "warning: rustup has no {TARGET}, so this image lacks LVI hardening; use it only for tests"
            );
        }
        let (mut sign, signature) = (Command::new(tool("sgxs-sign")?), image.with_extension("sig"));
        // The code uses AVX, whose state the CPU saves only if the signature asks for it.
        sign.args(["--xfrm", "7/0", "--isvsvn", &self.security_version.to_string()]);
        sign.args(["--isvprodid", &self.product.to_string()]);
        sign.args(self.debug.then_some("--debug")).arg("--key").arg(&self.signing_key);
        crate::shell::output(sign.arg(image).arg(&signature))?;

        let measurement = hex::encode(Sha256::digest(fs::read(image)?));
        let modulus = fs::read(signature)?.drain(128..512).collect::<Vec<_>>();
        println!("measurement\t{measurement}\nsigner\t{}", hex::encode(Sha256::digest(modulus)));
        Ok(fs::write(image.with_extension("measurement"), measurement)?)
    }
}

impl Run {
    pub fn run(&self) -> Result<()> {
        self.image.build()?;
        run(&mut cargo("build --release --locked --package sealstone-cli"))?;
        let mut host = Command::new(repository().join("target/release/sealstone"));
        host.arg("host").arg(&self.dir).args(["--listen", &self.listen]);
        match &self.emulate {
            Some(folder) => {
                host.arg("--aesm-socket").arg(folder.join("aesm.socket"));
                host.arg("--").arg(runner()?).arg("--quotes").arg(folder)
            }
            None => host.arg("--").arg(tool("ftxsgx-runner")?),
        };
        run(host.arg(&self.image.output))
    }
}

/// Makes an image of a program that was built for release.
pub fn convert(program: &str, heap_mib: u64, threads: u32, image: &Path) -> Result<()> {
    let mut command = Command::new(tool("ftxsgx-elf2sgxs")?);
    command.arg(build_folder().join(TARGET).join("release").join(program));
    let sizes =
        format!("--heap-size {} --stack-size 0x40000 --threads {threads} --output", heap_mib << 20);
    run(command.args(sizes.split(' ')).arg(image))
}

/// Only the certificate: the file may hold its key too, and its line ends must not matter.
fn certificate_in(file: &Path) -> Result<String> {
    let bytes = fs::read(file).with_context(|| format!("cannot read {file:?}"))?;
    let text: String =
        bytes.into_iter().filter(|byte| (1..0x80).contains(byte)).map(char::from).collect();
    let body = text
        .split_once("-----BEGIN CERTIFICATE-----")
        .and_then(|(_, rest)| rest.split_once("-----END"));
    let (body, _) = body.with_context(|| format!("{file:?} holds no certificate in PEM"))?;
    let body: String = body.split_whitespace().collect();
    Ok(format!("-----BEGIN CERTIFICATE-----\n{body}\n-----END CERTIFICATE-----\n"))
}
