-- Returns the live devices, and the workers that hold a job or a trial.
local devices, busy = {}, redis.call('ZRANGEBYSCORE', key('trying'), clock(), '+inf')

for _, id in ipairs(redis.call('ZRANGEBYSCORE', key('alive'), clock(), '+inf')) do
  table.insert(devices, redis.call('HGET', key('devices'), id))
end
for _, id in ipairs(redis.call('ZRANGEBYSCORE', key('leases'), clock(), '+inf')) do
  table.insert(busy, field(id, 'worker'))
end
return {devices, busy}
