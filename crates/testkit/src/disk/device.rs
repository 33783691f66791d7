use std::io;

use super::file::{File, SECTOR_BYTES};
use super::{Call, Disk, Fault, State};

/// The name under which a disk's image holds its device.
pub const DEVICE: &str = "device.table";

/// A volume's device, as one file of a [`Disk`] and with all of its faults.
pub struct Device {
    disk: Disk,
    capacity: Option<u64>,
}

impl Disk {
    /// A device that grows.
    pub fn device(&self) -> Device {
        Device { disk: self.clone(), capacity: None }
    }

    /// One that does not.
    pub fn raw_device(&self, capacity: u64) -> Device {
        Device { disk: self.clone(), capacity: Some(capacity) }
    }
}

impl State {
    fn device(&mut self) -> &mut File {
        let index = *self.names.entry(DEVICE.into()).or_insert_with(|| {
            self.files.push(File::default());
            self.files.len() - 1
        });
        self.files[index].name_is_durable = true;
        &mut self.files[index]
    }
}

impl sealstone::volume::Device for Device {
    fn location(&self) -> String {
        "device".into()
    }

    fn capacity(&self) -> Option<u64> {
        self.capacity
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut copy_from = |bytes: &[u8]| {
            buffer.fill(0);
            io::Read::read(&mut bytes.get(offset as usize..).unwrap_or_default(), buffer).map(drop)
        };
        let mut state = self.disk.state();
        match state.admit_read()?.and_then(|image| image.get(DEVICE)) {
            Some(lie) => copy_from(lie),
            None => copy_from(&state.device().bytes),
        }
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        assert!(self.capacity.is_none_or(|capacity| offset + bytes.len() as u64 <= capacity));
        let mut state = self.disk.state();
        let error = state.admit(Call::Write)?;
        let sectors = if error.is_some() {
            state.rng.usize(..=bytes.len().div_ceil(SECTOR_BYTES))
        } else {
            bytes.len()
        };
        state.device().write_at(&bytes[..bytes.len().min(sectors * SECTOR_BYTES)], offset as usize);
        error.map_or(Ok(()), Err)
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.state();
        let error = state.admit(Call::Sync)?;
        if error.is_some() && state.struck == Some(Fault::FailedSync) {
            state.device().fail_sync();
        } else if error.is_none() || state.rng.bool() {
            state.device().sync();
        }
        error.map_or(Ok(()), Err)
    }

    fn discard(&self, offset: u64, bytes: u64) {
        let mut state = self.disk.state();
        if state.struck != Some(Fault::Halt) {
            state.device().write_at(&vec![0; bytes as usize], offset as usize);
        }
    }
}
