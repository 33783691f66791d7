//! Lays an image out in ordinary memory.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;
use std::ops::Range;

use anyhow::{Result, ensure};
use sgx_isa::{Attributes, AttributesFlags, Miscselect, PageType, Report, SecinfoFlags, Sigstruct};
use sgxs::loader::{Load, Mapping, MappingInfo, Tcs};
use sgxs::sgxs::{PageReader, SgxsRead};
use sha2::{Digest, Sha256};

use crate::cpu::Cpu;
use crate::forbidden::plant_traps;
use crate::traps::{self, Enclave, Thread};

const PAGE_BYTES: usize = 4096;

pub struct Loader(pub Cpu);

#[derive(Debug)]
pub struct Region(Range<usize>);

impl MappingInfo for Region {
    fn address(&self) -> *mut c_void {
        self.0.start as _
    }

    fn size(&self) -> usize {
        self.0.len()
    }
}

/// The address of a thread control structure. Its page holds a [`Thread`] instead.
#[derive(Debug)]
pub struct Entrance(usize);

impl Tcs for Entrance {
    fn address(&self) -> *mut c_void {
        self.0 as _
    }
}

impl Load for Loader {
    type MappingInfo = Region;
    type Tcs = Entrance;

    fn load<R: SgxsRead>(
        &mut self,
        image: &mut R,
        signature: &Sigstruct,
        mut attributes: Attributes,
        miscselect: Miscselect,
    ) -> Result<Mapping<Self>> {
        let (created, mut pages) = PageReader::new(image)?;
        let memory = reserve(created.ecreate.size as usize)?;
        let base = memory.as_ptr() as usize;
        // Runs of pages with the same permissions. The gaps between them get none.
        let (mut runs, mut threads) = (Vec::<(Range<usize>, i32)>::new(), Vec::new());
        while let Some((added, _, contents)) = pages.read_page()? {
            let (page, flags) =
                (added.offset as usize..added.offset as usize + PAGE_BYTES, added.secinfo.flags);
            ensure!(page.end <= memory.len(), "a page lies outside the enclave");
            if flags.page_type() == PageType::Tcs as u8 {
                let tcs = sgx_isa::Tcs::try_copy_from(&contents).expect("it is a page long");
                let record = Thread::new(base, page.start, &tcs).to_bytes();
                memory[page.start..][..record.len()].copy_from_slice(&record);
                threads.push(Entrance(base + page.start));
                runs.push((page, libc::PROT_READ));
                continue;
            }
            if contents != [0; PAGE_BYTES] {
                memory[page.clone()].copy_from_slice(&contents);
            }
            // These bits are those of mprotect.
            let permissions =
                (flags & (SecinfoFlags::R | SecinfoFlags::W | SecinfoFlags::X)).bits() as i32;
            match runs
                .last_mut()
                .filter(|(run, same)| run.end == page.start && *same == permissions)
            {
                Some((run, _)) => run.end = page.end,
                None => runs.push((page, permissions)),
            }
        }
        ensure!(!threads.is_empty(), "the enclave has no thread");

        let mut planted = Vec::new();
        for (run, _) in runs.iter().filter(|(_, permissions)| permissions & libc::PROT_EXEC != 0) {
            let found = plant_traps(&mut memory[run.clone()]);
            planted
                .extend(found.into_iter().map(|(offset, name)| (base + run.start + offset, name)));
        }
        let region = base..base + memory.len();
        protect(region.clone(), libc::PROT_NONE)?;
        runs.into_iter().try_for_each(|(run, permissions)| {
            protect(base + run.start..base + run.end, permissions)
        })?;

        attributes.flags |= AttributesFlags::INIT;
        let identity = Report {
            cpusvn: self.0.version,
            attributes,
            miscselect,
            mrenclave: signature.enclavehash,
            mrsigner: Sha256::digest(signature.modulus).into(),
            isvprodid: signature.isvprodid,
            isvsvn: signature.isvsvn,
            ..Report::default()
        };
        traps::install(Enclave { region: region.clone(), planted, identity, cpu: self.0 })?;
        Ok(Mapping { info: Region(region), tcss: threads })
    }
}

/// Zeroed memory, aligned to its size as an enclave is. It is never given back.
fn reserve(bytes: usize) -> Result<&'static mut [u8]> {
    ensure!(bytes.is_power_of_two() && bytes <= 1 << 40, "the enclave's size is out of range");
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    // SAFETY: this makes a new mapping, at a place of the kernel's choice.
    let start = unsafe {
        libc::mmap(
            std::ptr::null_mut(),
            2 * bytes,
            libc::PROT_READ | libc::PROT_WRITE,
            flags,
            -1,
            0,
        )
    };
    ensure!(
        start != libc::MAP_FAILED,
        "cannot reserve the enclave's memory: {}",
        io::Error::last_os_error()
    );
    // SAFETY: the range lies inside that mapping, which is initialised and which nothing else refers to.
    Ok(unsafe {
        std::slice::from_raw_parts_mut((start as usize).next_multiple_of(bytes) as *mut u8, bytes)
    })
}

fn protect(pages: Range<usize>, permissions: i32) -> io::Result<()> {
    // SAFETY: the pages are the enclave's, and the loader no longer uses its slice of them.
    match unsafe { libc::mprotect(pages.start as _, pages.len(), permissions) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
