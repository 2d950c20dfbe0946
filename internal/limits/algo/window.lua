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

return window
