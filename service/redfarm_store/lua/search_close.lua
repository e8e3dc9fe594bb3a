-- Turns a search back into a claimed job, for its last run. Returns the microseconds that the job
-- waited, and its attempts. The state stays, so that the search is not repeated if this worker dies.
local id, step, worker, token, lease_seconds = unpack(ARGV)

if not is_searching(id) or field(id, 'search_step') ~= step then return false end
stop_searching(id)
redis.call('ZADD', key('leases'), clock(lease_seconds), id)
update(id, 'worker', worker, 'token', token)
return {field(id, 'started') - field(id, 'submitted'), field(id, 'attempts')}
