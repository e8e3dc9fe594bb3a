-- Takes a route's first job. Returns its id, its request and the microseconds that it waited.
local route, worker, token, lease_seconds = unpack(ARGV)

local id = redis.call('ZRANGE', key('queue', route), 0, 0)[1]
if not id then return false end

local now = clock()
dequeue(id)
redis.call('HINCRBY', key('job', id), 'attempts', 1)
redis.call('ZADD', key('leases'), clock(lease_seconds), id)
update(id, 'state', 'RUNNING', 'worker', worker, 'token', token, 'started', now)
return {id, field(id, 'request'), now - field(id, 'submitted')}
