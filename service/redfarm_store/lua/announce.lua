-- Registers a device, or renews it, unless another live process holds its id.
local id, holder, device, lease_seconds = unpack(ARGV)

for _, gone in ipairs(redis.call('ZRANGEBYSCORE', key('alive'), '-inf', clock())) do
  redis.call('ZREM', key('alive'), gone)
  redis.call('HDEL', key('devices'), gone)
  redis.call('HDEL', key('holders'), gone)
end
if (redis.call('HGET', key('holders'), id) or holder) ~= holder then return false end

redis.call('ZADD', key('alive'), clock(lease_seconds), id)
redis.call('HSET', key('devices'), id, device)
redis.call('HSET', key('holders'), id, holder)
return true
