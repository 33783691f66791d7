//! An enclave that compares sealing per value with sealing per block, under the workloads of the Tweezer paper.
//!
//! `cargo xtask bench-services enclave-sealing` runs it. Each of its stores is in a backup's directory of the host.

use std::time::{Duration, Instant};

use sealstone::tee::Tee;
use sealstone::tee::sgx::{HostLink, Sgx};
use sealstone::{Db, Durability, KeyspaceOptions, Result, Sealing, Suite};

#[path = "../../../benches/rounds.rs"]
mod rounds;

const STORE_BYTES: usize = 64 << 20;
/// The paper's.
const CACHE_BYTES: usize = 8 << 20;
const TRUSTED_BYTES: usize = 48 << 20;
const ROUNDS: usize = 3;
const TURN: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
struct Setting {
    suite: Suite,
    block_bytes: usize,
    value_bytes: usize,
}

fn main() -> Result<()> {
    let tee = Sgx::new()?;
    let link = tee.host_link()?;
    println!(
        "\nthousand operations a second, sealed per value and per block, at 100, 90 and 80% reads"
    );
    let all_sizes = [128, 256, 512, 1024];
    for (suite, value_sizes) in
        [(Suite::Aes256GcmHmacSha3, &all_sizes[..]), (Suite::Aes256Gcm, &[128, 1024])]
    {
        for block_bytes in [4 << 10, 32 << 10] {
            for &value_bytes in value_sizes {
                Setting { suite, block_bytes, value_bytes }.compare(&tee, &link)?;
            }
        }
    }
    Ok(())
}

impl Setting {
    fn compare(self, tee: &Sgx, link: &HostLink) -> Result<()> {
        let stores =
            [self.fill(Sealing::PerValue, tee, link)?, self.fill(Sealing::PerBlock, tee, link)?];
        print!(
            "{:20} blocks {:5}, values {:4}:",
            format!("{:?}", self.suite),
            self.block_bytes,
            self.value_bytes
        );
        let mut rng = fastrand::Rng::with_seed(1);
        for read_percent in [100, 90, 80] {
            let [per_value, per_block] = rounds::medians(ROUNDS, |index| {
                self.rate(&stores[index], read_percent, &mut rng) / 1e3
            });
            print!("  {per_value:4.0} {per_block:4.0} {:5.2}", per_value / per_block);
        }
        println!();
        stores.iter().try_for_each(Db::close)
    }

    fn entry_count(self) -> u64 {
        (STORE_BYTES / self.value_bytes) as u64
    }

    fn fill(self, sealing: Sealing, tee: &Sgx, link: &HostLink) -> Result<Db> {
        let Self { suite, block_bytes, value_bytes } = self;
        let db = Db::builder()
            .trusted_memory(TRUSTED_BYTES)
            .host_memory(tee.host_memory())
            .cache_size(CACHE_BYTES)
            .durability(Durability::Buffered)
            .suite(suite)
            .default_keyspace(KeyspaceOptions::new().sealing(sealing).block_size(block_bytes))
            .open_storage(
                link.backup(&format!("{suite:?}-{block_bytes}-{value_bytes}-{sealing:?}"))?,
                tee,
            )?;
        let value = vec![7; value_bytes];
        for number in 0..self.entry_count() {
            db.put(key(number), &value)?;
        }
        db.flush()?;
        Ok(db)
    }

    fn rate(self, db: &Db, read_percent: u8, rng: &mut fastrand::Rng) -> f64 {
        // Reading the clock leaves the enclave.
        const BATCH: u32 = 500;
        let value = vec![7; self.value_bytes];
        let began = Instant::now();
        let mut count = 0;
        while began.elapsed() < TURN {
            for _ in 0..BATCH {
                let key = key(rng.u64(..self.entry_count()));
                if rng.u8(..100) < read_percent {
                    assert_eq!(db.get(key).unwrap().unwrap()[..], value);
                } else {
                    db.put(key, &value).unwrap();
                }
            }
            count += BATCH;
        }
        f64::from(count) / began.elapsed().as_secs_f64()
    }
}

fn key(number: u64) -> [u8; 16] {
    u128::from(number).to_be_bytes()
}
