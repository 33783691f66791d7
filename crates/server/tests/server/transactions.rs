//! `MULTI` and `WATCH`, alone and among concurrent clients.

use std::thread;

use crate::harness::Served;

#[test]
fn multi_runs_all_or_nothing() {
    Served::new().client().expect(
        "EXEC => -ERR EXEC without MULTI
         MULTI => +OK
         MULTI => -ERR MULTI calls can not be nested
         SET a x => +QUEUED
         APPEND a y => +QUEUED
         SEALSTONE.RANGE - + => +QUEUED
         EXEC => [+OK :2 [a xy]]
         MULTI => +OK
         DEL a => +QUEUED
         DISCARD => +OK
         MULTI => +OK
         DEL a => +QUEUED
         GET => -ERR wrong number
         EXEC => -EXECABORT
         GET a => xy",
    );
}

#[test]
fn multi_queues_all_but_its_own_commands_and_refuses_those_that_wait_for_a_service() {
    Served::new().client().expect(
        "MULTI => +OK
         UNWATCH => +QUEUED
         WATCH a => -ERR WATCH inside MULTI
         PING => +QUEUED
         EXEC => [+OK +PONG]
         MULTI => +OK
         SEALSTONE.HEARTBEAT => -ERR Command not allowed inside a transaction
         EXEC => -EXECABORT
         MULTI => +OK
         QUIT => +OK",
    );
}

#[test]
fn any_write_to_a_watched_key_stops_exec() {
    let served = Served::new();
    let mut watcher = served.client();
    let mut writer = served.client();
    for (write, outcome) in [
        ("SET a 2", "*-1"),
        ("SET a 1", "*-1"),
        ("DEL a", "*-1"),
        ("SEALSTONE.DELRANGE - +", "*-1"),
        ("SET a 2 NX", "[1]"),
        ("SET b 2", "[1]"),
    ] {
        watcher.expect("SET a 1 => +OK\nWATCH a => +OK");
        writer.call(write);
        watcher.expect(&format!("MULTI => +OK\nGET a => +QUEUED\nEXEC => {outcome}"));
    }
    watcher.expect("WATCH a => +OK\nUNWATCH => +OK\nSET a 2 => +OK\nMULTI => +OK\nEXEC => []");
}

#[test]
fn a_transaction_gets_its_turn_among_single_increments() {
    let served = Served::new();
    let increment = || {
        let mut client = served.client();
        for _ in 0..200 {
            assert!(client.call("INCR n").starts_with(':'));
        }
    };
    let add_and_take_back = || {
        let mut client = served.client();
        for _ in 0..100 {
            client.expect("MULTI => +OK\nINCRBY n 3 => +QUEUED\nINCRBY n -2 => +QUEUED");
            assert!(client.call("EXEC").starts_with("[:"));
        }
    };
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(increment);
            scope.spawn(add_and_take_back);
        }
    });
    assert_eq!(served.db.get("n").unwrap().unwrap(), "1200");
}

#[test]
fn concurrent_clients_lose_no_update() {
    let served = Served::new();
    served.db.put("n", "0").unwrap();
    let increment = || {
        let mut client = served.client();
        for _ in 0..200 {
            assert!(client.call("INCR n").starts_with(':'));
        }
    };
    let check_and_set = || {
        let mut client = served.client();
        let mut done = 0;
        while done < 200 {
            client.call("WATCH n");
            let next = client.call("GET n").parse::<u32>().unwrap() + 1;
            client.expect(&format!("MULTI => +OK\nSET n {next} => +QUEUED"));
            done += usize::from(client.call("EXEC") == "[+OK]");
        }
    };
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(increment);
            scope.spawn(check_and_set);
        }
    });
    assert_eq!(served.db.get("n").unwrap().unwrap(), "1200");
}

#[test]
fn a_mistake_inside_a_transaction_is_one_of_its_replies() {
    Served::new().client().expect(
        "MULTI => +OK
         SET a x => +QUEUED
         INCRBY a ten => +QUEUED
         SELECT 1 => +QUEUED
         BLPOP a 0 => +QUEUED
         SET a y => +QUEUED
         EXEC => [+OK -ERR value is not an integer or out of range +OK *-1 +OK]
         GET a => y
         MULTI => +OK
         EXEC now => -EXECABORT Transaction discarded because of: wrong number
         PING => +PONG",
    );
}

#[test]
fn any_change_of_a_watched_collection_stops_exec() {
    let served = Served::new();
    let mut watcher = served.client();
    for (write, outcome) in [
        ("HSET a field 1", "*-1"),
        ("EXPIRE a 100", "*-1"),
        ("RENAME a b", "*-1"),
        ("FLUSHALL", "*-1"),
        ("HDEL a other", "[]"),
        ("HSET b field 1", "[]"),
    ] {
        watcher.expect("FLUSHDB => +OK\nHSET a field 1 => :1\nWATCH a => +OK");
        served.client().call(write);
        watcher.expect(&format!("MULTI => +OK\nEXEC => {outcome}"));
    }
}

#[test]
fn many_appends_to_a_large_value_are_one_small_commit() {
    let served = Served::with_limits(|limits| limits.message_bytes = 4 << 20);
    served.db.put("log", vec![b'x'; 1 << 20]).unwrap();
    let committed_bytes = || served.db.stats().unwrap().writes.committed_bytes;
    let before = committed_bytes();

    let mut client = served.client();
    client.expect("MULTI => +OK");
    for _ in 0..600 {
        client.expect("APPEND log 12345678 => +QUEUED");
    }
    assert!(client.call("EXEC").ends_with(&format!(" :{}]", (1 << 20) + 4800)));
    assert!(committed_bytes() - before < 2 << 20);
}

#[test]
fn a_transaction_that_is_undone_leaves_the_connection_and_the_settings_as_they_were() {
    let served = Served::new();
    let mut client = served.client();
    let too_long = format!("SET {} 1", "k".repeat(70_000));
    let changes =
        ["HELLO 3 SETNAME new", "CONFIG SET notify-keyspace-events KEA", "SUBSCRIBE news"];
    client.expect("MULTI => +OK");
    for request in changes.into_iter().chain([&*too_long]) {
        assert_eq!(client.call(request), "+QUEUED");
    }
    client.expect(
        "EXEC => -ERR a key of 70000 bytes
         CLIENT GETNAME => $-1
         PUBSUB CHANNELS => []
         CONFIG GET notify-keyspace-events => [notify-keyspace-events ]",
    );
}
