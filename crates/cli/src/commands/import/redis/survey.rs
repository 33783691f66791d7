//! Finds the databases to copy, and refuses a server that cannot be copied whole.

use super::source::bytes;
use crate::failure::{Code, Failure};
use crate::redis::{Client, Reply};

const DATABASES: u32 = 16;

pub struct Database {
    pub number: u32,
    /// Whether any of its hashes has a field with a deadline.
    pub has_field_deadlines: bool,
}

/// The databases that hold keys, or the `chosen` one if it does.
pub fn databases(client: &mut Client, chosen: Option<u32>) -> Result<Vec<Database>, Failure> {
    let info = match client.call(&[b"INFO"])? {
        Reply::Error(text) => return Err(client.refusal(&text)),
        reply => String::from_utf8_lossy(&bytes(reply)?).into_owned(),
    };
    check_server(&info)?;

    let mut databases: Vec<_> = info.lines().filter_map(parse_database).collect();
    databases.retain(|database| chosen.is_none_or(|number| number == database.number));
    let numbers = databases.iter().map(|database| database.number);
    if let Some(number) = numbers.chain(chosen).find(|number| *number >= DATABASES) {
        return Err(Failure::bad_input(format!(
            "database {number} cannot be copied, since a store has only databases 0 to 15; MOVE its \
             keys to one of those, or name another database in the URL"
        )));
    }
    Ok(databases)
}

fn check_server(info: &str) -> Result<(), Failure> {
    let says = |wanted: &str| info.lines().any(|line| line == wanted);
    if says("cluster_enabled:1") {
        return Err(Failure::bad_input(
            "the server is a node of a cluster, and has only some of its keys; gather them on a \
             standalone server first",
        ));
    }
    if says("loading:1") || says("master_sync_in_progress:1") {
        return Err(Failure::new(Code::Other, "the server is still loading its data; try again"));
    }
    if !says("# Keyspace") {
        return Err(Failure::bad_input(
            "the server lists no databases, as a sentinel or a proxy does; give the URL of the \
             server that holds the data",
        ));
    }
    Ok(())
}

/// Reads a line such as `db3:keys=7,expires=0,avg_ttl=0,subexpiry=0`.
fn parse_database(line: &str) -> Option<Database> {
    let (number, counts) = line.strip_prefix("db")?.split_once(':')?;
    let mut counts = counts.split(',').filter_map(|count| count.split_once('='));
    // The first name is Redis's, and the second is Valkey's.
    let has_field_deadlines = counts.any(|(name, count)| {
        matches!(name, "subexpiry" | "keys_with_volatile_items") && count != "0"
    });
    Some(Database { number: number.parse().ok()?, has_field_deadlines })
}
