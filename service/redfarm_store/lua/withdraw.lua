local id, holder = unpack(ARGV)

if redis.call('HGET', key('holders'), id) == holder then forget_device(id) end
