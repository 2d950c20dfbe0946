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

return log
