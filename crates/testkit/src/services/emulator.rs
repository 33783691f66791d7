//! Runs a program that is built for SGX hardware under emulation, and reads what the emulator has counted.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use super::launch::program;

/// The work of an enclave that hardware would pay for too.
#[derive(Clone, Debug)]
pub struct Counts {
    /// How often it has been left, since its start.
    pub exits: u64,
    /// The bytes that it has copied from and to its host. They are counted only with `SEALSTONE_SIM_COUNT_COPIES`.
    pub copied_bytes: u64,
    /// How many of its pages it has touched since the last reading.
    pub pages: u64,
    /// The exits by the name of their usercall.
    pub usercalls: serde_json::Value,
}

/// Gives `command` an emulated SGX driver, which serves quotes and counts in `folder`.
pub fn emulate_sgx<'a>(command: &'a mut Command, folder: &Path) -> &'a mut Command {
    let driver = program("libsealstone_sgx_driver.so");
    command.env("LD_PRELOAD", driver.get_program()).env("SEALSTONE_SIM_QUOTES", folder)
}

impl Counts {
    /// Asks the emulator that serves in `folder`.
    pub fn read(folder: &Path) -> Self {
        let socket = UnixStream::connect(folder.join("counts.socket")).unwrap();
        let json: serde_json::Value = serde_json::from_reader(socket).unwrap();
        let count = |name: &str| json[name].as_u64().unwrap();
        Self {
            exits: count("exits"),
            copied_bytes: count("bytes_in") + count("bytes_out"),
            pages: count("pages"),
            usercalls: json["usercalls"].clone(),
        }
    }
}
