-- `counts` names the counters to raise, and `phases` is such as 'build=1500 verify=200'.
local id, token, worker, state, reason, counts, phases = unpack(ARGV, 1, 7)

account(worker, true)
if field(id, 'token') ~= token then return false end
conclude(id, state, reason, unpack(ARGV, 8))
for name in words(counts) do count(name) end
for phase, time in phases:gmatch('(%S+)=(%d+)') do observe('phase ' .. phase, tonumber(time)) end
return true
