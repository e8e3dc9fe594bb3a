local worker = ARGV[1]

account(worker, true)
redis.call('ZREM', key('trying'), worker)
