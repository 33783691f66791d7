//! `COMMAND` and the subcommands `HELP`, which show the table of commands.

use bytes::Bytes;

use crate::abort::Outcome;
use crate::commands::flags::{Flags, Keys};
use crate::commands::session::{Command, Session, Table};
use crate::resp::Replies;

/// The flags that Redis has too, with its names for them.
const FLAG_NAMES: [(Flags, &str); 7] = [
    (Flags::WRITE, "write"),
    (Flags::READ, "readonly"),
    (Flags::ADMIN_ONLY, "admin"),
    (Flags::NO_SCRIPT, "noscript"),
    (Flags::BLOCKING, "blocking"),
    (Flags::BEFORE_LOGIN.union(Flags::PUBLIC), "no_auth"),
    (Flags::NO_MULTI, "no_multi"),
];

/// `redis-cli` shows this as a command's help.
const SUMMARY: &str =
    "See the command's page in Redis's manual, or else Sealstone's list of commands.";

/// Lists the subcommands of `name`.
pub(crate) fn help(session: &mut Session, name: &str) -> Outcome {
    let found = session.table.name(name.as_bytes()).expect("the table has its subcommand HELP");
    let replies = session.replies();
    replies.array(found.subcommands.len());
    for subcommand in &found.subcommands {
        replies.status(&subcommand.name.replace('|', " ").to_uppercase());
    }
    Ok(())
}

/// Without names, it describes all commands.
pub(crate) fn info(session: &mut Session, names: &[Bytes]) -> Outcome {
    let table = session.table;
    let names = names_or_all(table, names);
    let replies = session.replies();
    replies.array(names.len());
    for name in names {
        describe_name(replies, table, &name);
        replies.check_limit()?;
    }
    Ok(())
}

pub(crate) fn count(session: &mut Session, _: &[Bytes]) -> Outcome {
    let count = session.table.names().len();
    session.replies().integer(count);
    Ok(())
}

pub(crate) fn list(session: &mut Session, _: &[Bytes]) -> Outcome {
    let commands = session.table.families.iter().flat_map(|family| family.commands);
    session.replies().bulks(&Vec::from_iter(commands.map(|command| command.name)))
}

/// All that the table has for this is each command's family.
pub(crate) fn docs(session: &mut Session, names: &[Bytes]) -> Outcome {
    let table = session.table;
    let mut found = Vec::new();
    for name in names_or_all(table, names) {
        let has_name = |command: &Command| {
            command.name.as_bytes().split(|byte| *byte == b'|').next() == Some(&name)
        };
        if let Some(family) =
            table.families.iter().find(|family| family.commands.iter().any(has_name))
        {
            found.push((name, family.name));
        }
    }

    let replies = session.replies();
    replies.map(found.len());
    for (name, family) in found {
        replies.bulk(&name)?;
        replies.map(2);
        replies.field("summary").text(SUMMARY);
        replies.field("group").text(family);
    }
    Ok(())
}

/// In lower case.
fn names_or_all(table: &Table, names: &[Bytes]) -> Vec<Vec<u8>> {
    if !names.is_empty() {
        return names.iter().map(|name| name.to_ascii_lowercase()).collect();
    }
    let mut all = Vec::from_iter(table.names().map(Vec::from));
    all.sort();
    all
}

fn describe_name(replies: &mut Replies, table: &Table, name: &[u8]) {
    let mut words = name.splitn(2, |byte| *byte == b'|');
    let Some(found) = table.name(words.next().unwrap_or_default()) else { return replies.null() };
    if let Some(word) = words.next() {
        return match found.subcommand(word) {
            Some(subcommand) => {
                describe(replies, subcommand.name.as_bytes(), Some(subcommand), &[])
            }
            None => replies.null(),
        };
    }
    describe(replies, name, found.command, &found.subcommands);
}

/// A name that has only subcommands has no `command`.
fn describe(
    replies: &mut Replies,
    name: &[u8],
    command: Option<&Command>,
    subcommands: &[&Command],
) {
    let flags = command.map_or(Flags::empty(), |command| command.flags);
    let keys = command.map_or(Keys::None, |command| command.keys);
    let mut flag_names = Vec::from_iter(
        FLAG_NAMES.iter().filter(|(flag, _)| flags.intersects(*flag)).map(|(_, name)| *name),
    );
    if matches!(keys, Keys::Movable) {
        flag_names.push("movablekeys");
    }

    replies.array(10);
    replies.text(name);
    replies.integer(command.map_or(-2, |command| command.arity));
    replies.set(flag_names.len());
    for name in flag_names {
        replies.status(name);
    }
    let positions = match keys {
        Keys::Fixed { first, last, step } => [first, last, step],
        Keys::None | Keys::Movable => [0; 3],
    };
    for position in positions {
        replies.integer(position);
    }
    // The categories of ACLs, the tips for clusters and the specifications of keys.
    for _ in 0..3 {
        replies.set(0);
    }
    replies.array(subcommands.len());
    for subcommand in subcommands {
        describe(replies, subcommand.name.as_bytes(), Some(subcommand), &[]);
    }
}
