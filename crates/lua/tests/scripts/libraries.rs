//! The libraries that are written in Rust.

use crate::support::{Rig, assert_shows};

#[test]
fn json_is_encoded() {
    assert_shows(&[
        (
            "cjson.encode({}), cjson.encode({1, nil, cjson.null}), cjson.encode({[1.5] = true})",
            r#"{},[1,null,null],{"1.5":true}"#,
        ),
        (
            "cjson.encode({1700000000000, 1700000000000123, 1/3, 1e-5})",
            "[1700000000000,1.7000000000001e+15,0.33333333333333,1e-05]",
        ),
        (r#"cjson.encode('\0\b\n"/\\\127é')"#, r#""\u0000\b\n\"\/\\\u007fé""#),
        ("cjson.encode({[100] = 1})", "Cannot serialise table: excessively sparse array"),
        ("cjson.encode_sparse_array(true), cjson.encode({[100] = 1})", r#"true,{"100":1}"#),
        ("cjson.encode_number_precision(3), cjson.encode({999, 1234})", "3,[999,1.23e+03]"),
        ("cjson.encode(1/0)", "Cannot serialise number: must not be NaN or Inf"),
        ("cjson.encode_invalid_numbers('null'), cjson.encode(1/0)", "null,null"),
        (
            "cjson.encode({[true] = 1})",
            "Cannot serialise boolean: table key must be a number or string",
        ),
        (
            "cjson.encode_max_depth(1), cjson.encode({{}})",
            "Cannot serialise, excessive nesting (2)",
        ),
    ]);
}

#[test]
fn json_is_decoded() {
    assert_shows(&[
        (
            r#"cjson.encode(cjson.decode(' {"a": [1e3, -0.5, null, true, {}]} '))"#,
            r#"{"a":[1000,-0.5,null,true,{}]}"#,
        ),
        (r#"cjson.decode([["\u00e9\ud83d\ude00\/"]])"#, "é😀/"),
        (
            "cjson.decode('null') == cjson.null, cjson.decode('0x1f'), cjson.decode('-Infinity')",
            "true,31,-inf",
        ),
        (
            "cjson.decode_invalid_numbers(false), cjson.decode('01')",
            "Expected value but found invalid number at character 1",
        ),
        (
            r#"cjson.decode([["\ud83d"]])"#,
            "Expected value but found invalid unicode escape code at character 2",
        ),
        ("cjson.decode('[1,]')", "Expected value but found T_ARR_END at character 4"),
        ("cjson.decode('1 2')", "Expected the end but found T_NUMBER at character 3"),
    ]);
}

#[test]
fn message_pack_uses_the_shortest_forms() {
    let mut rig = Rig::new();
    for (values, expected) in [
        ("nil, true, 127, 128, -32, -33", "c0c37fcc80e0d0df"),
        ("1700000000000, 1.5, 0.1", "cf0000018bcfe56800ca3fc00000cb3fb999999999999a"),
        ("'a', {}, {1}, {[2] = 1}, type", "a161909101810201c0"),
    ] {
        let to_hex = "gsub('.', function(byte) return bit.tohex(byte:byte(), 2) end)";
        assert_eq!(rig.show(&format!("(cmsgpack.pack({values}):{to_hex})")), expected);
    }
}

#[test]
fn message_pack_is_unpacked() {
    assert_shows(&[
        // JavaScript's encoders write a map with a 16-bit length, and a time as a double.
        (r"cmsgpack.unpack('\222\0\1\161t\203\66\120\188\254\86\128\0\0').t", "1700000000000"),
        ("cmsgpack.unpack(cmsgpack.pack(1, nil, 'a', -2^40))", "1,nil,a,-1099511627776"),
        (r"cmsgpack.unpack_one('\1\2')", "1,1"),
        (r"cmsgpack.unpack_limit('\1\2\3', 2, 1)", "-1,2,3"),
        (r"cmsgpack.unpack('\221\255\255\255\255')", "Missing bytes in input."),
        (r"cmsgpack.unpack('\193')", "Bad data format in input."),
        (r"cmsgpack.unpack('\129\192\1')", "table index is nil"),
    ]);
}

#[test]
fn struct_packs_and_unpacks() {
    assert_shows(&[
        ("struct.pack('>H<i3x', 258, -2):byte(1, -1)", "1,2,254,255,255,0"),
        (
            "struct.unpack('>bLdsBc0', struct.pack('>bLdsBc0', -1, 2^40, 0.1, 'a', 2, 'bc'))",
            "-1,1099511627776,0.1,a,bc,23",
        ),
        ("struct.size('!4bd'), struct.size('bd')", "12,9"),
        ("struct.unpack('i', 'abc')", "bad argument #2 to 'unpack' (data string too short)"),
        ("struct.unpack('', 'a', 3)", "bad argument #2 to 'unpack' (data string too short)"),
        ("struct.size('i99999999999')", "integral size overflow"),
    ]);
}

#[test]
fn bit_works_on_32_bits() {
    assert_shows(&[
        (
            "bit.tobit(2^32 + 5), bit.bnot(0), bit.band(-1, 255, 15), bit.bor(1, 2), bit.bxor(5, 1)",
            "5,-1,15,3,4",
        ),
        (
            "bit.lshift(1, 33), bit.rshift(-1, 28), bit.arshift(-256, 4), bit.rol(1, 1), bit.ror(2, 1)",
            "2,15,-16,2,1",
        ),
        ("bit.bswap(1), bit.tohex(255, -4), bit.tohex(1, -2^31)", "16777216,00FF,00000001"),
    ]);
}

#[test]
fn patterns_match_as_in_lua() {
    assert_shows(&[
        ("('a:12:b'):find('(%d+)():')", "3,5,12,5"),
        ("('a.b'):find('.', 1, true), ('abc'):find('^b'), ('abc'):find('^b', -2)", "2,nil,2,2"),
        (
            "(' x y '):match('^%s*(.-)%s*$'), ('f(a(b))c'):match('%b()'), ('abab'):match('(a.)%1')",
            "x y,(a(b)),ab",
        ),
        ("('a]-z'):match('[]%-]+'), ('ab1'):match('[^a-b]'), ('ac'):match('ab?c')", "]-,1,ac"),
        ("('the cat'):gsub('%f[%w](%w)', '<%1%%>')", "<t%>he <c%>at,2"),
        ("('abc'):gsub('', '-', 3)", "-a-b-c,3"),
        ("('abc'):gsub('.', setmetatable({a = 1}, {__index = {b = 'B'}}))", "1Bc,3"),
        (
            "(function(next) return next(), next(), next() end)(('a=1,b=2'):gmatch('(%a)=%d'))",
            "a,b",
        ),
        ("('a'):find('[a')", "malformed pattern (missing ']')"),
        ("('a'):gsub('a', function() error({err = 'E x'}) end)", "E x"),
    ]);
}

#[test]
fn replaced_functions_work_as_in_lua() {
    assert_shows(&[
        (
            "(function(t) table.sort(t) table.insert(t, 1, 9) table.insert(t, 7) return table.remove(t, 2), unpack(t) end)({3, 1, 2})",
            "1,9,2,3,7",
        ),
        ("table.sort({1, 'a'})", "attempt to compare string with number"),
        ("unpack({1, 2, 3}, 3, 4)", "3,nil"),
        ("unpack({}, -2^31, 2^31 - 1)", "too many results to unpack"),
        ("('ab'):rep(2), (''):rep(2^53)", "abab,"),
        ("loadstring('return 1')(), load(('return 2'):gmatch('.'))()", "1,2"),
        ("math.randomseed(5), math.random(1000), math.random(1, 1000)", "nil,525,273"),
    ]);
}
