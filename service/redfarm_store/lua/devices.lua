-- Returns the live devices, those whose leases have ended, and the workers in a job or a trial.
local now = clock()

local function devices(from, to)
  local found = {}
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', key('alive'), from, to)) do
    table.insert(found, redis.call('HGET', key('devices'), id))
  end
  return found
end

local busy = redis.call('ZRANGEBYSCORE', key('trying'), now, '+inf')
for _, id in ipairs(redis.call('ZRANGEBYSCORE', key('leases'), now, '+inf')) do
  table.insert(busy, field(id, 'worker'))
end
return {devices('(' .. now, '+inf'), devices('-inf', now), busy}
