-- Runs before every script. docs/farm.md lists the keys and a job's fields.
-- Times are microseconds on Redis's clock, so the hosts' clocks need not agree.

local function key(...)
  return 'redfarm:' .. table.concat({...}, ':')
end

-- As text, because Lua would print such a number with an exponent.
local function clock(seconds_ahead)
  local time = redis.call('TIME')
  return string.format('%.0f', (time[1] + (seconds_ahead or 0)) * 1e6 + time[2])
end

local function field(id, name)
  return redis.call('HGET', key('job', id), name)
end

local function update(id, ...)
  redis.call('HSET', key('job', id), ...)
  redis.call('PUBLISH', key('changes'), id)
end

local function routes_of(id)
  return string.gmatch(field(id, 'routes'), '%S+')
end

-- A job waits in the queue of each of its routes, and keeps its rank if it comes back.
local function enqueue(id)
  local rank = field(id, 'rank')
  for route in routes_of(id) do
    redis.call('ZADD', key('queue', route), rank, id)
    redis.call('SADD', key('routes'), route)
  end
  redis.call('SADD', key('waiting'), id)
end

local function dequeue(id)
  for route in routes_of(id) do
    redis.call('ZREM', key('queue', route), id)
    if redis.call('EXISTS', key('queue', route)) == 0 then
      redis.call('SREM', key('routes'), route)
    end
  end
  redis.call('SREM', key('waiting'), id)
end

local function end_lease(id)
  redis.call('ZREM', key('leases'), id)
  redis.call('HDEL', key('job', id), 'token', 'phase')
end

local function requeue(id)
  end_lease(id)
  enqueue(id)
  update(id, 'state', 'QUEUED')
end

local function is_searching(id)
  return redis.call('ZSCORE', key('searches'), id)
end

-- Advances a search's own clock, and returns it. Workers that run its trials, or would if it had
-- any, look at it at least twice a second. A longer gap means that other jobs had the devices or
-- that the farm was down, which must not use up the search's budget.
local function search_time(id)
  local now = clock()
  local gap = math.max(0, math.min(now - field(id, 'search_seen'), 1e6))
  redis.call('HSET', key('job', id), 'search_seen', now)
  return redis.call('HINCRBY', key('job', id), 'search_time', string.format('%.0f', gap))
end

-- The only way into a final state. The request goes, since it may hold inline tensors.
local function conclude(id, state, ...)
  update(id, 'state', state, 'finished', clock(), ...)
  dequeue(id)
  end_lease(id)
  redis.call('ZREM', key('searches'), id)
  redis.call('DEL', key('tasks', id))
  redis.call('HDEL', key('job', id), 'request', 'search', 'search_class', 'search_step',
    'search_time', 'search_seen')
end
