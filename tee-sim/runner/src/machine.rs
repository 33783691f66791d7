//! The options of the emulated machine.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::cpu::Cpu;

#[derive(Parser)]
pub struct Machine {
    /// The name of the emulated CPU, from which its keys follow
    #[arg(long, default_value = "", env = "SEALSTONE_SIM_CPU")]
    cpu: String,
    /// Its patch level
    #[arg(long, default_value_t = 1, env = "SEALSTONE_SIM_CPU_VERSION")]
    cpu_version: u8,
    /// Instructions that it lacks, so that the enclave ends at its first use of one
    #[arg(long, env = "SEALSTONE_SIM_WITHOUT")]
    pub(crate) without: Option<Extension>,
    /// Serve quotes on DIR/aesm.socket, under the test root DIR/root.der, with DIR/collateral.json; and serve
    /// the counts of exits and pages on DIR/counts.socket
    #[arg(long, value_name = "DIR", env = "SEALSTONE_SIM_QUOTES")]
    pub(crate) quotes: Option<PathBuf>,
    /// Also count the bytes that the enclave copies from and to its host, which makes it many times slower
    #[arg(long, env = "SEALSTONE_SIM_COUNT_COPIES")]
    pub(crate) count_copies: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Extension {
    /// The rounds of AES-NI
    Aes,
    /// Carry-less multiplication
    Clmul,
}

impl Machine {
    pub fn from_env() -> Result<Self> {
        Ok(Self::try_parse_from(["sealstone-sgx-driver"])?)
    }

    pub(crate) fn cpu(&self) -> Cpu {
        Cpu::new(&self.cpu, self.cpu_version)
    }
}
