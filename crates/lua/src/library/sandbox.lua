-- Finishes the libraries, and puts them and the globals behind read-only views.
-- A view is an empty table whose hidden metatable reads from the real one.

local globals, views, refuse_write, refuse_unknown_global, null = ...
local _G, pairs, setmetatable, type = _G, pairs, setmetatable, type
local plain_pcall, rawget, collectgarbage, floor = pcall, rawget, collectgarbage, math.floor

redis.LOG_DEBUG = 0
redis.LOG_VERBOSE = 1
redis.LOG_NOTICE = 2
redis.LOG_WARNING = 3
redis.REPL_NONE = 0
redis.REPL_AOF = 1
redis.REPL_SLAVE = 2
redis.REPL_REPLICA = 2
redis.REPL_ALL = 3
redis.REDIS_VERSION = "7.2.0"
redis.REDIS_VERSION_NUM = 0x070200
cjson.null = null
string.gfind = string.gmatch
string.dump = nil

local function unwrap_error(succeeded, ...)
  if not succeeded and type((...)) == "table" then
    local text = rawget((...), "err")
    if type(text) == "string" then
      return false, text
    end
  end
  return succeeded, ...
end

-- As in Redis, the error of a command is caught as a string.
function pcall(...)
  return unwrap_error(plain_pcall(...))
end

local function handle_error(handler, succeeded, ...)
  if succeeded then
    return true, ...
  end
  local handled, result = plain_pcall(handler, (...))
  if not handled then
    return false, "error in error handling"
  end
  return false, result
end

-- Lua's own would run the handler inside the hook that ends a script, where nothing could interrupt it.
function xpcall(body, handler)
  return handle_error(handler, plain_pcall(body))
end

function gcinfo()
  return floor(collectgarbage("count"))
end

local function make_view(view, contents)
  views[view] = contents
  return setmetatable(view, { __index = contents, __newindex = refuse_write, __metatable = false })
end

for _, name in pairs {
  "_G", "_VERSION", "assert", "collectgarbage", "error", "gcinfo", "getmetatable", "ipairs", "load", "loadstring",
  "next", "pairs", "pcall", "rawequal", "rawget", "rawset", "select", "setmetatable", "tonumber", "tostring", "type",
  "unpack", "xpcall",
} do
  globals[name] = _G[name]
end
for _, name in pairs { "bit", "cjson", "cmsgpack", "coroutine", "math", "os", "redis", "string", "struct", "table" } do
  globals[name] = make_view({}, _G[name])
end
globals.server = globals.redis
getmetatable("").__metatable = make_view({}, { __index = globals.string })

for name in pairs(_G) do
  _G[name] = nil
end
make_view(_G, setmetatable(globals, { __index = refuse_unknown_global }))
