-- Takes back the jobs whose leases have run out, and returns their ids.
local max_attempts, failure = tonumber(ARGV[1]), ARGV[2]

local expired = redis.call('ZRANGEBYSCORE', key('leases'), '-inf', clock())
for _, id in ipairs(expired) do
  if tonumber(field(id, 'attempts')) < max_attempts then
    requeue(id, 'lost_worker')
  else
    conclude(id, 'FAILED', 'CRASHED', 'failure', failure)
  end
end
return expired
