//! The commands that run and cache Lua scripts. The crate `sealstone-lua` has the language and its sandbox.

use std::time::Instant;

use bytes::Bytes;
use sealstone::{Error, ErrorKind};
use sealstone_lua::{Failure, Host, Invocation, Origin, Script, Scripts, Stopped};

use crate::abort::{Abort, Outcome};
use crate::commands::arguments::{Options, integer};
use crate::commands::flags::Flags;
use crate::commands::session::{Command, Session};
use crate::resp::Protocol;

const NO_SCRIPT: Abort = Abort::mistake("NOSCRIPT No matching script. Please use EVAL.");

#[derive(Clone, Copy, PartialEq)]
enum Access {
    ReadOnly,
    ReadWrite,
}

/// Runs the commands of one script.
struct ScriptHost<'a, 'b> {
    session: &'a mut Session<'b>,
    access: Access,
    /// Why it has stopped the script.
    abort: Option<Abort>,
}

pub(crate) fn eval(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    run(session, arguments, Access::ReadWrite, compile)
}

pub(crate) fn eval_ro(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    run(session, arguments, Access::ReadOnly, compile)
}

pub(crate) fn evalsha(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    run(session, arguments, Access::ReadWrite, find)
}

pub(crate) fn evalsha_ro(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    run(session, arguments, Access::ReadOnly, find)
}

pub(crate) fn load(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    let script = scripts(session)
        .load(&arguments[0], Origin::Load)
        .map_err(|text| Abort::Mistake(text.into()))?;
    session.replies().text(script.sha);
    Ok(())
}

pub(crate) fn exists(session: &mut Session, hashes: &[Bytes]) -> Outcome {
    session.replies().array(hashes.len());
    for hash in hashes {
        let is_cached = scripts(session).find(hash).is_some();
        session.replies().flag(is_cached);
    }
    Ok(())
}

pub(crate) fn flush(session: &mut Session, arguments: &[Bytes]) -> Outcome {
    let mut options = Options(arguments);
    if !options.take("ASYNC") {
        options.take("SYNC");
    }
    options
        .finish()
        .map_err(|_| Abort::mistake("ERR SCRIPT FLUSH only support SYNC|ASYNC option"))?;
    scripts(session).flush();
    session.replies().ok();
    Ok(())
}

/// No command runs beside a script, which its time limit ends.
pub(crate) fn kill(_: &mut Session, _: &[Bytes]) -> Outcome {
    Err(Abort::mistake("NOTBUSY No scripts in execution right now."))
}

fn scripts<'a>(session: &'a mut Session) -> &'a mut Scripts {
    let cache_bytes = session.shared.server.limits.script_bytes;
    session.shared.scripts.get_or_insert_with(|| Scripts::new(cache_bytes))
}

fn compile(scripts: &mut Scripts, source: &[u8]) -> Outcome<Script> {
    scripts.load(source, Origin::Eval).map_err(|text| Abort::Mistake(text.into()))
}

fn find(scripts: &mut Scripts, hash: &[u8]) -> Outcome<Script> {
    scripts.find(hash).ok_or(NO_SCRIPT)
}

fn run(
    session: &mut Session,
    arguments: &[Bytes],
    access: Access,
    get_script: fn(&mut Scripts, &[u8]) -> Outcome<Script>,
) -> Outcome {
    let key_count = usize::try_from(integer(&arguments[1])?)
        .map_err(|_| Abort::mistake("ERR Number of keys can't be negative"))?;
    let too_few = Abort::mistake("ERR Number of keys can't be greater than number of args");
    let (keys, others) = arguments[2..].split_at_checked(key_count).ok_or(too_few)?;
    let script = get_script(scripts(session), &arguments[0])?;

    let limits = session.shared.server.limits;
    let mut reply = Vec::new();
    let invocation = Invocation {
        keys,
        arguments: others,
        protocol: match session.replies().protocol {
            Protocol::Resp2 => sealstone_lua::Protocol::Resp2,
            Protocol::Resp3 => sealstone_lua::Protocol::Resp3,
        },
        limits: sealstone_lua::Limits {
            time: limits.script_time,
            memory_bytes: limits.script_bytes,
            reply_bytes: session.replies().room(),
        },
    };

    let mut scripts = session.shared.scripts.take().expect("the script came from there");
    let database = session.client.database;
    let mut nested = session.nested();
    let access = if script.is_read_only { Access::ReadOnly } else { access };
    let mut host = ScriptHost { session: &mut nested, access, abort: None };
    let began = Instant::now();
    let outcome = scripts.run(script.sha.as_bytes(), invocation, &mut host, &mut reply);
    let abort = host.abort;
    // A step takes about a microsecond.
    session.shared.data.view.count_steps(began.elapsed().as_micros() as usize);
    session.shared.scripts = Some(scripts);
    session.client.database = database;

    let over_limit = |what: String| {
        let message = format!("the script has gone over its limit of {what}; nothing was written");
        Abort::Store(Error::new(ErrorKind::InvalidInput, message))
    };
    outcome.map_err(|failure| match failure {
        Failure::NoScript => NO_SCRIPT,
        Failure::Stopped => abort.expect("the host stops a script only for a reason"),
        Failure::OutOfTime => over_limit(format!("{:?}", limits.script_time)),
        Failure::OutOfMemory => over_limit(format!("{} bytes of memory", limits.script_bytes)),
        Failure::ReplyTooLarge => session.replies().limit.exceeded(),
    })?;
    session.replies().bytes.extend(reply);
    Ok(())
}

impl ScriptHost<'_, '_> {
    fn permitted_command(&self, request: &[Bytes]) -> Outcome<&'static Command> {
        let session = &self.session;
        let command = session
            .table
            .command(request)
            .map_err(|_| Abort::mistake("ERR Unknown Redis command called from script"))?;
        if !command.takes(request) {
            return Err(Abort::mistake(
                "ERR Wrong number of args calling Redis command from script",
            ));
        }
        if command.flags.contains(Flags::NO_SCRIPT) {
            return Err(Abort::mistake("ERR This Redis command is not allowed from script"));
        }
        if self.access == Access::ReadOnly
            && command.flags.intersects(Flags::WRITE | Flags::WRITER_ONLY)
        {
            return Err(Abort::mistake(
                "ERR Write commands are not allowed from read-only scripts.",
            ));
        }
        session.check_permitted(command)?;
        Ok(command)
    }
}

impl Host for ScriptHost<'_, '_> {
    fn call(
        &mut self,
        request: Vec<Bytes>,
        protocol: sealstone_lua::Protocol,
    ) -> Result<Vec<u8>, Stopped> {
        let protocol = match protocol {
            sealstone_lua::Protocol::Resp2 => Protocol::Resp2,
            sealstone_lua::Protocol::Resp3 => Protocol::Resp3,
        };
        let own_replies = self.session.replies().nested(protocol);
        let client_replies = std::mem::replace(self.session.replies(), own_replies);
        let outcome = match self.permitted_command(&request) {
            Ok(command) => self.session.run(command, &request),
            Err(refusal) => self.session.reply_if_mistake(refusal),
        };
        let own_replies = std::mem::replace(self.session.replies(), client_replies);

        self.abort = outcome.err();
        if self.abort.is_some() { Err(Stopped) } else { Ok(own_replies.bytes) }
    }
}
