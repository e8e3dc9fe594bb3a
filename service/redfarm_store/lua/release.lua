-- A worker that is told to stop hands its job back. That is not the job's fault, so it is free.
local id, token = unpack(ARGV)

if field(id, 'token') ~= token then return false end
redis.call('HINCRBY', key('job', id), 'attempts', -1)
requeue(id)
return true
