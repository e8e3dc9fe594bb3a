-- A running job's worker learns of this when its next renewal is refused.
local id = ARGV[1]

local state = field(id, 'state')
if state == 'QUEUED' or state == 'RUNNING' then conclude(id, 'CANCELLED') end
