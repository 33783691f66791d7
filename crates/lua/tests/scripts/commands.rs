//! Commands, replies and errors.

use std::panic::{self, AssertUnwindSafe};

use sealstone_lua::Protocol;

use crate::support::{Rig, assert_shows};

#[test]
fn results_become_replies_in_the_protocol_of_the_client() {
    let mut rig = Rig::new();
    rig.arguments = vec!["a".into(), "".into()];
    for (source, resp2, resp3) in [
        ("return {KEYS, ARGV}", "*2 *1 $3 key *2 $1 a $0", "*2 *1 $3 key *2 $1 a $0"),
        ("", "$-1", "_"),
        (
            "return {-2.9, 1e30, nil, 4}",
            "*2 :-2 :-9223372036854775808",
            "*2 :-2 :-9223372036854775808",
        ),
        ("return {true, false, cjson.null, type}", "*4 :1 $-1 $-1 $-1", "*4 :1 _ _ _"),
        ("redis.setresp(3) return {true, false}", "*2 :1 :0", "*2 #t #f"),
        ("return {{ok = 'a\\r\\nb'}, {err = 'E\\nx\\n'}}", "*2 +a  b -E x", "*2 +a  b -E x"),
        ("return {{double = 1.5}, {double = 0/0}}", "*2 $3 1.5 $3 nan", "*2 ,1.5 ,nan"),
        ("return {big_number = '1\\n2'}", "$3 1 2", "(1 2"),
        ("return {verbatim_string = {format = 'markdown', string = 'x'}}", "$1 x", "=5 mar:x"),
        ("return {map = {a = 1}}", "*2 $1 a :1", "%1 $1 a :1"),
        ("return {set = {a = 1}}", "*1 $1 a", "~1 $1 a"),
        ("return setmetatable({}, {__index = error})", "*0", "*0"),
    ] {
        rig.protocol = Protocol::Resp2;
        assert_eq!(rig.eval(source).unwrap(), resp2, "{source}");
        rig.protocol = Protocol::Resp3;
        assert_eq!(rig.eval(source).unwrap(), resp3, "{source}");
    }
}

#[test]
fn a_weak_table_that_shrinks_gives_as_many_elements_as_its_header_says() {
    // Converting `deep` grows the stack, which starts a collection.
    let source = "local deep = {} deep[1] = deep
                  local padding = ('x'):rep(ARGV[1])
                  return {map = setmetatable({deep, {}, {}, {}}, {__mode = 'v'})}";
    let mut rig = Rig::new();
    let mut shrunk = 0;
    for padding in (0..200_000).step_by(2000) {
        rig.arguments = vec![padding.to_string().into()];
        let reply =
            rig.eval(source).unwrap().replace("*1 ", "").replace("ERR reached lua stack limit", "");
        let (header, elements) = reply.split_once(' ').unwrap_or((&reply, ""));
        assert_eq!(header, format!("*{}", elements.split_whitespace().count()));
        shrunk += usize::from(elements.contains("$-1"));
    }
    assert!(shrunk > 0);
}

#[test]
fn replies_of_commands_become_values() {
    let mut rig = Rig::new();
    for (reply, expected) in [
        ("*5\r\n:-1\r\n$2\r\n\r\n\r\n$-1\r\n*-1\r\n*0\r\n", r#"[-1,"\r\n",false,false,{}]"#),
        ("*3\r\n#t\r\n_\r\n,1.5\r\n", r#"[true,null,{"double":1.5}]"#),
        ("+OK\r\n", r#"{"ok":"OK"}"#),
        ("(12\r\n", r#"{"big_number":"12"}"#),
        ("%1\r\n$1\r\na\r\n~1\r\n$1\r\nb\r\n", r#"{"map":{"a":{"set":{"b":true}}}}"#),
        ("=5\r\ntxt:a\r\n", r#"{"verbatim_string":{"format":"txt","string":"a"}}"#),
        ("-WRONGTYPE no\r\n", "WRONGTYPE no"),
        ("$5\r\na\r\n", "the command's reply is malformed"),
    ] {
        rig.host.replies.push_back(reply.into());
        assert_eq!(rig.show("cjson.encode(redis.call('x'))"), expected);
    }
}

#[test]
fn numbers_are_passed_as_redis_writes_them() {
    let mut rig = Rig::new();
    rig.host.replies.push_back(":1\r\n".into());
    rig.eval("server.call(1700000000000 * 4096, 1e17, 1e19, 2^63, 0.1, 1e-5, 1.5e-7, 1234567.1234567, -1/0)").unwrap();
    let expected = "6963200000000000 100000000000000000 1e+19 9223372036854776000 0.1 0.00001 1.5e-7 1.2345671234567e+6 -inf";
    assert_eq!(rig.host.requests, [expected.split(' ').collect::<Vec<_>>()]);
}

#[test]
fn thousands_of_arguments_and_results_pass_through_pcall() {
    let mut rig = Rig::new();
    rig.arguments = (0..7990).map(|number| number.to_string().into()).collect();
    rig.host.replies.push_back(":1\r\n".into());
    assert_eq!(
        rig.eval("return {pcall(redis.call, select(2, pcall(unpack, ARGV)))}").unwrap(),
        "*2 :1 :1"
    );
    assert_eq!(rig.host.requests, [rig.arguments]);
}

#[test]
fn setresp_holds_for_one_run() {
    let mut rig = Rig::new();
    rig.host.replies.extend([":1\r\n".into(), ":1\r\n".into()]);
    rig.eval("redis.setresp(3) redis.call('x')").unwrap();
    rig.eval("redis.call('x')").unwrap();
    assert_eq!(rig.host.protocols, [Protocol::Resp3, Protocol::Resp2]);
}

#[test]
fn errors_have_the_texts_of_redis() {
    let mut rig = Rig::new();
    for (source, expected) in [
        ("\nreturn redis.call('x')", "-OOPS no script: SHA, on @user_script:2."),
        ("return redis.pcall('x')", "-OOPS no"),
        ("return {pcall(redis.call, 'x')}", "*2 $-1 $7 OOPS no"),
        (
            "return {xpcall(function() redis.call('x') end, function(e) return e.err end)}",
            "*2 $-1 $7 OOPS no",
        ),
        ("error('a\\r\\nb')", "-ERR user_script:1: a  b script: SHA, on @user_script:1."),
        ("error()", "-ERR nil script: SHA, on @user_script:1."),
        ("error({})", "-ERR unknown error script: SHA, on @user_script:1."),
        ("error(redis.error_reply('MY own'))", "-MY own script: SHA, on @user_script:1."),
        (
            "return {redis.error_reply('x'), redis.error_reply('-A b'), redis.status_reply('c')}",
            "*3 -ERR x -A b +c",
        ),
    ] {
        rig.host.replies = ["-OOPS no\r\n".into()].into();
        assert_eq!(rig.eval(source).unwrap(), expected);
    }
}

#[test]
fn the_other_functions_of_redis_check_their_arguments() {
    assert_shows(&[
        ("redis.call()", "ERR Please specify at least one argument for this redis lib call"),
        (
            "redis.pcall('x', {}).err",
            "ERR Lua redis lib command arguments must be strings or integers",
        ),
        ("redis.status_reply(1).err", "ERR wrong number or type of arguments"),
        ("redis.sha1hex('')", "da39a3ee5e6b4b0d3255bfef95601890afd80709"),
        ("redis.setresp(4)", "ERR RESP version must be 2 or 3."),
        (
            "redis.log(redis.LOG_WARNING, 'x'), redis.set_repl(redis.REPL_ALL), redis.replicate_commands()",
            "nil,nil,true",
        ),
        ("redis.log(9, 'x')", "ERR Invalid log level."),
        ("redis.REDIS_VERSION, redis.REDIS_VERSION_NUM", "7.2.0,459264"),
    ]);
}

#[test]
fn a_panic_of_the_host_reaches_the_caller() {
    let mut rig = Rig::new();
    let payload = panic::catch_unwind(AssertUnwindSafe(|| rig.eval("pcall(redis.call, 'panic')")))
        .unwrap_err();
    assert!(payload.downcast_ref::<String>().unwrap().contains("the host was asked to panic"));
    assert_eq!(rig.eval("return 1").unwrap(), ":1");
}
