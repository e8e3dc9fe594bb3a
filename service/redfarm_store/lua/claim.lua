-- Takes a route's first job, unless it ranks past `last_rank`. Returns its id, its request, the
-- microseconds that it waited, and its routes.
local route, last_rank, worker, token, lease_seconds = unpack(ARGV)

local id = redis.call('ZRANGEBYSCORE', key('queue', route), '-inf', last_rank, 'LIMIT', 0, 1)[1]
if not id then return false end

local now = clock()
dequeue(id)
redis.call('HINCRBY', key('job', id), 'attempts', 1)
redis.call('ZADD', key('leases'), clock(lease_seconds), id)
-- Watchers hear of this at the first renewal, so a quick job wakes them only with its result.
redis.call('HSET', key('job', id), 'state', 'RUNNING', 'worker', worker, 'token', token,
  'started', now)
return {id, field(id, 'request'), now - field(id, 'submitted'), field(id, 'routes'),
  field(id, 'owner'), field(id, 'attempts')}
