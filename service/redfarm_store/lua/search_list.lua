-- Returns each search's job id and routes, the one that has waited longest for a worker first.
local searches = {}

for _, id in ipairs(redis.call('ZRANGE', key('searches'), 0, -1)) do
  table.insert(searches, {id, field(id, 'routes')})
end
return searches
