-- Registers a device, or renews it, unless another live process holds its id.
local id, holder, device, lease_seconds = unpack(ARGV)

local is_live = tonumber(redis.call('ZSCORE', key('alive'), id) or 0) > tonumber(clock())
if is_live and redis.call('HGET', key('holders'), id) ~= holder then return false end

redis.call('ZADD', key('alive'), clock(lease_seconds), id)
redis.call('HSET', key('devices'), id, device)
redis.call('HSET', key('holders'), id, holder)
return true
