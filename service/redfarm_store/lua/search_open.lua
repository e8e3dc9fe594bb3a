-- Turns a claimed job into a search, which no one worker holds. A job that comes back to the class
-- of its earlier search goes on with that one.
local id, token, routes, class, state = unpack(ARGV)

if field(id, 'token') ~= token then return false end
if field(id, 'search_class') ~= class then
  redis.call('HSET', key('job', id), 'search', state, 'search_class', class, 'search_time', 0)
  redis.call('DEL', key('tasks', id))
end
redis.call('HINCRBY', key('job', id), 'search_step', 1)
end_lease(id)
redis.call('ZADD', key('searches'), clock(), id)
update(id, 'routes', routes, 'phase', 'tune', 'search_seen', clock())
join_lines(id, STEP)
account(field(id, 'worker'), true)
return true
