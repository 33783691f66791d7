//! The link of an SGX enclave, with and without rings, and with this process in the enclave's place.
#![cfg(unix)]

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use sealstone::platform::Connector;
use sealstone::{Db, MemoryStorage, Storage};
use sealstone_link::{
    ClientEvent, ClientRoute, ClientSocket, Clients, Host, HostLink, InProcess, Services,
};
use sealstone_testkit::disk::Disk;
use sealstone_testkit::journal::Journal;
use sealstone_testkit::{assert_refused, key, tiny};

const LONG: Duration = Duration::from_secs(60);

/// Runs `test` once over sockets, and once over rings.
fn both_ways(services: impl Fn() -> Services, test: impl Fn(Host, HostLink)) {
    for services in [services(), services().rings()] {
        let host = Host::start_with(services.allow_all()).unwrap();
        let link = HostLink::new(&host.address().to_string(), host.token()).with_io(InProcess);
        test(host, link);
    }
}

fn in_memory() -> Services {
    Services::new(MemoryStorage::new())
}

fn take_clients(
    host: Host,
    link: HostLink,
    max_clients: usize,
) -> (Clients, impl Fn() -> TcpStream) {
    let clients = Clients::new(link.client_channel().unwrap());
    thread::spawn(move || link.announce(0));
    let ClientRoute::Link(multiplexer) = host.client_route() else { panic!("it names a port") };
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || multiplexer.run(listener, max_clients, LONG));
    (clients, move || TcpStream::connect(address).unwrap())
}

fn accept(clients: &mut Clients) -> ClientSocket {
    loop {
        let mut events = Vec::new();
        clients.wait(LONG, &mut events).unwrap();
        if let Some(ClientEvent::Opened(socket)) = events.into_iter().next() {
            return socket;
        }
    }
}

#[test]
fn a_store_agrees_with_the_model() {
    both_ways(in_memory, |_, link| {
        let open = || tiny().background_threads(2).open_storage(link.clone(), &key()).unwrap();
        let db = open();
        let mut rng = fastrand::Rng::with_seed(1);
        let mut journal = Journal::begin(&db, None);
        for _ in 0..500 {
            journal.commit_random(&db, &mut rng);
        }
        journal.check(&db).unwrap();
        db.close().unwrap();
        journal.check(&open()).unwrap();
    });
}

#[test]
fn blocks_that_are_read_in_a_batch_are_read_once_and_verified() {
    let keys = || (0..2000_u32).step_by(20).map(u32::to_be_bytes);
    let disk = Disk::new(0);
    let db = Db::builder().open_storage(disk.clone(), &key()).unwrap();
    for number in 0..2000_u32 {
        db.put(number.to_be_bytes(), [number as u8; 1000]).unwrap();
    }
    db.compact().unwrap();
    db.close().unwrap();
    let genuine = disk.image();
    let (sender, reads) = std::sync::mpsc::channel();
    disk.watch_reads(move |bytes| _ = sender.send(bytes));

    both_ways(
        || Services::new(disk.clone()),
        |_, link| {
            let open = || Db::builder().read_only(true).open_storage(link.clone(), &key()).unwrap();
            disk.overwrite(&genuine);
            let count_reads = |read: &dyn Fn(&Db)| {
                let db = open();
                reads.try_iter().count();
                read(&db);
                reads.try_iter().count()
            };
            let one_by_one = count_reads(&|db| keys().for_each(|key| drop(db.get(key).unwrap())));
            let batched = count_reads(&|db| {
                let values = db.get_many(keys()).unwrap();
                assert!(
                    keys().zip(values).all(|(key, value)| value.unwrap()[..] == [key[3]; 1000])
                );
            });
            assert!(one_by_one >= 100 && batched == one_by_one, "{batched} and {one_by_one}");

            let mut forged = genuine.clone();
            let (_, table) = forged.iter_mut().find(|(name, _)| name.ends_with(".table")).unwrap();
            table[500_000..600_000].fill(0);
            disk.overwrite(&forged);
            assert_refused(open().get_many(keys()), sealstone::ErrorKind::Tampered, "tampered");
        },
    );
}

#[test]
fn a_service_that_never_answers_times_out() {
    both_ways(in_memory, |_, link| {
        let silent = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = silent.local_addr().unwrap().port();
        let mut socket = link.connect("127.0.0.1", port, LONG).unwrap();
        socket.write_all(b"hello").unwrap();
        socket.set_timeout(Duration::from_millis(20)).unwrap();
        let kind = socket.read(&mut [0]).unwrap_err().kind();
        assert!(matches!(kind, ErrorKind::TimedOut | ErrorKind::WouldBlock), "{kind}");
    });
}

#[test]
fn a_backup_has_a_storage_of_its_own_under_a_plain_name() {
    let services = || in_memory().backups(|_| Ok(Box::new(MemoryStorage::new())));
    both_ways(services, |_, link| {
        let backup = link.backup("monday.1").unwrap();
        backup.create_table("table").unwrap().finish().unwrap();
        assert_eq!([backup.list().unwrap().len(), link.list().unwrap().len()], [1, 0]);
        for name in ["", "..", "../other", "/tmp", "a/b", "-x"] {
            assert_refused(
                link.backup(name),
                sealstone::ErrorKind::InvalidInput,
                "a backup's name",
            );
        }
    });
}

#[test]
fn a_client_gets_back_more_than_any_window_or_ring_holds() {
    both_ways(in_memory, |host, link| {
        let (mut clients, connect) = take_clients(host, link, 8);
        let sent = Vec::from_iter((0..3_000_000_u32).flat_map(u32::to_le_bytes));
        let client = connect();
        thread::scope(|scope| {
            scope.spawn(|| {
                (&client).write_all(&sent).unwrap();
                client.shutdown(Shutdown::Write).unwrap();
            });
            let reader = scope.spawn(|| {
                let mut echo = Vec::new();
                (&client).read_to_end(&mut echo).unwrap();
                assert!(echo == sent);
            });

            let mut socket = accept(&mut clients);
            let mut wait = || clients.wait(LONG, &mut Vec::new()).unwrap();
            let mut received = Vec::new();
            while socket.read_to_end(&mut received).is_err() {
                wait();
            }
            let mut rest = &received[..];
            while !rest.is_empty() {
                match socket.write(rest) {
                    Ok(count) => rest = &rest[count..],
                    Err(_) => wait(),
                }
            }
            drop(socket);
            clients.wait(Duration::ZERO, &mut Vec::new()).unwrap();
            reader.join().unwrap();
        });
    });
}

#[test]
fn the_host_holds_the_replies_of_a_client_that_sends_everything_before_it_reads() {
    both_ways(in_memory, |host, link| {
        let (mut clients, connect) = take_clients(host, link, 8);
        let mut client = connect();
        client.write_all(b"hello").unwrap();

        // This is more than the sockets' own buffers hold.
        let replies = b"0123456789".repeat(3 << 20);
        let mut socket = accept(&mut clients);
        let mut rest = &replies[..];
        while !rest.is_empty() {
            match socket.write(rest) {
                Ok(count) => rest = &rest[count..],
                Err(_) => clients.wait(LONG, &mut Vec::new()).unwrap(),
            }
        }
        clients.wait(Duration::ZERO, &mut Vec::new()).unwrap();

        let mut received = vec![0; replies.len()];
        client.read_exact(&mut received).unwrap();
        assert!(received == replies);
    });
}

#[test]
fn the_time_is_never_older_than_a_request_even_in_the_middle_of_a_batch() {
    both_ways(in_memory, |host, link| {
        let (mut clients, connect) = take_clients(host, link, 100);
        let streams = Vec::from_iter((0..50).map(|_| connect()));
        let sent_at = std::time::SystemTime::now();
        for mut stream in &streams {
            stream.write_all(b"hello").unwrap();
        }

        let mut events = Vec::new();
        while events.len() < streams.len() {
            clients.wait(LONG, &mut events).unwrap();
            assert!(events.is_empty() || clients.now() >= sent_at);
        }
    });
}

#[test]
fn silent_strangers_never_reach_the_enclave_and_make_way_for_a_client() {
    both_ways(in_memory, |host, link| {
        let (mut clients, connect) = take_clients(host, link, 4);
        let strangers = Vec::from_iter((0..20).map(|_| connect()));
        let mut client = connect();
        client.write_all(b"hello").unwrap();

        let [peer, _] = accept(&mut clients).addresses().unwrap();
        assert_eq!(peer, client.local_addr().unwrap());
        assert_eq!((&strangers[0]).read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn another_thread_ends_a_wait() {
    both_ways(in_memory, |host, link| {
        let channel = link.client_channel().unwrap();
        let waker = channel.waker();
        let mut clients = Clients::new(channel);
        thread::spawn(move || link.announce(0));
        let ClientRoute::Link(multiplexer) = host.client_route() else { panic!("it names a port") };
        thread::spawn(move || multiplexer.run(TcpListener::bind("127.0.0.1:0").unwrap(), 1, LONG));

        // A wake-up that is lost would have this wait for a year.
        for _ in 0..500 {
            thread::scope(|scope| {
                scope.spawn(|| waker.wake());
                clients.wait(LONG * 500_000, &mut Vec::new()).unwrap();
            });
        }
    });
}
