#!lua
-- Which nodes see an attack on one policy, so that the fleet tells of it once.
-- KEYS: a sorted set of those nodes, by when their word lapses; a flag that the end is yet to be told.
-- ARGV: the node; "1" if it sees the attack; how long its word lasts, and the flag, in milliseconds.
-- Returns 1 if this node is to tell, 0 if another has, and 2 if the end must wait for other nodes.
local nodes, untold = KEYS[1], KEYS[2]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZREMRANGEBYSCORE', nodes, '-inf', now)

if ARGV[2] == '1' then
  local first = redis.call('EXISTS', nodes) == 0
  redis.call('ZADD', nodes, now + ARGV[3], ARGV[1])
  redis.call('PEXPIRE', nodes, ARGV[3])
  redis.call('SET', untold, '', 'PX', ARGV[4])
  return first and 1 or 0
end

redis.call('ZREM', nodes, ARGV[1])
if redis.call('EXISTS', nodes) == 1 then
  return 2
end
return redis.call('DEL', untold)
