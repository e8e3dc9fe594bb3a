-- Removes up to `batch` jobs that ended at least `seconds` ago, and returns how many.
local seconds, batch = tonumber(ARGV[1]), ARGV[2]

local old = redis.call('ZRANGEBYSCORE', key('ended'), '-inf', clock(-seconds), 'LIMIT', 0, batch)
for _, id in ipairs(old) do
  need_tensors(id, 'outputs', -1)
  redis.call('HDEL', key('retries'), field(id, 'retry_key'))
  redis.call('ZREM', key('jobs', field(id, 'list')), id)
  redis.call('ZREM', key('ended'), id)
  redis.call('UNLINK', key('job', id))
end
return #old
