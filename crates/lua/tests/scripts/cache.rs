//! Loading, finding and dropping scripts.

use sealstone_lua::{Failure, Origin, Scripts};

use crate::support::Rig;

fn load(scripts: &mut Scripts, number: usize, origin: Origin) -> String {
    scripts.load(format!("return {number}").as_bytes(), origin).unwrap().sha
}

#[test]
fn a_script_is_found_by_its_digest_until_a_flush() {
    let mut rig = Rig::new();
    let sha = load(&mut rig.scripts, 1, Origin::Load);
    assert_eq!(sha, "e0e1f9fabfc9d4800c877a703b823ac0578ff8db");
    assert_eq!(rig.scripts.find(sha.to_uppercase().as_bytes()).unwrap().sha, sha);
    assert_eq!(rig.run(&sha.to_uppercase()).unwrap(), ":1");
    assert_eq!(rig.run("e0"), Err(Failure::NoScript));
    load(&mut rig.scripts, 1, Origin::Eval);
    assert_eq!(rig.scripts.count(), 1);
    rig.scripts.flush();
    assert_eq!(rig.scripts.count(), 0);
    assert_eq!(rig.run(&sha), Err(Failure::NoScript));
}

#[test]
fn the_least_recently_used_scripts_are_dropped_and_loaded_ones_last() {
    let mut rig = Rig::new();
    rig.scripts = Scripts::new(20_000);
    let loaded = load(&mut rig.scripts, 0, Origin::Load);
    let unused = load(&mut rig.scripts, 1, Origin::Eval);
    let used = load(&mut rig.scripts, 2, Origin::Eval);
    for number in 3..500 {
        load(&mut rig.scripts, number, Origin::Eval);
        assert_eq!(rig.run(&used).unwrap(), ":2");
    }
    assert!(rig.scripts.count() < 100);
    assert_eq!(rig.run(&unused), Err(Failure::NoScript));
    assert_eq!(rig.run(&loaded).unwrap(), ":0");
    for number in 500..1000 {
        load(&mut rig.scripts, number, Origin::Load);
    }
    assert_eq!(rig.run(&loaded), Err(Failure::NoScript));
}

#[test]
fn a_script_that_is_larger_than_the_cache_can_be_run() {
    let mut rig = Rig::new();
    rig.scripts = Scripts::new(0);
    assert_eq!(rig.eval("return 1").unwrap(), ":1");
    assert_eq!(rig.eval("return 2").unwrap(), ":2");
    assert_eq!(rig.scripts.count(), 1);
}

#[test]
fn a_shebang_gives_flags_and_keeps_line_numbers() {
    let mut rig = Rig::new();
    assert!(
        !rig.scripts.load(b"#!lua flags=allow-oom\r\nreturn 1", Origin::Eval).unwrap().is_read_only
    );
    let script =
        rig.scripts.load(b"#!lua flags=allow-stale,no-writes\nerror('x')", Origin::Eval).unwrap();
    assert!(script.is_read_only);
    assert_eq!(
        rig.run(&script.sha).unwrap(),
        "-ERR user_script:2: x script: SHA, on @user_script:2."
    );
}

#[test]
fn a_bad_script_is_refused_in_one_line() {
    let mut scripts = Scripts::new(1 << 20);
    for (source, expected) in [
        ("return 1+", "(new function): user_script:1: unexpected symbol near '<eof>'"),
        ("return 1 [[a\r\nb]]", "near '[[a b]]'"),
        ("\x1bLuaQ", "bytecode is not accepted"),
        (&format!("return {}", "(".repeat(100_000)), "chunk has too many syntax levels"),
        ("#!lua", "ERR Invalid script shebang"),
        ("#!js\n", "ERR Unexpected engine in script shebang: #!js"),
        ("#!lua a=b\n", "ERR Unknown lua shebang option: a=b"),
        ("#!lua flags=x\n", "ERR Unexpected flag in script shebang: x"),
    ] {
        let error = scripts.load(source.as_bytes(), Origin::Load).unwrap_err();
        assert!(error.starts_with("ERR ") && error.ends_with(expected), "{error}");
    }
    assert_eq!(scripts.count(), 0);
}
