local id, token = unpack(ARGV)

if field(id, 'token') ~= token then return false end
requeue(id)
return true
