-- A worker that is told to stop hands its job back. That is not the job's fault, so it is free.
local id, token, worker = unpack(ARGV)

-- Also for a job that was cancelled, or cancelling would be a way to run for nothing.
account(worker, true)
if field(id, 'token') ~= token then return false end
redis.call('HINCRBY', key('job', id), 'attempts', -1)
requeue(id, 'handed_back')
return true
