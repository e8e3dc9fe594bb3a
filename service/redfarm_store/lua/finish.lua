local id, token, state = unpack(ARGV, 1, 3)

if field(id, 'token') ~= token then return false end
conclude(id, state, unpack(ARGV, 4))
return true
