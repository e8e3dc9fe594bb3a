-- Returns the counters, the workers' busy times, and the numbers of waiting and running jobs.
return {redis.call('HGETALL', key('metrics')), redis.call('HGETALL', key('busy')),
  redis.call('SCARD', key('waiting')),
  redis.call('ZCARD', key('leases')) + redis.call('ZCARD', key('searches'))}
