-- Sends each request as the next client of a crowd. Arguments: the first client, the size of the crowd.
local client, size, before, after

function init(args)
  client, size = tonumber(args[1]), tonumber(args[2])
  wrk.headers["X-Forwarded-For"] = "@"
  before, after = wrk.format():match("(.*)@(.*)")
end

function request()
  -- A crowd of one is client 0, who is in no other crowd.
  client = size == 1 and 0 or client % size + 1
  return string.format("%s10.%d.%d.%d%s", before, math.floor(client / 65536), math.floor(client / 256) % 256, client % 256, after)
end

function done(summary, latency)
  local e = summary.errors
  print(string.format("result: %.0f %.0f %.0f %.0f %.0f", summary.requests, e.status, e.connect + e.read + e.write + e.timeout,
    summary.duration * 1000, latency:percentile(99) * 1000))
end
