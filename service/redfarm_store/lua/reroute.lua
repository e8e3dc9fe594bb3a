-- Takes a waiting job off a route that has no device. It moves to the new routes if there are
-- any, else stays on its other ones, and fails when none is left. Returns whether it failed.
local id, lost, routes, failure = unpack(ARGV)

if field(id, 'state') ~= 'QUEUED' then return end
if routes == '' then
  local others = {}
  for route in words(field(id, 'routes')) do
    if route ~= lost then table.insert(others, route) end
  end
  routes = table.concat(others, ' ')
end
if routes == '' then
  conclude(id, 'FAILED', 'NO_DEVICE', 'failure', failure)
  return true
end

dequeue(id)
redis.call('HSET', key('job', id), 'routes', routes)
enqueue(id)
