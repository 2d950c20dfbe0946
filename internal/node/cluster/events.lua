#!lua
-- The event log holds what nodes tell each other: bans, unbans and attack modes.
-- It keeps the latest entry of each id, in the order of writing, so a node
-- catches up by reading on from the last position that it saw.
--
-- ARGV: a fresh epoch or '', '' or a secret that is sealed under a digest key and starts
-- with that key's ID, the epoch and position that the
-- caller knows, the most entries to return and to keep, and then the entries to
-- write, five values each: id, time, expiry, text, and the ids (separated by
-- spaces) of the bans that it lifts. An entry gives way to a later one that it
-- would replace or lift. Time 0 marks an offer, which gives way to any.
-- One without a text deletes its id.
--
-- A caller that has yet to read the last unban may not write, since it could
-- bring back what that lifted.
--
-- Returns the time in microseconds, the epoch, the secret, the new position, the
-- entries' texts, 1 if it wrote, the ID of the digest key, and which node last asked
-- for that key, and the plain secret of an earlier release.
-- An empty epoch means that Redis has lost
-- the event log, and a new one that the nodes must fill it again.
local meta, entries, order, expiry = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local fresh, secret, known, cursor = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4])
local page, capacity = tonumber(ARGV[5]), tonumber(ARGV[6])
local MONTH = 30 * 86400000

local clock = redis.call('TIME')
local micros = clock[1] * 1000000 + clock[2]
local now = math.floor(micros / 1000)

if fresh ~= '' then
  redis.call('HSETNX', meta, 'epoch', fresh)
  if secret ~= '' then redis.call('HSETNX', meta, 'secret:' .. secret:sub(1, 16), secret:sub(17)) end
end
local state = redis.call('HMGET', meta, 'epoch', 'secret', 'head', 'unban', 'marked', 'key', 'asked')
local epoch, head, unban, marked = state[1], tonumber(state[3]), tonumber(state[4]), state[5]
if not epoch then return {micros, '', '', 0, {}, 0, '', '', ''} end
if redis.call('PTTL', meta) < MONTH / 2 then redis.call('PEXPIRE', meta, MONTH) end

-- Redis evicts keys one by one. The three that hold the entries must agree in
-- size. That all three are gone shows by a mark among the entries, which meta
-- knows of.
local size, mark = redis.call('ZCARD', order), redis.call('HEXISTS', entries, 'mark')
if redis.call('HLEN', entries) - mark ~= size or redis.call('ZCARD', expiry) ~= size or marked and mark == 0 then
  local first, losses = string.match(epoch, '^([^.]*)%.?(%d*)')
  epoch, marked = first .. '.' .. ((tonumber(losses) or 0) + 1), false
  redis.call('UNLINK', entries, order, expiry)
  redis.call('HDEL', meta, 'marked')
  redis.call('HSET', meta, 'epoch', epoch)
end
if not head then
  head = tonumber(redis.call('ZRANGE', order, -1, -1, 'WITHSCORES')[2]) or 0
  unban = head
  redis.call('HSET', meta, 'head', head, 'unban', unban)
end
-- A replica that was promoted may be behind the caller.
if epoch ~= known or cursor > head then cursor = 0 end

local function drop(id)
  redis.call('HDEL', entries, id)
  redis.call('ZREM', order, id)
  redis.call('ZREM', expiry, id)
end

local function loses(time, id)
  local rival = redis.call('HGET', entries, id)
  return rival and (time == 0 or tonumber(string.match(rival, '^%d+')) > time)
end

local expired = redis.call('ZRANGE', expiry, 0, now, 'BYSCORE', 'LIMIT', 0, page)
for _, id in ipairs(expired) do drop(id) end

local writes = #ARGV > 6 and cursor >= unban
if writes then
  for i = 7, #ARGV, 5 do
    local id, time, ends = ARGV[i], tonumber(ARGV[i + 1]), tonumber(ARGV[i + 2])
    local lost = ends <= now or loses(time, id)
    for lifted in string.gmatch(ARGV[i + 4], '%S+') do lost = lost or loses(time, lifted) end
    if ARGV[i + 3] == '' then
      drop(id)
    elseif not lost then
      for lifted in string.gmatch(ARGV[i + 4], '%S+') do drop(lifted) end
      -- Positions follow the clock, so that they go on rising after a failover.
      head = math.max(head + 1, micros)
      if string.sub(id, 1, 6) == 'unban:' then unban = head end
      redis.call('HSET', entries, id, ARGV[i + 1] .. ' ' .. ARGV[i + 3])
      redis.call('ZADD', order, head, id)
      redis.call('ZADD', expiry, ends, id)
    end
  end
  local excess = redis.call('ZCARD', expiry) - capacity
  if excess > 0 then
    for _, id in ipairs(redis.call('ZRANGE', expiry, 0, excess - 1)) do drop(id) end
  end
  redis.call('HSET', meta, 'head', head, 'unban', unban)
end

if cursor < head or #expired > 0 then
  local last = redis.call('ZRANGE', expiry, -1, -1, 'WITHSCORES')[2]
  if last then
    if not marked then
      redis.call('HSET', entries, 'mark', '')
      redis.call('HSET', meta, 'marked', 1)
    end
    -- The keys outlive any count, so that volatile-ttl evicts them last.
    for i = 2, 4 do redis.call('PEXPIRE', KEYS[i], math.max(last - now, MONTH)) end
  else
    redis.call('DEL', entries)
    redis.call('HDEL', meta, 'marked')
  end
end

local texts = {}
if cursor < head then
  local found = redis.call('ZRANGE', order, cursor + 1, '+inf', 'BYSCORE', 'LIMIT', 0, page, 'WITHSCORES')
  for i = 1, #found, 2 do
    texts[#texts + 1] = string.match(redis.call('HGET', entries, found[i]) or '', ' (.*)') or ''
  end
  cursor = #found == 2 * page and tonumber(found[#found]) or head
end
local sealed = state[6] and redis.call('HGET', meta, 'secret:' .. state[6])
return {micros, epoch, sealed or '', cursor, texts, writes and 1 or 0, state[6] or '', state[7] or '', state[2] or ''}
