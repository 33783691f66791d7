//! Runs each workload on both servers, and prints their rates with the enclave's counts.

use std::time::Duration;

use sealstone_testkit::services::{Counts, Pki};
use serde_json::json;

use super::servers::{Runner, Server};
use super::workload::{ENTRY_BYTES, Kind, Limit, Workload};
use crate::rounds::medians;

const ROUNDS: usize = 5;
const TURN: Limit = Limit::Time(Duration::from_millis(1500));
/// Few enough that their pages are seldom the same.
const COUNTED: Limit = Limit::Operations(2000);

const GETS: Kind = Kind::Reads { percent: 100 };
const MIX: Kind = Kind::Reads { percent: 90 };
const LOAD: Workload = Workload { name: "load", kind: Kind::Load, connections: 16, pipeline: 16 };
const OTHERS: [Workload; 5] = [
    Workload { name: "uncached-gets", kind: GETS, connections: 16, pipeline: 16 },
    Workload { name: "scans", kind: Kind::Scan, connections: 16, pipeline: 1 },
    Workload { name: "90%-reads", kind: MIX, connections: 16, pipeline: 16 },
    Workload { name: "uncached-gets-unpipelined", kind: GETS, connections: 50, pipeline: 1 },
    Workload { name: "uncached-gets-one-client", kind: GETS, connections: 1, pipeline: 1 },
];

struct Race {
    entry_count: u64,
    rng: fastrand::Rng,
}

/// The rates of one workload, in operations a second.
struct Rates {
    native: f64,
    enclave: f64,
    exits_per_op: f64,
}

pub fn race() {
    let mib = std::env::args().find_map(|word| word.strip_prefix("--mib=")?.parse::<u64>().ok());
    let entry_count = (mib.expect("xtask passes it") << 20) / ENTRY_BYTES as u64;
    let mut race = Race { entry_count, rng: fastrand::Rng::with_seed(1) };
    let workloads = || [LOAD].into_iter().chain(OTHERS);

    let pki = Pki::generate();
    let native = Server::native(&pki);
    let enclave = Server::enclave(
        &pki,
        Runner::Embedded,
        "--create --client-ca ca.pem --recovery-key-file key",
    );
    let mut embedded =
        vec![race.compare(LOAD, [&native, &enclave], 1, Limit::Operations(entry_count))];
    embedded
        .extend(OTHERS.map(|workload| race.compare(workload, [&native, &enclave], ROUNDS, TURN)));

    let enclave = restart(&pki, enclave, Runner::Counting);
    let counts = Vec::from_iter(workloads().map(|workload| race.count(workload, &enclave)));
    // A second load would find a full store.
    let enclave = restart(&pki, enclave, Runner::Stock);
    let mut stock = vec![None];
    stock.extend(OTHERS.map(|workload| Some(race.compare(workload, [&native, &enclave], 1, TURN))));
    drop(enclave);

    let wants_json = std::env::args().any(|word| word == "--json");
    if !wants_json {
        println!(
            "\n{entry_count} entries of 1 KiB{:>15} {:>8} {:>6} {:>8} {:>8} {:>8} {:>13} {:>8}",
            "native", "enclave", "ratio", "exits", "bytes", "pages", "stock runner", "exits"
        );
    }
    for (index, workload) in workloads().enumerate() {
        let print = if wants_json { print_json } else { print_row };
        print(workload.name, &embedded[index], counts[index], stock[index].as_ref());
    }
}

fn restart(pki: &Pki, enclave: Server, runner: Runner) -> Server {
    let request = format!("--expect {}", enclave.heartbeat());
    drop(enclave);
    Server::enclave(pki, runner, &request)
}

impl Race {
    fn compare(
        &mut self,
        workload: Workload,
        servers: [&Server; 2],
        rounds: usize,
        limit: Limit,
    ) -> Rates {
        if !matches!(workload.kind, Kind::Load) {
            // This fills the index caches.
            for server in servers {
                server.warm_page_cache();
                OTHERS[0].run(server, self.entry_count, TURN, &mut self.rng);
            }
        }
        let exits = || Counts::read(&servers[1].folder).exits;
        let mut exit_count = 0;
        let mut operations = 0;
        let [native, enclave] = medians(rounds, |index| {
            servers[index].warm_page_cache();
            let before = exits();
            let outcome = workload.run(servers[index], self.entry_count, limit, &mut self.rng);
            // The exits of the compactions that it has caused count too.
            servers[index].wait_until_idle();
            if index == 1 {
                exit_count += exits() - before;
                operations += outcome.operations;
            }
            outcome.rate
        });
        Rates { native, enclave, exits_per_op: exit_count as f64 / operations as f64 }
    }

    /// The bytes copied and the pages touched, for each operation. They include the connections' handshakes.
    fn count(&mut self, workload: Workload, enclave: &Server) -> [f64; 2] {
        // This fills the index cache.
        enclave.warm_page_cache();
        OTHERS[0].run(enclave, self.entry_count, TURN, &mut self.rng);
        enclave.wait_until_idle();
        let before = Counts::read(&enclave.folder);
        let operations = workload.run(enclave, self.entry_count, COUNTED, &mut self.rng).operations;
        let after = Counts::read(&enclave.folder);
        [after.copied_bytes - before.copied_bytes, after.pages]
            .map(|count| count as f64 / operations as f64)
    }
}

fn print_json(name: &str, rates: &Rates, [bytes, pages]: [f64; 2], stock: Option<&Rates>) {
    let line = json!({
        "workload": name,
        "enclave": rates.enclave.round(),
        "native": rates.native.round(),
        "exits_per_op": rates.exits_per_op,
        "copied_bytes_per_op": bytes.round(),
        "pages_per_op": pages,
        "stock_runner": stock.map(|stock| stock.enclave.round()),
        "stock_runner_exits_per_op": stock.map(|stock| stock.exits_per_op),
    });
    println!("{line}");
}

fn print_row(name: &str, rates: &Rates, [bytes, pages]: [f64; 2], stock: Option<&Rates>) {
    let Rates { native, enclave, exits_per_op } = rates;
    let ratio = enclave / native;
    let stock = stock.map(|stock| format!("{:13.0} {:8.3}", stock.enclave, stock.exits_per_op));
    println!(
        "{name:30} {native:8.0} {enclave:8.0} {ratio:6.2} {exits_per_op:8.3} {bytes:8.0} {pages:8.2} {}",
        stock.unwrap_or_default()
    );
}
