-- A quota is a MessagePack array: the end of its period in Unix minutes, the count, and
-- then the ID and the share of that count of each node that has added to it, the latest first.
local quota = {}

local MINUTE, MOST_SHARES = 60 * 1000000, 32
local NOTE, RESTORE = 0, 2

function quota.load(s, reset, following)
  s.mark, s.used, s.shares, s.half = now < reset * MINUTE and reset or following, 0, {}, (following - reset) / 2
  local stored = call('GET', s.key)
  if not stored then return end
  stored = cmsgpack.unpack(stored)
  local ends = stored[1]
  s.before = ends * MINUTE
  -- A count of a later period was made by a wrong clock, unless this one is about to end.
  if s.before > now and (ends - s.mark < s.half or s.mark * MINUTE - now < MINUTE) then
    s.mark, s.used, s.shares = ends, stored[2], {unpack(stored, 3)}
  end
end

-- Takes in what the caller knows of the key, as algo.PeriodCount has it. Unless the mode is NOTE, it
-- counts those of the caller's own that are missing. RESTORE also makes up for what Redis has lost.
function quota.settle(s, writable, mode, ends, used, own, acked, id)
  local share, sum = 0, 0
  for i = #s.shares - 1, 1, -2 do
    if s.shares[i] == id then
      share = table.remove(s.shares, i + 1)
      table.remove(s.shares, i)
    else
      sum = sum + s.shares[i + 1]
    end
  end
  s.id, s.share, s.added, s.status = id, share, 0, 0
  if math.abs(ends - s.mark) >= s.half then return end

  local confirmed, total = used - own + acked, s.used
  local lost = share < acked or share == 0 and total < confirmed
  local missing = mode == NOTE and 0 or max(own - max(share, acked), 0)
  if mode == RESTORE then
    -- Each of these is at most the true count, and one of them is all that is known of it.
    share = max(share, acked)
    total = max(total, confirmed, sum + share)
  end
  if (missing > 0 or total > s.used or share > s.share) and not writable(s) then return end
  s.used, s.share, s.added, s.status = total + missing, share + missing, missing, lost and 2 or 1
end

-- The status is 0 if the caller's count was not taken in, and 2 if Redis had lost some of it.
function quota.report(s)
  emit(s.no_room and 0 or s.status, s.used)
  emit(s.share, s.added)
end

function quota.used(s) return s.used end

function quota.wait(s, _, most)
  if s.used < most then return 0 end
  return s.mark * MINUTE - now
end

function quota.add(s, mark, n)
  if mark == s.mark then s.used, s.share, s.added = max(s.used + n, 0), max(s.share + n, 0), s.added + n end
end

function quota.save(s)
  local value = {s.mark, s.used, s.id, s.share, unpack(s.shares, 1, min(#s.shares, 2 * MOST_SHARES - 2))}
  return s.mark * MINUTE, cmsgpack.pack(value)
end

function quota.dump() end

return quota
