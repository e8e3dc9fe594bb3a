-- Replaces a search's state, unless another worker has done so since it was read. `taken` is the
-- task that the writer now holds, if any, and the rest are tasks that have ended.
local id, step, state, phase, lease_seconds, taken = unpack(ARGV, 1, 6)

if not is_searching(id) or field(id, 'search_step') ~= step then return false end
redis.call('HSET', key('job', id), 'search', state, 'search_step', step + 1)
if #ARGV > 6 then redis.call('ZREM', key('tasks', id), unpack(ARGV, 7)) end
if taken ~= '' then
  redis.call('ZADD', key('tasks', id), field(id, 'search_time') + lease_seconds * 1e6, taken)
end
if field(id, 'phase') ~= phase then update(id, 'phase', phase) end
return true
