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
fn multi_queues_unwatch_and_refuses_control_commands_other_than_quit() {
    Served::new().client().expect(
        "MULTI => +OK
         UNWATCH => +QUEUED
         WATCH a => -ERR WATCH inside MULTI
         PING => +QUEUED
         EXEC => [+OK +PONG]
         MULTI => +OK
         INFO => -ERR this command is not allowed inside MULTI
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
