local id, holder = unpack(ARGV)

if redis.call('HGET', key('holders'), id) ~= holder then return end
redis.call('ZREM', key('alive'), id)
redis.call('HDEL', key('devices'), id)
redis.call('HDEL', key('holders'), id)
