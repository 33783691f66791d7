//! The shapes of a volume's tree, beside the best tree for each trace and beside none. Run it with
//! `cargo bench --bench volume [NAME…]`.

mod rounds;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Instant;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use sealstone::RootKey;
use sealstone::volume::{BLOCK_BYTES, Device, FileDevice, Shape, Volume};
use sealstone_crypto::{Opener, Sealer, SecretKey, Suite};
use sealstone_volume::Oracle;

use crate::rounds::medians;

const BLOCK: u64 = BLOCK_BYTES as u64;
const WRITES_PER_FLUSH: usize = 1000;
const ROUNDS: usize = 15;
const NAMES: [&str; 7] =
    ["no tree", "oracle", "splayed", "binary", "arity 4", "arity 8", "arity 64"];

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Zipf,
    /// The same, but each round has another hot set.
    Moving,
    Uniform,
}

/// Whether it is a read, and its first block.
type Operation = (bool, u64);

enum Contender {
    /// Seals in place, and keeps the nonces and tags in memory.
    NoTree {
        device: FileDevice,
        sealer: Sealer,
        opener: Opener,
        stamps: HashMap<u64, (u64, [u8; 16])>,
    },
    /// With the addresses that the oracle has given the extents.
    Tree(Volume, Option<HashMap<u64, u64>>),
}

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    println!(
        "MiB/s and hashes for each operation\n{:16}{}",
        "",
        NAMES.map(|name| format!("{name:>15}")).concat()
    );
    for (name, access, volume_gib, io_kib, per_round) in [
        ("zipf-64G-32K", Access::Zipf, 64, 32, 10_000),
        ("zipf-1T-32K", Access::Zipf, 1024, 32, 10_000),
        ("zipf-4T-32K", Access::Zipf, 4096, 32, 10_000),
        ("zipf-64G-4K", Access::Zipf, 64, 4, 60_000),
        ("zipf-4T-4K", Access::Zipf, 4096, 4, 60_000),
        ("moving-64G-4K", Access::Moving, 64, 4, 60_000),
        ("uniform-64G-32K", Access::Uniform, 64, 32, 1000),
        ("uniform-64G-4K", Access::Uniform, 64, 4, 4000),
    ] {
        if wanted.is_empty() || wanted.iter().any(|word| name.contains(word)) {
            println!(
                "{name:16}{}",
                race(access, (volume_gib << 30) / BLOCK, (io_kib << 10) / BLOCK, per_round)
            );
        }
    }
}

/// As many operations come first to warm up as are then timed.
fn race(access: Access, blocks: u64, io_blocks: u64, per_round: usize) -> String {
    let (extents, mut rng) = (blocks / io_blocks, SmallRng::seed_from_u64(1));
    let zipf = rand_distr::Zipf::new(extents as f64, 2.5).unwrap();
    let draw = |index: usize| {
        let rank = if access == Access::Uniform { rng.random() } else { rng.sample(zipf) as u64 };
        let era = if access == Access::Moving { (index / per_round) as u64 } else { 0 };
        (
            rng.random_bool(0.01),
            fastrand::Rng::with_seed(rank ^ era << 40).u64(..extents) * io_blocks,
        )
    };
    let trace: Vec<Operation> = (0..2 * ROUNDS * per_round).map(draw).collect();
    let (warm_up, timed) = trace.split_at(trace.len() / 2);

    let folder = tempfile::tempdir().unwrap();
    let contenders = std::array::from_fn::<_, 7, _>(|index| {
        let device = FileDevice::create(folder.path().join(NAMES[index])).unwrap();
        let mut contender = Contender::new(index, device, blocks, io_blocks, &trace);
        contender.run(warm_up, io_blocks);
        (contender.hashes(), RefCell::new(contender), Cell::new(0))
    });
    let rates: [f64; 7] = medians(ROUNDS, |index| {
        let ((_, contender, round), began) = (&contenders[index], Instant::now());
        contender
            .borrow_mut()
            .run(&timed[round.replace(round.get() + 1) * per_round..][..per_round], io_blocks);
        (per_round as u64 * io_blocks * BLOCK) as f64
            / f64::from(1 << 20)
            / began.elapsed().as_secs_f64()
    });
    let hashes = contenders.map(|(before, contender, _)| {
        (contender.borrow().hashes() - before) as f64 / timed.len() as f64
    });
    rates.iter().zip(hashes).map(|(rate, hashes)| format!("{rate:8.1}{hashes:7.2}")).collect()
}

impl Contender {
    fn new(
        index: usize,
        device: FileDevice,
        blocks: u64,
        io_blocks: u64,
        trace: &[Operation],
    ) -> Self {
        let (builder, key) = (Volume::builder().cache_size(64 << 20), RootKey::from_bytes([7; 32]));
        match index {
            0 => {
                let secret = SecretKey::generate().unwrap();
                let sealer = Sealer::new(&secret, Suite::Aes256Gcm, b"").unwrap();
                let opener = Opener::new(&secret, Suite::Aes256Gcm, b"", sealer.salt());
                Self::NoTree { device, sealer, opener, stamps: HashMap::new() }
            }
            1 => {
                let oracle = Oracle::new(trace.iter().map(|(_, first)| *first), io_blocks);
                let addresses = oracle.addresses().clone();
                Self::Tree(builder.create_oracle(device, oracle, &key).unwrap(), Some(addresses))
            }
            _ => {
                let shape = if index == 2 {
                    Shape::SPLAYED
                } else {
                    Shape::Balanced { arity: [2, 4, 8, 64][index - 3] }
                };
                Self::Tree(
                    builder.shape(shape).create_device(device, blocks * BLOCK, &key).unwrap(),
                    None,
                )
            }
        }
    }

    fn run(&mut self, operations: &[Operation], io_blocks: u64) {
        let (mut data, mut sealed, mut writes) =
            (vec![0x5a; (io_blocks * BLOCK) as usize], Vec::new(), 0);
        for &(is_read, first) in operations {
            match self {
                Self::Tree(volume, addresses) => {
                    let offset =
                        addresses.as_ref().map_or(first, |addresses| addresses[&first]) * BLOCK;
                    if is_read {
                        volume.read_at(&mut data, offset)
                    } else {
                        volume.write_at(&data, offset)
                    }
                    .unwrap();
                }
                Self::NoTree { device, opener, stamps, .. } if is_read => {
                    device.read_at(&mut data, first * BLOCK).unwrap();
                    for (address, block) in (first..).zip(data.chunks(BLOCK_BYTES)) {
                        let open = |(nonce, tag): &(u64, [u8; 16])| {
                            opener
                                .open(*nonce, &address.to_le_bytes(), &mut [block, tag].concat())
                                .map(drop)
                        };
                        stamps.get(&address).map(open).transpose().unwrap();
                    }
                }
                Self::NoTree { device, sealer, stamps, .. } => {
                    sealed.clear();
                    for (address, block) in (first..).zip(data.chunks(BLOCK_BYTES)) {
                        let (start, nonce) = (sealed.len(), sealer.offset());
                        sealed.extend_from_slice(block);
                        sealer.seal_tail(&address.to_le_bytes(), &mut sealed, start).unwrap();
                        stamps.insert(address, (nonce, *sealed.last_chunk().unwrap()));
                        sealed.truncate(start + BLOCK_BYTES);
                    }
                    device.write_at(&sealed, first * BLOCK).unwrap();
                }
            }
            writes += usize::from(!is_read);
            if writes == WRITES_PER_FLUSH {
                writes = 0;
                self.flush();
            }
        }
        self.flush();
    }

    fn flush(&self) {
        match self {
            Self::NoTree { device, .. } => device.sync().unwrap(),
            Self::Tree(volume, _) => volume.flush().unwrap(),
        }
    }

    fn hashes(&self) -> u64 {
        if let Self::Tree(volume, _) = self { volume.stats().unwrap().hashes } else { 0 }
    }
}
