//! A trusted execution environment in software, for tests. **It protects nothing**: its keys follow
//! from its names, and anyone can make its evidence. Only [`SimVerifier`] accepts that.

mod memory;
mod meter;
mod tee;

pub use memory::SimMemory;
pub use meter::TrustedMeter;
pub use tee::{Sim, SimVerifier};
