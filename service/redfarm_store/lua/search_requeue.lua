-- A search whose devices have all left waits like any job. That is not its fault, so it is free.
local id = ARGV[1]

if not is_searching(id) then return end
stop_searching(id)
redis.call('HINCRBY', key('job', id), 'attempts', -1)
requeue(id, 'handed_back')
