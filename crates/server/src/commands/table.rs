//! Every command, once.
//!
//! A row has the name, the length of a request (a negative one is the least), the flags, the positions of the
//! keys, and the function. The families have the names that Redis gives them.

use std::sync::LazyLock;

use bytes::Bytes;

use super::context::Context;
use super::control::*;
use super::data::*;
use super::flags::{Flags, Keys};
use super::session::{Command, Family, Handler, Session, Table};
use crate::abort::Outcome;

pub(crate) static TABLE: LazyLock<Table> = LazyLock::new(|| Table::new(FAMILIES));

const PLAIN: Flags = Flags::empty();
const READ: Flags = Flags::READ;
const WRITE: Flags = Flags::WRITE;
const BLOCKING_READ: Flags = READ.union(Flags::BLOCKING);
const BLOCKING_WRITE: Flags = WRITE.union(Flags::BLOCKING);
const NO_SCRIPT: Flags = Flags::NO_SCRIPT;
/// It is refused in a script, and is not queued by `MULTI`.
const IMMEDIATE: Flags = NO_SCRIPT.union(Flags::NOT_QUEUED);
/// It runs by itself: not in a script, and not in a transaction.
const ALONE: Flags = NO_SCRIPT.union(Flags::NO_MULTI);
const LOGIN: Flags = NO_SCRIPT.union(Flags::BEFORE_LOGIN);
const ENDING: Flags = IMMEDIATE.union(Flags::PUBLIC).union(Flags::WHILE_SUBSCRIBED);
const SUBSCRIBING: Flags = NO_SCRIPT.union(Flags::WHILE_SUBSCRIBED).union(Flags::PUSHES);
/// It changes something for all users.
const GLOBAL: Flags = NO_SCRIPT.union(Flags::WRITER_ONLY).union(Flags::ALL_DATABASES);

const ONE_KEY: Keys = Keys::Fixed { first: 1, last: 1, step: 1 };
const TWO_KEYS: Keys = Keys::Fixed { first: 1, last: 2, step: 1 };
const ALL_KEYS: Keys = Keys::Fixed { first: 1, last: -1, step: 1 };
const KEYS_AND_VALUES: Keys = Keys::Fixed { first: 1, last: -1, step: 2 };
const KEYS_BEFORE_TIMEOUT: Keys = Keys::Fixed { first: 1, last: -2, step: 1 };
const KEY_AFTER_WORD: Keys = Keys::Fixed { first: 2, last: 2, step: 1 };
const KEYS_AFTER_WORD: Keys = Keys::Fixed { first: 2, last: -1, step: 1 };

const fn data(
    name: &'static str,
    arity: i8,
    flags: Flags,
    keys: Keys,
    run: fn(&mut Context, &[Bytes]) -> Outcome,
) -> Command {
    Command { name, arity, flags, keys, handler: Handler::Data(run) }
}

const fn control(
    name: &'static str,
    arity: i8,
    flags: Flags,
    run: fn(&mut Session, &[Bytes]) -> Outcome,
) -> Command {
    Command { name, arity, flags, keys: Keys::None, handler: Handler::Control(run) }
}

const fn script(name: &'static str, run: fn(&mut Session, &[Bytes]) -> Outcome) -> Command {
    Command { keys: Keys::Movable, ..control(name, -3, NO_SCRIPT, run) }
}

/// The row of a command's subcommand `HELP`.
macro_rules! help {
    ($name:literal) => {
        control(concat!($name, "|help"), 2, PLAIN, |session, _| introspection::help(session, $name))
    };
}

#[rustfmt::skip]
static FAMILIES: &[Family] = &[
    Family { name: "string", commands: &[
        data("get", 2, READ, ONE_KEY, strings::get),
        data("mget", -2, READ, ALL_KEYS, strings::mget),
        data("getrange", 4, READ, ONE_KEY, strings::getrange),
        data("substr", 4, READ, ONE_KEY, strings::getrange),
        data("strlen", 2, READ, ONE_KEY, strings::strlen),
        data("lcs", -3, READ, TWO_KEYS, lcs::lcs),
        data("set", -3, WRITE, ONE_KEY, strings::set),
        data("setnx", 3, WRITE, ONE_KEY, strings::msetnx),
        data("setex", 4, WRITE, ONE_KEY, strings::setex),
        data("psetex", 4, WRITE, ONE_KEY, strings::psetex),
        data("getset", 3, WRITE, ONE_KEY, strings::getset),
        data("getdel", 2, WRITE, ONE_KEY, strings::getdel),
        data("getex", -2, WRITE, ONE_KEY, strings::getex),
        data("mset", -3, WRITE, KEYS_AND_VALUES, strings::mset),
        data("msetnx", -3, WRITE, KEYS_AND_VALUES, strings::msetnx),
        data("append", 3, WRITE, ONE_KEY, strings::append),
        data("setrange", 4, WRITE, ONE_KEY, strings::setrange),
        data("incr", 2, WRITE, ONE_KEY, strings::incr),
        data("decr", 2, WRITE, ONE_KEY, strings::decr),
        data("incrby", 3, WRITE, ONE_KEY, strings::incrby),
        data("decrby", 3, WRITE, ONE_KEY, strings::decrby),
        data("incrbyfloat", 3, WRITE, ONE_KEY, strings::incrbyfloat),
    ] },
    Family { name: "bitmap", commands: &[
        data("getbit", 3, READ, ONE_KEY, bits::getbit),
        data("bitcount", -2, READ, ONE_KEY, bits::bitcount),
        data("bitpos", -3, READ, ONE_KEY, bits::bitpos),
        data("setbit", 4, WRITE, ONE_KEY, bits::setbit),
        data("bitop", -4, WRITE, KEYS_AFTER_WORD, bits::bitop),
    ] },
    Family { name: "generic", commands: &[
        data("exists", -2, READ, ALL_KEYS, keys::exists),
        data("touch", -2, READ, ALL_KEYS, keys::exists),
        data("type", 2, READ, ONE_KEY, keys::type_of),
        data("keys", 2, READ, Keys::None, scans::keys),
        data("scan", -2, READ, Keys::None, scans::scan),
        data("randomkey", 1, READ, Keys::None, keys::randomkey),
        data("del", -2, WRITE, ALL_KEYS, keys::del),
        data("unlink", -2, WRITE, ALL_KEYS, keys::del),
        data("rename", 3, WRITE, TWO_KEYS, keys::rename),
        data("renamenx", 3, WRITE, TWO_KEYS, keys::renamenx),
        data("move", 3, WRITE, ONE_KEY, keys::move_key),
        data("copy", -3, WRITE, TWO_KEYS, keys::copy),
        data("sort", -2, WRITE, Keys::Movable, sort::sort),
        data("sort_ro", -2, READ, Keys::Movable, sort::sort_ro),
        data("ttl", 2, READ, ONE_KEY, expiry::ttl),
        data("pttl", 2, READ, ONE_KEY, expiry::pttl),
        data("expiretime", 2, READ, ONE_KEY, expiry::expiretime),
        data("pexpiretime", 2, READ, ONE_KEY, expiry::pexpiretime),
        data("expire", -3, WRITE, ONE_KEY, expiry::expire),
        data("pexpire", -3, WRITE, ONE_KEY, expiry::pexpire),
        data("expireat", -3, WRITE, ONE_KEY, expiry::expireat),
        data("pexpireat", -3, WRITE, ONE_KEY, expiry::pexpireat),
        data("persist", 2, WRITE, ONE_KEY, expiry::persist),
    ] },
    Family { name: "hash", commands: &[
        data("hget", 3, READ, ONE_KEY, hashes::hget),
        data("hmget", -3, READ, ONE_KEY, hashes::hmget),
        data("hexists", 3, READ, ONE_KEY, hashes::hexists),
        data("hstrlen", 3, READ, ONE_KEY, hashes::hstrlen),
        data("hlen", 2, READ, ONE_KEY, hashes::hlen),
        data("hgetall", 2, READ, ONE_KEY, hashes::hgetall),
        data("hkeys", 2, READ, ONE_KEY, hashes::hkeys),
        data("hvals", 2, READ, ONE_KEY, hashes::hvals),
        data("hrandfield", -2, READ, ONE_KEY, hashes::hrandfield),
        data("hset", -4, WRITE, ONE_KEY, hashes::hset),
        data("hmset", -4, WRITE, ONE_KEY, hashes::hmset),
        data("hsetnx", 4, WRITE, ONE_KEY, hashes::hsetnx),
        data("hdel", -3, WRITE, ONE_KEY, hashes::hdel),
        data("hincrby", 4, WRITE, ONE_KEY, hashes::hincrby),
        data("hincrbyfloat", 4, WRITE, ONE_KEY, hashes::hincrbyfloat),
        data("hscan", -3, READ, ONE_KEY, scans::hscan),
    ] },
    Family { name: "list", commands: &[
        data("llen", 2, READ, ONE_KEY, lists::llen),
        data("lindex", 3, READ, ONE_KEY, lists::lindex),
        data("lrange", 4, READ, ONE_KEY, lists::lrange),
        data("lpos", -3, READ, ONE_KEY, lists::lpos),
        data("lpush", -3, WRITE, ONE_KEY, lists::lpush),
        data("rpush", -3, WRITE, ONE_KEY, lists::rpush),
        data("lpushx", -3, WRITE, ONE_KEY, lists::lpushx),
        data("rpushx", -3, WRITE, ONE_KEY, lists::rpushx),
        data("lset", 4, WRITE, ONE_KEY, lists::lset),
        data("linsert", 5, WRITE, ONE_KEY, lists::linsert),
        data("lrem", 4, WRITE, ONE_KEY, lists::lrem),
        data("ltrim", 4, WRITE, ONE_KEY, lists::ltrim),
        data("lpop", -2, WRITE, ONE_KEY, list_pops::lpop),
        data("rpop", -2, WRITE, ONE_KEY, list_pops::rpop),
        data("lmpop", -4, WRITE, Keys::Movable, list_pops::lmpop),
        data("lmove", 5, WRITE, TWO_KEYS, list_pops::lmove),
        data("rpoplpush", 3, WRITE, TWO_KEYS, list_pops::rpoplpush),
        data("blpop", -3, BLOCKING_WRITE, KEYS_BEFORE_TIMEOUT, list_pops::blpop),
        data("brpop", -3, BLOCKING_WRITE, KEYS_BEFORE_TIMEOUT, list_pops::brpop),
        data("blmpop", -5, BLOCKING_WRITE, Keys::Movable, list_pops::blmpop),
        data("blmove", 6, BLOCKING_WRITE, TWO_KEYS, list_pops::blmove),
        data("brpoplpush", 4, BLOCKING_WRITE, TWO_KEYS, list_pops::brpoplpush),
    ] },
    Family { name: "set", commands: &[
        data("scard", 2, READ, ONE_KEY, sets::scard),
        data("sismember", 3, READ, ONE_KEY, sets::sismember),
        data("smismember", -3, READ, ONE_KEY, sets::smismember),
        data("smembers", 2, READ, ONE_KEY, sets::smembers),
        data("srandmember", -2, READ, ONE_KEY, sets::srandmember),
        data("sadd", -3, WRITE, ONE_KEY, sets::sadd),
        data("srem", -3, WRITE, ONE_KEY, sets::srem),
        data("spop", -2, WRITE, ONE_KEY, sets::spop),
        data("smove", 4, WRITE, TWO_KEYS, sets::smove),
        data("sscan", -3, READ, ONE_KEY, scans::sscan),
        data("sunion", -2, READ, ALL_KEYS, set_algebra::sunion),
        data("sinter", -2, READ, ALL_KEYS, set_algebra::sinter),
        data("sdiff", -2, READ, ALL_KEYS, set_algebra::sdiff),
        data("sintercard", -3, READ, Keys::Movable, set_algebra::sintercard),
        data("sunionstore", -3, WRITE, ALL_KEYS, set_algebra::sunionstore),
        data("sinterstore", -3, WRITE, ALL_KEYS, set_algebra::sinterstore),
        data("sdiffstore", -3, WRITE, ALL_KEYS, set_algebra::sdiffstore),
    ] },
    Family { name: "sorted-set", commands: &[
        data("zcard", 2, READ, ONE_KEY, sorted_sets::zcard),
        data("zscore", 3, READ, ONE_KEY, sorted_sets::zscore),
        data("zmscore", -3, READ, ONE_KEY, sorted_sets::zmscore),
        data("zrank", -3, READ, ONE_KEY, sorted_sets::zrank),
        data("zrevrank", -3, READ, ONE_KEY, sorted_sets::zrevrank),
        data("zrandmember", -2, READ, ONE_KEY, sorted_sets::zrandmember),
        data("zadd", -4, WRITE, ONE_KEY, sorted_sets::zadd),
        data("zincrby", 4, WRITE, ONE_KEY, sorted_sets::zincrby),
        data("zrem", -3, WRITE, ONE_KEY, sorted_sets::zrem),
        data("zscan", -3, READ, ONE_KEY, scans::zscan),
        data("zrange", -4, READ, ONE_KEY, sorted_set_ranges::zrange),
        data("zrevrange", -4, READ, ONE_KEY, sorted_set_ranges::zrevrange),
        data("zrangebyscore", -4, READ, ONE_KEY, sorted_set_ranges::zrangebyscore),
        data("zrevrangebyscore", -4, READ, ONE_KEY, sorted_set_ranges::zrevrangebyscore),
        data("zrangebylex", -4, READ, ONE_KEY, sorted_set_ranges::zrangebylex),
        data("zrevrangebylex", -4, READ, ONE_KEY, sorted_set_ranges::zrevrangebylex),
        data("zcount", 4, READ, ONE_KEY, sorted_set_ranges::zcount),
        data("zlexcount", 4, READ, ONE_KEY, sorted_set_ranges::zlexcount),
        data("zrangestore", -5, WRITE, TWO_KEYS, sorted_set_ranges::zrangestore),
        data("zremrangebyrank", 4, WRITE, ONE_KEY, sorted_set_ranges::zremrangebyrank),
        data("zremrangebyscore", 4, WRITE, ONE_KEY, sorted_set_ranges::zremrangebyscore),
        data("zremrangebylex", 4, WRITE, ONE_KEY, sorted_set_ranges::zremrangebylex),
        data("zpopmin", -2, WRITE, ONE_KEY, sorted_set_pops::zpopmin),
        data("zpopmax", -2, WRITE, ONE_KEY, sorted_set_pops::zpopmax),
        data("zmpop", -4, WRITE, Keys::Movable, sorted_set_pops::zmpop),
        data("bzpopmin", -3, BLOCKING_WRITE, KEYS_BEFORE_TIMEOUT, sorted_set_pops::bzpopmin),
        data("bzpopmax", -3, BLOCKING_WRITE, KEYS_BEFORE_TIMEOUT, sorted_set_pops::bzpopmax),
        data("bzmpop", -5, BLOCKING_WRITE, Keys::Movable, sorted_set_pops::bzmpop),
        data("zunion", -3, READ, Keys::Movable, sorted_set_algebra::zunion),
        data("zinter", -3, READ, Keys::Movable, sorted_set_algebra::zinter),
        data("zdiff", -3, READ, Keys::Movable, sorted_set_algebra::zdiff),
        data("zintercard", -3, READ, Keys::Movable, sorted_set_algebra::zintercard),
        data("zunionstore", -4, WRITE, Keys::Movable, sorted_set_algebra::zunionstore),
        data("zinterstore", -4, WRITE, Keys::Movable, sorted_set_algebra::zinterstore),
        data("zdiffstore", -4, WRITE, Keys::Movable, sorted_set_algebra::zdiffstore),
    ] },
    Family { name: "stream", commands: &[
        data("xlen", 2, READ, ONE_KEY, streams::xlen),
        data("xrange", -4, READ, ONE_KEY, streams::xrange),
        data("xrevrange", -4, READ, ONE_KEY, streams::xrevrange),
        data("xadd", -5, WRITE, ONE_KEY, streams::xadd),
        data("xdel", -3, WRITE, ONE_KEY, streams::xdel),
        data("xtrim", -4, WRITE, ONE_KEY, streams::xtrim),
        data("xsetid", -3, WRITE, ONE_KEY, streams::xsetid),
        data("xread", -4, BLOCKING_READ, Keys::Movable, stream_reads::xread),
        data("xreadgroup", -7, BLOCKING_WRITE, Keys::Movable, stream_reads::xreadgroup),
        data("xgroup|create", -5, WRITE, KEY_AFTER_WORD, stream_groups::create),
        data("xgroup|setid", -5, WRITE, KEY_AFTER_WORD, stream_groups::setid),
        data("xgroup|destroy", 4, WRITE, KEY_AFTER_WORD, stream_groups::destroy),
        data("xgroup|createconsumer", 5, WRITE, KEY_AFTER_WORD, stream_groups::createconsumer),
        data("xgroup|delconsumer", 5, WRITE, KEY_AFTER_WORD, stream_groups::delconsumer),
        help!("xgroup"),
        data("xack", -4, WRITE, ONE_KEY, stream_groups::xack),
        data("xpending", -3, READ, ONE_KEY, stream_groups::xpending),
        data("xclaim", -6, WRITE, ONE_KEY, stream_claims::xclaim),
        data("xautoclaim", -6, WRITE, ONE_KEY, stream_claims::xautoclaim),
        data("xinfo|stream", -3, READ, KEY_AFTER_WORD, stream_info::stream),
        data("xinfo|groups", 3, READ, KEY_AFTER_WORD, stream_info::groups),
        data("xinfo|consumers", 4, READ, KEY_AFTER_WORD, stream_info::consumers),
        help!("xinfo"),
    ] },
    Family { name: "pubsub", commands: &[
        control("subscribe", -2, SUBSCRIBING, pubsub::subscribe),
        control("psubscribe", -2, SUBSCRIBING, pubsub::psubscribe),
        control("unsubscribe", -1, SUBSCRIBING, pubsub::unsubscribe),
        control("punsubscribe", -1, SUBSCRIBING, pubsub::punsubscribe),
        control("publish", 3, Flags::WRITER_ONLY, pubsub::publish),
        control("pubsub|channels", -2, PLAIN, pubsub::channels),
        control("pubsub|numsub", -2, PLAIN, pubsub::numsub),
        control("pubsub|numpat", 2, PLAIN, pubsub::numpat),
        help!("pubsub"),
    ] },
    Family { name: "transactions", commands: &[
        control("multi", 1, IMMEDIATE, transactions::multi),
        control("exec", 1, IMMEDIATE, transactions::exec),
        control("discard", 1, IMMEDIATE, transactions::discard),
        Command { keys: ALL_KEYS, ..control("watch", -2, IMMEDIATE, transactions::watch) },
        control("unwatch", 1, NO_SCRIPT, transactions::unwatch),
    ] },
    Family { name: "scripting", commands: &[
        script("eval", scripts::eval),
        script("eval_ro", scripts::eval_ro),
        script("evalsha", scripts::evalsha),
        script("evalsha_ro", scripts::evalsha_ro),
        control("script|load", 3, NO_SCRIPT, scripts::load),
        control("script|exists", -3, NO_SCRIPT, scripts::exists),
        control("script|flush", -2, GLOBAL, scripts::flush),
        control("script|kill", 2, NO_SCRIPT, scripts::kill),
        help!("script"),
    ] },
    Family { name: "connection", commands: &[
        control("hello", -1, LOGIN, connection::hello),
        control("auth", -2, LOGIN, connection::auth),
        control("ping", -1, Flags::WHILE_SUBSCRIBED, connection::ping),
        control("echo", 2, PLAIN, connection::echo),
        control("quit", -1, ENDING, connection::quit),
        control("reset", 1, ENDING, connection::reset),
        data("select", 2, PLAIN, Keys::None, keys::select),
        control("client|id", 2, NO_SCRIPT, client::id),
        control("client|getname", 2, NO_SCRIPT, client::getname),
        control("client|setname", 3, NO_SCRIPT, client::setname),
        control("client|setinfo", 4, NO_SCRIPT, client::setinfo),
        control("client|reply", 3, ALONE, client::reply),
        control("client|info", 2, NO_SCRIPT, client::info),
        control("client|list", -2, NO_SCRIPT, client::list),
        control("client|kill", -3, NO_SCRIPT, client::kill),
        control("client|unblock", -3, NO_SCRIPT, client::unblock),
        help!("client"),
    ] },
    Family { name: "server", commands: &[
        data("dbsize", 1, READ, Keys::None, keys::dbsize),
        data("memory|usage", -3, READ, KEY_AFTER_WORD, keys::memory_usage),
        help!("memory"),
        data("flushdb", -1, WRITE, Keys::None, keys::flushdb),
        data("flushall", -1, WRITE.union(Flags::ALL_DATABASES), Keys::None, keys::flushall),
        control("info", -1, PLAIN, info::info),
        control("role", 1, NO_SCRIPT, info::role),
        control("time", 1, PLAIN, info::time),
        control("save", 1, ALONE.union(Flags::WRITER_ONLY), store::save),
        control("acl|whoami", 2, NO_SCRIPT, connection::whoami),
        help!("acl"),
        control("config|get", -3, NO_SCRIPT, config::get),
        control("config|set", -4, GLOBAL, config::set),
        help!("config"),
        control("command", -1, PLAIN, introspection::info),
        control("command|info", -2, PLAIN, introspection::info),
        control("command|count", 2, PLAIN, introspection::count),
        control("command|list", 2, PLAIN, introspection::list),
        control("command|docs", -2, PLAIN, introspection::docs),
        help!("command"),
    ] },
    Family { name: "sealstone", commands: &[
        data("sealstone.range", -3, READ, Keys::None, ranges::range),
        data("sealstone.delrange", 3, WRITE, Keys::None, ranges::delrange),
        control("sealstone.heartbeat", 1, ALONE, store::heartbeat),
        control("sealstone.sequence", 1, ALONE, store::sequence),
        control("sealstone.fresh", 1, ALONE, store::fresh),
        control("sealstone.admin", 2, ALONE.union(Flags::ADMIN_ONLY), store::admin),
        control("sealstone.proofkey", 1, ALONE, proofs::proofkey),
        control("sealstone.prove", -2, ALONE, proofs::prove),
        control("sealstone.proverange", -3, ALONE, proofs::proverange),
        control("sealstone.provenext", 1, ALONE, proofs::provenext),
        control("sealstone.evidence", 2, ALONE.union(Flags::PUBLIC), attestation::evidence),
        control("sealstone.provision", 2, ALONE, attestation::provision),
    ] },
];
