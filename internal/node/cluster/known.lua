#!lua
-- The known clients of a fleet. `clients` maps an ID to the rest of its reputation,
-- and has the epoch too. `order` has each ID at the position of its last change,
-- so a node catches up by reading on from the last position that it saw.
--
-- ARGV: the epoch and position that the caller knows, the most clients to return
-- and to keep, their life in milliseconds, and the reputations to merge, one after
-- another: ID:8 since:4 seen:4 usual:4.
--
-- Returns the epoch, the new position, and reputations. The epoch changes whenever
-- Redis has lost either key.
local clients, order = KEYS[1], KEYS[2]
local known, cursor = ARGV[1], tonumber(ARGV[2])
local page, capacity, life, input = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5]), ARGV[6]
local call, min, max = redis.call, math.min, math.max
local REPUTATION = '>I4I4f'

local clock = call('TIME')
local micros = clock[1] * 1000000 + clock[2]

local state = call('HMGET', clients, 'epoch', 'head')
local epoch, head = state[1], tonumber(state[2])
if not epoch or call('HLEN', clients) - 2 ~= call('ZCARD', order) then
  epoch, head = clock[1] .. '.' .. clock[2] .. '.' .. redis.sha1hex(known):sub(1, 8), 0
  call('UNLINK', clients, order)
  call('HSET', clients, 'epoch', epoch, 'head', head)
  call('PEXPIRE', clients, life)
end
-- A replica that was promoted may be behind the caller.
if epoch ~= known or cursor > head then cursor = 0 end

local function drop(ids)
  for _, id in ipairs(ids) do
    call('HDEL', clients, id)
    call('ZREM', order, id)
  end
end
drop(call('ZRANGE', order, 0, micros - life * 1000, 'BYSCORE', 'LIMIT', 0, page))

local before = head
for at = 1, #input, 20 do
  local id, reputation = input:sub(at, at + 7), input:sub(at + 8, at + 19)
  local old = call('HGET', clients, id)
  if old then
    local since, seen, usual = struct.unpack(REPUTATION, reputation)
    local old_since, old_seen, old_usual = struct.unpack(REPUTATION, old)
    -- Reputation that has lapsed adds nothing to the new.
    if (since - old_seen) * 1000 <= life then
      reputation = struct.pack(REPUTATION, min(since, old_since), max(seen, old_seen), seen > old_seen and usual or old_usual)
    end
  end
  if reputation ~= old then
    head = max(head + 1, micros)
    call('HSET', clients, id, reputation)
    call('ZADD', order, head, id)
  end
end
if head ~= before then
  local excess = call('ZCARD', order) - capacity
  local kept = math.floor(capacity / 2)
  if excess > 0 then drop(call('ZRANGE', order, kept, kept + excess - 1)) end
  call('HSET', clients, 'head', head)
  call('PEXPIRE', clients, life)
  call('PEXPIRE', order, life)
end

local reputations = {}
if cursor < head then
  local found = call('ZRANGE', order, cursor + 1, '+inf', 'BYSCORE', 'LIMIT', 0, page, 'WITHSCORES')
  for i = 1, #found, 2 do reputations[#reputations + 1] = found[i] .. call('HGET', clients, found[i]) end
  cursor = #found == 2 * page and tonumber(found[#found]) or head
end
return {epoch, cursor, table.concat(reputations)}
