//! The commands that set up, test or end a connection.

use bytes::Bytes;

use super::client::checked_name;
use super::info::REDIS_VERSION;
use crate::abort::{Abort, Outcome, mistake};
use crate::clients::ReplyMode;
use crate::commands::arguments::{Options, SYNTAX_ERROR, keyword, quoted, wrong_arity};
use crate::commands::session::Session;
use crate::resp::Protocol;
use crate::resp::number::parse_integer;
use crate::state::{LOG_TARGET, User};

/// It fails while there is no store to serve, so that it can be a health check.
pub(crate) fn ping(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    if arguments.len() > 1 {
        return Err(wrong_arity("ping"));
    }
    session.shared.data.view.source().check()?;
    if session.is_only_subscriber() && !session.is_nested {
        return session
            .replies()
            .bulks(&["pong".into(), arguments.first().cloned().unwrap_or_default()]);
    }
    if arguments.is_empty() {
        session.replies().status("PONG");
        return Ok(());
    }
    echo(session, arguments)
}

pub(crate) fn echo(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    session.replies().bulk(&arguments[0])
}

pub(crate) fn quit(session: &mut Session, _: &[Bytes]) -> Outcome {
    session.client.is_closing = true;
    session.replies().ok();
    Ok(())
}

pub(crate) fn reset(session: &mut Session, _: &[Bytes]) -> Outcome {
    let client = &mut *session.client;
    session.shared.reset(client);
    client.database = 0;
    client.name.clear();
    client.reply_mode = ReplyMode::On;
    client.output.replies.protocol = Protocol::Resp2;
    client.user = client.peer.initial_user(&session.shared.settings);
    session.replies().status("RESET");
    Ok(())
}

pub(crate) fn auth(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    match arguments {
        [_] if !session.shared.settings.needs_login() => {
            return Err(Abort::mistake(
                "ERR AUTH <password> called without any password configured for the default user. Are you \
                 sure your configuration is correct?",
            ));
        }
        [password] => log_in(session, User::DEFAULT_NAME.as_bytes(), password)?,
        [name, password] => log_in(session, name, password)?,
        _ => return Err(SYNTAX_ERROR),
    }
    session.replies().ok();
    Ok(())
}

pub(crate) fn whoami(session: &mut Session, _: &[Bytes]) -> Outcome {
    let user = session.client.user().clone();
    session.replies().text(&user.name);
    Ok(())
}

pub(crate) fn hello(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    let mut options = Options(arguments);
    let protocol = match options.value().ok().map(|text| parse_integer(text)) {
        None => session.replies().protocol,
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Abort::mistake("NOPROTO unsupported protocol version")),
        Some(None) => {
            return Err(Abort::mistake("ERR Protocol version is not an integer or out of range"));
        }
    };

    let mut credentials = None;
    let mut name = None;
    while let Ok(option) = options.value() {
        match &keyword(option)[..] {
            b"AUTH" if options.0.len() >= 2 => {
                credentials = Some([options.value()?, options.value()?])
            }
            b"SETNAME" if !options.0.is_empty() => {
                name = Some(checked_name(options.value()?, "Client names")?)
            }
            _ => return Err(mistake!("ERR Syntax error in HELLO option '{}'", quoted(option))),
        }
    }
    if let Some([user, password]) = credentials {
        log_in(session, user, password)?;
    }
    if session.client.user.is_none() {
        return Err(Abort::mistake(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH \
             <user> <pass> option can be used to authenticate the client and select the RESP protocol version at \
             the same time",
        ));
    }

    let is_replica = session.shared.settings.source.replica().is_some();
    let client = &mut *session.client;
    if let Some(name) = name {
        client.name = name;
    }
    let replies = &mut client.output.replies;
    replies.protocol = protocol;
    replies.map(7);
    replies.field("server").text("sealstone");
    replies.field("version").text(REDIS_VERSION);
    replies.field("proto").integer(protocol as u8);
    replies.field("id").integer(client.id);
    replies.field("mode").text("standalone");
    replies.field("role").text(if is_replica { "replica" } else { "master" });
    replies.field("modules").array(0);
    Ok(())
}

fn log_in(session: &mut Session, name: &[u8], password: &[u8]) -> Outcome {
    let Some(user) = session.shared.settings.log_in(name, password) else {
        let count = session.shared.server.counters.failed_logins.increment();
        if count.is_power_of_two() {
            // The name is left out, since it may be a password that was typed in the wrong place.
            let address = session
                .client
                .peer
                .addresses
                .map(|addresses| tracing::field::display(addresses.peer));
            tracing::warn!(target: LOG_TARGET, count, address, "a login has failed");
        }
        return Err(Abort::mistake(
            "WRONGPASS invalid username-password pair or user is disabled.",
        ));
    };
    // The owner's certificate already gives it more than any password.
    if !session.client.peer.is_owner {
        session.client.user = Some(user);
    }
    Ok(())
}
