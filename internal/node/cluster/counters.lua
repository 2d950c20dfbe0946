#!lua
-- The head of take.lua, merge.lua and renew.lua. Each key is loaded once and saved
-- once, however many requests of a batch use it.
--
-- ARGV[1] is a row of little-endian doubles: the time after which the call is
-- stale, how many keys may be created, then for each key its kind, two numbers
-- for its shape, and 1 if it may be created regardless. After those come six for
-- each key that settles. ARGV[2] is such a row for the script itself. The reply is a row
-- of integers: the time, the script's own part, the reports of the keys that settle, and
-- each key's expiry before and after, where 0 is no key and -1 a key that there was no room for.
--
-- Times are Unix microseconds, which doubles hold exactly. A mark says when
-- something was counted: a sub-window's number, or a time. A lease's is its id.
local floor, ceil, max, min = math.floor, math.ceil, math.max, math.min
local call, decode = redis.call, struct.unpack
local clock = call('TIME')
local now = clock[1] * 1000000 + clock[2]
local deadline, room, position = decode('<dd', ARGV[1])
if now > deadline then
  return redis.error_reply('LATE the call came too late, or the clocks of the Redis servers differ')
end
local reply = {now}

local function emit(a, b)
  local n = #reply
  reply[n + 1], reply[n + 2] = a, b
end

-- Each Lua file of package algo goes in here. It may use the names above, and
-- returns these functions of a key's state s:
--
--   load(s, a, b)                 reads s.key; sets s.mark, and s.before to its expiry
--   used(s, limit)                the count
--   wait(s, limit, most)          the time until the count is under most
--   add(s, mark, n, limit, most)  counts n, or takes them back if n is negative
--   save(s)                       the expiry, and the value to SET if there is one
--   dump(s, since)                emits the pairs that the Go side merges
--   settle, report                see quota.lua, which alone has them
local kinds = {ALGORITHMS}

local states = {}
for i, key in ipairs(KEYS) do
  local kind, a, b, exempt
  kind, a, b, exempt, position = decode('<dddd', ARGV[1], position)
  local s = {key = key, kind = kinds[kind], exempt = exempt == 1, before = 0, changed = false}
  s.kind.load(s, a, b)
  states[i] = s
end

-- Marks a key as changed, unless there is no room to create it.
local function writable(s)
  if s.before == 0 and not s.changed and not s.exempt then
    if room == 0 then
      s.no_room = true
      return false
    end
    room = room - 1
  end
  s.changed = true
  return true
end

for _, s in ipairs(states) do
  if s.kind.settle then
    s.kind.settle(s, writable, decode('<dddddd', ARGV[1], position))
    position = position + 48
  end
end

-- Counts n at a mark, or takes them back if n is negative. The caller has asked
-- the state what is used.
local function add(s, mark, n, limit, most)
  if (n >= 0 or s.before ~= 0 or s.changed) and writable(s) then s.kind.add(s, mark, n, limit, most) end
end

local function finish()
  for _, s in ipairs(states) do
    if s.kind.report then s.kind.report(s) end
  end
  for _, s in ipairs(states) do
    local after = s.no_room and -1 or s.before
    if s.changed then
      local value
      after, value = s.kind.save(s)
      local life = max(ceil((after - now) / 1000), 0) + 1
      if value then call('SET', s.key, value, 'PX', life) else call('PEXPIRE', s.key, life) end
    end
    emit(s.before, after)
  end
  return reply
end
