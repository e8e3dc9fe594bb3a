-- Returns the job's id and when it was submitted; on a retry, only the earlier job's id; and
-- nothing if the queue is full.
local id, retry_key, max_waiting, client, routes, list = unpack(ARGV, 1, 6)

local earlier = retry_key ~= '' and redis.call('HGET', key('retries'), retry_key)
if earlier then return {earlier} end

-- The last hundredth of the queue is not for a client that already has as much, or one flood would
-- lock all others out.
local room = max_waiting - redis.call('SCARD', key('waiting'))
local reserve = math.floor(max_waiting / 100)
if room <= 0 then return false end
if room <= reserve then
  for route in words(routes) do
    if redis.call('ZCARD', key('line', route, client)) >= reserve then return false end
  end
end

local number, now = redis.call('INCR', key('count')), clock()
redis.call('HSET', key('job', id), 'state', 'QUEUED', 'number', number, 'attempts', 0,
  'submitted', now, 'retry_key', retry_key, 'client', client, 'routes', routes, 'list', list,
  unpack(ARGV, 7))
-- Counted apart for each owner, since page tokens show this number.
redis.call('ZADD', key('jobs', list), redis.call('HINCRBY', key('counts'), list, 1), id)
if retry_key ~= '' then redis.call('HSET', key('retries'), retry_key, id) end
need_tensors(id, 'inputs', 1)
enqueue(id)
return {id, now}
