//! A script can neither leave the sandbox nor affect another.

use crate::support::{Rig, assert_shows};

/// Collects in `tables` all tables that a script can reach from the globals and from a string.
const WALK: &str = "
    local tables, seen = {}, {}
    local function walk(value)
      if type(value) ~= 'table' or seen[value] or value == KEYS or value == ARGV then return end
      seen[value] = true
      tables[#tables + 1] = value
      walk(getmetatable(value))
      for _, field in pairs(value) do walk(field) end
    end
    walk(_G)
    walk(getmetatable(''))";

#[test]
fn only_the_listed_globals_exist() {
    let names = |table| {
        format!(
            "(function(t) for k in pairs({table}) do t[#t + 1] = k end table.sort(t) return unpack(t) end)({{}})"
        )
    };
    let globals = "ARGV,KEYS,_G,_VERSION,assert,bit,cjson,cmsgpack,collectgarbage,coroutine,error,gcinfo,getmetatable,\
                   ipairs,load,loadstring,math,next,os,pairs,pcall,rawequal,rawget,rawset,redis,select,server,\
                   setmetatable,string,struct,table,tonumber,tostring,type,unpack,xpcall";
    assert_shows(&[
        (&names("_G"), globals),
        (&names("os"), "clock"),
        (
            "string.dump, ('').dump, rawget(_G, 'io'), rawget(_G, 'type') == type",
            "nil,nil,nil,true",
        ),
        ("setfenv", "Script attempted to access nonexistent global variable 'setfenv'"),
        ("(function() x = 1 end)()", "Attempt to modify a readonly table"),
        ("loadstring('x = 1', '=chunk')()", "chunk:1: Attempt to modify a readonly table"),
        (r"loadstring('\27LuaQ')", "nil,bytecode is not accepted"),
        (r"load(('\27LuaQ'):gmatch('.'))", "nil,bytecode is not accepted"),
    ]);
}

#[test]
fn no_shared_table_can_be_changed() {
    let source = format!(
        "{WALK}
         local changes = 0
         for _, shared in ipairs(tables) do
           local key = pairs(shared)(select(2, pairs(shared)))
           for _, change in ipairs {{
             function() shared.new = 1 end,
             function() shared[key] = nil end,
             function() rawset(shared, key, 1) end,
             function() table.insert(shared, 1) end,
             function() setmetatable(shared, nil) end,
           }} do
             if pcall(change) then changes = changes + 1 end
           end
           select(2, pairs(shared))[key] = nil
           assert(shared[key] ~= nil and next(shared) == nil)
         end
         return {{#tables, changes}}"
    );
    assert_eq!(Rig::new().eval(&source).unwrap(), "*2 :12 :0");
}

#[test]
fn settings_and_arguments_end_with_their_run() {
    let mut rig = Rig::new();
    let seeded = "math.randomseed(1) or math.random(), math.random()";
    let sequence = rig.show(seeded);
    rig.eval(
        "cjson.encode_number_precision(1) KEYS.x = 1 collectgarbage('stop') math.randomseed(1)",
    )
    .unwrap();
    assert_ne!(rig.show("math.random(), math.random()"), sequence);
    assert_eq!(
        rig.show("cjson.encode(125), KEYS.x, collectgarbage('count') < 100"),
        "125,nil,true"
    );
}
