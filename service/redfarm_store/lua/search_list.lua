-- Returns the ids and routes of the searches that were listed longest ago, and puts them last.
local searches, now = {}, clock()

for _, id in ipairs(redis.call('ZRANGE', key('searches'), 0, ARGV[1] - 1)) do
  table.insert(searches, {id, field(id, 'routes')})
  redis.call('ZADD', key('searches'), now + #searches, id)
end
return searches
