#!lua
-- Moves a count to a new name, in two calls, since the names may be on different servers.
--
-- Without ARGV it deletes the key and returns its life in milliseconds, its type and its
-- contents. With a number for the move or 0 if the count is no quota, followed by what it
-- returned, it adds those to the key. Doing that twice does no harm.
local key, call = KEYS[1], redis.call
if #ARGV == 0 then
  local life, kind = call('PTTL', key), call('TYPE', key).ok
  local taken = kind == 'zset' and call('ZRANGE', key, 0, -1, 'WITHSCORES') or {call('GET', key) or ''}
  call('UNLINK', key)
  table.insert(taken, 1, kind)
  table.insert(taken, 1, tostring(life))
  return taken
end

local move, life, kind, value = tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3], ARGV[4]
local present = kind == 'string' and call('GET', key)
if kind == 'zset' then
  for i = 4, #ARGV, 2 do call('ZADD', key, ARGV[i + 1], ARGV[i]) end
elseif move > 0 and kind == 'string' then
  local moved = cmsgpack.unpack(value)
  local quota = present and cmsgpack.unpack(present) or {moved[1], 0}
  for i = 3, #quota, 2 do
    if quota[i] == move then return 0 end
  end
  if quota[1] ~= moved[1] then return 0 end
  call('SET', key, cmsgpack.pack({quota[1], quota[2] + moved[2], move, 0, unpack(quota, 3)}), 'KEEPTTL')
elseif kind == 'string' and not present then
  call('SET', key, value)
end
if life > call('PTTL', key) and life > 0 then call('PEXPIRE', key, life) end
return 1
