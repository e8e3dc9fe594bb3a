-- Returns the job's id, which is an earlier job's on a retry, or nothing if the queue is full.
local id, retry_key, max_waiting = ARGV[1], ARGV[2], tonumber(ARGV[3])

local earlier = retry_key ~= '' and redis.call('HGET', key('retries'), retry_key)
if earlier then return earlier end
if redis.call('SCARD', key('waiting')) >= max_waiting then return false end

local number = redis.call('INCR', key('count'))
redis.call('HSET', key('job', id), 'state', 'QUEUED', 'rank', number, 'attempts', 0,
  'submitted', clock(), 'retry_key', retry_key, unpack(ARGV, 4))
redis.call('ZADD', key('jobs'), number, id)
if retry_key ~= '' then redis.call('HSET', key('retries'), retry_key, id) end
enqueue(id)
return id
