#!lua
-- The three shared algorithms, with the same arithmetic as package algo. This is
-- the head of take.lua and merge.lua. Each key is loaded once and saved once,
-- however many requests of a batch use it.
--
-- ARGV[1] is a row of little-endian doubles: the time after which the call is
-- stale, how many keys may be created, then for each key its kind, two numbers
-- for its shape, and 1 if it may be created regardless. ARGV[2] is such a row for
-- the script itself. The reply is a row of integers: the time, the script's own
-- part, and each key's expiry before and after, where 0 is no key and -1 a key
-- that there was no room for.
--
-- Times are Unix microseconds, which doubles hold exactly. A mark says when
-- something was counted: a sub-window's number, or a time.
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

-- A sliding window is a MessagePack array: the newest sub-window's number, its
-- count, and those of the ones before it.
local window = {}

local function start(s, epoch) return ceil(epoch * s.ms / s.buckets) * 1000 end

function window.load(s, ms, buckets)
  s.ms, s.buckets = ms, buckets
  local stored = call('GET', s.key)
  local epoch = floor(floor(now / 1000) * buckets / ms)
  local counts, used = {epoch}, 0
  if stored then
    stored = cmsgpack.unpack(stored)
    s.before = start(s, stored[1] + buckets + 1)
    local shift = max(epoch - stored[1], 0)
    counts[1] = stored[1] + shift
    for i = 2, min(#stored + shift, buckets + 2) do
      counts[i] = i - shift > 1 and stored[i - shift] or 0
      used = used + counts[i]
    end
  end
  s.counts, s.used, s.mark = counts, used, counts[1]
end

function window.used(s) return s.used end

function window.wait(s, _, most)
  local excess, counts = s.used - most, s.counts
  if excess < 0 then return 0 end
  for i = #counts, 2, -1 do
    excess = excess - counts[i]
    if excess < 0 then return start(s, counts[1] - (i - 2) + s.buckets + 1) - now end
  end
end

function window.add(s, mark, n)
  local counts = s.counts
  -- A node whose clock is a moment ahead can be in the next sub-window already.
  if mark == counts[1] + 1 then
    table.insert(counts, 2, 0)
    counts[1] = mark
  end
  local at = max(counts[1] - mark, 0) + 2
  if at > s.buckets + 2 then return end
  for i = #counts + 1, at do counts[i] = 0 end
  n = max(n, -counts[at])
  counts[at], s.used = counts[at] + n, s.used + n
end

function window.save(s)
  local counts = s.counts
  while #counts > 1 and counts[#counts] == 0 do counts[#counts] = nil end
  return start(s, counts[1] + s.buckets + 1), cmsgpack.pack(counts)
end

function window.dump(s)
  for i = #s.counts, 2, -1 do
    if s.counts[i] > 0 then emit(s.counts[1] - (i - 2), s.counts[i]) end
  end
end

-- A sliding log is a sorted set, scored by time. A member is that time too,
-- with a number after it if the time is taken.
local log = {}

-- Redis is slow to turn numbers into text and back, so these go by members, not scores.
local function text(time) return string.format('%.0f', time) end

local function timeOf(member) return tonumber(string.match(member, '%d+')) end

local function stamp(s, rank)
  local member = call('ZRANGE', s.key, rank, rank)[1]
  return member and timeOf(member)
end

function log.load(s, length)
  local oldest = stamp(s, '0')
  if oldest and oldest <= now - length then
    call('ZREMRANGEBYSCORE', s.key, '0', now - length)
    oldest = stamp(s, '0')
  end
  s.length, s.oldest, s.used, s.newest = length, oldest, 0, 0
  if oldest then
    s.used = call('ZCARD', s.key)
    s.newest = s.used == 1 and oldest or stamp(s, '-1')
    s.before = s.newest + length
  end
  s.mark = max(now, s.newest)
end

function log.used(s) return s.used end

function log.wait(s, _, most)
  if s.used < most then return 0 end
  return (s.used == most and s.oldest or stamp(s, -most)) + s.length - now
end

function log.add(s, mark, n, limit)
  s.limit = limit
  if mark <= now - s.length then return end
  local score = text(mark)
  local twins = mark > s.newest and 0 or call('ZCOUNT', s.key, score, score)
  n = max(min(n, limit), -twins)
  for i = twins, twins + n - 1 do call('ZADD', s.key, score, i == 0 and score or score .. ':' .. i) end
  for i = twins + n, twins - 1 do call('ZREM', s.key, i == 0 and score or score .. ':' .. i) end
  s.used, s.oldest, s.newest = s.used + n, s.oldest or mark, max(s.newest, mark)
end

function log.save(s)
  if s.used > s.limit then call('ZREMRANGEBYRANK', s.key, 0, -s.limit - 1) end
  return s.newest + s.length
end

function log.dump(s, since)
  for _, member in ipairs(call('ZRANGE', s.key, since, '+inf', 'BYSCORE')) do emit(timeOf(member), 1) end
end

-- A token bucket is a MessagePack array: a time in ticks, and the debt then as
-- whole tokens and a part of one. The debt in one number would not fit a double.
local bucket = {}

-- Returns the quotient and remainder of a * b / c, exactly, for b and c under 2^32.
local function muldiv(a, b, c)
  local rest = a % c
  local high = rest * floor(b / 32768)
  local low = high % c * 32768 + rest * (b % 32768)
  return floor(a / c) * b + floor(high / c) * 32768 + floor(low / c), low % c
end

-- Returns when the debt is down to the given whole tokens.
local function repaid(s, tokens)
  local ticks, rest = muldiv(s.whole - tokens, s.cost, s.limit)
  local century = 100 * 365 * 86400 * 1000000
  return s.at * s.tick + min((ticks + ceil((rest + s.part) / s.limit)) * s.tick, century)
end

local function repay(s, limit)
  if s.limit then return end
  s.limit = limit
  if s.at > 0 then s.before = repaid(s, 0) end
  local at = max(floor(now / s.tick), s.at)
  local whole, part = muldiv(at - s.at, limit, s.cost)
  s.at, s.whole, s.part = at, s.whole - whole, s.part - part
  if s.part < 0 then s.whole, s.part = s.whole - 1, s.part + s.cost end
  if s.whole < 0 then s.whole, s.part = 0, 0 end
end

function bucket.load(s, cost, tick)
  local stored = call('GET', s.key)
  s.at, s.whole, s.part = unpack(stored and cmsgpack.unpack(stored) or {0, 0, 0})
  s.cost, s.tick, s.mark = cost, tick, now
end

function bucket.used(s, limit)
  repay(s, limit)
  return s.whole + min(s.part, 1)
end

function bucket.wait(s, limit, most)
  if bucket.used(s, limit) < most then return 0 end
  return repaid(s, most - 1) - now
end

-- Leaves at most `most` tokens missing, unless that is 0.
function bucket.add(s, _, n, limit, most)
  repay(s, limit)
  s.whole = s.whole + n
  if s.whole < 0 then s.whole, s.part = 0, 0 end
  if most > 0 and s.whole >= most then s.whole, s.part = most, 0 end
end

function bucket.save(s) return repaid(s, 0), cmsgpack.pack({s.at, s.whole, s.part}) end

function bucket.dump(s) emit(s.whole, s.part) end

local kinds, states = {window, log, bucket}, {}
for i, key in ipairs(KEYS) do
  local kind, a, b, vital
  kind, a, b, vital, position = decode('<dddd', ARGV[1], position)
  local s = {key = key, kind = kinds[kind], vital = vital == 1, before = 0, changed = false}
  s.kind.load(s, a, b)
  states[i] = s
end

-- Counts n at a mark, or takes them back if n is negative. The caller has asked
-- the state what is used.
local function add(s, mark, n, limit, most)
  if s.before == 0 and not s.changed then
    if n < 0 then return end
    if not s.vital then
      if room == 0 then
        s.unplaced = true
        return
      end
      room = room - 1
    end
  end
  s.kind.add(s, mark, n, limit, most)
  s.changed = true
end

local function finish()
  for _, s in ipairs(states) do
    local after = s.unplaced and -1 or s.before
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
