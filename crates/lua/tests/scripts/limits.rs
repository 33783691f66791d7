//! No script outlasts its limits or a stopped host.

use std::time::Duration;
use std::{mem, thread};

use sealstone_lua::Failure;

use crate::support::{GENEROUS_LIMITS, Rig};

/// Ways to catch an error of `body` and go on.
const CATCHERS: [&str; 7] = [
    "body()",
    "pcall(body) redis.call('after')",
    "local function again() while true do pcall(body) pcall(again) end end again()",
    "xpcall(body, function() while true do end end)",
    "xpcall(error, body) return 1",
    "while true do coroutine.resume(coroutine.create(body)) end",
    "pcall(string.gsub, 'a', 'a', function() pcall(coroutine.wrap(body)) end) while true do end",
];

/// Makes `shared`, which has 100^15 paths.
const SHARED: &str = "local shared = {} for _ = 1, 15 do local t = {} for i = 1, 100 do t[i] = shared end shared = t end";

#[track_caller]
fn assert_fails(rig: &mut Rig, source: &str, failure: Failure) {
    assert_eq!(rig.eval(source), Err(failure), "{source}");
    let limits = mem::replace(&mut rig.limits, GENEROUS_LIMITS);
    assert_eq!(rig.eval("return ('a'):rep(2)").unwrap(), "$2 aa");
    rig.limits = limits;
}

fn assert_cannot_be_caught(rig: &mut Rig, body: &str, failure: Failure) {
    for catcher in CATCHERS {
        assert_fails(rig, &format!("local function body() {body} end {catcher}"), failure);
    }
    assert!(rig.host.requests.iter().all(|request| request[0] != "after"));
}

fn hurried_rig() -> Rig {
    let mut rig = Rig::new();
    rig.limits.time = Duration::from_millis(50);
    rig.limits.memory_bytes = 1 << 30;
    rig
}

#[test]
fn a_stopped_host_cannot_be_caught() {
    let mut rig = Rig::new();
    assert_cannot_be_caught(&mut rig, "redis.pcall('x')", Failure::Stopped);
    assert_eq!(rig.host.requests.len(), CATCHERS.len());
}

#[test]
fn the_time_limit_cannot_be_caught() {
    assert_cannot_be_caught(&mut hurried_rig(), "while true do end", Failure::OutOfTime);
}

#[test]
fn the_memory_limit_cannot_be_caught() {
    assert_cannot_be_caught(
        &mut Rig::new(),
        "local s = 'x' while true do s = s .. s .. s .. s .. s end",
        Failure::OutOfMemory,
    );
}

#[test]
fn the_time_limit_holds_inside_library_functions() {
    let mut rig = hurried_rig();
    // A table constructor puts these keys in the hash part, where they make `#` 2^29.
    let keys: String = (0..=29).map(|power| format!("[{}] = 1,", 1 << power)).collect();
    for source in [
        "('a'):rep(100):find(('a*'):rep(50) .. 'b')",
        "('a'):rep(100):match(('a-'):rep(50) .. 'b')",
        "('a'):rep(100):gmatch(('a?'):rep(100) .. 'b')()",
        "('('):rep(1e6):gsub('%b()', '')",
        "('a'):rep(1e6):find('[' .. ('b'):rep(1e6) .. ']')",
        "('a'):rep(1e6):gsub('()', ('%0'):rep(1e6))",
        "table.insert({}, -2^52, 1)",
        &format!("table.remove({{{keys}}}, 1)"),
        &format!("table.sort({{{keys}}}, rawequal)"),
        &format!("table.foreachi({{{keys}}}, math.randomseed)"),
        "local s, t = ('\\0'):rep(1e5), {} for i = 1, 1e4 do t[i] = s end table.sort(t)",
        "loadstring('local a return ' .. ('a or '):rep(1e6) .. 'a')",
        "load(math.random)",
        "local function fork(n) if n > 0 then coroutine.wrap(fork)(n - 1) coroutine.wrap(fork)(n - 1) end end fork(60)",
        &format!("{SHARED} cjson.encode(shared)"),
        &format!("{SHARED} cmsgpack.pack(shared)"),
    ] {
        assert_fails(&mut rig, source, Failure::OutOfTime);
    }
}

#[test]
fn the_memory_limit_holds_in_lua_and_in_rust() {
    let mut rig = Rig::new();
    rig.limits.memory_bytes = 1 << 20;
    let copies = "local s, t = ('x'):rep(2e5), {} for i = 1, 7000 do t[i] = s end";
    for source in [
        "local t = {} while true do t = {t} end",
        "local t = {} for i = 1, 1e9 do t[-i] = i end",
        "local function grow(...) return grow(1, 2, 3, ...) end grow(unpack({}, 1, 7000))",
        "return ('x'):rep(2^40)",
        "return cjson.decode('[' .. ('{},'):rep(1e5) .. '1]')",
        r"return cmsgpack.unpack('\221\0\3\0\0' .. ('\144'):rep(3e5))",
        "local s = ('x'):rep(2e5) local function nest() s:gsub('$', nest) end nest()",
        "cjson.encode_sparse_array(false, 0) cjson.encode({[2^40] = 1})",
        &format!("{copies} table.concat(t)"),
        &format!("{copies} redis.call(unpack(t))"),
        &format!("{copies} string.format(('%s'):rep(7000), unpack(t))"),
        &format!("{copies} struct.pack(('s'):rep(7000), unpack(t))"),
        &format!("{SHARED} cjson.encode(shared)"),
        &format!("{SHARED} cmsgpack.pack(shared)"),
        // This grows the stack of a coroutine that is not running.
        "local t = {} while true do local c = coroutine.wrap(function() coroutine.yield() end) t[c] = c(unpack({}, 1, 7000)) or 1 end",
    ] {
        assert_fails(&mut rig, source, Failure::OutOfMemory);
    }
    assert!(rig.host.requests.is_empty());

    rig.host.replies.push_back(format!("*100000\r\n{}", "*0\r\n".repeat(100_000)).into());
    assert_fails(&mut rig, "redis.pcall('x')", Failure::OutOfMemory);
    rig.arguments = vec![vec![0; 2 << 20].into()];
    assert_eq!(rig.eval("return 1"), Err(Failure::OutOfMemory));
}

#[test]
fn garbage_neither_lowers_nor_raises_the_memory_limit() {
    let mut rig = Rig::new();
    let keep = "local kept = {} for i = 1, ARGV[1] do kept[i] = ('x'):rep(2^20 + i) end
                for i = 1, 30 do local garbage = kept[1] .. i end return #kept";
    rig.arguments = vec!["12".into()];
    for _ in 0..5 {
        assert_eq!(rig.eval(keep).unwrap(), ":12");
    }
    rig.arguments = vec!["21".into()];
    for _ in 0..5 {
        assert_eq!(rig.eval(keep), Err(Failure::OutOfMemory));
    }
}

#[test]
fn a_reply_is_bounded() {
    let mut rig = Rig::new();
    assert_fails(&mut rig, &format!("{SHARED} return shared"), Failure::ReplyTooLarge);
    assert_fails(&mut rig, "local t = {} t.map = {[t] = t} return t", Failure::ReplyTooLarge);
    rig.limits.reply_bytes = "$1\r\na\r\n".len();
    assert_eq!(rig.eval("return 'a'").unwrap(), "$1 a");
    assert_fails(&mut rig, "return 'ab'", Failure::ReplyTooLarge);
}

#[test]
fn the_deepest_recursion_fits_in_the_documented_stack() {
    let run = || {
        let mut rig = Rig::new();
        for (deepest, expected) in [
            ("cjson.encode_max_depth(1e6) cjson.encode(cycle)", "excessive nesting (1001)"),
            (
                "cjson.decode_max_depth(1e6) cjson.decode(('{\"a\":'):rep(1e5))",
                "too many nested data structures (1001)",
            ),
            (r"cmsgpack.unpack(('\129\1'):rep(1e5))", "Too many nested data structures"),
            ("string.find(('a'):rep(1e5), ('a?'):rep(1e5))", "pattern too complex"),
            ("local function f() return 1 + f() end f()", "stack overflow"),
            ("nest(1000)", "C stack overflow"),
        ] {
            let source = format!(
                "local cycle = {{}} cycle.a = cycle
                 local function nest(n) if n == 0 then {deepest} end string.gsub('a', 'a', function() nest(n - 1) end) end
                 nest(190)"
            );
            let reply = rig.eval(&source).unwrap();
            assert!(reply.contains(expected), "{reply}");
        }
        for cycle in ["t[1] = t", "t.map = {t}", "t.set = {[t] = 1}"] {
            assert!(
                rig.eval(&format!("local t = {{}} {cycle} return t"))
                    .unwrap()
                    .ends_with("-ERR reached lua stack limit")
            );
        }
    };
    thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
}
