//! Users, their roles and their databases.

use sealstone::{Error, ErrorKind};
use sealstone_server::{Role, User};
use sealstone_testkit::resp::{Client, request};

use crate::harness::{Served, pipeline};

fn user(name: &str, role: Role) -> User {
    User::new(name, "secret", role).unwrap()
}

fn serve() -> Served {
    let served = Served::new();
    let limited = user("limited", Role::Writer).databases([1]).unwrap();
    let users = [
        user("admin", Role::Admin),
        user("writer", Role::Writer),
        user("reader", Role::Reader),
        limited,
    ];
    served.server.set_users(users.into()).unwrap();
    served
}

fn log_in(served: &Served, name: &str) -> Client {
    let mut client = served.client();
    client.expect(&format!("AUTH {name} secret => +OK\nACL WHOAMI => {name}"));
    client
}

#[test]
fn with_users_nobody_gets_in_without_a_password() {
    let served = serve();
    served.client().expect(
        "GET a => -NOAUTH
         AUTH secret => -WRONGPASS
         AUTH default secret => -WRONGPASS
         AUTH admin wrong => -WRONGPASS
         AUTH admin secret => +OK
         RESET => +RESET
         GET a => -NOAUTH",
    );
    assert_eq!(served.server.status().failed_logins, 3);
}

#[test]
fn a_reader_changes_nothing_by_any_way() {
    let served = serve();
    let mut reader = log_in(&served, "reader");
    reader.expect(
        "GET a => $-1
         SET a 1 => -NOPERM
         GETEX a PERSIST => -NOPERM
         PUBLISH news a => -NOPERM
         SCRIPT FLUSH => -NOPERM
         CONFIG SET notify-keyspace-events KA => -NOPERM
         MULTI => +OK
         DEL a => -NOPERM
         EXEC => -EXECABORT",
    );
    assert!(
        reader
            .send(&request(["EVAL", "redis.call('set', 'a', 1)", "0"]))
            .reply()
            .starts_with("-NOPERM")
    );
    assert_eq!(served.server.status().commits, 0);
}

#[test]
fn a_limited_user_learns_nothing_of_other_databases() {
    let served = serve();
    let mut writer = log_in(&served, "writer");
    writer.expect("MSET a 1 b 2 => +OK\nCONFIG SET notify-keyspace-events KA => +OK");
    let cursor = writer.call("SCAN 0 COUNT 1")[1..].split(' ').next().unwrap().to_owned();

    let mut limited = log_in(&served, "limited");
    limited.expect(&format!(
        "GET a => -NOPERM
         WATCH a => -NOPERM
         SEALSTONE.RANGE - + => -NOPERM
         SELECT 2 => -NOPERM
         SELECT 1 => +OK
         SET a 3 => +OK
         MOVE a 0 => -NOPERM
         COPY a c DB 0 => -NOPERM
         FLUSHALL => -NOPERM
         SEALSTONE.PROVE a => -NOPERM
         SCAN {cursor} => -ERR the cursor is unknown
         CLIENT KILL USER writer => :0"
    ));
    assert!(
        limited
            .send(&request(["EVAL", "redis.call('select', 0)", "0"]))
            .reply()
            .starts_with("-NOPERM")
    );
    assert!(!limited.call("INFO keyspace").contains("db0"));
    assert!(!limited.call("CLIENT LIST").contains("user=writer"));

    limited.expect("PSUBSCRIBE * => [psubscribe * :1]");
    writer.expect("SET hidden 1 => +OK\nSELECT 1 => +OK\nSET shown 1 => +OK");
    assert_eq!(limited.reply(), "[pmessage * __keyspace@1__:shown set]");
}

#[test]
fn only_an_administrator_reaches_the_handler_which_sees_the_earlier_writes() {
    let served = serve();
    served.server.on_admin_request(|db, payload| {
        let value = db.get(payload)?.ok_or(Error::new(ErrorKind::Rollback, "it is gone"))?;
        Ok(value.into())
    });
    log_in(&served, "writer").expect("SEALSTONE.ADMIN a => -NOPERM");

    let mut admin = log_in(&served, "admin");
    admin.send(&pipeline(["SET a 1", "SEALSTONE.ADMIN a", "SEALSTONE.ADMIN b"]));
    assert_eq!([admin.reply(), admin.reply(), admin.reply()], ["+OK", "1", "-ROLLBACK it is gone"]);
}

#[test]
fn a_user_who_is_changed_or_removed_is_disconnected() {
    let served = serve();
    let mut clients = ["admin", "writer", "reader"].map(|name| log_in(&served, name));
    served
        .server
        .set_users(vec![user("admin", Role::Admin), user("writer", Role::Reader)])
        .unwrap();
    clients[0].expect("PING => +PONG");
    assert_eq!([clients[1].reply(), clients[2].reply()], ["closed", "closed"]);
}
