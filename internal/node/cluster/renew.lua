
-- Changes the ends of leases.
--
-- For each ARGV[2] has: its key's index, its id, its cost, the time that it has
-- left, and 1 if it is to be given again if it has ended. The reply has a 1 for each.
local input, at = ARGV[2], 1
while at <= #input do
  local index, id, cost, left, revive
  index, id, cost, left, revive, at = decode('<ddddd', input, at)
  local s = states[index]
  if left <= 0 then
    add(s, id, -cost)
  elseif revive == 1 or s.kind.holds(s, id) then
    s.term = left
    add(s, id, cost)
  end
  reply[#reply + 1] = 1
end
return finish()
