-- Leases are a sorted set, scored by their ends. A lease has a member for each
-- unit of its cost, "<id>:<unit>". Its mark is its id, which the caller supplies.
local concurrency = {}

local function member(id, unit) return string.format('%.0f:%d', id, unit) end

local function latest(s) return tonumber(call('ZRANGE', s.key, -1, -1, 'WITHSCORES')[2]) end

-- s.term is how long a lease that is added lasts.
function concurrency.load(s, term, guess)
  call('ZREMRANGEBYSCORE', s.key, '0', now)
  s.term, s.guess, s.used = term, guess, call('ZCARD', s.key)
  if s.used > 0 then s.before = latest(s) end
end

function concurrency.used(s) return s.used end

function concurrency.wait(s, _, most) return s.used < most and 0 or s.guess end

function concurrency.holds(s, id) return call('ZSCORE', s.key, member(id, 1)) end

function concurrency.add(s, id, n)
  for unit = 1, n do s.used = s.used + call('ZADD', s.key, now + s.term, member(id, unit)) end
  for unit = 1, -n do s.used = s.used - call('ZREM', s.key, member(id, unit)) end
end

function concurrency.save(s) return latest(s) or now end

-- Nodes do not merge leases.
function concurrency.dump() end

return concurrency
