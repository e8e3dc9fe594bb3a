-- Renews a task's lease, which runs on the search's clock, and marks its worker as busy. Returns
-- the search's time, or nothing if the search has ended or the task was given up.
local id, task, worker, lease_seconds = unpack(ARGV)

if not is_searching(id) or not redis.call('ZSCORE', key('tasks', id), task) then return false end
account(worker)
local time = search_time(id)
redis.call('ZADD', key('tasks', id), time + lease_seconds * 1e6, task)
redis.call('ZREMRANGEBYSCORE', key('trying'), '-inf', clock())
redis.call('ZADD', key('trying'), clock(lease_seconds), worker)
return time
