local id, token, worker = unpack(ARGV)

account(worker, true)
if field(id, 'token') ~= token then return false end
requeue(id, 'crashed')
return true
