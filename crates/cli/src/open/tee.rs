//! The trusted execution environments that `--tee` can name.

use std::env;
use std::path::PathBuf;

use clap::ValueEnum;
use sealstone::Dstack;
use sealstone::tee::nitro::Nitro;
use sealstone::tee::sev::{Sev, SevAttester};
use sealstone::tee::sgx::Sgx;
use sealstone::tee::sim::Sim;
use sealstone::tee::tdx::Tdx;
use sealstone::tee::{Attester, Tee};
use serde::{Deserialize, Serialize};

use crate::failure::Failure;

/// Where configfs-tsm is, if not in its usual place.
const TSM_DIRECTORY: &str = "SEALSTONE_TSM_DIR";
const NITRO_DEVICE: &str = "SEALSTONE_NSM";

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
pub enum TeeKind {
    /// A simulator, which protects nothing
    Sim,
    /// AMD SEV-SNP
    Sev,
    /// AMD SEV-SNP through configfs-tsm, which gives only evidence
    SevTsm,
    /// Intel SGX, whose evidence alone can be used from here
    Sgx,
    /// Intel TDX, which gives only evidence
    Tdx,
    /// Intel TDX through dstack's guest agent, which adds its event log to the evidence
    Dstack,
    /// AWS Nitro Enclaves, which gives evidence, and has AWS KMS encrypt keys to the enclave
    Nitro,
}

impl TeeKind {
    /// Whether it has a sealing key. If not, another option must name the store's key.
    pub fn seals(self) -> bool {
        matches!(self, Self::Sim | Self::Sev | Self::Sgx)
    }

    pub fn is_sev(self) -> bool {
        matches!(self, Self::Sev | Self::SevTsm)
    }

    pub fn evidence_format(self) -> &'static str {
        match self {
            Self::Sim => "simulated",
            Self::Sev | Self::SevTsm => "sev-snp",
            Self::Sgx => "sgx-dcap",
            Self::Tdx | Self::Dstack => "tdx-dcap",
            Self::Nitro => "aws-nitro",
        }
    }

    /// Connects to the environment that this process runs in, to seal keys.
    pub fn sealer(self) -> Result<Box<dyn Tee>, Failure> {
        Ok(match self {
            Self::Sim => {
                let cpu = env::var_os("SEALSTONE_SIM_CPU").unwrap_or_default();
                Box::new(Sim::new()?.cpu(cpu.as_encoded_bytes()))
            }
            Self::Sev => Box::new(Sev::new()?),
            Self::Sgx => Box::new(Sgx::new()?),
            Self::SevTsm | Self::Tdx | Self::Dstack | Self::Nitro => {
                return Err(Failure::bad_input(
                    "this kind of TEE has no sealing key; name a key service by its URL",
                ));
            }
        })
    }

    /// Connects to the environment that this process runs in, for its evidence.
    pub fn attester(self) -> Result<Box<dyn Attester>, Failure> {
        Ok(match self {
            Self::Sim | Self::Sev | Self::Sgx => self.sealer()?,
            Self::SevTsm => {
                Box::new(path_in(TSM_DIRECTORY).map_or_else(SevAttester::new, SevAttester::at)?)
            }
            Self::Tdx => Box::new(path_in(TSM_DIRECTORY).map_or_else(Tdx::new, Tdx::at)?),
            Self::Dstack => Box::new(Dstack::from_env()?),
            Self::Nitro => Box::new(nitro()?),
        })
    }
}

pub(super) fn nitro() -> sealstone::Result<Nitro> {
    path_in(NITRO_DEVICE).map_or_else(Nitro::new, Nitro::at)
}

fn path_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}
