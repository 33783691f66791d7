//! The subcommands of `CLIENT`. A user sees and closes only its own connections, unless it is an administrator.

use std::collections::HashSet;
use std::time::Instant;

use bytes::Bytes;

use crate::abort::{Abort, Outcome, mistake};
use crate::clients::{Client, ClientHandle, ClientId, ReplyMode, Subscription, WaitReason};
use crate::commands::arguments::{Options, SYNTAX_ERROR, count_from, integer, keyword, quoted};
use crate::commands::session::Session;
use crate::resp::Replies;
use crate::state::Role;

const MAX_NAME_BYTES: usize = 1024;

type Filter<'a> = Box<dyn Fn(&Client) -> bool + 'a>;

pub(crate) fn id(session: &mut Session, _: &[Bytes]) -> Outcome {
    let id = session.client.id;
    session.replies().integer(id);
    Ok(())
}

pub(crate) fn getname(session: &mut Session, _: &[Bytes]) -> Outcome {
    let name = Some(session.client.name.as_bytes()).filter(|name| !name.is_empty());
    session.client.output.replies.bulk_or_null(name)
}

pub(crate) fn setname(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    session.client.name = checked_name(&arguments[0], "Client names")?;
    session.replies().ok();
    Ok(())
}

pub(crate) fn setinfo(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    let attribute = quoted(&arguments[0]);
    let field = match &keyword(&arguments[0])[..] {
        b"LIB-NAME" => &mut session.client.library_name,
        b"LIB-VER" => &mut session.client.library_version,
        _ => return Err(mistake!("ERR Unrecognized option '{attribute}'")),
    };
    *field = checked_name(&arguments[1], &attribute)?;
    session.replies().ok();
    Ok(())
}

pub(crate) fn reply(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    let client = &mut *session.client;
    match &keyword(&arguments[0])[..] {
        b"ON" => {
            client.reply_mode = ReplyMode::On;
            client.output.replies.ok();
        }
        b"OFF" => client.reply_mode = ReplyMode::Off,
        b"SKIP" if client.reply_mode == ReplyMode::Off => {}
        b"SKIP" => client.reply_mode = ReplyMode::SkipNext,
        _ => return Err(SYNTAX_ERROR),
    }
    Ok(())
}

pub(crate) fn info(session: &mut Session, _: &[Bytes]) -> Outcome {
    let line = describe(session.client, session.shared.now);
    session.replies().verbatim(&line);
    Ok(())
}

pub(crate) fn list(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    let mut options = Options(arguments);
    let filter: Filter = match options.keyword().as_deref() {
        None => Box::new(|_| true),
        Some(b"TYPE") if options.0.len() == 1 => type_filter(options.value()?)?,
        Some(b"ID") if !options.0.is_empty() => {
            let ids = options
                .0
                .iter()
                .map(|text| count_from(1, text, Abort::mistake("ERR Invalid client ID")));
            let ids = ids.collect::<Outcome<HashSet<_>>>()?;
            Box::new(move |client| ids.contains(&(client.id as usize)))
        }
        _ => return Err(SYNTAX_ERROR),
    };

    let now = session.shared.now;
    let mut lines = Vec::from_iter(
        filter(session.client).then(|| (session.client.id, describe(session.client, now))),
    );
    for other in others(session, &filter) {
        let other = other.borrow();
        let line = describe(&other, now);
        session.replies().charge(line.len())?;
        lines.push((other.id, line));
    }
    lines.sort();
    session.replies().verbatim(&String::from_iter(lines.into_iter().map(|(_, line)| line)));
    Ok(())
}

pub(crate) fn kill(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    let is_old_form = arguments.len() == 1;
    let mut spares_self = !is_old_form;
    let mut filters = Vec::<Filter>::new();
    let mut options = Options(arguments);
    if is_old_form {
        let wanted = options.value()?;
        filters.push(Box::new(move |client| address(client) == *wanted));
    }
    while let Some(option) = options.keyword() {
        let value = options.value()?;
        match (&option[..], &keyword(value)[..]) {
            (b"ID", _) => {
                let id =
                    count_from(1, value, Abort::mistake("ERR client-id should be greater than 0"))?;
                filters.push(Box::new(move |client| client.id == id as ClientId));
            }
            (b"TYPE", _) => filters.push(type_filter(value)?),
            (b"ADDR", _) => filters.push(Box::new(move |client| address(client) == *value)),
            (b"LADDR", _) => filters.push(Box::new(move |client| local_address(client) == *value)),
            (b"USER", _) => filters.push(Box::new(move |client| user_name(client) == value)),
            (b"SKIPME", b"YES") => spares_self = true,
            (b"SKIPME", b"NO") => spares_self = false,
            _ => return Err(SYNTAX_ERROR),
        }
    }

    let matches = |client: &Client| filters.iter().all(|filter| filter(client));
    let victims = others(session, &matches);
    for victim in &victims {
        session.shared.kill(&mut victim.borrow_mut());
    }
    let closes_self = !spares_self && matches(session.client);
    session.client.is_closing |= closes_self;

    match victims.len() + usize::from(closes_self) {
        0 if is_old_form => return Err(Abort::mistake("ERR No such client")),
        _ if is_old_form => session.replies().ok(),
        count => session.replies().integer(count),
    }
    Ok(())
}

pub(crate) fn unblock(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    let mut options = Options(&arguments[1..]);
    let write: fn(&mut Replies) = match options.keyword().as_deref() {
        None | Some(b"TIMEOUT") => Replies::null_array,
        Some(b"ERROR") => |replies| replies.error("UNBLOCKED client unblocked via CLIENT UNBLOCK"),
        _ => return Err(Abort::mistake("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")),
    };
    options.finish()?;
    let id = integer(&arguments[0])? as ClientId;

    let found = others(session, &|client| client.id == id && client.waits_for(WaitReason::Blocked));
    for client in &found {
        session.shared.unblock(&mut client.borrow_mut(), write);
    }
    session.replies().integer(found.len());
    Ok(())
}

/// `CLIENT LIST` separates its fields by spaces. `what` names the text in the error.
pub(super) fn checked_name(name: &[u8], what: &str) -> Outcome<String> {
    if !name.iter().all(u8::is_ascii_graphic) {
        return Err(mistake!("ERR {what} cannot contain spaces, newlines or special characters."));
    }
    if name.len() > MAX_NAME_BYTES {
        return Err(mistake!("ERR {what} cannot be longer than {MAX_NAME_BYTES} bytes."));
    }
    Ok(String::from_utf8_lossy(name).into())
}

/// The other clients that this one may see, and that pass `filter`.
fn others(session: &Session, filter: &dyn Fn(&Client) -> bool) -> Vec<ClientHandle> {
    let user = session.client.user();
    let is_visible = |other: &Client| {
        let is_own = other.user.as_ref() == Some(user);
        !other.is_killed && (user.role == Role::Admin || is_own)
    };
    let others = session
        .shared
        .clients
        .iter()
        .filter(|(id, _)| *id != session.client.id)
        .map(|(_, handle)| handle);
    others
        .filter(|handle| is_visible(&handle.borrow()) && filter(&handle.borrow()))
        .cloned()
        .collect()
}

fn type_filter(name: &[u8]) -> Outcome<Filter<'static>> {
    Ok(match &keyword(name)[..] {
        b"NORMAL" => Box::new(|client| client.subscription_count() == 0),
        b"PUBSUB" => Box::new(|client| client.subscription_count() > 0),
        b"MASTER" | b"REPLICA" | b"SLAVE" => Box::new(|_| false),
        _ => return Err(mistake!("ERR Unknown client type '{}'", quoted(name))),
    })
}

/// A connection over a Unix socket has no address, so its id stands in for the port.
fn address(client: &Client) -> String {
    client
        .peer
        .addresses
        .map_or_else(|| format!("unix:{}", client.id), |addresses| addresses.peer.to_string())
}

fn local_address(client: &Client) -> String {
    client.peer.addresses.map_or_else(|| "unix:0".into(), |addresses| addresses.local.to_string())
}

fn user_name(client: &Client) -> &str {
    client.user.as_ref().map_or("", |user| &user.name)
}

fn describe(client: &Client, now: Instant) -> String {
    let flags = [
        ('P', client.subscription_count() > 0),
        ('x', client.transaction.is_some()),
        ('b', client.waits_for(WaitReason::Blocked)),
    ];
    let flags =
        String::from_iter(flags.iter().filter(|(_, is_set)| *is_set).map(|(letter, _)| letter));
    format!(
        "id={id} addr={address} laddr={local_address} name={name} age={age} idle={idle} flags={flags} db={database} \
         sub={channels} psub={patterns} multi={queued} watch={watches} qbuf={input} omem={output} tot-mem={memory} \
         cmd={command} user={user} resp={protocol} lib-name={library_name} lib-ver={library_version}\n",
        id = client.id,
        address = address(client),
        local_address = local_address(client),
        name = client.name,
        age = now.duration_since(client.connected_at).as_secs(),
        idle = now.duration_since(client.active_at).as_secs(),
        flags = if flags.is_empty() { "N" } else { &flags },
        database = client.database,
        channels = client.subscriptions[Subscription::Channel as usize].len(),
        patterns = client.subscriptions[Subscription::Pattern as usize].len(),
        queued =
            client.transaction.as_ref().map_or(-1, |transaction| transaction.requests.len() as i64),
        watches = client.watches.len(),
        input = client.memory.input_bytes,
        output = client.output.unsent_bytes(),
        memory = client.memory.charged_bytes,
        command = client.last_command,
        user = user_name(client),
        protocol = client.output.replies.protocol as u8,
        library_name = client.library_name,
        library_version = client.library_version,
    )
}
