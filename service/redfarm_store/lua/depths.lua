local depths = {}

for _, route in ipairs(redis.call('SMEMBERS', key('routes'))) do
  table.insert(depths, {route, redis.call('ZCARD', key('queue', route))})
end
return depths
