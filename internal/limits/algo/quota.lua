-- A quota is a MessagePack array: the end of its period in Unix minutes, and the count.
local quota = {}

local MINUTE = 60 * 1000000

function quota.load(s, reset, following)
  s.mark, s.used = now < reset * MINUTE and reset or following, 0
  local stored = call('GET', s.key)
  if not stored then return end
  local ends, used = unpack(cmsgpack.unpack(stored))
  s.before = ends * MINUTE
  if s.before > now then s.mark, s.used = ends, used end
end

function quota.used(s) return s.used end

function quota.wait(s, _, most)
  if s.used < most then return 0 end
  return s.mark * MINUTE - now
end

function quota.add(s, mark, n)
  -- A node whose clock is a moment ahead can be in the next period already.
  if mark > s.mark then s.mark, s.used = mark, 0 end
  if mark == s.mark then s.used = max(s.used + n, 0) end
end

function quota.save(s) return s.mark * MINUTE, cmsgpack.pack({s.mark, s.used}) end

function quota.dump(s) emit(s.mark, s.used) end

return quota
