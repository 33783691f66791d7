//! Loads an image for Fortanix's runner.

use std::ffi::c_void;
use std::ops::Range;

use anyhow::{Result, ensure};
use sealstone_sgx_runner::{Machine, Pages};
use sgx_isa::{Attributes, Miscselect, PageType, Sigstruct};
use sgxs::loader::{Load, Mapping, MappingInfo, Tcs};
use sgxs::sgxs::{PageReader, SgxsRead};

pub struct Loader<'a>(pub &'a Machine);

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

/// The address of a thread control structure.
#[derive(Debug)]
pub struct TcsAddress(usize);

impl Tcs for TcsAddress {
    fn address(&self) -> *mut c_void {
        self.0 as _
    }
}

impl Load for Loader<'_> {
    type MappingInfo = Region;
    type Tcs = TcsAddress;

    fn load<R: SgxsRead>(
        &mut self,
        image: &mut R,
        signature: &Sigstruct,
        attributes: Attributes,
        miscselect: Miscselect,
    ) -> Result<Mapping<Self>> {
        let (created, mut reader) = PageReader::new(image)?;
        let mut pages = Pages::new(created.ecreate.size as usize)?;
        let region = pages.region();

        let mut threads = Vec::new();
        while let Some((added, _, contents)) = reader.read_page()? {
            let flags = added.secinfo.flags;
            pages.add(added.offset as usize, flags, &contents)?;
            if flags.page_type() == PageType::Tcs as u8 {
                threads.push(TcsAddress(region.start + added.offset as usize));
            }
        }
        ensure!(!threads.is_empty(), "the enclave has no thread");

        pages.start(self.0, signature, attributes, miscselect)?;
        Ok(Mapping { info: Region(region), tcss: threads })
    }
}
