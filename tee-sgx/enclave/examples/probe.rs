//! An enclave for the tests and the benchmarks. Its last argument is the host's address.
//!
//! | Arguments | What it does |
//! |---|---|
//! | `answer [SIGNER]` | Carries out calls of the SGX backend from standard input |
//! | `get COUNT` | Makes that many gets that hit the cache |
//! | `load GIB` | Loads that much, and prints the memory use after each GiB |
//! | `rdtsc` | Runs an instruction that SGX forbids |

use std::error::Error;
use std::io::stdin;

use sealstone::platform::SecretKey;
use sealstone::tee::sgx::{SealBy, Sgx};
use sealstone::tee::sim::TrustedMeter;
use sealstone::tee::{Attester, Tee};
use sealstone::{Builder, Db, Durability, KeyProvider, KeySlot};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[global_allocator]
static METER: TrustedMeter = TrustedMeter;

/// What the standalone enclave gives its store of a 64 MiB heap.
const BUDGET: usize = 24 << 20;
const VALUE_BYTES: usize = 1008;
const ENTRIES_PER_GIB: u64 = 1 << 20;

fn main() -> Outcome {
    std::panic::set_hook(Box::new(|panic| eprintln!("{panic}")));
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let tee = Sgx::new()?;
    let link = tee.host_link()?;
    let tee = tee.quoter(link.clone());
    let builder = Db::builder().trusted_memory(BUDGET).host_memory(tee.host_memory());
    let open = |builder: Builder| builder.open_storage(link.clone(), &tee);
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["answer", _] => answer(&tee),
        ["answer", signer, _] => {
            answer(&tee.seal_by(SealBy::Signer(hex::FromHex::from_hex(signer)?))?)
        }
        ["get", count, _] => get_cached(&open(builder.background_threads(0))?, count.parse()?),
        ["load", total_gib, _] => {
            for gib in 1..=total_gib.parse()? {
                load(&open(builder.clone().durability(Durability::Buffered))?, gib)?;
                let uncached = builder.clone().cache_size(0).index_cache_size(0).read_only(true);
                print_fixed_memory(|| open(uncached), gib)?;
            }
            Ok(())
        }
        #[cfg(target_arch = "x86_64")]
        ["rdtsc", _] => {
            #[allow(unsafe_code)]
            // SAFETY: it touches no memory.
            let cycles = unsafe { std::arch::x86_64::_rdtsc() };
            Err(format!("{cycles} cycles have passed").into())
        }
        _ => Err("the arguments are unknown".into()),
    }
}

/// Each line is a call of the backend. Its arguments and results are in hexadecimal.
fn answer(tee: &Sgx) -> Outcome {
    for line in stdin().lines() {
        let line = line?;
        let (call, words) = line.split_once(' ').ok_or("a call has arguments")?;
        let words = words.split(' ').map(hex::decode).collect::<Result<Vec<_>, _>>()?;
        let slot = || -> Outcome<_> {
            Ok(KeySlot::new(str::from_utf8(&words[0])?, &words[1], &words[2])?)
        };
        let results: Vec<Vec<u8>> = match call {
            "wrap" => {
                let slot = tee.wrap(&SecretKey::from_bytes(words[0][..].try_into()?), &words[1])?;
                vec![slot.kind().into(), slot.parameters().into(), slot.wrapped().into()]
            }
            "unwrap" => {
                tee.unwrap(&slot()?, &words[3])?.iter().map(|key| key.expose().into()).collect()
            }
            "outdated" => vec![vec![tee.is_outdated(&slot()?).into()]],
            _ => {
                let evidence = tee.attest(words[0][..].try_into()?)?;
                vec![evidence.format.into(), evidence.report]
            }
        };
        println!("{}", results.iter().map(hex::encode).collect::<Vec<_>>().join(" "));
    }
    Ok(())
}

/// Half of the entries are in a table and half in the memtable. All their values are in host memory.
fn get_cached(db: &Db, count: u64) -> Outcome {
    for number in 0..50 {
        put(db, number)?;
    }
    db.flush()?;
    for number in 50..100 {
        put(db, number)?;
    }

    for number in 0..count {
        check(db, number % 100)?;
    }
    Ok(())
}

/// Adds one GiB to a store, so that it holds `gib`, and prints the most heap that the usual operations take.
fn load(db: &Db, gib: u64) -> Outcome {
    let count = gib * ENTRIES_PER_GIB;
    for number in count - ENTRIES_PER_GIB..count {
        put(db, number)?;
    }
    db.compact()?;

    let mut scanned = 0;
    for entry in db.iter() {
        entry?;
        scanned += 1;
    }
    assert_eq!(scanned, count);
    for number in (0..count).step_by(count as usize / 50_000) {
        check(db, number)?;
    }

    println!("{gib} GiB: peak heap {:.1} MiB", METER.take_peak_bytes() as f64 / f64::from(1 << 20));
    Ok(db.close()?)
}

/// Prints how much heap a store without caches holds, once all its tables have been read from.
fn print_fixed_memory(open: impl FnOnce() -> sealstone::Result<Db>, gib: u64) -> Outcome {
    let before = METER.used_bytes();
    let db = open()?;
    for number in 0..5000 {
        check(&db, number)?;
    }
    println!("{gib} GiB: {} bytes cannot be evicted", METER.used_bytes() - before);
    Ok(())
}

/// Scatters consecutive numbers over the whole key space.
fn key(number: u64) -> [u8; 16] {
    u128::from(number).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835).to_be_bytes()
}

fn put(db: &Db, number: u64) -> sealstone::Result<()> {
    db.put(key(number), [number as u8; VALUE_BYTES])
}

fn check(db: &Db, number: u64) -> Outcome {
    match db.get(key(number))? {
        Some(value) if value[..] == [number as u8; VALUE_BYTES] => Ok(()),
        _ => Err("an entry is wrong".into()),
    }
}
