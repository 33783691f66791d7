//! What real servers on loopback cost a store. Run it with `cargo xtask bench-services`.
mod collections;
mod enclave;
mod objects;
mod redis;
#[path = "../rounds.rs"]
mod rounds;

use std::thread;
use std::time::{Duration, Instant};

use sealstone::{Builder, Db, Durability, FileAnchor, RootKey};
use sealstone_testkit::services::{EtcdServer, Proxy, VaultServer};

use crate::rounds::{median, medians, quartiles, take_turns};

const KEY_ROUNDS: usize = 15;
const COMMIT_ROUNDS: usize = 5;
const ENTRIES: u64 = 2_000_000;

fn main() {
    let names: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if let [verb, place] = &names[..]
        && verb == objects::WORKER
    {
        return objects::work(place);
    }
    for (name, measure) in [
        ("data-keys", data_keys as fn()),
        ("anchors", anchors),
        ("redis", redis::race),
        ("collections", collections::measure),
        ("enclave", enclave::race),
        ("enclave-memory", enclave::measure_memory),
        ("enclave-sealing", enclave::compare_sealing),
        ("objects", objects::race),
        ("offloading", objects::offloading),
    ] {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            measure();
        }
    }
}

fn data_keys() {
    let server = VaultServer::start();
    let slow = Proxy::new(server.port, Duration::from_millis(10));
    let in_vault = |port| {
        let vault = server.client_at(port, &server.pki.connection());
        Db::builder().data_keys(vault.data_keys("secret", "keys").unwrap())
    };
    let names = ["built-in", "Vault", "Vault, 10 ms away"];
    let builders = [Db::builder(), in_vault(server.port), in_vault(slow.port)];
    for buffer_mib in [64, 4] {
        println!(
            "\nfillrandom: {ENTRIES} entries of 16 + 100 bytes, write buffer {buffer_mib} MiB"
        );
        let fill =
            |index: usize| fill_random(builders[index].clone().write_buffer_size(buffer_mib << 20));
        let rounds: Vec<[f64; 3]> = take_turns(KEY_ROUNDS, fill);
        for (index, name) in names.into_iter().enumerate() {
            let rate = median(rounds.iter().map(|round| round[index]));
            let [low, cost, high] =
                quartiles(rounds.iter().map(|round| 100.0 * (1.0 - round[index] / round[0])));
            println!(
                "{name:20} {rate:9.0} puts/s   cost {cost:5.1}% (quartiles {low:.1} to {high:.1})"
            );
        }
    }
}

fn anchors() {
    let etcd = EtcdServer::start();
    let vault = VaultServer::start();
    let trusted = tempfile::tempdir().unwrap();
    let etcd_client = etcd.client();
    let vault_client = vault.client();
    type Anchored<'a> = &'a dyn Fn(&str) -> Builder;
    let kinds: [(&str, Anchored); 4] = [
        ("none (Disk)", &|_| Db::builder().durability(Durability::Disk)),
        ("file", &|name| Db::builder().anchor(FileAnchor::new(trusted.path().join(name)))),
        ("etcd", &|name| Db::builder().anchor(etcd_client.anchor(name).unwrap())),
        ("Vault", &|name| Db::builder().anchor(vault_client.anchor("secret", name).unwrap())),
    ];
    println!("\n{:12} {:>12} {:>14} {:>6}", "anchor", "1 committer", "64 committers", "ratio");
    for (name, builder) in kinds {
        let commit = |index: usize| {
            commit_for_a_while(builder(&format!("anchors/{}", fastrand::u64(..))), [1, 64][index])
        };
        let [one, many] = medians(COMMIT_ROUNDS, commit);
        println!("{name:12} {one:10.0}/s {many:12.0}/s {:6.1}", many / one);
    }
}

/// Puts a second, from the open to the end of the close.
fn fill_random(builder: Builder) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut value = [0; 100];
    let began = Instant::now();
    let db = builder.open(folder.path(), &RootKey::from_bytes([7; 32])).unwrap();
    for _ in 0..ENTRIES {
        rng.fill(&mut value);
        db.put(rng.u128(..).to_be_bytes(), value).unwrap();
    }
    db.close().unwrap();
    ENTRIES as f64 / began.elapsed().as_secs_f64()
}

/// Commits a second.
fn commit_for_a_while(builder: Builder, committers: usize) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    let db = builder.open(folder.path(), &RootKey::from_bytes([7; 32])).unwrap();
    let began = Instant::now();
    let commit = || {
        let mut commits = 0;
        while began.elapsed() < Duration::from_secs(2) {
            db.put(fastrand::u128(..).to_be_bytes(), [0; 100]).unwrap();
            commits += 1;
        }
        commits
    };
    let count: usize = thread::scope(|scope| {
        let threads: Vec<_> = (0..committers).map(|_| scope.spawn(commit)).collect();
        threads.into_iter().map(|thread| -> usize { thread.join().unwrap() }).sum()
    });
    count as f64 / began.elapsed().as_secs_f64()
}
