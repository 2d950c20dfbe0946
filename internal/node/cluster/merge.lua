
-- Adds counts that were decided elsewhere, or takes them back, and reads the result.
--
-- For each item ARGV[2] has: its key's index, its limit, the most tokens that
-- may be missing or 0, the time from which to read a log, the number of its
-- marks, and each mark with its count. The reply has the length of the key's
-- pairs, and the pairs: marks with counts, or a bucket's debt.
local input, at = ARGV[2], 1
while at <= #input do
  local index, limit, most, since, marks
  index, limit, most, since, marks, at = decode('<ddddd', input, at)
  local s = states[index]
  s.kind.used(s, limit)
  for _ = 1, marks do
    local mark, n
    mark, n, at = decode('<dd', input, at)
    add(s, mark, n, limit, most)
  end
  reply[#reply + 1] = 0
  local length = #reply
  s.kind.dump(s, since)
  reply[length] = #reply - length
end
return finish()
