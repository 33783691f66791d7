//! The functions of `redis`, which is also named `server`.

use bytes::Bytes;

use crate::cache::Sha;
use crate::error::{Error, Result};
use crate::invocation::Protocol;
use crate::number;
use crate::resp::{error_table, read_reply, until_nul, wrap};
use crate::vm::{Native, Stack, Value};

pub const FUNCTIONS: &[(&str, Native)] = &[
    ("call", call),
    ("pcall", protected_call),
    ("error_reply", error_reply),
    ("status_reply", status_reply),
    ("sha1hex", sha1_hex),
    ("setresp", set_protocol),
    ("log", log),
    ("replicate_commands", |stack| stack.results(&[Value::Boolean(true)])),
    ("set_repl", set_replication),
];

const WRONG_ARGUMENTS: &str = "wrong number or type of arguments";

fn call(stack: &mut Stack) -> Result<usize> {
    match run_command(stack)? {
        Ok(reply) => stack.results(&[reply]),
        Err(error) => Err(stack.throw(error)),
    }
}

fn protected_call(stack: &mut Stack) -> Result<usize> {
    let (Ok(reply) | Err(reply)) = run_command(stack)?;
    stack.results(&[reply])
}

/// Gives the reply, or the table of an error reply.
fn run_command<'a>(stack: &mut Stack<'a>) -> Result<std::result::Result<Value<'a>, Value<'a>>> {
    if stack.argument_count() == 0 {
        return error_value(stack, "Please specify at least one argument for this redis lib call")
            .map(Err);
    }
    let mut request = Vec::with_capacity(stack.argument_count());
    let mut request_bytes = 0;
    for position in 1..=stack.argument_count() {
        let argument = match stack.argument(position) {
            Value::String(bytes, _) => Bytes::copy_from_slice(bytes),
            Value::Number(value) => number::shortest(value).into(),
            _ => {
                return error_value(
                    stack,
                    "Lua redis lib command arguments must be strings or integers",
                )
                .map(Err);
            }
        };
        // Thousands of arguments can be the same large string.
        request_bytes += argument.len();
        stack.budget().check_size(request_bytes)?;
        request.push(argument);
    }
    let reply = stack.call_host(request)?;
    let value = read_reply(stack, &reply)?;
    Ok(if reply.starts_with(b"-") { Err(value) } else { Ok(value) })
}

fn error_reply(stack: &mut Stack) -> Result<usize> {
    let reply = match stack.argument(1) {
        Value::String(text, _) if stack.argument_count() == 1 => {
            let text = until_nul(text);
            Value::Table(error_table(stack, text.strip_prefix(b"-").unwrap_or(text))?)
        }
        _ => error_value(stack, WRONG_ARGUMENTS)?,
    };
    stack.results(&[reply])
}

fn status_reply(stack: &mut Stack) -> Result<usize> {
    let reply = match stack.argument(1) {
        text @ Value::String(..) if stack.argument_count() == 1 => {
            Value::Table(wrap(stack, "ok", text)?)
        }
        _ => error_value(stack, WRONG_ARGUMENTS)?,
    };
    stack.results(&[reply])
}

fn sha1_hex(stack: &mut Stack) -> Result<usize> {
    if stack.argument_count() != 1 {
        return Err(refuse(stack, "wrong number of arguments"));
    }
    let bytes = stack.coerce_to_bytes(stack.argument(1))?.unwrap_or_default();
    stack.string(&Sha::of(bytes).0)?;
    Ok(1)
}

fn set_protocol(stack: &mut Stack) -> Result<usize> {
    if stack.argument_count() != 1 {
        return Err(refuse(stack, "redis.setresp() requires one argument."));
    }
    stack.run_state().protocol = match stack.integer_argument(1) {
        Ok(2) => Protocol::Resp2,
        Ok(3) => Protocol::Resp3,
        _ => return Err(refuse(stack, "RESP version must be 2 or 3.")),
    };
    Ok(0)
}

/// Drops the text, which may hold keys or values.
fn log(stack: &mut Stack) -> Result<usize> {
    if stack.argument_count() < 2 {
        return Err(refuse(stack, "redis.log() requires two arguments or more."));
    }
    match stack.integer_argument(1) {
        Ok(0..=3) => Ok(0),
        Ok(_) => Err(refuse(stack, "Invalid log level.")),
        Err(_) => Err(refuse(stack, "First argument must be a number (log level).")),
    }
}

/// Has no effect, since replicas read the store's files.
fn set_replication(stack: &mut Stack) -> Result<usize> {
    if stack.argument_count() != 1 {
        return Err(refuse(stack, "redis.set_repl() requires one argument."));
    }
    if !(0..=3).contains(&stack.integer_argument(1).unwrap_or(0)) {
        return Err(refuse(
            stack,
            "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
        ));
    }
    Ok(0)
}

fn error_value<'a>(stack: &mut Stack<'a>, message: &str) -> Result<Value<'a>> {
    error_table(stack, format!("ERR {message}").as_bytes()).map(Value::Table)
}

fn refuse(stack: &mut Stack, message: &str) -> Error {
    error_value(stack, message).map_or_else(|error| error, |table| stack.throw(table))
}
