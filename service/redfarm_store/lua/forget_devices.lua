-- Removes the devices whose leases ended at least so many seconds ago.
for _, id in ipairs(redis.call('ZRANGEBYSCORE', key('alive'), '-inf', clock(-ARGV[1]))) do
  forget_device(id)
end
