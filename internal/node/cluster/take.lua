
-- Decides requests in order, each against all of its charges or none.
--
-- For each charge ARGV[2] has: 1 if it is a request's first, its key's index,
-- its role, 1 if it only looks, its limit, its burst, its cost, and the id of its
-- lease or 0. The reply has its wait, the count after the decision, the time until
-- that falls, and the mark at which it was counted or 0.
local COUNT, ENFORCE = 0, 2
local charges, admit = {}, true

local function conclude()
  for _, c in ipairs(charges) do
    local s, mark = c.state, 0
    if admit and c.wait == 0 and not c.looks then
      local at = c.lease > 0 and c.lease or s.mark
      add(s, at, c.cost, c.limit, c.burst)
      if s.changed then mark = at end
    end
    local used = min(s.kind.used(s, c.limit), c.burst)
    emit(c.wait, used)
    emit(used > 0 and s.kind.wait(s, c.limit, used) or 0, mark)
  end
  charges, admit = {}, true
end

local input, at = ARGV[2], 1
while at <= #input do
  local first, index, role, looks, limit, burst, cost, lease
  first, index, role, looks, limit, burst, cost, lease, at = decode('<dddddddd', input, at)
  if first == 1 then conclude() end
  local s = states[index]
  local wait = s.kind.wait(s, limit, burst - cost + 1)
  if role == COUNT then wait = 0 end
  if role == ENFORCE and wait > 0 then admit = false end
  charges[#charges + 1] = {state = s, wait = wait, looks = looks == 1, limit = limit, burst = burst, cost = cost, lease = lease}
end
conclude()
return finish()
