#!lua
-- Says which digest key is the fleet's, and passes it on. Redis never has it in clear.
--
-- ARGV: the ID of the caller's key, since when that has been a fleet's or 0, the key sealed under a
-- passphrase or '', the ID of a key that nobody has handed over or '', the caller's public key if it
-- asks for the fleet's or '', and then public keys that have asked, each with its answer.
--
-- Returns the fleet's ID, since when, the sealed key, the caller's answer, the public keys
-- that wait for one, and 1 if Redis may have data from before digests were encrypted.
local meta, asks = KEYS[1], KEYS[2]
local id, since, sealed, abandoned, public = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4], ARGV[5]
local call, MONTH = redis.call, 30 * 86400000
local clock = call('TIME')
local now = clock[1] * 1000000 + clock[2]

local state = call('HMGET', meta, 'key', 'key_since', 'epoch')
local fleets, fleet_since = state[1], tonumber(state[2])
if not fleets and state[3] then call('HSET', meta, 'upgraded', now) end
-- The older key wins, since more has been counted under it.
if fleets ~= id and (not fleets or fleets == abandoned or since > 0 and since < fleet_since) then
  fleets, fleet_since = id, since > 0 and since or now
  call('HSET', meta, 'key', id, 'key_since', fleet_since, 'sealed_key', '')
  call('PEXPIRE', meta, MONTH)
end

local waiting, answer = {}, ''
if fleets == id then
  if sealed ~= '' then call('HSET', meta, 'sealed_key', sealed) end
  for i = 6, #ARGV, 2 do
    if call('HEXISTS', asks, ARGV[i]) == 1 then call('HSET', asks, ARGV[i], ARGV[i + 1]) end
  end
  local all = call('HGETALL', asks)
  for i = 1, #all, 2 do
    if all[i + 1] == '' then waiting[#waiting + 1] = all[i] end
  end
elseif public ~= '' then
  if call('HSETNX', asks, public, '') == 1 then
    call('PEXPIRE', asks, 10000)
    call('HSET', meta, 'asked', redis.sha1hex(public))
  end
  answer = call('HGET', asks, public)
  if answer ~= '' then call('HDEL', asks, public) end
end

state = call('HMGET', meta, 'sealed_key', 'upgraded')
return {fleets, fleet_since, state[1] or '', answer, waiting, now - (tonumber(state[2]) or 0) < MONTH * 1000 and 1 or 0}
