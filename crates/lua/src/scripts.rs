//! Compiles, caches and runs scripts.

use std::time::Duration;

use bytes::Bytes;

use crate::cache::{Cache, Entry, Origin, Script, Sha};
use crate::error::Result;
use crate::invocation::{Failure, Host, Invocation};
use crate::resp::ReplyWriter;
use crate::vm::{Stack, Stored, Value, Vm};
use crate::{library, shebang};

const COMPILE_TIME: Duration = Duration::from_secs(5);
const COMPILE_MEMORY_BYTES: usize = 64 << 20;

/// What a script takes in the cache's own tables.
const ENTRY_BYTES: usize = 256;

/// An interpreter, and its cache of compiled scripts.
pub struct Scripts {
    vm: Vm,
    cache: Cache,
    cache_bytes: usize,
}

impl Scripts {
    /// Makes an empty cache. When its scripts take more than `cache_bytes`, it drops the least recently used, and
    /// those from [`Origin::Load`] last. The newest script always stays, so that it can be run.
    pub fn new(cache_bytes: usize) -> Self {
        let mut vm = Vm::new();
        vm.enter_unlimited(|stack| {
            let functions = stack.new_table()?;
            stack.store(Stored::Scripts, Value::Table(functions))?;
            library::install(stack)
        });
        Self { vm, cache: Cache::default(), cache_bytes }
    }

    /// Compiles a script and adds it to the cache, unless it is there.
    ///
    /// # Errors
    ///
    /// The text of the error reply, in one line, if the script does not compile.
    pub fn load(&mut self, source: &[u8], origin: Origin) -> std::result::Result<Script, String> {
        let sha = Sha::of(source);
        let entry = match self.cache.touch(sha) {
            Some(entry) => entry,
            None => self.add(sha, source)?,
        };
        if origin == Origin::Load {
            self.cache.mark_as_loaded(sha);
        }
        Ok(entry.describe(sha))
    }

    /// Looks a script up by its digest, in upper or lower case.
    pub fn find(&self, sha: &[u8]) -> Option<Script> {
        let sha = Sha::parse(sha)?;
        Some(self.cache.get(sha)?.describe(sha))
    }

    /// Drops all scripts.
    pub fn flush(&mut self) {
        *self = Self::new(self.cache_bytes);
    }

    /// The number of scripts in the cache.
    pub fn count(&self) -> usize {
        self.cache.count()
    }

    /// Runs a script and appends its reply to `reply`. An error that the script does not catch is a reply too.
    ///
    /// # Errors
    ///
    /// See [`Failure`]. Nothing has been appended then.
    pub fn run(
        &mut self,
        sha: &[u8],
        invocation: Invocation,
        host: &mut dyn Host,
        reply: &mut Vec<u8>,
    ) -> std::result::Result<(), Failure> {
        let sha = Sha::parse(sha).ok_or(Failure::NoScript)?;
        self.cache.touch(sha).ok_or(Failure::NoScript)?;
        let start = reply.len();
        let limits = invocation.limits;
        let outcome = self.vm.enter(limits.time, limits.memory_bytes, |stack| {
            execute(stack, sha, invocation, host, reply)
        });
        self.vm.enter_unlimited(forget_run);
        self.vm.collect_if_heap_has_doubled();
        if outcome.is_err() {
            reply.truncate(start);
        }
        outcome
    }

    fn add(&mut self, sha: Sha, script: &[u8]) -> std::result::Result<Entry, String> {
        let source = shebang::parse(script)?;
        let compiled = self
            .vm
            .enter(COMPILE_TIME, COMPILE_MEMORY_BYTES, |stack| compile(stack, sha, source.code));
        self.vm.collect_if_heap_has_doubled();
        let code_bytes = compiled
            .unwrap_or_else(|_| Err("the script is too large".to_owned()))
            .map_err(|problem| format!("ERR Error compiling script (new function): {problem}"))?;
        let entry = Entry { is_read_only: source.is_read_only, bytes: ENTRY_BYTES + code_bytes };
        while self.cache.bytes() + entry.bytes > self.cache_bytes
            && let Some(evicted) = self.cache.evict()
        {
            self.vm.enter_unlimited(|stack| set_function(stack, evicted, Value::Nil));
        }
        self.cache.insert(sha, entry);
        Ok(entry)
    }
}

/// Returns an upper bound of the size of the compiled code, or the syntax error.
fn compile(stack: &mut Stack, sha: Sha, code: &[u8]) -> Result<std::result::Result<usize, String>> {
    match stack.compile(code, c"@user_script")? {
        Ok(function) => {
            let code_bytes = stack.budget().allocated_bytes();
            set_function(stack, sha, function)?;
            Ok(Ok(code_bytes))
        }
        Err(problem) => Ok(Err(String::from_utf8_lossy(problem.as_bytes().unwrap_or_default())
            .replace(['\r', '\n'], " "))),
    }
}

fn set_function(stack: &mut Stack, sha: Sha, function: Value) -> Result<()> {
    let functions = stack.stored_table(Stored::Scripts)?;
    stack.set_field(functions, sha.0, function)
}

fn execute(
    stack: &mut Stack,
    sha: Sha,
    invocation: Invocation,
    host: &mut dyn Host,
    reply: &mut Vec<u8>,
) -> Result<()> {
    set_global_list(stack, "KEYS", invocation.keys)?;
    set_global_list(stack, "ARGV", invocation.arguments)?;
    let functions = stack.stored_table(Stored::Scripts)?;
    let function = stack.field(functions, sha.0)?;
    let outcome = stack.call_script(function, host)?;
    let mut writer = ReplyWriter::new(reply, invocation.protocol, invocation.limits.reply_bytes);
    match outcome {
        Ok(value) => writer.write_value(stack, value, 0),
        Err(error) => writer.write_uncaught_error(stack, error, &sha.0),
    }
}

fn set_global_list(stack: &mut Stack, name: &str, items: &[Bytes]) -> Result<()> {
    let list = stack.new_table()?;
    for (index, item) in (1..).zip(items) {
        stack.scope(|stack| {
            let item = stack.string(item)?;
            stack.set_item(list, index, item)
        })?;
    }
    let globals = stack.stored_table(Stored::Globals)?;
    stack.set_field(globals, name, Value::Table(list))
}

/// Makes all values of the last run garbage.
fn forget_run(stack: &mut Stack) -> Result<()> {
    let globals = stack.stored_table(Stored::Globals)?;
    stack.set_field(globals, "KEYS", Value::Nil)?;
    stack.set_field(globals, "ARGV", Value::Nil)?;
    stack.store(Stored::Thrown, Value::Nil)
}
