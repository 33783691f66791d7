-- The scripts of the differential test, one on each line.
return {KEYS, ARGV, #KEYS, #ARGV}
return {1, 2.9, -2.9, "three", true, false, {4, {5}}, nil, 6}
return {{ok = "fine"}, {err = "NOT fine"}, {double = 1.5}, {map = {a = 1}}, {set = {a = true}}}
redis.setresp(3) return {true, false, redis.call("GET", "absent") == nil}
return redis.status_reply(ARGV[2] or "none")
return redis.error_reply("MINE " .. #KEYS)
return tonumber(ARGV[2])
return {tostring(tonumber(ARGV[2])), string.format("%d %s %5.2f", 7, "x", 1 / 3), 1e15 .. "", 2 ^ 53 .. ""}
return redis.sha1hex(ARGV[1] or "")
return redis.call("TYPE", KEYS[1])
return redis.call("SET", KEYS[1], 1 / 3, "GET")
redis.call("SET", KEYS[1], ARGV[1]) return redis.call("INCRBY", KEYS[1], ARGV[2])
redis.call("DEL", KEYS[1]) redis.call("RPUSH", KEYS[1], 1, 2.5, 1e20) error("after the writes")
local reply = redis.pcall("LPUSH", KEYS[1], ARGV[1]) return {type(reply), reply}
local ok, fault = pcall(redis.call, "HGET", KEYS[1], "a") return {ok, type(fault), fault}
redis.call("SELECT", 1) return redis.call("APPEND", KEYS[1], "x")
return redis.call("GET", {})
return redis.call("MULTI")
return redis.call("NOSUCH")
return redis.call()
return undefined_name
defined_name = 1
return 1 +
return cjson.encode({ARGV[1], tonumber(ARGV[2]), {a = cjson.null}, {}, 0.1})
return cjson.decode('[1, "two", [3.5, null], {"a": 1}, "\\u00e9"]')
return cmsgpack.pack({ARGV[1], tonumber(ARGV[2]), {a = true}, -1.5})
return {cmsgpack.unpack(cmsgpack.pack(ARGV, 7))}
return {bit.band(255, 15), bit.tohex(-1), bit.lshift(1, 31), struct.pack(">I2s", 258, "x")}
