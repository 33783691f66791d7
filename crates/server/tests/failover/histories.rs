//! What concurrent clients see under random faults is linearizable.

use std::time::Duration;

use fastrand::Rng;
use sealstone::{Db, MemoryStorage};
use sealstone_server::Server;
use sealstone_testkit::linearizability::{Clients, Command, History, Key, WriterConnection};
use sealstone_testkit::seeds::for_each_seed;
use sealstone_testkit::{eventually, key};

use crate::cluster::{Cluster, Node, new_server, set_store};

const NAMES: [&str; 3] = ["a", "b", "c"];
const WRITES_PER_PHASE: usize = 100;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    /// It takes no steps, but serves its clients.
    Stall,
    CutFromAnchor,
    CutFromStorage,
    LoseAnchorsAnswers,
    LoseStoragesAnswers,
}

/// Has all but `absent` take steps in a random order, until one of them is the writer. Returns its index.
fn elect(nodes: &[Node], absent: usize, rng: &mut Rng) -> usize {
    for _ in 0..10_000 {
        let index = (absent + rng.usize(1..nodes.len())) % nodes.len();
        nodes[index].take_steps(1);
        if nodes[index].is_writer() {
            return index;
        }
    }
    panic!("nobody takes over");
}

#[test]
fn histories_under_kills_and_partitions_are_linearizable() {
    for_each_seed(3, |seed| {
        let rng = &mut Rng::with_seed(seed);
        let mut cluster = Cluster::new();
        // So that flushes, compactions and the replicas' refreshes meet the takeovers.
        cluster.builder =
            cluster.builder.write_buffer_size(8 << 10).upkeep_interval(Duration::from_millis(20));
        let mut nodes = NAMES.map(|name| cluster.start(name));
        let clients = Clients::start(&nodes.each_ref().map(|node| node.socket.clone()), seed);

        let mut faults = [
            Fault::Kill,
            Fault::Stall,
            Fault::CutFromAnchor,
            Fault::CutFromStorage,
            Fault::LoseAnchorsAnswers,
            Fault::LoseStoragesAnswers,
        ];
        rng.shuffle(&mut faults);
        let mut writer = 0;
        for fault in faults {
            clients.history.wait_for_writes(WRITES_PER_PHASE);
            let old = writer;
            match fault {
                Fault::Kill => nodes[old].kill(),
                Fault::Stall => {}
                Fault::CutFromAnchor => nodes[old].to_anchor.cut(),
                Fault::CutFromStorage => nodes[old].to_storage.cut(),
                Fault::LoseAnchorsAnswers => nodes[old].to_anchor.lose_answers(),
                Fault::LoseStoragesAnswers => nodes[old].to_storage.lose_answers(),
            }
            writer = match fault {
                // Its clients' commits keep it from being silent.
                Fault::Stall => {
                    let successor = (old + 1) % nodes.len();
                    eventually(|| nodes[successor].failover.promote().is_ok());
                    successor
                }
                _ => elect(&nodes, old, rng),
            };
            clients.history.wait_for_writes(WRITES_PER_PHASE);

            match fault {
                Fault::Kill => nodes[old] = cluster.start(NAMES[old]),
                _ => nodes[old].heal(),
            }
            nodes[old].take_steps(1);
            assert!(!nodes[old].is_writer(), "{fault:?}");
        }

        let history = clients.finish(&nodes[writer].socket);
        println!("seed {seed}: {:?}", history.counts());
        history.assert_linearizable();
        for status in nodes.iter().map(|node| node.server.status()) {
            assert_eq!(status.tampered, 0, "{:?}", status.alarm);
        }
    });
}

/// A second writer deposes the first, whose client then reads.
fn history_of_a_late_read(prepare: impl Fn(&Server)) -> History {
    let cluster = Cluster::new();
    let history = History::default();
    let builder = Db::builder().anchor(cluster.anchor.clone());
    let serve = |name, db| {
        let server = new_server();
        prepare(&server);
        set_store(&server, db).unwrap();
        WriterConnection::open(&cluster.listen(name, &server)).unwrap()
    };

    let first_db = builder.clone().open_storage(cluster.storage.clone(), &key()).unwrap();
    let mut first = serve("first", Ok(first_db.clone()));
    first.call(&history, Key(0), Command::Set(1)).unwrap();

    // A copy has no lock to keep the second writer out.
    let copy = MemoryStorage::new();
    first_db.backup_storage(copy.clone()).unwrap();
    let mut second = serve("second", builder.restore_storage(copy, MemoryStorage::new(), &key()));
    second.call(&history, Key(0), Command::Set(2)).unwrap();
    first.call(&history, Key(0), Command::Get);
    history
}

#[test]
fn the_check_catches_the_stale_read_of_a_writer_that_does_not_confirm_reads() {
    assert!(!history_of_a_late_read(|_| ()).is_linearizable());
    assert!(history_of_a_late_read(Server::confirm_reads).is_linearizable());
}
