//! The replies to single commands and to pipelines.

use std::collections::BTreeSet;
use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use sealstone::{Db, Error, ErrorKind, Heartbeat};
use sealstone_server::Setup;
use sealstone_testkit::disk::{Disk, Fault};
use sealstone_testkit::key;
use sealstone_testkit::resp::request;

use crate::harness::{Served, info_field, pipeline};

#[test]
fn strings_behave_as_in_redis() {
    Served::new().client().expect(
        "GET a => $-1
         set a 1 => +OK
         SET a 2 NX => $-1
         SET b 2 XX => $-1
         SET a 3 xx get => 1
         SET a 4 NX GET => 3
         SET a 4 NX XX => -ERR syntax
         INCR a => :4
         INCRBY a -10 => :-6
         INCRBY a 01 => -ERR value is not an integer
         INCRBY n 9223372036854775807 => :9223372036854775807
         INCR n => -ERR increment or decrement would overflow
         APPEND a x => :3
         INCR a => -ERR value is not an integer
         STRLEN a => :3
         MSET b 1 c 2 b 3 => +OK
         MSET b 1 c => -ERR wrong number of arguments
         MGET a b z => [-6x 3 $-1]
         EXISTS a a z => :2
         DEL a a z => :1
         PING => +PONG
         ECHO hi => hi
         PFADD b 10 => -ERR unknown command 'PFADD', with args beginning with: 'b' '10'
         EXISTS a => :0
         QUIT => +OK",
    );
}

#[test]
fn hello_switches_the_protocol() {
    let fields = |protocol| {
        format!(
            "server sealstone version 7.2.0 proto :{protocol} id :1 mode standalone role master modules []"
        )
    };
    Served::new().client().expect(&format!(
        "HELLO 4 => -NOPROTO
         HELLO 3 SETNAME me => {{{}}}
         MGET a => [_]
         CLIENT GETNAME => me
         HELLO 2 => [{}]
         GET a => $-1",
        fields(3),
        fields(2)
    ));
}

#[test]
fn any_bytes_stay_data() {
    let served = Served::new();
    let odd = b"\r\n+OK\r\n\0\xff";
    let mut client = served.client();
    assert_eq!(client.send(&request([&b"MSET"[..], odd, odd, b"", b""])).reply(), "+OK");
    assert_eq!(served.db.get(odd).unwrap().unwrap(), &odd[..]);
    assert!(client.send(&request([odd])).reply().starts_with("-ERR unknown command"));
    assert_eq!(client.send(b"\r\nexists  a b\n").reply(), ":0");
    assert_eq!(client.send(&request(["GET", ""])).reply(), "");
    assert_eq!(client.send(b"echo \"a b\\x21\\n\"\r\n").reply(), "a b!\\n");
    assert_eq!(client.send(b"echo 'it\\'s'\r\n").reply(), "it\\'s");
}

#[test]
fn a_scan_sees_each_key_that_stays_once_from_any_connection() {
    let served = Served::new();
    let keys: Vec<_> = (0..100).map(|number| format!("k{number:02}")).collect();
    for key in &keys {
        served.db.put(key, "").unwrap();
    }
    served.db.put("z", "").unwrap();

    let mut cursor = "0".to_owned();
    let mut seen = Vec::new();
    while seen.is_empty() || cursor != "0" {
        let reply = served
            .client()
            .call(&format!("SCAN {cursor} MATCH k?? COUNT 7"))
            .replace(['[', ']'], "");
        let mut words = reply.split_whitespace().map(String::from);
        cursor = words.next().unwrap();
        seen.extend(words);
        served.db.delete(&seen[seen.len() - 1]).unwrap();
    }
    assert_eq!(seen, keys);
    served
        .client()
        .expect("SCAN 1 => -ERR the cursor is unknown\nSCAN 0 TYPE list COUNT 100 => [0 []]");
}

#[test]
fn our_own_commands_give_ranges_and_heartbeats() {
    let served = Served::new();
    let mut client = served.client();
    client.expect(
        "MSET a 1 b 2 c 3 d 4 => +OK
         SEALSTONE.RANGE (a [c => [b 2 c 3]
         SEALSTONE.RANGE - + REV LIMIT 1 => [d 4]
         SEALSTONE.RANGE [d [a => []
         SEALSTONE.RANGE a b => -ERR a range begins
         SEALSTONE.DELRANGE [b (d => +OK
         SEALSTONE.RANGE - + => [a 1 d 4]
         SEALSTONE.PROVISION {} => -NOPERM",
    );
    assert!(client.call(&format!("SEALSTONE.EVIDENCE {:064}", 0)).contains("not run in a TEE"));
    let heartbeat: Heartbeat = client.call("SEALSTONE.HEARTBEAT").parse().unwrap();
    assert_eq!(heartbeat.to_string(), served.db.heartbeat().unwrap().to_string());
    assert!(client.call("INFO").contains("connected_clients:1"));
}

#[test]
fn one_bad_command_fails_no_other_of_its_pipeline() {
    let served = Served::new();
    let long = "k".repeat(65_536);
    let pipeline =
        [["SET", "a", "1"], ["SET", &long, "2"], ["INCRBY", "a", "2"]].map(request).concat();
    let mut client = served.client();
    assert_eq!(client.send(&pipeline).reply(), "+OK");
    assert!(client.reply().contains("over the limit"));
    assert_eq!(client.reply(), ":3");
}

#[test]
fn a_client_may_send_a_long_pipeline_before_it_reads() {
    let served = Served::new();
    let value = "v".repeat(200);
    let mut client = served.client();
    client.send(&request(["SET", "a", &value, "GET"]).repeat(20_000));
    assert_eq!(client.reply(), "$-1");
    for _ in 1..20_000 {
        assert_eq!(client.reply(), value);
    }
}

#[test]
fn no_write_is_acknowledged_unless_it_is_committed() {
    let disk = Disk::new(0);
    let db = Db::builder().background_threads(0).open_storage(disk.clone(), &key()).unwrap();
    let served = Served::of(db);
    let mut client = served.client();
    client.expect("SET a 1 => +OK");
    disk.plan(Fault::ShortWrite, 0);
    client.send(&request(["INCR", "a"]).repeat(3));
    for _ in 0..3 {
        assert!(client.reply().starts_with('-'));
    }
    client.expect("GET a => 1");
}

#[test]
fn info_counts_value_files_in_the_size_of_the_data() {
    let served = Served::new();
    served.db.put("photo", [0; 100_000]).unwrap();
    served.db.flush().unwrap();
    assert_eq!(served.db.stats().unwrap().keyspaces[0].value_files.files, 1);

    let info = served.client().call("INFO");
    let (_, after_name) = info.split_once("table_bytes:").unwrap();
    let digits: String = after_name.chars().take_while(char::is_ascii_digit).collect();
    assert!(digits.parse::<u64>().unwrap() > 100_000, "{info}");
}

#[test]
fn the_reference_lists_exactly_the_commands_that_there_are() {
    let reference = include_str!("../../../../docs/reference/commands.md");
    let (_, table) = reference.split_once("## Redis's commands").unwrap();
    let (table, _) = table.split_once("## Differences from Redis").unwrap();
    let rows = table.lines().filter(|line| line.starts_with('|'));
    let quoted = rows.flat_map(|row| row.split('`').skip(1).step_by(2));
    let mut listed = BTreeSet::new();
    for text in quoted.filter(|text| text.starts_with(char::is_uppercase)) {
        let is_own = text.starts_with("SEALSTONE.");
        let words = text.split(' ').take(if is_own { 1 } else { 2 });
        listed.insert(Vec::from_iter(words).join("|").to_lowercase());
    }

    let served = Served::new();
    let names = served.client().call("COMMAND LIST");
    assert_eq!(listed, names.trim_matches(['[', ']']).split(' ').map(String::from).collect());
}

#[test]
fn the_server_describes_its_commands_its_settings_and_its_clients() {
    let served = Served::new();
    let mut other = served.client();
    other.expect(
        "CLIENT SETNAME worker => +OK\nCLIENT SETNAME a\tb => -ERR Client names cannot contain",
    );
    let mut client = served.client();
    client.expect(
        "COMMAND INFO mset nothing => [[mset :-3 [+write] :1 :-1 :2 [] [] [] []] $-1]
         XINFO HELP => [+XINFO STREAM +XINFO GROUPS +XINFO CONSUMERS +XINFO HELP]
         CONFIG GET maxmemory-p* DATABASES => [databases 16 maxmemory-policy noeviction]
         CONFIG SET maxclients 1 => -ERR CONFIG SET failed
         CLIENT NOTHING => -ERR unknown subcommand 'NOTHING'",
    );
    assert!(client.call("COMMAND DOCS xgroup").ends_with(" group stream]]"));
    assert!(client.call("CLIENT LIST").contains("id=1 addr=unix:1 laddr=unix:0 name=worker "));
    client.expect("CLIENT KILL ID 1 => :1");
    assert_eq!(other.reply(), "closed");

    client.send(&pipeline([
        "CLIENT REPLY OFF",
        "INCR n",
        "CLIENT REPLY ON",
        "CLIENT REPLY SKIP",
        "INCR n",
        "GET n",
    ]));
    assert_eq!([client.reply(), client.reply()], ["+OK", "2"]);
}

#[test]
fn a_client_that_has_finished_sending_gets_all_its_replies() {
    let served = Served::new();
    let mut stream = UnixStream::connect(served.socket()).unwrap();
    stream.write_all(&pipeline(["INCR n"; 10_000])).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let replies = std::io::read_to_string(stream).unwrap();
    assert!(replies.ends_with(":9999\r\n:10000\r\n"));
}

#[test]
fn a_server_without_a_store_does_not_pass_for_the_writer() {
    let served = Served::new();
    let store = Err(Error::new(ErrorKind::Unavailable, "it is not open"));
    served.server.set_up(Setup { store, tls: None, password: None }).unwrap();
    let mut client = served.client();
    client.expect("PING => -UNAVAILABLE\nROLE => -UNAVAILABLE\nGET a => -UNAVAILABLE");
    assert_eq!(info_field(&mut client, "role"), "none");
}
