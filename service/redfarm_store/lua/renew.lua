local id, token, lease_seconds, phase = unpack(ARGV)

if field(id, 'token') ~= token then return false end
account(field(id, 'worker'))
redis.call('ZADD', key('leases'), clock(lease_seconds), id)
if field(id, 'phase') ~= phase then update(id, 'phase', phase) end
return true
