//! Lays an enclave out in ordinary memory.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use sgx_isa::{Attributes, AttributesFlags, Miscselect, PageType, Report, SecinfoFlags, Sigstruct};
use sha2::{Digest, Sha256};

use crate::forbidden::plant_traps;
use crate::machine::Machine;
use crate::traps::{self, Enclave, Thread};
use crate::{counts, quoting};

pub const PAGE_BYTES: usize = 4096;

/// An enclave that has not been started. Its memory is never given back.
pub struct Pages {
    memory: &'static mut [u8],
    segments: Vec<Segment>,
}

/// Consecutive pages with the same permissions.
struct Segment {
    /// From the start of the enclave.
    offsets: Range<usize>,
    /// As `mprotect` takes them.
    permissions: i32,
}

impl Pages {
    /// At a place that is aligned to its size, as an enclave is.
    pub fn new(bytes: usize) -> Result<Self> {
        ensure!(bytes.is_power_of_two() && bytes <= 1 << 40, "the enclave's size is out of range");
        // SAFETY: the kernel chooses a place that is free.
        let start = unsafe { map(0, 2 * bytes, 0) }?;
        // SAFETY: the range lies inside that mapping, which nothing else refers to.
        unsafe { Self::at(start.next_multiple_of(bytes), bytes) }
    }

    /// # Safety
    /// Nothing else may use this range of addresses.
    pub unsafe fn at(start: usize, bytes: usize) -> Result<Self> {
        // SAFETY: as the caller promises. The new mapping is initialised with zeros.
        let memory = unsafe {
            std::slice::from_raw_parts_mut(map(start, bytes, libc::MAP_FIXED)? as *mut u8, bytes)
        };
        Ok(Self { memory, segments: Vec::new() })
    }

    pub fn region(&self) -> Range<usize> {
        let base = self.memory.as_ptr() as usize;
        base..base + self.memory.len()
    }

    pub fn contains(&self, address: usize) -> bool {
        self.region().contains(&address)
    }

    /// Pages must come in the order of their offsets. That of a thread control structure gets a `Thread` instead.
    pub fn add(
        &mut self,
        offset: usize,
        flags: SecinfoFlags,
        contents: &[u8; PAGE_BYTES],
    ) -> Result<()> {
        let page = offset..offset + PAGE_BYTES;
        ensure!(page.end <= self.memory.len(), "a page lies outside the enclave");
        if flags.page_type() == PageType::Tcs as u8 {
            let tcs = sgx_isa::Tcs::try_copy_from(contents).expect("it is a page long");
            let record = Thread::new(self.region().start, offset, &tcs).to_bytes();
            self.memory[offset..][..record.len()].copy_from_slice(&record);
            self.segments.push(Segment { offsets: page, permissions: libc::PROT_READ });
            return Ok(());
        }

        // Pages of zeros are left untouched, so that a large heap takes no memory until it is used.
        if *contents != [0; PAGE_BYTES] {
            self.memory[page.clone()].copy_from_slice(contents);
        }
        // SGX and `mprotect` use the same three bits.
        let permissions =
            (flags & (SecinfoFlags::R | SecinfoFlags::W | SecinfoFlags::X)).bits() as i32;
        match self.segments.last_mut() {
            Some(last) if last.offsets.end == page.start && last.permissions == permissions => {
                last.offsets.end = page.end;
            }
            _ => self.segments.push(Segment { offsets: page, permissions }),
        }
        Ok(())
    }

    /// Makes the enclave ready to be entered, and starts the machine's services.
    pub fn start(
        self,
        machine: &Machine,
        signature: &Sigstruct,
        mut attributes: Attributes,
        miscselect: Miscselect,
    ) -> Result<()> {
        let region = self.region();
        let base = region.start;
        let mut planted = Vec::new();
        for Segment { offsets, permissions } in &self.segments {
            if permissions & libc::PROT_EXEC != 0 {
                for (offset, mnemonic) in plant_traps(&mut self.memory[offsets.clone()], machine) {
                    planted.push((base + offsets.start + offset, mnemonic));
                }
            }
        }

        // The gaps between segments keep no permissions.
        protect(region.clone(), libc::PROT_NONE)?;
        for Segment { offsets, permissions } in self.segments {
            protect(base + offsets.start..base + offsets.end, permissions)?;
        }

        let cpu = machine.cpu();
        if let Some(folder) = &machine.quotes {
            quoting::serve(folder, cpu)?;
            counts::serve(&folder.join("counts.socket"), region.clone())
                .with_context(|| format!("cannot serve counts in {folder:?}"))?;
        }
        attributes.flags |= AttributesFlags::INIT;
        let identity = Report {
            cpusvn: cpu.version,
            attributes,
            miscselect,
            mrenclave: signature.enclavehash,
            mrsigner: Sha256::digest(signature.modulus).into(),
            isvprodid: signature.isvprodid,
            isvsvn: signature.isvsvn,
            ..Report::default()
        };
        traps::install(Enclave { region, planted, identity, cpu })
    }
}

/// # Safety
/// With `MAP_FIXED` in `flags`, nothing else may use the range.
unsafe fn map(start: usize, bytes: usize, flags: i32) -> Result<usize> {
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: as the caller promises.
    let start =
        unsafe { libc::mmap(start as _, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
    ensure!(
        start != libc::MAP_FAILED,
        "cannot reserve the enclave's memory: {}",
        io::Error::last_os_error()
    );
    // Touched pages are counted one by one. If this fails, the system has no large pages.
    // SAFETY: the advice changes no contents.
    unsafe { libc::madvise(start, bytes, libc::MADV_NOHUGEPAGE) };
    Ok(start as usize)
}

fn protect(pages: Range<usize>, permissions: i32) -> io::Result<()> {
    // SAFETY: the pages are the enclave's, and the loader no longer uses its slice of them.
    match unsafe { libc::mprotect(pages.start as _, pages.len(), permissions) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
