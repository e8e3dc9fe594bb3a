-- Returns the job's id and when it was submitted; on a retry, only the earlier job's id; and
-- nothing if the queue is full.
local id, retry_key, max_waiting, first_rank = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]

local earlier = retry_key ~= '' and redis.call('HGET', key('retries'), retry_key)
if earlier then return {earlier} end
if redis.call('SCARD', key('waiting')) >= max_waiting then return false end

local number, now = redis.call('INCR', key('count')), clock()
redis.call('HSET', key('job', id), 'state', 'QUEUED', 'rank', first_rank + number, 'attempts', 0,
  'submitted', now, 'retry_key', retry_key, unpack(ARGV, 5))
redis.call('ZADD', field(id, 'listed'), number, id)
if retry_key ~= '' then redis.call('HSET', key('retries'), retry_key, id) end
enqueue(id)
return {id, now}
