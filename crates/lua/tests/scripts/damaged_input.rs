//! Damaged data and odd arguments give a result or an error, and never a panic.

use std::time::Duration;

use bytes::Bytes;

use crate::support::Rig;

const SEED: u64 = 0x5eed;

fn damage(original: &[u8], rng: &mut fastrand::Rng) -> Bytes {
    let mut bytes = original.to_vec();
    for _ in 0..rng.usize(0..4) {
        let index = rng.usize(..bytes.len());
        match rng.u8(..4) {
            0 => bytes[index] = rng.u8(..),
            1 => bytes.insert(index, original[rng.usize(..original.len())]),
            2 => bytes.truncate(index + 1),
            _ => bytes.swap(index, 0),
        }
    }
    bytes.into()
}

#[test]
fn damaged_data_is_decoded_or_refused() {
    let cases: [(&str, &[&[u8]]); 5] = [
        ("cjson.decode", &[br#"{"a":[1.5e-3,-0x1f,null,true,"\u00e9\ud83d\ude00\n"],"b":{"c":inf}}"#]),
        ("cmsgpack.unpack", &[b"\x82\xa1a\xdc\0\x03\xcb\x3f\xf8\0\0\0\0\0\0\xd1\xff\0\xc0\xd9\x01b\xdf\0\0\0\x01\x01\xc3"]),
        ("struct.unpack", &[b">!4bi3<Bc0sxdI16c2", b"\x01...abc\x02dez\0xxxx12345678abcdefghijklmnopqrstuvwxyz", b"1"]),
        ("struct.pack", &[b">!4bi3<c0sxdI16", b"-1", b"1e30", b"ab", b"cd", b"0.5", b"77"]),
        ("string.gsub", &[b"f(a(b)) = aa]", b"^%f[%w](.-)%b()()[^%]a-c]*(a)%3?", b"%0%1%2%%"]),
    ];
    let mut rng = fastrand::Rng::with_seed(SEED);
    let mut rig = Rig::new();
    for (function, originals) in cases {
        let source = format!("return (pcall({function}, unpack(ARGV)))");
        let mut accepted = 0;
        for _ in 0..5000 {
            rig.arguments = originals.iter().map(|original| damage(original, &mut rng)).collect();
            accepted += usize::from(rig.eval(&source).unwrap() == ":1");
        }
        assert!((1..5000).contains(&accepted), "{function} accepted {accepted}");
    }
}

#[test]
fn every_function_survives_odd_arguments() {
    let source = "
        local odd = {false, 0, -1, 2, 2^31, -2^31, 2^63, -2^63, 0/0, 1/0, '', '%', 'c0', {}, {3, 2, 1}, cjson.null,
                     type, coroutine.create(function() end), n = 19}
        local functions = {}
        math.randomseed(ARGV[2])
        for _, value in pairs(_G[ARGV[1]]) do
          if type(value) == 'function' and value ~= redis.call and value ~= redis.pcall then functions[#functions + 1] = value end
        end
        local arguments = {}
        for i = 1, 4 do arguments[i] = odd[math.random(odd.n)] end
        return (pcall(functions[math.random(#functions)], unpack(arguments, 1, math.random(0, 4))))";
    let mut rig = Rig::new();
    rig.limits.time = Duration::from_millis(20);
    for library in [
        "_G",
        "bit",
        "cjson",
        "cmsgpack",
        "coroutine",
        "math",
        "redis",
        "string",
        "struct",
        "table",
    ] {
        let mut accepted = 0;
        for seed in 0..3000 {
            rig.arguments = vec![library.into(), (seed * 7919).to_string().into()];
            accepted += usize::from(rig.eval(source).is_ok_and(|reply| reply == ":1"));
        }
        assert!((1..3000).contains(&accepted), "{library} accepted {accepted}");
    }
}
