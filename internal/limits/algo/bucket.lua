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

return bucket
